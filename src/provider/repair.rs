//! The one pass that makes any history acceptable to its target.
//!
//! What it makes of a message depends only on what comes before it, so a shared prefix stays byte-identical.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::tool_name::{LONGEST_NAME, is_name_character, tool_name};
use crate::session::{Api, Call, Message, Outcome, Part, Role, Setup, Text, ToolResult};

const SUMMARY_LEAD: &str = "The earlier part of this conversation was replaced by this summary:";

/// A message of the history, and whether a cache mark follows it.
#[derive(Clone, Copy)]
pub struct HistoryEntry<'a> {
    pub message: &'a Message,
    pub is_marked: bool,
}

/// Turns alternate, and start and end with the user's. Tool results open the user's turn.
pub struct Turn<'a> {
    pub is_user: bool,
    pub parts: Vec<Cow<'a, Part>>,
    /// The parts that end a prefix worth caching.
    pub marks: Vec<usize>,
}

impl Turn<'_> {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().map(|part| &**part)
    }

    /// Each part that is not state, with the state that describes it.
    pub fn described(&self) -> impl Iterator<Item = (&Part, &Value)> {
        let mut state = &Value::Null;
        self.parts().filter_map(move |part| match part {
            Part::State(next) => {
                state = next;
                None
            }
            _ => Some((part, std::mem::replace(&mut state, &Value::Null))),
        })
    }
}

pub struct Repaired<'a> {
    pub turns: Vec<Turn<'a>>,
    /// A digest of the whole prompt, for an API that binds thinking to it.
    pub bound: Option<String>,
}

struct Repair<'a, 's> {
    setup: &'s Setup,
    turns: Vec<Turn<'a>>,
    ids: HashSet<String>,
    sent: Option<Xxh3>,
}

pub fn repair<'a>(setup: &Setup, history: &[HistoryEntry<'a>]) -> Repaired<'a> {
    let sent = (setup.api == Api::Anthropic).then(|| {
        let mut hash = Xxh3::new();
        hash.update(json!([setup.system, setup.tools]).to_string().as_bytes());
        hash
    });
    let mut pass = Repair { setup, turns: Vec::with_capacity(history.len()), ids: HashSet::new(), sent };
    for group in history.chunk_by(|_, next| next.message.role == Role::Tool) {
        match group[0].message.role {
            Role::Assistant => pass.reply(group[0].message, &group[1..]),
            Role::Tool => {}
            Role::User | Role::Summary => pass.prompt(group[0].message),
        }
        if let Some(turn) = pass.turns.last_mut().filter(|_| group.iter().any(|said| said.is_marked)) {
            turn.marks.push(turn.parts.len() - 1);
        }
    }
    if pass.turns.last().is_none_or(|turn| !turn.is_user) {
        pass.add_text(true, "Continue.");
    }
    Repaired { bound: pass.digest(), turns: pass.turns }
}

impl<'a> Repair<'a, '_> {
    fn digest(&self) -> Option<String> {
        self.sent.as_ref().map(|hash| format!("{:016x}", hash.digest()))
    }

    fn add(&mut self, is_user: bool, part: Cow<'a, Part>) {
        if self.turns.is_empty() && !is_user {
            self.add_text(true, "(The conversation begins.)");
        }
        if let Some(hash) = &mut self.sent {
            hash.update(&[u8::from(is_user)]);
            serde_json::to_writer(HashWriter(hash), &part).expect("hashing cannot fail");
        }
        match self.turns.last_mut().filter(|turn| turn.is_user == is_user) {
            Some(turn) => turn.parts.push(part),
            None => self.turns.push(Turn { is_user, parts: vec![part], marks: Vec::new() }),
        }
    }

    fn add_text(&mut self, is_user: bool, text: &str) {
        self.add(is_user, Cow::Owned(Part::text(text)));
    }

    fn prompt(&mut self, message: &'a Message) {
        if message.role == Role::Summary {
            return self.add_text(true, &format!("{SUMMARY_LEAD}\n\n{}", message.text()));
        }
        for part in &message.parts {
            match part {
                Part::Text(text) if !text.is_blank() => self.add(true, Cow::Borrowed(part)),
                Part::Image(_) if self.setup.abilities.vision => self.add(true, Cow::Borrowed(part)),
                Part::Image(image) => {
                    self.add_text(true, &format!("[The image {} is left out: this model cannot see.]", image.name))
                }
                Part::File(file) => self.add_text(true, &file.framed()),
                _ => {}
            }
        }
    }

    fn reply(&mut self, message: &'a Message, answers: &[HistoryEntry<'a>]) {
        let is_whole = message.shortfall().is_none();
        if !(message.has_text() || is_whole && message.calls().next().is_some()) {
            return;
        }
        if self.setup.api == Api::Local {
            let said = if is_whole { message.transcript() } else { message.text().into_owned() };
            self.add_text(false, &said);
            return answers.iter().for_each(|answer| self.add_text(true, &answer.message.transcript()));
        }
        // Thinking has to open its turn, so a reply that merges into another gives it up.
        let keeps_thinking = is_whole
            && self.turns.last().is_some_and(|turn| turn.is_user)
            && message.reply.as_ref().is_some_and(|reply| {
                (reply.api, &reply.model) == (self.setup.api, &self.setup.model) && reply.bound == self.digest()
            });
        let mut unused: Vec<&ToolResult> = answers.iter().flat_map(|answer| answer.message.results()).collect();
        let mut results = Vec::new();
        for part in &message.parts {
            match part {
                Part::Text(text) if !text.is_blank() => self.add(false, Cow::Borrowed(part)),
                Part::State(_) | Part::Reasoning(_) if keeps_thinking => self.add(false, Cow::Borrowed(part)),
                Part::Call(call) if is_whole => {
                    let sent = self.call(call);
                    let recorded =
                        unused.iter().position(|result| result.call == call.id).map(|index| unused.remove(index));
                    results.push(match recorded {
                        Some(result) if result.text.is_blank() => sent.answer(result.outcome, "(no output)"),
                        Some(result) => ToolResult { text: result.text.clone(), ..sent.answer(result.outcome, "") },
                        None => sent.answer(Outcome::Unknown, "No result was recorded for this call."),
                    });
                    self.add(false, Cow::Owned(Part::Call(Box::new(sent))));
                }
                _ => {}
            }
        }
        results.into_iter().for_each(|result| self.add(true, Cow::Owned(Part::Result(Box::new(result)))));
    }

    fn call(&mut self, call: &Call) -> Call {
        let model = self.setup.model.to_lowercase();
        let is_mistral =
            ["mistral", "mixtral", "codestral", "devstral", "magistral"].iter().any(|name| model.contains(name));
        let longest = if self.setup.api == Api::OpenaiChat { 40 } else { LONGEST_NAME };
        let fits = |id: &str| match is_mistral {
            true => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            false => (1..=longest).contains(&id.len()) && id.chars().all(is_name_character),
        };
        let mut id = call.id.clone();
        while !fits(&id) || !self.ids.insert(id.clone()) {
            id = format!("c{:08x}", xxh3_64(format!("{id}{}", self.ids.len()).as_bytes()) as u32);
        }
        let arguments = match serde_json::from_str::<Map<String, Value>>(&call.arguments) {
            Ok(_) => call.arguments.clone(),
            Err(_) => json!({"input": Text::new(&call.arguments)}).to_string(),
        };
        Call { id, name: tool_name(&call.name), arguments }
    }
}

struct HashWriter<'a>(&'a mut Xxh3);

impl std::io::Write for HashWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
