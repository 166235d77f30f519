//! The colours of code, and the terms in which a language is described to the lexer.

use anstyle::AnsiColor;

pub const COMMENT: AnsiColor = AnsiColor::Green;
pub const STRING: AnsiColor = AnsiColor::Green;
pub const KEYWORD: AnsiColor = AnsiColor::Magenta;
/// Other constants too.
pub const NUMBER: AnsiColor = AnsiColor::Yellow;
pub const TYPE: AnsiColor = AnsiColor::Yellow;
pub const FUNCTION: AnsiColor = AnsiColor::Blue;
/// Of a mapping.
pub const KEY: AnsiColor = AnsiColor::Blue;
/// Patterns, escapes, parameters and built-in functions.
pub const SPECIAL: AnsiColor = AnsiColor::Cyan;
pub const TAG: AnsiColor = AnsiColor::Red;
pub const ADDED: AnsiColor = AnsiColor::Green;
pub const REMOVED: AnsiColor = AnsiColor::Red;

/// A stretch of a line. It starts where the one before it ends.
pub struct Run {
    pub end: usize,
    pub colour: Option<AnsiColor>,
}

/// Lists of words are parted by spaces: an array of strings would cost a relocation each at every start.
pub struct Language {
    /// What a fence may call it, in lower case.
    pub names: &'static str,
    /// Whether the lexer does about as well as the grammar, which is then never loaded.
    pub replaces_grammar: bool,
    /// The first that fits is taken.
    pub spans: &'static [Span],
    pub keywords: &'static str,
    pub constants: &'static str,
    /// Whether keywords and constants may be written in capitals too.
    pub ignores_case: bool,
    /// The characters that make a keyword of the word after them, as in `#include`.
    pub directive_marks: &'static str,
    /// Whether `Name` is a type and `name(` a function.
    pub colours_names: bool,
    /// What follows a word or a string that is a key.
    pub key_mark: Option<char>,
    /// Whether `<name` and `</name` are tags.
    pub has_tags: bool,
}

/// Text between delimiters, such as a comment or a string.
#[derive(Clone, Copy)]
pub struct Span {
    pub opening: &'static str,
    pub closing: &'static str,
    pub colour: Option<AnsiColor>,
    pub place: Anchor,
    pub reach: Extent,
    /// Whether a backslash keeps the next character from closing it.
    pub has_escapes: bool,
}

/// Where an opening counts as one.
#[derive(Clone, Copy)]
pub enum Anchor {
    Anywhere,
    LineStart,
    /// Or at the start of the line.
    AfterSpace,
    /// Not after a value, where `/` divides and `'` is an apostrophe.
    BeforeValue,
    AfterWord(&'static str),
}

/// How far a span may go.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// This tells `'a'` from the lifetime `'a`.
    OneCharacter,
    /// An opening that its line does not close is none.
    WithinLine,
    RestOfLine,
    ManyLines,
    /// Over many lines, and each further opening needs a closing of its own.
    Nested,
}

impl Span {
    pub const fn rest_of_line(opening: &'static str, colour: Option<AnsiColor>) -> Self {
        Self { opening, closing: "", colour, place: Anchor::Anywhere, reach: Extent::RestOfLine, has_escapes: false }
    }

    pub const fn line_comment(opening: &'static str) -> Self {
        Self::rest_of_line(opening, Some(COMMENT))
    }

    pub const fn block_comment(opening: &'static str, closing: &'static str) -> Self {
        Self { closing, reach: Extent::ManyLines, ..Self::line_comment(opening) }
    }

    pub const fn string(quote: &'static str, reach: Extent) -> Self {
        Self { reach, has_escapes: true, ..Self::raw_string(quote, quote) }
    }

    pub const fn raw_string(opening: &'static str, closing: &'static str) -> Self {
        Self { colour: Some(STRING), ..Self::block_comment(opening, closing) }
    }

    pub const fn only(self, place: Anchor) -> Self {
        Self { place, ..self }
    }
}
