//! Reasoning that a server leaves in the text, as in `<think>musing</think>four`.
//!
//! Only a tag that opens the reply counts. Once the answer has begun, everything is answer.

/// Each opening tag, with its closing one.
const TAGS: [(&str, &str); 10] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
];
/// What is left of an empty block whose opening tag the chat template put into the prompt.
const LONE_CLOSING: &str = "</think>";
/// White space is held back in case a tag follows, but not without end.
const MOST_HELD_SPACE: usize = 1024;

pub enum Piece {
    Answer(String),
    Reasoning(String),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum TagState {
    #[default]
    AtStart,
    Inside {
        closing: &'static str,
        /// Whether any reasoning has come.
        has_begun: bool,
    },
    /// Another block may follow.
    AfterBlock,
    InAnswer,
}

#[derive(Default)]
pub struct ThinkTags {
    state: TagState,
    /// Text that may yet turn out to be a tag.
    held: String,
}

impl ThinkTags {
    pub fn is_in_answer(&self) -> bool {
        self.state == TagState::InAnswer
    }

    pub fn is_in_reasoning(&self) -> bool {
        matches!(self.state, TagState::Inside { .. })
    }

    /// Takes more text, and returns what is now certain.
    pub fn push(&mut self, text: &str) -> Vec<Piece> {
        self.held.push_str(text);
        let mut pieces = Vec::new();
        loop {
            let goes_on = match self.state {
                TagState::AtStart | TagState::AfterBlock => self.look_for_opening(),
                TagState::Inside { closing, has_begun } => self.look_for_closing(closing, has_begun, &mut pieces),
                TagState::InAnswer => {
                    pieces.push(Piece::Answer(std::mem::take(&mut self.held)));
                    false
                }
            };
            if !goes_on {
                return pieces;
            }
        }
    }

    /// Gives up what is held, since no more text follows it.
    pub fn release(&mut self) -> Piece {
        if self.is_in_reasoning() {
            return Piece::Reasoning(std::mem::take(&mut self.held));
        }
        if !self.held.trim().is_empty() {
            self.begin_answer();
        } else if self.state == TagState::AfterBlock {
            self.held.clear();
        }
        Piece::Answer(std::mem::take(&mut self.held))
    }

    /// From here on, a tag is text.
    pub fn stop_looking(&mut self) {
        self.state = TagState::InAnswer;
    }

    /// Returns whether the state changed.
    fn look_for_opening(&mut self) -> bool {
        let text = self.held.trim_start();
        if let Some((opening, closing)) = TAGS.iter().find(|(opening, _)| text.starts_with(opening)) {
            self.held = text[opening.len()..].into();
            self.state = TagState::Inside { closing, has_begun: false };
            return true;
        }
        if let Some(rest) = text.strip_prefix(LONE_CLOSING) {
            self.held = rest.into();
            self.state = TagState::AfterBlock;
            return true;
        }
        let may_become_tag =
            LONE_CLOSING.starts_with(text) || TAGS.iter().any(|(opening, _)| opening.starts_with(text));
        if may_become_tag && self.held.len() - text.len() <= MOST_HELD_SPACE {
            return false;
        }
        self.begin_answer();
        true
    }

    /// Drops the gap after a block, but not the indentation of the answer's first line.
    fn begin_answer(&mut self) {
        if self.state == TagState::AfterBlock {
            let gap = self.held.len() - self.held.trim_start().len();
            let start = self.held[..gap].rfind('\n').map_or(gap, |newline| newline + 1);
            self.held.drain(..start);
        }
        self.state = TagState::InAnswer;
    }

    /// Returns whether the block ended.
    fn look_for_closing(&mut self, closing: &'static str, has_begun: bool, pieces: &mut Vec<Piece>) -> bool {
        let text = if has_begun { &self.held } else { self.held.trim_start() };
        if let Some((reasoning, rest)) = text.split_once(closing) {
            pieces.push(Piece::Reasoning(reasoning.into()));
            self.held = rest.into();
            self.state = TagState::AfterBlock;
            return true;
        }
        let tag_starts = closing.char_indices().rev().map(|(length, _)| &closing[..length]);
        let certain = tag_starts.filter_map(|start| text.strip_suffix(start)).next().unwrap_or(text);
        pieces.push(Piece::Reasoning(certain.into()));
        self.state = TagState::Inside { closing, has_begun: has_begun || !certain.is_empty() };
        self.held = text[certain.len()..].into();
        false
    }
}

#[cfg(feature = "local")]
pub fn is_tag(token: &str) -> bool {
    TAGS.iter().any(|(opening, closing)| token == *opening || token == *closing)
}

/// The tag that a chat template has left open at the end of `prompt`.
#[cfg(feature = "local")]
pub fn left_open(prompt: &str) -> Option<&'static str> {
    TAGS.iter().map(|(opening, _)| *opening).find(|opening| prompt.trim_end().ends_with(opening))
}

/// What follows a `</think>` that was never opened, or else all of `text`. The tag could be part of an answer, so this
/// suits only text in which nothing can be lost, such as a title.
pub fn after_lone_closing(text: &str) -> &str {
    match text.split_once(LONE_CLOSING) {
        Some((before, after)) if !before.ends_with([' ', '`']) || after.starts_with('\n') => after,
        _ => text,
    }
}
