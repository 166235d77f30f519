//! Colours for code, as places in a 16-colour palette, so that they suit light and dark alike.
//!
//! A grammar knows its language best, but is slow to load and to run. So the commonest languages go to
//! the lexer, and the others do too once a reply has used up its budget for grammars.

mod grammar;
mod languages;
mod lexer;
mod rules;

use std::collections::HashMap;

use anstyle::{AnsiColor, Style};

use super::Look;
use grammar::Grammar;
use lexer::Lexer;
use rules::Language;

/// The bytes of code in one reply that grammars may colour. It counts text and not time, so that the same
/// reply always looks the same. The slowest grammars take about a third of a second for this much.
const GRAMMAR_BUDGET: usize = 64 * 1024;
/// For compiling its patterns, so that a reply cannot load every grammar there is.
const COST_OF_LOADING: usize = 1024;
/// Every pattern is tried even on an empty line.
const COST_OF_LINE: usize = 8;
/// Some grammars take quadratic time on a line.
const LONGEST_GRAMMAR_LINE: usize = 1000;

/// Carries its state from line to line, and its budget from block to block.
#[derive(Default)]
pub struct Highlighter {
    lexer: Option<Lexer>,
    grammar: Option<Grammar>,
    spent: usize,
    /// For each name that has been looked up among the grammars, the lexer's rules that stand in for it.
    stand_ins: HashMap<String, Option<&'static Language>>,
}

impl Highlighter {
    /// `info` is what follows a fence, such as `rust,ignore`.
    pub fn new(info: &str) -> Self {
        let mut highlighter = Self::default();
        highlighter.start_block(info);
        highlighter
    }

    /// Goes on to the next block of code in the same reply.
    pub fn start_block(&mut self, info: &str) {
        self.lexer = None;
        self.grammar = None;
        let name = language_name(info);
        if matches!(name.as_str(), "" | "text" | "txt") {
            return;
        }
        if let Some(language) = languages::named(&name).filter(|language| language.replaces_grammar) {
            self.lexer = Some(Lexer::new(language));
            return;
        }
        if self.has_budget() {
            self.grammar = Grammar::named(&name);
        }
        self.lexer = self.stand_in(name).map(Lexer::new);
    }

    fn has_budget(&self) -> bool {
        self.spent < GRAMMAR_BUDGET
    }

    fn stand_in(&mut self, name: String) -> Option<&'static Language> {
        if let Some(known) = self.stand_ins.get(&name) {
            return *known;
        }
        let language = match &self.grammar {
            Some(grammar) => {
                self.spent += COST_OF_LOADING;
                let described = languages::named(&name).or_else(|| languages::named(&grammar.name()));
                Some(described.unwrap_or_else(|| languages::by_comment(|text| grammar.is_comment(text))))
            }
            None if self.has_budget() => languages::named(&name),
            None => languages::named(&name).or_else(|| Grammar::exists(&name).then(languages::unknown)),
        };
        self.stand_ins.insert(name, language);
        language
    }

    pub fn paint(&mut self, line: &str, look: Look, out: &mut String) {
        self.line(line, |colour, run| look.put(out, Style::new().fg_color(colour.map(Into::into)), run));
    }

    /// Calls `put` with each run of `line` and its colour.
    pub fn line(&mut self, line: &str, mut put: impl FnMut(Option<AnsiColor>, &str)) {
        // The lexer reads every line, so that it can take over in the middle of a comment.
        let mut runs = match &mut self.lexer {
            Some(lexer) => lexer.runs(line),
            None => return put(None, line),
        };
        if self.has_budget()
            && line.len() <= LONGEST_GRAMMAR_LINE
            && let Some(grammar) = &mut self.grammar
        {
            self.spent += COST_OF_LINE + line.len();
            runs = grammar.runs(line).unwrap_or(runs);
        }
        let mut start = 0;
        for same_colour in runs.chunk_by(|run, next| run.colour == next.colour) {
            let end = same_colour[same_colour.len() - 1].end;
            put(same_colour[0].colour, &line[start..end]);
            start = end;
        }
    }
}

fn language_name(info: &str) -> String {
    let name = info.split([' ', ',', ':', '{']).next().unwrap_or_default().to_ascii_lowercase();
    match name.as_str() {
        "shell" | "console" => "sh".into(),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::rules::{COMMENT, KEYWORD, NUMBER, STRING};
    use super::*;

    fn colour_of(word: &str, line: &str, highlighter: &mut Highlighter) -> Option<AnsiColor> {
        let mut found = None;
        highlighter.line(line, |colour, run| {
            if run.contains(word) {
                found = colour;
            }
        });
        found
    }

    fn use_up_budget(highlighter: &mut Highlighter) {
        highlighter.spent = GRAMMAR_BUDGET;
    }

    #[test]
    fn a_language_has_colour_within_the_budget_and_after_it() {
        let cases = [
            ("Rust,ignore", "let a = 1;", "let", KEYWORD),
            ("golang", "a := 12", "12", NUMBER),
            ("console", "ls # note", "note", COMMENT),
            ("rake", "def a", "def", KEYWORD),
            ("haskell", "a = b -- note", "note", COMMENT),
            ("erlang", "% note", "note", COMMENT),
            ("clojure", "(a) ; note", "note", COMMENT),
            ("ocaml", "(* note *)", "note", COMMENT),
            ("julia", "if a # note", "if", KEYWORD),
            ("zig", "const a = \"text\";", "text", STRING),
        ];
        for (info, line, word, colour) in cases {
            let mut highlighter = Highlighter::new(info);
            assert_eq!(colour_of(word, line, &mut highlighter), Some(colour), "{info}");
            use_up_budget(&mut highlighter);
            highlighter.start_block(info);
            assert_eq!(colour_of(word, line, &mut highlighter), Some(colour), "{info}, after the budget");
        }
    }

    #[test]
    fn what_names_no_language_stays_plain() {
        for info in ["", "text", "output"] {
            let mut highlighter = Highlighter::new(info);
            assert_eq!(colour_of("12", "if 12", &mut highlighter), None);
            let mut highlighter = Highlighter::default();
            use_up_budget(&mut highlighter);
            highlighter.start_block(info);
            assert_eq!(colour_of("12", "if 12", &mut highlighter), None);
        }
    }

    #[test]
    fn the_lexer_takes_over_in_the_middle_of_a_comment() {
        let mut highlighter = Highlighter::new("scala");
        highlighter.line("/* first", |_, _| {});
        use_up_budget(&mut highlighter);
        assert_eq!(colour_of("second", "second */", &mut highlighter), Some(COMMENT));
    }

    #[test]
    fn blocks_share_one_budget() {
        let mut highlighter = Highlighter::default();
        let line = format!("# {}", "a".repeat(500));
        for _ in 0..=GRAMMAR_BUDGET / line.len() {
            highlighter.start_block("toml");
            highlighter.line(&line, |_, _| {});
        }
        highlighter.start_block("toml");
        assert!(highlighter.grammar.is_none());
    }
}
