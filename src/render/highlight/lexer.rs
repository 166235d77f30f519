//! Colours code in one pass, by the rules of its language.

use std::collections::HashMap;

use anstyle::AnsiColor;

use super::rules::{Anchor, Extent, FUNCTION, KEY, KEYWORD, Language, NUMBER, Run, Span, TAG, TYPE};

/// That of `'\u{10ffff}'`, with its closing quote.
const LONGEST_ESCAPE: usize = 11;
const OPERATOR_CHARACTERS: &[u8] = b"+-*/%=<>!&|^?:";

/// Carries its state from line to line.
pub struct Lexer {
    language: &'static Language,
    /// The colours of keywords and constants.
    words: HashMap<&'static str, AnsiColor>,
    /// A span that an earlier line left open.
    open: Option<OpenSpan>,
}

#[derive(Clone, Copy)]
struct OpenSpan {
    span: &'static Span,
    /// How many closings it still needs.
    depth: usize,
}

impl Lexer {
    pub fn new(language: &'static Language) -> Self {
        let keywords = language.keywords.split_ascii_whitespace().map(|word| (word, KEYWORD));
        let constants = language.constants.split_ascii_whitespace().map(|word| (word, NUMBER));
        Self { language, words: keywords.chain(constants).collect(), open: None }
    }

    pub fn runs(&mut self, line: &str) -> Vec<Run> {
        let mut runs = Vec::new();
        let mut position = 0;
        if let Some(open) = self.open.take() {
            position = self.read_span(open, line, 0).unwrap_or(line.len());
            runs.push(Run { end: position, colour: open.span.colour });
        }
        while position < line.len() {
            let run = self.span(line, position).unwrap_or_else(|| self.token(line, position));
            position = run.end;
            runs.push(run);
        }
        runs
    }

    /// The comment or string that opens at `start`, if one does.
    fn span(&mut self, line: &str, start: usize) -> Option<Run> {
        let (before, rest) = line.split_at(start);
        for span in self.language.spans {
            // The first test alone rules out nearly every place, and is far quicker than the second.
            let opens = rest.as_bytes()[0] == span.opening.as_bytes()[0] && rest.starts_with(span.opening);
            if opens
                && is_in_place(span.place, before)
                && let Some(end) = self.read_span(OpenSpan { span, depth: 1 }, line, start + span.opening.len())
            {
                let is_key = span.reach == Extent::WithinLine && self.is_key(&line[end..]);
                return Some(Run { end, colour: if is_key { Some(KEY) } else { span.colour } });
            }
        }
        None
    }

    /// Where in this line the span ends, or `None` if it proves to be no span.
    fn read_span(&mut self, mut open: OpenSpan, line: &str, start: usize) -> Option<usize> {
        let rest = &line[start..];
        let reach = open.span.reach;
        let length = match reach {
            Extent::RestOfLine => Some(rest.len()),
            Extent::OneCharacter => character_length(rest),
            Extent::WithinLine | Extent::ManyLines | Extent::Nested => open.length_in(rest.as_bytes()),
        };
        if let Some(length) = length {
            return Some(start + length);
        }
        let is_continued = reach == Extent::WithinLine && open.span.has_escapes && rest.ends_with('\\');
        if is_continued || matches!(reach, Extent::ManyLines | Extent::Nested) {
            self.open = Some(open);
            return Some(line.len());
        }
        None
    }

    /// Whatever starts at `start`, outside comments and strings.
    fn token(&self, line: &str, start: usize) -> Run {
        let (before, rest) = line.split_at(start);
        let run = |length: usize, colour| Run { end: start + length, colour };
        let first = rest.as_bytes()[0];
        if first == b' ' {
            return run(length_while(rest, |byte| byte == b' '), None);
        }
        if first.is_ascii_digit() {
            return run(number_length(rest), Some(NUMBER));
        }
        if is_word_byte(first) {
            let (word, after) = rest.split_at(length_while(rest, is_word_byte));
            return run(word.len(), self.word_colour(word, before, after));
        }
        if first == b'\\' {
            return run(rest.ceil_char_boundary(2), None);
        }
        if self.language.directive_marks.as_bytes().contains(&first) && starts_with_letter(&rest[1..]) {
            return run(1 + length_while(&rest[1..], is_word_byte), Some(KEYWORD));
        }
        if self.language.has_tags
            && let Some(length) = tag_length(before, rest)
        {
            return run(length, Some(TAG));
        }
        match spaced_operator_length(before, rest) {
            Some(length) => run(length, Some(KEYWORD)),
            None => run(1, None),
        }
    }

    fn word_colour(&self, word: &str, before: &str, after: &str) -> Option<AnsiColor> {
        if self.is_key(after) {
            return Some(KEY);
        }
        let listed = if self.language.ignores_case {
            self.words.get(word.to_ascii_lowercase().as_str())
        } else {
            self.words.get(word)
        };
        let is_member = before.ends_with('.') && !before.ends_with("..");
        if listed.is_some() && !is_member {
            return listed.copied();
        }
        if !self.language.colours_names {
            None
        } else if word.starts_with(|first: char| first.is_ascii_uppercase()) {
            Some(TYPE)
        } else if after.starts_with('(') || after.starts_with("!(") {
            Some(FUNCTION)
        } else {
            None
        }
    }

    fn is_key(&self, after: &str) -> bool {
        self.language.key_mark.is_some_and(|mark| after.trim_ascii_start().starts_with(mark))
    }
}

impl OpenSpan {
    /// The length up to the end of its last closing, if `text` has that.
    fn length_in(&mut self, text: &[u8]) -> Option<usize> {
        let opening = self.span.opening.as_bytes();
        let closing = self.span.closing.as_bytes();
        let mut position = 0;
        while let Some(offset) = memchr::memchr3(b'\\', opening[0], closing[0], text.get(position..)?) {
            position += offset;
            let rest = &text[position..];
            if self.span.has_escapes && rest[0] == b'\\' {
                position += 2;
            } else if rest.starts_with(closing) {
                position += closing.len();
                self.depth -= 1;
                if self.depth == 0 {
                    return Some(position);
                }
            } else if self.span.reach == Extent::Nested && rest.starts_with(opening) {
                position += opening.len();
                self.depth += 1;
            } else {
                position += 1;
            }
        }
        None
    }
}

fn is_in_place(place: Anchor, before: &str) -> bool {
    match place {
        Anchor::Anywhere => true,
        Anchor::LineStart => before.is_empty(),
        Anchor::AfterSpace => before.is_empty() || before.ends_with([' ', '\t']),
        Anchor::AfterWord(word) => before.trim_ascii_end().ends_with(word),
        Anchor::BeforeValue => {
            let before = before.trim_ascii_end();
            before.is_empty() || before.ends_with("return") || before.ends_with(|last| "([{,;:=!&|?~".contains(last))
        }
    }
}

/// Every byte of a character beyond ASCII counts, so that no run ends inside one.
fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn starts_with_letter(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
}

fn length_while(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().position(|byte| !belongs(byte)).unwrap_or(text.len())
}

/// With its fraction, exponent and suffix, but not the dots of `1..2` or `1.max(2)`.
fn number_length(text: &str) -> usize {
    let is_hexadecimal = text.starts_with("0x");
    let mut length = 0;
    loop {
        length += length_while(&text[length..], is_word_byte);
        let has_exponent = !is_hexadecimal && text[..length].ends_with(['e', 'E']);
        match text.as_bytes()[length..] {
            [b'.', b'0'..=b'9', ..] => length += 1,
            [b'+' | b'-', b'0'..=b'9', ..] if has_exponent => length += 1,
            _ => return length,
        }
    }
}

/// Of one character or escape, and the quote after it.
fn character_length(text: &str) -> Option<usize> {
    let first = text.chars().next()?;
    if first != '\\' {
        return text[first.len_utf8()..].starts_with('\'').then_some(first.len_utf8() + 1);
    }
    let (quote, _) = text.bytes().enumerate().take(LONGEST_ESCAPE).skip(2).find(|(_, byte)| *byte == b'\'')?;
    Some(quote + 1)
}

/// Of `</name`, or of a `<name` that is neither a comparison nor a type's parameter.
fn tag_length(before: &str, rest: &str) -> Option<usize> {
    let follows_word = before.bytes().next_back().is_some_and(is_word_byte);
    let name = rest.strip_prefix("</").or(rest.strip_prefix('<').filter(|_| !follows_word))?;
    let name_length = length_while(name, |byte| is_word_byte(byte) || byte == b'-');
    starts_with_letter(name).then_some(rest.len() - name.len() + name_length)
}

/// Without spaces around them, the same characters are also brackets, pointers and paths.
fn spaced_operator_length(before: &str, rest: &str) -> Option<usize> {
    if !before.ends_with(' ') {
        return None;
    }
    let length = length_while(rest, |byte| OPERATOR_CHARACTERS.contains(&byte));
    rest[length..].starts_with(' ').then_some(length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::languages;
    use super::*;

    fn lexer(name: &str) -> Lexer {
        Lexer::new(languages::named(name).unwrap())
    }

    /// In `marked`, each coloured run is `‹X text›` without the space, where X is the initial of its colour.
    #[track_caller]
    fn check(name: &str, marked: &str) {
        let source = regex::Regex::new("‹.|›").unwrap().replace_all(marked, "");
        let mut lexer = lexer(name);
        let mut shown = String::new();
        for line in source.lines() {
            let mut start = 0;
            for Run { end, colour } in lexer.runs(line) {
                let text = &line[start..end];
                match colour {
                    Some(colour) => shown += &format!("‹{:.1}{text}›", format!("{colour:?}")),
                    None => shown += text,
                }
                start = end;
            }
            shown.push('\n');
        }
        assert_eq!(shown.trim_end(), marked);
    }

    #[test]
    fn comments_end_where_the_language_says() {
        check("rust", "a ‹G// \"b›\nc");
        check("rust", "‹G/* a /* b */›\n‹Gc */› d");
        check("c", "‹G/* a /* b */› c");
        check("python", "a‹G# b›");
        check("sh", "echo $# a#b ‹G# c›");
        check("lua", "‹G--[[ a›\n‹G]]› b ‹G-- c›");
        check("html", "‹G<!-- <a>›\n‹G-->› ‹R<a› ‹Bb›=‹G\"c\"›>it's‹R</a›>");
    }

    #[test]
    fn strings_end_where_the_language_says() {
        check("rust", r##"‹G"a \" // b"› ‹Gr"\"› ‹Gr#"c "d" "#› e"##);
        check("rust", "‹G\"a›\n‹Gb\"› c");
        check("rust", r#"&‹M'a› b, ‹G'"'›, ‹G'\''›, ‹G'é'›, ‹G'\u{10ffff}'›"#);
        check("python", "‹G'''a '›\n‹G# b'''› c");
        check("c", "‹G\"a \\›\n‹Gb\"› c");
        check("c", "‹M#include› ‹G<a.h>›");
        check("go", "‹G`a\\`› b");
        check("cs", r#"‹G@"a\"› b"#);
        check("sh", r#"‹G'a\'› \" b ‹G"c"›"#);
        check("js", "‹R<p›>it's‹R</p›>\na");
    }

    #[test]
    fn a_slash_opens_a_pattern_only_before_a_value() {
        check("js", "a ‹M=› ‹C/[`\"]\\//›g");
        check("js", "a ‹M/› b ‹M/› c");
        check("js", "‹Mreturn› ‹C/a/›");
    }

    #[test]
    fn words_and_numbers_are_told_apart() {
        check("rust", "‹Mfn› ‹Bformat›(a1: ‹YVec›<‹Mu8›>) ‹M->› iffy");
        check("rust", "‹Y1›..‹Y2u8›, ‹Y1.5e-3›, ‹Y0xe›-‹Y1›, ‹Y1›.‹Bmax›(‹Ytrue›)");
        check("python", "‹M@cache› re.‹Bmatch›(a.‹Bis_in›(), größe)");
        check("c", "‹M#define› a *b");
        check("sql", "‹MSELECT› a ‹Mfrom› b");
        check("json", "{‹B\"a\"›: ‹G\"b\"›, ‹B\"c\"› ‹M:› ‹Ynull›}");
        check("diff", "‹R-a›\n‹G+b›\n c - 1");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn runs_cover_each_line_and_split_no_character(text in "([\"'`\\\\/*#<@ \n.é日1ea-]|r#\"|\"\"\"){0,60}",
            name in select(&["rust", "c++", "cs", "js", "python", "sh", "html", "yaml", "diff"][..])) {
            let mut lexer = lexer(name);
            for line in text.lines() {
                let ends: Vec<_> = lexer.runs(line).iter().map(|run| run.end).collect();
                prop_assert!(ends.is_sorted() && ends.iter().all(|end| line.is_char_boundary(*end)));
                prop_assert_eq!(ends.last().copied().unwrap_or(0), line.len());
            }
        }
    }
}
