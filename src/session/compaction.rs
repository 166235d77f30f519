//! Where a history is cut for a summary. The summary becomes a node in place, so the branch stays whole.

use std::collections::HashSet;

use serde_json::json;

use super::trim::INSTRUCTION_FILES;
use super::{Change, FrameId, Message, Node, NodeId, Outcome, Part, Role, Session, Text};

/// Opens the last part of a summary that was written in the middle of a turn.
const OPEN_REQUEST_LEAD: &str = "The request being worked on, word for word:";

/// A summary that was asked for at the end of the history has also read this many of the messages after it.
const ALSO_READ: &str = "also_read";

/// How many of the messages after it a summary may repeat.
pub(super) fn messages_also_read(summary: &Message) -> usize {
    let count = summary
        .parts
        .iter()
        .find_map(|part| if let Part::State(state) = part { state[ALSO_READ].as_u64() } else { None });
    count.unwrap_or(0) as usize
}

fn is_open_request(text: &Text) -> bool {
    text.escaped().starts_with(OPEN_REQUEST_LEAD)
}

/// How much of the end of a history stays word for word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    Exchanges(usize),
    /// The latest prompt, and the latest tool calls with their results.
    LastStep,
}

pub struct Compaction<'a> {
    /// The parts of the previous summary.
    pub earlier: Vec<&'a Text>,
    pub summarised: Vec<&'a Node>,
    pub kept: Vec<&'a Node>,
}

impl Session {
    /// `None` if nothing lies before what is kept.
    pub fn compaction(&self, head: Option<NodeId>, keep: Keep) -> Option<Compaction<'_>> {
        let mut nodes = self.tree.context(head);
        let earlier = match nodes.first() {
            Some(first) if first.message.role == Role::Summary => {
                nodes.remove(0).message.texts().filter(|text| !is_open_request(text)).collect()
            }
            _ => Vec::new(),
        };
        // Neither cut can fall between a call and its result.
        let (role, count) = match keep {
            Keep::Exchanges(count) => (Role::User, count),
            Keep::LastStep if nodes.last()?.message.role == Role::Tool => (Role::Assistant, 1),
            Keep::LastStep => return None,
        };
        let cut = (0..nodes.len()).rev().filter(|&index| nodes[index].message.role == role).nth(count - 1)?;
        let kept = nodes.split_off(cut);
        (cut > 0 || !earlier.is_empty()).then_some(Compaction { earlier, summarised: nodes, kept })
    }

    /// The skills and instruction files that a summary would replace, in their latest versions. The newest stay within `most_tokens`.
    pub fn instructions_in(&self, compaction: &Compaction, most_tokens: u64) -> Vec<Part> {
        let mut files: Vec<Part> = Vec::new();
        let mut names = HashSet::new();
        let mut room = most_tokens;
        for node in self.tree.context(compaction.kept[0].parent).into_iter().rev() {
            for file in node.message.parts.iter().rev().filter_map(|part| self.as_instructions(node, part)) {
                let is_new = names.insert(file.attachment().map(String::from));
                if let Some(left) = room.checked_sub(file.estimate()).filter(|_| is_new) {
                    room = left;
                    files.insert(0, file);
                }
            }
        }
        files
    }

    fn as_instructions(&self, node: &Node, part: &Part) -> Option<Part> {
        match part {
            // Only instructions come as a file with a tool's result or a summary.
            Part::File(_) if node.message.role != Role::User => Some(part.clone()),
            Part::File(file) => INSTRUCTION_FILES.iter().any(|name| file.name.ends_with(name)).then(|| part.clone()),
            Part::Result(result) if result.outcome == Outcome::Ok && result.name == "read_file" => {
                let call = self.tree.call_for_instructions(result, node.parent)?;
                Some(Part::file(&format!("{} {}", call.name, call.arguments), &result.text.get()))
            }
            _ => None,
        }
    }

    /// Puts a summary made of `parts` before what `compaction` keeps. Returns the new branch.
    /// `read_to` is the last message that the summary's request held, if that was the history itself.
    pub fn compact(
        &self,
        frame: FrameId,
        compaction: &Compaction,
        mut parts: Vec<Part>,
        read_to: Option<NodeId>,
    ) -> (Vec<Change>, Option<NodeId>) {
        if let Some(index) = compaction.kept.iter().position(|node| Some(node.id) == read_to) {
            parts.insert(0, Part::State(json!({ALSO_READ: index + 1}).into()));
        }
        if compaction.kept[0].message.role != Role::User
            && let Some(prompt) =
                self.tree.ancestry(compaction.kept[0].parent).find(|node| node.message.role == Role::User)
        {
            parts.push(Part::text(&format!("{OPEN_REQUEST_LEAD}\n{}", prompt.message.text())));
        }
        let mut chain = self.tree.chain(compaction.kept[0].parent);
        chain.say(frame, Message::new(Role::Summary, parts));
        chain.relink(&compaction.kept);
        (chain.changes, chain.head)
    }
}

/// The summary that opens `context`, without the request that it names as open, if a later prompt has ended that request.
pub(super) fn summary_after_its_turn(context: &[&Node]) -> Option<Message> {
    let first = context.first()?;
    let names_request = first.message.role == Role::Summary && first.message.texts().any(is_open_request);
    // After a note comes a side question, which leaves the request open.
    let mut pairs = context.windows(2).take_while(|pair| pair[1].message.role != Role::Note);
    if !names_request || !pairs.any(|pair| starts_turn(&pair[1].message, &pair[0].message)) {
        return None;
    }
    let parts = first.message.parts.iter().filter(|part| !matches!(part, Part::Text(text) if is_open_request(text)));
    Some(Message::new(Role::Summary, parts.cloned().collect()))
}

/// A prompt straight after a tool's result steers the turn, unless the user stopped that tool.
fn starts_turn(message: &Message, previous: &Message) -> bool {
    message.role == Role::User && previous.results().all(|result| result.outcome == Outcome::Cancelled)
}
