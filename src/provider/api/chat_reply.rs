//! Reading a reply of Chat Completions.

use serde::Deserialize;
use serde_json::{Value, json};

use super::chat_calls::Calls;
use super::values::{append, list, number, parse, parse_event, text};
use super::wire::Decoder;
use crate::provider::draft::{Block, Draft};
use crate::provider::ending;
use crate::provider::failure::{Failure, is_set};
use crate::session::{Stop, Usage};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Value,
    x_groq: Value,
    timings: Value,
    error: Value,
    /// MiniMax reports errors here.
    base_resp: Value,
    object: Value,
}

impl Chunk {
    /// OpenRouter's. With a key of the user's own, the provider behind it charges too.
    fn cost(&self) -> Option<f64> {
        let upstream =
            self.usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| self.usage["is_byok"] == true);
        Some(self.usage["cost"].as_f64()? + upstream.unwrap_or(0.0))
    }

    fn usage(&self) -> Option<Usage> {
        let usage = [&self.usage, &self.x_groq["usage"]].into_iter().find(|usage| usage["prompt_tokens"].is_u64())?;
        let details = &usage["prompt_tokens_details"];
        let cached = [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &self.timings["cache_n"]];
        Some(Usage {
            input: number(&usage["prompt_tokens"]),
            cached: cached.into_iter().find_map(Value::as_u64).unwrap_or(0),
            written: number(&details["cache_write_tokens"]),
            output: number(&usage["completion_tokens"]),
            ..Usage::default()
        })
    }
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Fragment>,
    /// Some gateways send the reply in one piece, as if it were not streamed.
    message: Option<Fragment>,
    finish_reason: Option<String>,
    /// The word of the server behind OpenRouter.
    native_finish_reason: Option<Value>,
    /// vLLM's detail.
    stop_reason: Option<Value>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fragment {
    content: Value,
    refusal: Value,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_text: Value,
    reasoning_details: Value,
    tool_calls: Value,
    /// The API's first form of a call.
    function_call: Value,
}

#[derive(Default)]
pub struct ReplyDecoder {
    calls: Calls,
    /// The place of OpenRouter's signed reasoning.
    details: Option<usize>,
    has_reasoning_content: bool,
    has_deltas: bool,
}

impl Decoder for ReplyDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            draft.is_closed = true;
            self.calls.settle(draft);
            // Some servers never give a reason, and end every reply this way.
            if draft.stop.is_none() && !draft.has_unfinished_call() {
                draft.stop = Some(Stop::End);
            }
            return Ok(());
        }
        let chunk: Chunk = parse(data)?;
        if let Some(usage) = chunk.usage() {
            draft.usage = Some(usage);
            draft.cost = chunk.cost();
        }
        let choice = chunk.choices.iter().flatten().next();
        if let Some(choice) = choice {
            self.choice(choice, draft)?;
        }
        // Only an event that may be an error is read a second time.
        let is_labelled = chunk.object == "error" || is_set(&chunk.error) || is_set(&chunk.base_resp["status_code"]);
        if choice.is_none() || is_labelled {
            parse_event(data)?;
        }
        Ok(())
    }

    fn whole(&mut self, reply: &Value, draft: &mut Draft) -> Result<(), Failure> {
        self.event(&reply.to_string(), draft)?;
        if reply["choices"][0]["message"].is_object() { self.event("[DONE]", draft) } else { Ok(()) }
    }

    fn finish(&mut self, draft: &mut Draft) {
        self.calls.settle(draft);
    }
}

impl ReplyDecoder {
    fn choice(&mut self, choice: &Choice, draft: &mut Draft) -> Result<(), Failure> {
        if let Some(fragment) = &choice.delta {
            self.has_deltas = true;
            self.fragment(fragment, draft);
        } else if let Some(whole) = choice.message.as_ref().filter(|_| !self.has_deltas) {
            self.fragment(whole, draft);
        }
        if let Some(word) = &choice.finish_reason {
            draft.end(word, choice.stop_reason.as_ref().map_or("", text));
        }
        let native = choice.native_finish_reason.as_ref().map_or("", text);
        // Beside a `finish_reason`, this is the stop text that matched.
        let detail = choice.stop_reason.as_ref().filter(|_| draft.stop.is_none()).map_or("", text);
        for word in [native, detail] {
            let is_short = ending::known_stop(word).is_some_and(|stop| stop != Stop::End);
            if is_short && draft.stop.is_none_or(|stop| stop == Stop::End) {
                draft.end(word, "");
            }
        }
        match &choice.error {
            Some(error) if is_set(error) => Err(Failure::reported(error, None)),
            _ => Ok(()),
        }
    }

    fn fragment(&mut self, fragment: &Fragment, draft: &mut Draft) {
        for detail in list(&fragment.reasoning_details) {
            self.detail(detail, draft);
        }
        if !text(&fragment.reasoning_content).is_empty() && !self.has_reasoning_content {
            self.has_reasoning_content = true;
            draft.open(Block::State(json!({"reasoning_content": true})));
        }
        let reasoning = [&fragment.reasoning_content, &fragment.reasoning, &fragment.reasoning_text].map(text);
        draft.reasoning(reasoning.into_iter().find(|text| !text.is_empty()).unwrap_or_default());
        for block in list(&fragment.content) {
            for thought in list(&block["thinking"]) {
                draft.reasoning(text(&thought["text"]));
            }
            draft.text(text(&block["text"]));
        }
        draft.text(text(&fragment.content));
        draft.text(text(&fragment.refusal));
        for call in
            list(&fragment.tool_calls).iter().chain([&fragment.function_call].into_iter().filter(|call| is_set(call)))
        {
            self.calls.add(call, draft);
        }
    }

    /// OpenRouter's signed reasoning comes in fragments that share a type and an index.
    fn detail(&mut self, detail: &Value, draft: &mut Draft) {
        let place = *self.details.get_or_insert_with(|| draft.open(Block::State(json!({"reasoning_details": []}))));
        draft.size +=
            ["text", "summary", "data", "signature"].iter().map(|key| text(&detail[key]).len()).sum::<usize>();
        let Some(details) = draft.state_at(place).and_then(|state| state["reasoning_details"].as_array_mut()) else {
            return;
        };
        let continues = |last: &&mut Value| {
            detail["data"].is_null() && ["type", "index"].iter().all(|key| last[key] == detail[key])
        };
        let Some(last) = details.last_mut().filter(continues) else {
            details.push(detail.clone());
            draft.size += size_of::<Value>();
            return;
        };
        for key in ["text", "summary", "signature"].into_iter().filter(|key| !text(&detail[key]).is_empty()) {
            append(last, key, text(&detail[key]));
        }
    }
}
