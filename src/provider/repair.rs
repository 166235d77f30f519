//! The one pass that makes any history acceptable to its target.
//!
//! What it makes of a message depends only on what comes before it, so a shared prefix stays byte-identical.
//! The exception is that old images and PDFs make room for new ones, where an API limits them.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::media;
use super::tool_name::{LONGEST_NAME, is_name_character, tool_name};
use crate::session::{Api, Call, Message, Outcome, Part, Quirk, Role, Setup, Text, ToolResult};

const SUMMARY_LEAD: &str = "The earlier part of this conversation was replaced by this summary:";
/// The in-process models would repeat a longer note as their answer.
const NOTE_FOR_SMALL_MODEL: &str = "Later. What else would you like to know?";
/// Chat Completions refuses a longer id of a call.
const LONGEST_CHAT_ID: usize = 40;
/// Mistral's models take only ids of just this many letters and digits.
const MISTRAL_ID_LENGTH: usize = 9;
const INSTRUCTIONS_LEAD: &str = "[The result ends here. The project has these instructions for work in that folder.]";
const REPLY_AFTER_RESULTS: &str = "(I stopped here.)";

/// A message of the history, and whether a cache mark follows it.
#[derive(Clone, Copy)]
pub struct HistoryEntry<'a> {
    pub message: &'a Message,
    pub is_marked: bool,
    /// The index of the preamble that holds from here.
    pub preamble: usize,
}

impl<'a> HistoryEntry<'a> {
    pub fn plain(message: &'a Message) -> Self {
        Self { message, is_marked: false, preamble: 0 }
    }
}

/// Turns alternate, and start and end with the user's. Tool results open the user's turn.
pub struct RepairedTurn<'a> {
    pub is_user: bool,
    /// The place in the history of the message that opens it.
    pub first_entry: u32,
    pub parts: Vec<Cow<'a, Part>>,
    /// The parts that end a prefix worth caching.
    pub marks: Vec<usize>,
    /// With this turn of the user's, the preamble changes from the first index to the second.
    pub update: Option<(usize, usize)>,
}

impl RepairedTurn<'_> {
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
    pub turns: Vec<RepairedTurn<'a>>,
    /// A digest of the whole prompt, for an API that binds thinking to it.
    pub bound: Option<String>,
    pub excess_media: usize,
}

struct Repair<'a, 's> {
    setup: &'s Setup,
    turns: Vec<RepairedTurn<'a>>,
    /// The place in the history of the message at hand.
    entry: u32,
    /// Those of the calls so far.
    ids: HashSet<String>,
    /// Of the prompt so far, for an API that binds thinking to it.
    hash: Option<Xxh3>,
    /// How many of the next images and PDFs there is no room for.
    excess_media: usize,
    /// The index of the preamble that the turns so far have arrived at.
    preamble: usize,
    is_after_results: bool,
}

pub fn repair<'a>(setup: &Setup, history: &[HistoryEntry<'a>]) -> Repaired<'a> {
    let hash = (setup.api == Api::Anthropic || setup.cache_time().is_some()).then(|| {
        let mut hash = Xxh3::new();
        hash.update(json!([setup.preamble(0).system, setup.preamble(0).tools]).to_string().as_bytes());
        hash
    });
    let excess_media = media::excess(setup, history.iter().map(|entry| entry.message));
    let turns = Vec::with_capacity(history.len());
    let mut pass = Repair {
        setup,
        turns,
        entry: 0,
        ids: HashSet::new(),
        hash,
        excess_media,
        preamble: 0,
        is_after_results: false,
    };
    for group in history.chunk_by(|_, next| next.message.role == Role::Tool) {
        let next_entry = pass.entry + group.len() as u32;
        match group[0].message.role {
            Role::Note if setup.api == Api::Local => pass.add_text(false, NOTE_FOR_SMALL_MODEL),
            Role::Assistant | Role::Note => pass.reply(group[0].message, &group[1..]),
            Role::Tool => {}
            Role::User | Role::Summary => pass.prompt(group[0].message),
        }
        if setup.takes_marks() && group.iter().any(|entry| entry.is_marked) {
            pass.mark();
        }
        pass.update_preamble(group[group.len() - 1].preamble);
        pass.entry = next_entry;
    }
    if pass.turns.last().is_none_or(|turn| !turn.is_user) {
        pass.add_text(true, "Continue.");
    }
    pass.update_preamble(setup.earlier.len());
    if setup.cache_time().is_some() {
        pass.mark();
    }
    Repaired { bound: pass.digest(), turns: pass.turns, excess_media }
}

impl<'a> Repair<'a, '_> {
    fn digest(&self) -> Option<String> {
        self.hash.as_ref().map(|hash| format!("{:016x}", hash.digest()))
    }

    /// OpenAI takes no breakpoint on a reply, and OpenRouter none on one without text.
    fn mark(&mut self) {
        let takes_any_turn = self.setup.api == Api::Anthropic;
        if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.is_user || takes_any_turn) {
            turn.marks.push(turn.parts.len() - 1);
        }
    }

    /// After a reply, the change waits for the user's next turn.
    fn update_preamble(&mut self, index: usize) {
        let Some(turn) = self.turns.last_mut().filter(|turn| turn.is_user && index > self.preamble) else { return };
        turn.update = Some((turn.update.map_or(self.preamble, |(from, _)| from), index));
        self.preamble = index;
        if let Some(hash) = &mut self.hash {
            hash.update(json!(self.setup.preamble(index).system).to_string().as_bytes());
        }
    }

    fn add(&mut self, is_user: bool, part: Cow<'a, Part>) {
        if self.turns.is_empty() && !is_user {
            self.add_text(true, "(The conversation begins.)");
        }
        let is_result = matches!(*part, Part::Result(_));
        if is_user && self.is_after_results && !is_result && self.setup.has(Quirk::ReplyAfterResults) {
            self.add_text(false, REPLY_AFTER_RESULTS);
        }
        self.is_after_results = is_result;
        if let Some(hash) = &mut self.hash {
            hash.update(&[u8::from(is_user)]);
            serde_json::to_writer(HashWriter(hash), &part).expect("hashing cannot fail");
        }
        match self.turns.last_mut().filter(|turn| turn.is_user == is_user) {
            Some(turn) => turn.parts.push(part),
            None => self.turns.push(RepairedTurn {
                is_user,
                first_entry: self.entry,
                parts: vec![part],
                marks: Vec::new(),
                update: None,
            }),
        }
    }

    fn add_text(&mut self, is_user: bool, text: &str) {
        self.add(is_user, Cow::Owned(Part::text(text)));
    }

    fn prompt(&mut self, message: &'a Message) {
        if message.role == Role::Summary {
            self.add_text(true, &format!("{SUMMARY_LEAD}\n\n{}", message.text()));
        }
        for part in message.parts.iter().filter(|part| message.role != Role::Summary || part.attachment().is_some()) {
            self.prompt_part(part);
        }
    }

    fn prompt_part(&mut self, part: &'a Part) {
        if media::is_medium(part, self.setup) {
            if self.excess_media == 0 {
                return self.add(true, Cow::Borrowed(part));
            }
            self.excess_media -= 1;
        }
        match part {
            Part::Text(text) if !text.is_blank() => self.add(true, Cow::Borrowed(part)),
            Part::Image(image) => {
                let reason =
                    if self.setup.abilities.vision { "newer ones fill the request" } else { "this model cannot see" };
                self.add_text(true, &format!("[The image {} is left out: {reason}.]", image.name))
            }
            Part::File(file) => self.add_text(true, &file.framed()),
            Part::Document(document) => self.add_text(true, &document.as_file().framed()),
            _ => {}
        }
    }

    fn reply(&mut self, message: &'a Message, answers: &[HistoryEntry<'a>]) {
        let is_whole = message.incomplete_reason().is_none();
        if !(message.has_text() || is_whole && message.calls().next().is_some()) {
            return;
        }
        if self.setup.api == Api::Local {
            let text = if is_whole { message.transcript() } else { message.text().into_owned() };
            self.add_text(false, &text);
            for answer in answers {
                self.add_text(true, &answer.message.transcript());
            }
            return;
        }
        // Thinking has to open its turn, so a reply that merges into another gives it up.
        let opens_turn = self.turns.last().is_some_and(|turn| turn.is_user);
        let keeps_thinking =
            is_whole && opens_turn && !self.setup.has(Quirk::NoReasoningBack) && self.accepts_thinking_of(message);
        let mut unused: Vec<Cow<ToolResult>> =
            answers.iter().flat_map(|answer| results_with_files(answer.message)).collect();
        let mut results = Vec::new();
        for part in &message.parts {
            match part {
                Part::Text(text) if !text.is_blank() => self.add(false, Cow::Borrowed(part)),
                Part::State(_) | Part::Reasoning(_) if keeps_thinking => self.add(false, Cow::Borrowed(part)),
                Part::Call(call) if is_whole => {
                    let sent = self.call(call);
                    let recorded =
                        unused.iter().position(|result| result.call == call.id).map(|index| unused.remove(index));
                    let result = match recorded {
                        Some(result) if result.text.is_blank() => sent.answer(result.outcome, "(no output)"),
                        Some(result) => ToolResult { text: result.text.clone(), ..sent.answer(result.outcome, "") },
                        None => sent.answer(Outcome::Unknown, "No result was recorded for this call."),
                    };
                    results.push((&call.id, result));
                    self.add(false, Cow::Owned(Part::Call(Box::new(sent))));
                }
                _ => {}
            }
        }
        self.entry += u32::from(!answers.is_empty());
        let mut answers = Vec::from_iter(answers.iter().map(|answer| answer.message));
        for (recorded_id, result) in results {
            self.add(true, Cow::Owned(Part::Result(Box::new(result))));
            let is_its_answer = |answer: &&Message| answer.results().any(|result| result.call == *recorded_id);
            if let Some(place) =
                answers.iter().position(is_its_answer).filter(|_| self.setup.has(Quirk::ImagesInResults))
            {
                self.is_after_results = false;
                self.add_images(answers.remove(place));
                self.is_after_results = true;
            }
        }
        // Not every API takes an image in a result, and all take one after the results.
        for answer in answers {
            self.add_images(answer);
        }
    }

    fn add_images(&mut self, answer: &'a Message) {
        for image in answer.parts.iter().filter(|part| matches!(part, Part::Image(_))) {
            self.prompt_part(image);
        }
    }

    /// Thinking goes back only to the model that made it, and only after the prompt that it is bound to.
    fn accepts_thinking_of(&self, message: &Message) -> bool {
        let Some(reply) = &message.reply else { return false };
        reply.api == self.setup.api && reply.model == self.setup.model && reply.bound == self.digest()
    }

    fn accepts_id(&self, id: &str) -> bool {
        if self.setup.has(Quirk::ShortCallIds) {
            return id.len() == MISTRAL_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        }
        let longest = if self.setup.api == Api::OpenaiChat { LONGEST_CHAT_ID } else { LONGEST_NAME };
        (1..=longest).contains(&id.len()) && id.chars().all(is_name_character)
    }

    fn call(&mut self, call: &Call) -> Call {
        let mut id = call.id.clone();
        while !self.accepts_id(&id) || self.ids.contains(&id) {
            // Nine characters, which every model accepts.
            let hash = xxh3_64(format!("{id}{}", self.ids.len()).as_bytes());
            id = format!("c{:08x}", hash as u32);
        }
        self.ids.insert(id.clone());
        let arguments = match serde_json::from_str::<Map<String, Value>>(&call.arguments) {
            Ok(_) => call.arguments.clone(),
            Err(_) => json!({"input": Text::new(&call.arguments)}).to_string(),
        };
        Call { id, name: tool_name(&call.name), arguments }
    }
}

/// A folder's instructions go inside the result that brought them, since a user's message would start a new turn.
fn results_with_files(message: &Message) -> impl Iterator<Item = Cow<'_, ToolResult>> {
    message.results().map(|result| {
        let files = message.parts.iter().filter_map(|part| if let Part::File(file) = part { Some(file) } else { None });
        let added: String = files.map(|file| format!("\n\n{INSTRUCTIONS_LEAD}\n{}", file.framed())).collect();
        if added.is_empty() {
            return Cow::Borrowed(result);
        }
        Cow::Owned(ToolResult { text: Text::new(&(result.text.get().into_owned() + &added)), ..result.clone() })
    })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Reply, Stop};

    fn calling(id: &str, name: &str, arguments: &str) -> Message {
        Message::new(Role::Assistant, vec![Part::call(id, name, arguments.into())])
    }

    fn answering(id: &str, text: &str) -> Message {
        Call { id: id.into(), name: "f".into(), arguments: "{}".into() }.answer(Outcome::Ok, text).into()
    }

    fn ended(stop: Stop, model: &str, parts: Vec<Part>) -> Message {
        let reply = Reply { model: model.into(), api: Api::OpenaiChat, stop, usage: None, bound: None };
        Message { role: Role::Assistant, parts, reply: Some(Box::new(reply)) }
    }

    /// The turns, the user's first, each as its parts with `+` between them.
    fn repaired(quirks: &[Quirk], messages: &[Message]) -> Vec<String> {
        let describe = |part: &Part| match part {
            Part::Text(text) => text.get().into_owned(),
            Part::Reasoning(text) => format!("thinks {}", text.get()),
            Part::Call(call) => format!("{}: {} {}", call.id, call.name, call.arguments),
            Part::Result(result) => format!("{}: {}", result.call, result.text.get()),
            other => panic!("{other:?}"),
        };
        let history: Vec<_> = messages.iter().map(HistoryEntry::plain).collect();
        let turns = repair(&Setup { model: "p:m".into(), quirks: quirks.into(), ..Setup::default() }, &history).turns;
        assert!(turns.iter().enumerate().all(|(index, turn)| turn.is_user == (index % 2 == 0)));
        turns.iter().map(|turn| turn.parts().map(describe).collect::<Vec<_>>().join(" + ")).collect()
    }

    #[track_caller]
    fn check(messages: &[Message], expected: &[&str]) {
        assert_eq!(repaired(&[], messages), expected);
    }

    #[test]
    fn turns_alternate_and_start_and_end_with_the_users() {
        check(&[], &["Continue."]);
        check(&[Message::assistant("a")], &["(The conversation begins.)", "a", "Continue."]);
        check(&[Message::user("a"), Message::assistant(" "), Message::user("b")], &["a + b"]);
    }

    #[test]
    fn every_call_has_one_result_and_every_result_a_call() {
        let ask = || Message::user("q");
        let call = || calling("1", "f", "{}");
        check(&[ask(), call(), answering("1", "r"), answering("1", "again")], &["q", "1: f {}", "1: r"]);
        check(&[ask(), call(), answering("1", "")], &["q", "1: f {}", "1: (no output)"]);
        check(&[ask(), call(), ask()], &["q", "1: f {}", "1: No result was recorded for this call. + q"]);
        check(&[ask(), answering("1", "r")], &["q"]);
        check(&[ask(), calling("1", "a.b", "[1"), answering("1", "r")], &["q", r#"1: a_b {"input":"[1"}"#, "1: r"]);
        let cut_off = ended(Stop::CutOff, "p:m", vec![Part::text("a"), Part::call("1", "f", "{".into())]);
        check(&[ask(), cut_off, ask()], &["q", "a", "q"]);
    }

    #[test]
    fn reasoning_goes_back_only_whole_and_to_the_model_that_made_it() {
        let cases = [(Stop::End, "p:m", "thinks t + a"), (Stop::End, "p:other", "a"), (Stop::Length, "p:m", "a")];
        for (stop, model, expected) in cases {
            let reply = ended(stop, model, vec![Part::Reasoning(Text::new("t")), Part::text("a")]);
            check(&[Message::user("q"), reply, Message::user("q")], &["q", expected, "q"]);
        }
    }

    #[test]
    fn an_id_that_the_target_would_refuse_is_replaced_in_the_call_and_its_result() {
        let too_long = "a".repeat(LONGEST_CHAT_ID + 1);
        for (quirk, id) in [(None, "used"), (None, "a b"), (None, &too_long), (Some(Quirk::ShortCallIds), "call_1")] {
            let earlier = [Message::user("q"), calling("used", "f", "{}"), answering("used", "r")];
            let turns =
                repaired(quirk.as_slice(), &[&earlier[..], &[calling(id, "f", "{}"), answering(id, "s")]].concat());
            let (sent, _) = turns[3].split_once(':').unwrap();
            assert!(sent.len() == MISTRAL_ID_LENGTH && !turns[1].starts_with(sent), "{id} became {sent}");
            assert_eq!(turns[4], format!("{sent}: s"));
        }
    }
}
