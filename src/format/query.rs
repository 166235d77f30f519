//! What a search asks for.

use regex::{Regex, RegexBuilder};

use crate::session::one_line;

/// With its indent, a snippet fits a row of 100 columns.
const SNIPPET_CHARACTERS: usize = 90;
/// What comes before the word is a third of it.
const CHARACTERS_BEFORE_WORD: usize = 30;

/// Words that must all occur in a session: in its name, its title or its messages.
pub struct Query {
    pub words: Vec<Word>,
}

pub struct Word {
    pub text: String,
    /// Finds the text in either case.
    pattern: Regex,
}

impl Word {
    /// `None` if it is too long for a pattern.
    fn new(text: &str) -> Option<Self> {
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()?;
        Some(Self { text: text.into(), pattern })
    }

    pub fn is_in_labels(&self, name: &str, title: &str) -> bool {
        self.pattern.is_match(name) || self.pattern.is_match(title)
    }
}

impl Query {
    pub fn new(text: &str) -> Self {
        Self { words: text.split_whitespace().filter_map(Word::new).collect() }
    }

    pub fn matches_text(&self, text: &str) -> bool {
        self.words.iter().all(|word| word.pattern.is_match(text))
    }

    pub fn matches_labels(&self, name: &str, title: &str) -> bool {
        self.words.iter().all(|word| word.is_in_labels(name, title))
    }

    pub fn snippet(&self, text: &str) -> String {
        let word_start = self.words.iter().find_map(|word| word.pattern.find(text)).map_or(0, |found| found.start());
        let start = text[..word_start].char_indices().nth_back(CHARACTERS_BEFORE_WORD).map_or(0, |(start, _)| start);
        let shown = one_line(&text[start..], SNIPPET_CHARACTERS);
        if start > 0 { ["…", &shown].concat() } else { shown }
    }
}
