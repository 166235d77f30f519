//! A reply while it arrives. The caller owns it, so what came before an interruption is kept.

use std::collections::HashSet;

use serde_json::Value;

use crate::session::{Call, Message, Part, Reply, Role, Setup, Stop, Text, Usage};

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
    /// Set once the provider has said how the reply ends.
    pub stop: Option<Stop>,
    /// The provider's own word for that.
    pub stop_word: Option<String>,
    /// The stream's end marker has come.
    pub(super) is_closed: bool,
    pub(super) size: usize,
    /// Prose goes on in the last block only from here, so that blocks stay as the provider cut them.
    open_from: usize,
    pub(super) show: Box<dyn FnMut(Delta) + 'a>,
}

impl<'a> Draft<'a> {
    pub fn new(show: impl FnMut(Delta) + 'a) -> Self {
        let show = Box::new(show);
        Self {
            blocks: Vec::new(),
            usage: None,
            stop: None,
            stop_word: None,
            is_closed: false,
            size: 0,
            open_from: 0,
            show,
        }
    }

    pub(super) fn text(&mut self, text: &str) {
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
        self.size += text.len();
        (self.show)(Delta::Text(text));
    }

    pub(super) fn reasoning(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match self.blocks[self.open_from..].last_mut() {
            Some(Block::Reasoning(open)) => open.push_str(text),
            _ => self.blocks.push(Block::Reasoning(text.into())),
        }
        self.size += text.len();
        (self.show)(Delta::Reasoning(text));
    }

    /// Adds a block, and returns its place.
    pub(super) fn open(&mut self, block: Block) -> usize {
        self.size += size_of::<Block>();
        self.blocks.push(block);
        self.open_from = self.blocks.len();
        self.open_from - 1
    }

    pub(super) fn call(&mut self, id: &str, name: &str) -> usize {
        self.size += id.len() + name.len();
        self.open(Block::Call(Call { id: id.into(), name: name.into(), arguments: String::new() }))
    }

    pub(super) fn call_at(&mut self, place: usize) -> Option<&mut Call> {
        if let Block::Call(call) = self.blocks.get_mut(place)? { Some(call) } else { None }
    }

    pub(super) fn state_at(&mut self, place: usize) -> Option<&mut Value> {
        if let Block::State(state) = self.blocks.get_mut(place)? { Some(state) } else { None }
    }

    pub(super) fn arguments(&mut self, place: usize, fragment: &str) {
        self.size += fragment.len();
        if let Some(call) = self.call_at(place) {
            call.arguments.push_str(fragment);
        }
    }

    pub(super) fn end(&mut self, word: &str, stop: Stop) {
        (self.stop, self.stop_word) = (Some(stop), Some(word.into()));
    }

    /// Whether a user has seen any of it, after which trying again would say it twice.
    pub fn is_shown(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Text(_) | Block::Reasoning(_)))
    }

    pub(super) fn clear(&mut self) {
        self.blocks.clear();
        (self.stop, self.stop_word, self.is_closed, self.size, self.open_from) = (None, None, false, 0, 0);
    }

    /// `broken` says how the reply ended, if not by the provider's choice.
    pub fn finish(self, setup: &Setup, bound: Option<String>, broken: Option<Stop>) -> Message {
        let mut stop = broken.or(self.stop).unwrap_or_default();
        let mut ids = HashSet::new();
        let part = |block| match block {
            Block::Text(text) => Some(Part::text(&text)),
            Block::Reasoning(text) => Some(Part::Reasoning(Text::new(&text))),
            Block::State(state) => (!state.is_null()).then(|| Part::State(Box::new(state))),
            Block::Call(mut call) => {
                while call.id.is_empty() || !ids.insert(call.id.clone()) {
                    call.id =
                        format!("call_{}", std::iter::repeat_with(fastrand::alphanumeric).take(12).collect::<String>());
                }
                if call.arguments.trim().is_empty() && stop.shortfall().is_none() {
                    call.arguments = "{}".into();
                }
                Some(Part::Call(Box::new(call)))
            }
        };
        let parts: Vec<_> = self.blocks.into_iter().filter_map(part).collect();
        if stop.shortfall().is_none() {
            stop = if ids.is_empty() { Stop::End } else { Stop::ToolUse };
        }
        let bound = bound.filter(|_| parts.iter().any(|part| matches!(part, Part::State(_))));
        let reply = Reply { model: setup.model.clone(), api: setup.api, stop, usage: self.usage, bound };
        Message { role: Role::Assistant, parts, reply: Some(Box::new(reply)) }
    }
}
