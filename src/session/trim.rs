//! Leaving old tool traffic out of requests. The messages themselves stay whole.
//!
//! A frame says how many messages from the start of its branch are trimmed. What that makes of each depends on it alone.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::tree::back_to;
use super::{Api, Call, Frame, Message, Node, NodeId, Outcome, Part, Role, Text, ToolResult, Tree, estimate_tokens};

/// A shorter result, or call, says more than its placeholder would save.
const SMALLEST_TRIMMED: usize = 256;
/// In a call that is trimmed, a shorter argument stays, so that the call still says what it did, and to which file.
const SMALLEST_TRIMMED_ARGUMENT: usize = 128;
/// About the length of one.
const PLACEHOLDER_BYTES: usize = 50;
const SHELL_TOOL: &str = "shell";
const NOTES_OF_COMMAND: usize = 4;
const PLAN_TOOL: &str = "update_plan";
/// What a call reads from these is instructions.
pub(super) const INSTRUCTION_FILES: [&str; 3] = ["SKILL.md", "AGENTS.md", "CLAUDE.md"];

/// All that could be trimmed next. Its sizes are estimated tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrimBatch {
    /// What the frame's trimmed length would become.
    pub length: u32,
    pub messages: usize,
    pub tokens: u64,
    /// Summed over the frame's requests so far, what each sent though it could have been trimmed.
    pub carried: u64,
    /// What is cached now, and would have to be sent anew because it follows the first change.
    pub rewritten: u64,
    /// The cache still holds the history up to here.
    pub last_unchanged: Option<NodeId>,
}

fn placeholder(what: &str, bytes: usize, id: NodeId) -> String {
    format!("[trimmed: {what}, {bytes} bytes; recall m{id}]")
}

/// A placeholder in `text`, or something much like one. A model may copy them from its own earlier calls.
pub fn placeholder_in(text: &str) -> Option<&str> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\[[Tt]rimmed: [ -\\^-~]+? [0-9]+ bytes(; recall m[0-9]+)?\]").expect("a valid pattern")
    });
    if !text.contains("rimmed: ") {
        return None;
    }
    Some(PLACEHOLDER.find(text)?.as_str())
}

fn is_bulky(call: &Call) -> bool {
    call.arguments.len() >= SMALLEST_TRIMMED && call.name != PLAN_TOOL
}

/// About how many bytes `trimmed_arguments` takes away.
fn trimmable_bytes(call: &Call) -> usize {
    if !is_bulky(call) {
        return 0;
    }
    let sizes = match serde_json::from_str::<BTreeMap<String, &RawValue>>(&call.arguments) {
        Ok(arguments) => arguments.values().map(|value| value.get().len()).collect(),
        Err(_) => vec![call.arguments.len()],
    };
    sizes.into_iter().filter(|size| *size >= SMALLEST_TRIMMED_ARGUMENT).map(|size| size - PLACEHOLDER_BYTES).sum()
}

fn trimmed_arguments(call: &Call, id: NodeId) -> String {
    let Ok(mut arguments) = serde_json::from_str::<Map<String, Value>>(&call.arguments) else {
        return json!({"input": placeholder("arguments", call.arguments.len(), id)}).to_string();
    };
    for value in arguments.values_mut() {
        let size = value.to_string().len();
        if size >= SMALLEST_TRIMMED_ARGUMENT {
            *value = placeholder("argument", value.as_str().map_or(size, str::len), id).into();
        }
    }
    Value::Object(arguments).to_string()
}

fn trimmed_result(result: &ToolResult, id: NodeId) -> ToolResult {
    let whole = result.text.get();
    let mut text = placeholder(&format!("{} result", result.name), whole.len(), id);
    // As in the result itself, only a failure is stated. A note on the command's access may follow that.
    if result.name == SHELL_TOOL && result.outcome != Outcome::Ok {
        let ending = whole.lines().rev().take(NOTES_OF_COMMAND).find(|line| line.starts_with("[exit status: "));
        text = format!("{text} {}", ending.unwrap_or("[did not finish]"));
    }
    ToolResult { call: result.call.clone(), name: result.name.clone(), outcome: result.outcome, text: Text::new(&text) }
}

impl Tree {
    /// Estimated tokens that trimming would take from a message that follows `parent`.
    pub(super) fn trimmable_in(&self, message: &Message, parent: Option<NodeId>) -> u32 {
        let bytes = |part: &Part| match part {
            Part::Call(call) => trimmable_bytes(call),
            Part::Result(result) if self.is_trimmable(result, parent) => {
                result.text.escaped().len() - PLACEHOLDER_BYTES
            }
            _ => 0,
        };
        let images = message.parts.iter().filter(|part| message.role == Role::Tool && matches!(part, Part::Image(_)));
        (estimate_tokens(message.parts.iter().map(bytes).sum()) + images.map(Part::estimate).sum::<u64>()) as u32
    }

    fn is_trimmable(&self, result: &ToolResult, parent: Option<NodeId>) -> bool {
        result.text.escaped().len() >= SMALLEST_TRIMMED && self.call_for_instructions(result, parent).is_none()
    }

    /// The call that a result after `parent` answers, if it has read instructions.
    pub(super) fn call_for_instructions(&self, result: &ToolResult, parent: Option<NodeId>) -> Option<&Call> {
        let reply = self.ancestry(parent).find(|node| node.message.role != Role::Tool)?;
        let call = reply.message.calls().find(|call| call.id == result.call)?;
        (!is_bulky(call) && INSTRUCTION_FILES.iter().any(|name| call.arguments.contains(name))).then_some(call)
    }

    fn has_trimmable(&self, node: &Node) -> bool {
        node.trimmable > self.get(node.parent).map_or(0, |parent| parent.trimmable)
    }

    /// The message as it is sent when the first `length` are trimmed, or `None` if that is as it is.
    pub fn trimmed(&self, node: &Node, length: u32, api: Api) -> Option<Message> {
        if node.length > length || !self.has_trimmable(node) {
            return None;
        }
        // These two sign or name a call as the model wrote it. Others need the reasoning, or drop it themselves.
        let keeps_state = !matches!(api, Api::Gemini | Api::OpenaiResponses);
        let has_image = node.message.parts.iter().any(|part| matches!(part, Part::Image(_)));
        let part = |part: &Part| match part {
            Part::Call(call) if is_bulky(call) => {
                Some(Part::call(&call.id, &call.name, trimmed_arguments(call, node.origin)))
            }
            Part::Result(result) if self.is_trimmable(result, node.parent) => {
                Some(Part::Result(trimmed_result(result, node.origin).into()))
            }
            Part::Result(result) if has_image => {
                let text = format!("{} [The image is no longer shown.]", result.text.get());
                Some(Part::Result(ToolResult { text: Text::new(&text), ..(**result).clone() }.into()))
            }
            Part::Image(_) => None,
            Part::State(_) | Part::Reasoning(_) if !keeps_state => None,
            other => Some(other.clone()),
        };
        let parts = node.message.parts.iter().filter_map(part).collect();
        Some(Message { role: node.message.role, parts, reply: node.message.reply.clone() })
    }

    /// The context of `head`, newest first, as far back as anything in it is trimmable.
    fn back_to_first_trimmable(&self, head: Option<NodeId>) -> impl Iterator<Item = &Node> {
        // The sum starts anew at a summary.
        self.ancestry(head).take_while(|node| node.trimmable > 0)
    }

    /// Estimated tokens that the context of `head` loses when its first `length` messages are trimmed.
    pub fn trimmed_tokens(&self, head: Option<NodeId>, length: u32) -> u64 {
        let last = self.back_to_first_trimmable(head.filter(|_| length > 0)).find(|node| node.length <= length);
        last.map_or(0, |node| node.trimmable.into())
    }

    /// The most messages that may be trimmed: those before the step that has the oldest of the last `keep` results.
    pub fn trim_limit(&self, head: Option<NodeId>, keep: usize) -> u32 {
        let mut results = 0;
        for node in self.back_to_first_trimmable(head) {
            if node.message.role == Role::Tool {
                results += 1;
            } else if results >= keep {
                return node.length - 1;
            }
        }
        0
    }

    /// From the first message that is trimmable and not trimmed, to `head`.
    fn untrimmed(&self, head: Option<NodeId>, length: u32) -> impl Iterator<Item = &Node> {
        let trimmed = self.trimmed_tokens(head, length);
        self.ancestry(head).take_while(move |node| u64::from(node.trimmable) > trimmed)
    }

    /// The last message that the next trim will leave cached: the one before the step that it changes first.
    pub fn before_next_trim(&self, head: Option<NodeId>, length: u32) -> Option<NodeId> {
        let first = self.untrimmed(head, length).last()?;
        self.ancestry(Some(first.id)).find(|node| node.message.role != Role::Tool)?.parent
    }

    pub fn next_batch(&self, frame: &Frame, keep: usize) -> Option<TrimBatch> {
        let head = frame.head;
        let length = self.trim_limit(head, keep);
        let trimmed = self.trimmed_tokens(head, frame.trim.length);
        let tokens = self.trimmed_tokens(head, length).checked_sub(trimmed).filter(|tokens| *tokens > 0)?;
        let nodes = back_to(self.untrimmed(head, frame.trim.length), |_| false);

        let mut carried = 0;
        let mut last_request = None;
        // For each result so far, what was untrimmed before its step.
        let mut before_results: Vec<u64> = Vec::new();
        let mut before_step = 0;
        for node in &nodes {
            match node.message.role {
                Role::Tool => before_results.push(before_step),
                Role::Assistant => {
                    // A child has not paid for its parent's requests, and should keep the prefix that they share.
                    if node.frame >= frame.first_id && before_results.len() >= keep {
                        carried += before_results[before_results.len() - keep];
                    }
                    last_request = self.get(node.parent);
                    before_step = last_request.map_or(0, |parent| u64::from(parent.trimmable)).saturating_sub(trimmed);
                }
                _ => {}
            }
        }
        let estimate = |node: Option<&Node>| node.map_or(0, |node| node.estimate);
        let last_unchanged = self.before_next_trim(head, frame.trim.length);
        let staying = estimate(self.get(last_unchanged));
        Some(TrimBatch {
            length,
            messages: nodes.iter().filter(|node| node.length <= length && self.has_trimmable(node)).count(),
            tokens,
            carried,
            last_unchanged,
            rewritten: estimate(last_request).saturating_sub(staying + tokens),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Header, Outcome, Record, Session};

    /// A prompt, then a step for each of `calls`: a tool's name, its arguments and the size of its result.
    fn session_of(calls: &[(&str, Value, usize)]) -> Session {
        let mut session = Session::new(Header::default());
        let mut chain = session.tree.chain(None);
        chain.say(0, Message::user("go"));
        for (name, arguments, size) in calls {
            let call = Call { id: "c".into(), name: name.to_string(), arguments: arguments.to_string() };
            chain.say(0, Message::new(Role::Assistant, vec![Part::text("prose"), Part::Call(call.clone().into())]));
            chain.say(0, Message::from(call.answer(Outcome::Ok, &"x".repeat(*size))));
        }
        session.apply(Record::new(0, chain.finish()));
        session
    }

    #[test]
    fn only_bulky_tool_traffic_is_trimmed() {
        let long = "y".repeat(300);
        let cases = [
            ("read_file", json!({"path": "a"}), 255, None, None),
            (
                "read_file",
                json!({"path": "a"}),
                256,
                None,
                Some("[read_file] [trimmed: read_file result, 256 bytes; recall m3]"),
            ),
            ("read_file", json!({"path": ".agents/skills/a/SKILL.md"}), 9000, None, None),
            ("f", json!({"a": &long[..100], "b": &long[..100], "c": &long[..100]}), 10, None, None),
            ("update_plan", json!({"plan": [long]}), 10, None, None),
            (
                "write_file",
                json!({"path": "a", "content": long}),
                10,
                Some(
                    r#"prose
[calls write_file {"path":"a","content":"[trimmed: argument, 300 bytes; recall m2]"}]"#,
                ),
                None,
            ),
            (
                "f",
                json!([long]),
                10,
                Some("prose\n[calls f {\"input\":\"[trimmed: arguments, 304 bytes; recall m2]\"}]"),
                None,
            ),
        ];
        for (name, arguments, size, reply, result) in cases {
            let tree = session_of(&[(name, arguments, size)]).tree;
            let trimmed = |id| tree.trimmed(tree.node(id), 3, Api::Anthropic).map(|message| message.transcript());
            assert_eq!([trimmed(1), trimmed(2), trimmed(3)], [None, reply, result].map(|text| text.map(String::from)));
        }
    }

    #[test]
    fn a_batch_spares_the_newest_results_and_counts_what_was_carried() {
        let steps = vec![("f", json!({}), 750); 5];
        let session = session_of(&steps);
        assert_eq!(session.tree.next_batch(session.top(), 5), None);
        let batch = session.tree.next_batch(session.top(), 2).unwrap();
        // The fourth request could have left out one result, and the fifth two.
        assert_eq!((batch.length, batch.messages, batch.tokens, batch.carried), (7, 3, 600, 600));
        assert_eq!(session.tree.before_next_trim(session.head(), 0), Some(1));
        assert_eq!(session.tree.before_next_trim(session.head(), 7), Some(7));
    }

    #[test]
    fn a_placeholder_is_found_wherever_it_stands() {
        for found in [&placeholder("argument", 300, 12), "[Trimmed: a file, 9 bytes]"] {
            assert_eq!(placeholder_in(&format!("a\\n{found} b")), Some(found));
        }
        assert_eq!(placeholder_in("[trimmed: the hedge]; recall m12]"), None);
    }
}
