//! A reply as each API streams it.

use serde_json::{Value, json};

use super::{Billed, Request, strict};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub reasoning: Option<String>,
    pub deltas: Vec<String>,
    /// Names and arguments.
    pub calls: Vec<(String, String)>,
    /// Input, cached and output. By default the input follows the request's size.
    pub usage: Option<[u64; 3]>,
    /// In place of `usage`, for Anthropic.
    pub billed: Option<Billed>,
    pub is_at_limit: bool,
}

fn data(value: Value) -> String {
    format!("data: {value}\n\n")
}

fn typed(value: Value) -> String {
    format!("event: {}\n{}", value["type"].as_str().unwrap(), data(value.clone()))
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self { deltas: vec![text.into()], ..Self::default() }
    }

    pub fn in_pieces(text: &str, characters: usize) -> Self {
        Self {
            deltas: text.chars().collect::<Vec<_>>().chunks(characters).map(String::from_iter).collect(),
            ..Self::default()
        }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self { calls: vec![(name.into(), arguments.to_string())], ..Self::default() }
    }

    /// The last element is all that ends the reply.
    pub fn events(&self, request: &Request) -> Vec<String> {
        let usage = self.usage.unwrap_or([request.body.len() as u64 / 4, 0, 5]);
        match request.api() {
            Api::Chat => self.chat(usage),
            Api::Responses => self.responses(request, usage),
            Api::Anthropic => self.anthropic(request, usage),
            Api::Gemini => self.gemini(request, usage),
        }
    }

    fn chat(&self, [input, cached, output]: [u64; 3]) -> Vec<String> {
        let delta = |delta: Value| data(json!({"choices": [{"index": 0, "delta": delta}]}));
        let mut events: Vec<_> = self.reasoning.iter().map(|text| delta(json!({"reasoning_content": text}))).collect();
        events.extend(self.deltas.iter().map(|text| delta(json!({"content": text}))));
        for (index, (name, arguments)) in self.calls.iter().enumerate() {
            // The same ids in every reply, with characters that other APIs refuse, as some servers send them.
            events.push(delta(json!({"tool_calls": [{"index": index, "id": format!("functions.{name}:{index}"), "function": {"name": name}}]})));
            events.push(delta(json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]})));
        }
        let reason = if self.is_at_limit {
            "length"
        } else if self.calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        };
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}});
        events.push(
            data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}))
                + &data(json!({"choices": [], "usage": usage}))
                + "data: [DONE]\n\n",
        );
        events
    }

    fn responses(&self, request: &Request, [input, cached, output]: [u64; 3]) -> Vec<String> {
        let (mut events, mut index, number) = (Vec::new(), 0, request.number);
        let mut item = |item: Value, kind: &str, deltas: &[String]| {
            events.push(typed(json!({"type": "response.output_item.added", "output_index": index, "item": item})));
            events.extend(deltas.iter().map(|delta| {
                typed(json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": delta}))
            }));
            events.push(typed(json!({"type": "response.output_item.done", "output_index": index, "item": item})));
            index += 1;
        };
        if let Some(text) = &self.reasoning {
            let sealed = json!({"type": "reasoning", "id": format!("rs_{number}"), "summary": [], "encrypted_content": strict::sealed_reasoning(request, usize::MAX)});
            item(sealed, "reasoning_summary_text", std::slice::from_ref(text));
        }
        if !self.deltas.is_empty() {
            item(
                json!({"type": "message", "id": format!("msg_{}_{number}", request.model())}),
                "output_text",
                &self.deltas,
            );
        }
        for (place, (name, arguments)) in self.calls.iter().enumerate() {
            let (id, call_id) = (
                format!("fc_{}_{number}_{place}", request.model()),
                format!("call_{number}_{place}_{}", "x".repeat(45)),
            );
            item(
                json!({"type": "function_call", "id": id, "call_id": call_id, "name": name}),
                "function_call_arguments",
                std::slice::from_ref(arguments),
            );
        }
        let status = if self.is_at_limit { "incomplete" } else { "completed" };
        let usage =
            json!({"input_tokens": input, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}});
        let details = self.is_at_limit.then(|| json!({"reason": "max_output_tokens"}));
        events.push(typed(json!({"type": format!("response.{status}"), "response": {"status": status, "usage": usage, "incomplete_details": details}})));
        events
    }

    fn anthropic(&self, request: &Request, [input, cached, output]: [u64; 3]) -> Vec<String> {
        let usage = json!({"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": 1});
        let usage = self.billed.map_or(usage, |billed| billed.as_usage());
        let (mut events, mut index) = (vec![typed(json!({"type": "message_start", "message": {"usage": usage}}))], 0);
        let mut block = |start: Value, deltas: Vec<Value>| {
            events.push(typed(json!({"type": "content_block_start", "index": index, "content_block": start})));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| typed(json!({"type": "content_block_delta", "index": index, "delta": delta}))),
            );
            events.push(typed(json!({"type": "content_block_stop", "index": index})));
            index += 1;
        };
        if let Some(text) = &self.reasoning {
            let signature = strict::binding(request.json(), usize::MAX);
            block(
                json!({"type": "thinking", "thinking": ""}),
                vec![
                    json!({"type": "thinking_delta", "thinking": text}),
                    json!({"type": "signature_delta", "signature": signature}),
                ],
            );
        }
        if !self.deltas.is_empty() {
            block(
                json!({"type": "text", "text": ""}),
                self.deltas.iter().map(|text| json!({"type": "text_delta", "text": text})).collect(),
            );
        }
        for (place, (name, arguments)) in self.calls.iter().enumerate() {
            block(
                json!({"type": "tool_use", "id": format!("toolu_{}_{place}", request.number), "name": name}),
                vec![json!({"type": "input_json_delta", "partial_json": arguments})],
            );
        }
        let reason = if self.is_at_limit {
            "max_tokens"
        } else if self.calls.is_empty() {
            "end_turn"
        } else {
            "tool_use"
        };
        events.push(
            typed(
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}),
            ) + &typed(json!({"type": "message_stop"})),
        );
        events
    }

    fn gemini(&self, request: &Request, [input, cached, output]: [u64; 3]) -> Vec<String> {
        let part = |part: Value| data(json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
        let mut events: Vec<_> =
            self.reasoning.iter().map(|text| part(json!({"text": text, "thought": true}))).collect();
        events.extend(self.deltas.iter().map(|text| part(json!({"text": text}))));
        for (place, (name, arguments)) in self.calls.iter().enumerate() {
            let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
            events.push(part(json!({"functionCall": {"name": name, "args": arguments}, "thoughtSignature": (place == 0).then(|| strict::seal(request))})));
        }
        let usage = json!({"promptTokenCount": input, "cachedContentTokenCount": cached, "candidatesTokenCount": output - 1, "thoughtsTokenCount": 1});
        events.push(data(json!({"candidates": [{"finishReason": if self.is_at_limit { "MAX_TOKENS" } else { "STOP" }}], "usageMetadata": usage})));
        events.iter().map(|event| event.replace("\n\n", "\r\n\r\n")).collect()
    }
}
