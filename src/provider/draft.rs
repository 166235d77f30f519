//! A reply while it arrives. The caller owns it, so what came before an interruption is kept.

use std::collections::HashSet;

use serde_json::Value;

use super::ending;
use super::failure::{Failure, FailureKind};
use super::quirks::OVERFLOW;
use super::think_tags::{Piece, ThinkTags};
use crate::session::{CacheTime, Call, Message, Part, Reply, Role, Setup, Stop, Text, Usage, estimate_tokens};

/// What a user should see at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Notice(&'a str),
    /// A passing state, such as a countdown or a progress bar. Empty clears it.
    Progress(&'a str),
}

#[derive(Debug)]
pub(super) enum Block {
    Text(String),
    Reasoning(String),
    State(Value),
    Call(Call),
}

pub struct Draft<'a> {
    pub(super) blocks: Vec<Block>,
    pub usage: Option<Usage>,
    /// In US dollars, if the provider says what it charged.
    pub cost: Option<f64>,
    /// The reply goes on in another response, which is asked for with this.
    pub(super) next_page: Option<String>,
    pub(super) usage_of_earlier_pages: Usage,
    /// The provider has said which of its cache writes are for an hour.
    pub(super) says_cache_time: bool,
    /// Set once the provider has said how the reply ends.
    pub stop: Option<Stop>,
    /// The provider's own word for that.
    pub stop_word: Option<String>,
    /// What else the provider said about it.
    stop_explanation: String,
    /// The stream's end marker has come.
    pub(super) is_closed: bool,
    /// In bytes, with what is not shown, so that an endless reply can be stopped.
    pub(super) size: usize,
    /// Prose goes on in the last block only from here, so that blocks stay as the provider cut them.
    open_from: usize,
    tags: ThinkTags,
    pub(super) show: Box<dyn FnMut(Delta) + 'a>,
}

impl<'a> Draft<'a> {
    pub fn new(show: impl FnMut(Delta) + 'a) -> Self {
        let show = Box::new(show);
        Self {
            blocks: Vec::new(),
            usage: None,
            cost: None,
            next_page: None,
            usage_of_earlier_pages: Usage::default(),
            says_cache_time: false,
            stop: None,
            stop_word: None,
            stop_explanation: String::new(),
            is_closed: false,
            size: 0,
            open_from: 0,
            tags: ThinkTags::default(),
            show,
        }
    }

    /// Unless the provider says otherwise, what it wrote to its cache is held for as long as was asked.
    pub fn usage_under(&self, setup: &Setup) -> Option<Usage> {
        let mut usage = self.usage?;
        if !self.says_cache_time && setup.cache_time() == Some(CacheTime::AnHour) {
            usage.written_for_an_hour = usage.written;
        }
        Some(usage)
    }

    /// Providers count a reply at its end. `prompt` stands in where they have not counted that either.
    pub fn estimated_usage(&self, setup: &Setup, prompt: Usage) -> Usage {
        let bytes = |block: &Block| match block {
            Block::Text(text) | Block::Reasoning(text) => text.len(),
            Block::Call(call) => call.arguments.len(),
            Block::State(_) => 0,
        };
        let reported = self.usage_under(setup).unwrap_or(prompt);
        Usage { output: reported.output.max(estimate_tokens(self.blocks.iter().map(bytes).sum())), ..reported }
    }

    pub(super) fn text(&mut self, text: &str) {
        self.grow(text.len());
        if self.tags.is_in_answer() {
            return self.add_answer(text);
        }
        for piece in self.tags.push(text) {
            self.add(piece);
        }
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        self.grow(text.len());
        self.add_reasoning(text);
    }

    /// Reasoning that the provider signs must go back unchanged, so none from the text may join it.
    pub(super) fn keep_tags_as_text(&mut self) {
        self.release_held_text();
        self.tags.stop_looking();
    }

    /// A reply that goes on after its ending is not whole until the server ends it again.
    fn grow(&mut self, bytes: usize) {
        self.size += bytes;
        if bytes > 0 && self.stop == Some(Stop::End) {
            self.stop = None;
        }
    }

    fn add(&mut self, piece: Piece) {
        match piece {
            Piece::Answer(text) => self.add_answer(&text),
            Piece::Reasoning(text) => self.add_reasoning(&text),
        }
    }

    fn release_held_text(&mut self) {
        let held = self.tags.release();
        self.add(held);
    }

    fn add_answer(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.blocks[self.open_from..].last_mut() {
            Some(Block::Text(open)) => open.push_str(text),
            _ => {
                if self.blocks.iter().any(|block| matches!(block, Block::Text(_))) {
                    (self.show)(Delta::Text("\n\n"));
                }
                self.blocks.push(Block::Text(text.into()));
            }
        }
        (self.show)(Delta::Text(text));
    }

    fn add_reasoning(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.blocks[self.open_from..].last_mut() {
            Some(Block::Reasoning(open)) => open.push_str(text),
            _ => self.blocks.push(Block::Reasoning(text.into())),
        }
        (self.show)(Delta::Reasoning(text));
    }

    /// Adds a block, and returns its place.
    pub(super) fn open(&mut self, block: Block) -> usize {
        self.release_held_text();
        self.size += size_of::<Block>();
        self.blocks.push(block);
        self.open_from = self.blocks.len();
        self.open_from - 1
    }

    pub(super) fn call(&mut self, id: &str, name: &str) -> usize {
        self.grow(id.len() + name.len());
        // Models go from thinking to a call without closing the tag.
        self.keep_tags_as_text();
        self.open(Block::Call(Call { id: id.into(), name: name.into(), arguments: String::new() }))
    }

    pub(super) fn call_at(&mut self, place: usize) -> Option<&mut Call> {
        if let Block::Call(call) = self.blocks.get_mut(place)? { Some(call) } else { None }
    }

    pub(super) fn state_at(&mut self, place: usize) -> Option<&mut Value> {
        if let Block::State(state) = self.blocks.get_mut(place)? { Some(state) } else { None }
    }

    pub(super) fn arguments(&mut self, place: usize, fragment: &str) {
        self.grow(fragment.len());
        if let Some(call) = self.call_at(place) {
            call.arguments.push_str(fragment);
        }
    }

    /// Takes the provider's word for how the reply ends. A later one cannot make a reply whole that was not.
    pub(super) fn end(&mut self, word: &str, explanation: &str) {
        let Some(stop) = ending::stop(word) else { return };
        let was_whole_so_far = self.stop.is_none_or(|earlier| earlier == Stop::End);
        if was_whole_so_far || stop == Stop::CutOff {
            self.stop = Some(stop);
            self.stop_word = Some(word.into());
            self.stop_explanation = explanation.into();
        }
    }

    /// The token for the next page, if the reply has one.
    pub(super) fn turn_page(&mut self) -> Option<String> {
        self.usage_of_earlier_pages = self.usage.unwrap_or_default();
        self.next_page.take()
    }

    /// Whether a call's arguments stop in the middle of their JSON.
    pub(super) fn has_unfinished_call(&self) -> bool {
        let is_unfinished = |arguments: &str| {
            !arguments.trim().is_empty() && serde_json::from_str::<Value>(arguments).is_err_and(|error| error.is_eof())
        };
        self.blocks.iter().any(|block| matches!(block, Block::Call(call) if is_unfinished(&call.arguments)))
    }

    /// Judges a reply that the provider has ended.
    pub(super) fn conclude(&mut self) -> Result<(), Failure> {
        self.release_held_text();
        let word = self.stop_word.as_deref().unwrap_or_default();
        let had_no_room = self.stop == Some(Stop::Length) && self.usage.is_some_and(|usage| usage.output == 0);
        let is_empty = self.blocks.iter().all(|block| matches!(block, Block::State(_)));
        if is_empty && (had_no_room || OVERFLOW.is_in(word)) {
            self.blocks.clear();
            return Err(Failure {
                kind: FailureKind::Overflow(None),
                message: "the model's context window is full".into(),
            });
        }
        match self.stop {
            Some(Stop::Filtered) if !self.stop_explanation.is_empty() => {
                (self.show)(Delta::Notice(&format!("The provider says: {}", self.stop_explanation)));
                Ok(())
            }
            Some(Stop::CutOff) => Err(ending::cut_off(word, &self.stop_explanation)),
            Some(Stop::End) if self.tags.is_in_reasoning() => {
                Err(Failure::fatal("the reply was cut off: it ended inside its reasoning, before any answer"))
            }
            _ => Ok(()),
        }
    }

    /// Whether a user has seen any of it, after which trying again would say it twice.
    pub fn is_shown(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Text(_) | Block::Reasoning(_)))
    }

    pub(super) fn clear(&mut self) {
        self.blocks.clear();
        self.next_page = None;
        self.stop = None;
        self.stop_word = None;
        self.is_closed = false;
        self.size = 0;
        self.open_from = 0;
        self.tags = ThinkTags::default();
    }

    /// `broken` says how the reply ended, if not by the provider's choice.
    pub fn finish(mut self, setup: &Setup, bound: Option<String>, broken: Option<Stop>) -> Message {
        self.release_held_text();
        let mut stop = broken.or(self.stop).unwrap_or(Stop::CutOff);
        let mut ids = HashSet::new();
        let part = |block| match block {
            Block::Text(text) => Some(Part::text(&text)),
            Block::Reasoning(text) => Some(Part::Reasoning(Text::new(&text))),
            Block::State(state) => (!state.is_null()).then(|| Part::State(Box::new(state))),
            Block::Call(mut call) => {
                while call.id.is_empty() || ids.contains(&call.id) {
                    call.id = random_call_id();
                }
                ids.insert(call.id.clone());
                if call.arguments.trim().is_empty() && stop.incomplete_reason().is_none() {
                    call.arguments = "{}".into();
                }
                Some(Part::Call(Box::new(call)))
            }
        };
        let parts: Vec<_> = self.blocks.into_iter().filter_map(part).collect();
        if stop.incomplete_reason().is_none() {
            stop = if ids.is_empty() { Stop::End } else { Stop::ToolUse };
        }
        let bound = bound.filter(|_| parts.iter().any(|part| matches!(part, Part::State(_))));
        let reply = Reply { model: setup.model.clone(), api: setup.api, stop, usage: self.usage, bound };
        Message { role: Role::Assistant, parts, reply: Some(Box::new(reply)) }
    }
}

fn random_call_id() -> String {
    /// Enough that no two in a session are the same.
    const LENGTH: usize = 12;
    format!("call_{}", std::iter::repeat_with(fastrand::alphanumeric).take(LENGTH).collect::<String>())
}
