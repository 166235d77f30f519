//! Finds what in a line cannot be markup: code, formulas, backslashes, entities and tags.
//!
//! CommonMark would drop characters from all but the first. So the parser gets a masked copy of the
//! line, of the same length, and what is shown is always cut from the line itself.

use std::ops::Range;

/// Punctuation that means nothing in Markdown.
pub const MASK: u8 = b'%';
const AUTOLINK_OPENINGS: [&str; 3] = ["<https://", "<http://", "<mailto:"];

/// Byte positions in a line, in order.
#[derive(Default)]
pub struct Literals {
    /// With their backticks.
    pub code: Vec<Range<usize>>,
    /// With their delimiters.
    pub formulas: Vec<Range<usize>>,
    /// Single characters and runs of marks that stand for themselves.
    pub marks: Vec<Range<usize>>,
    /// The only backslashes that are markup: those of `\*a phrase\*` and `\#1`.
    pub escapes: Vec<usize>,
    /// What will close a formula that goes on in the next line.
    pub awaited_closing: Option<String>,
}

impl Literals {
    pub fn find(line: &str) -> Self {
        let mut scanner = Scanner { line, found: Self::default(), missing_closings: Vec::new() };
        let mut position = 0;
        let may_start_literal = |byte: u8| matches!(byte, b'`' | b'$' | b'\\' | b'&' | b'<');
        while let Some(offset) = line[position..].bytes().position(may_start_literal) {
            let start = position + offset;
            position = match line.as_bytes()[start] {
                b'`' => scanner.backticks(start),
                b'$' => scanner.dollar(start),
                b'\\' => scanner.backslash(start),
                _ if AUTOLINK_OPENINGS.iter().any(|opening| line[start..].starts_with(opening)) => start + 1,
                _ => scanner.mark(start..start + 1),
            };
        }
        scanner.found
    }

    /// The line with the punctuation of every literal replaced, apart from the backticks around code.
    pub fn mask(&self, line: &str) -> Vec<u8> {
        // A carriage return would end the line for the parser.
        let mut masked: Vec<u8> = line.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }).collect();
        let inside_code = self.code.iter().map(|span| {
            let backticks = run_length(&line[span.clone()]);
            span.start + backticks..span.end - backticks
        });
        for range in inside_code.chain(self.formulas.iter().chain(&self.marks).cloned()) {
            mask_punctuation(&mut masked[range]);
        }
        masked
    }
}

pub fn mask_punctuation(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().filter(|byte| byte.is_ascii_punctuation()) {
        *byte = MASK;
    }
}

/// Whether `position` lies in one of `ranges`, which are in order.
pub fn covers(ranges: &[Range<usize>], position: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= position);
    ranges.get(next).is_some_and(|range| range.contains(&position))
}

/// How often the first byte of `text` stands in a row.
pub fn run_length(text: &str) -> usize {
    text.bytes().take_while(|byte| *byte == text.as_bytes()[0]).count()
}

fn follows_space(line: &str, position: usize) -> bool {
    position == 0 || line[..position].ends_with(' ')
}

/// Each method reads what starts at `start`, and returns where to go on.
struct Scanner<'a> {
    line: &'a str,
    found: Literals,
    /// Closings that the rest of the line lacks. Searching for them again would take quadratic time.
    missing_closings: Vec<&'a str>,
}

impl<'a> Scanner<'a> {
    fn mark(&mut self, range: Range<usize>) -> usize {
        self.found.marks.push(range.clone());
        range.end
    }

    fn formula(&mut self, range: Range<usize>) -> usize {
        self.found.formulas.push(range.clone());
        range.end
    }

    /// The next place where `closing` stands, and is not part of a longer run of backticks.
    fn search(&mut self, closing: &'a str, from: usize) -> Option<usize> {
        if self.missing_closings.contains(&closing) {
            return None;
        }
        let line = self.line;
        let is_whole = |at: &usize| {
            !closing.starts_with('`') || !line[..*at].ends_with('`') && !line[at + closing.len()..].starts_with('`')
        };
        let place = memchr::memchr_iter(closing.as_bytes()[0], &line.as_bytes()[from..])
            .map(|offset| from + offset)
            .find(|at| line[*at..].starts_with(closing) && is_whole(at));
        if place.is_none() {
            self.missing_closings.push(closing);
        }
        place
    }

    fn backticks(&mut self, start: usize) -> usize {
        let line = self.line;
        let length = run_length(&line[start..]);
        // In `this' and `that', the second backtick opens a word and closes nothing.
        let opens_word = |at: usize| {
            let inside = &line[start..at];
            inside.contains('\'') && inside.ends_with(' ') && line[at + length..].starts_with(char::is_alphanumeric)
        };
        match self.search(&line[start..start + length], start + length) {
            Some(closing) if !opens_word(closing) => {
                self.found.code.push(start..closing + length);
                closing + length
            }
            _ => self.mark(start..start + length),
        }
    }

    fn dollar(&mut self, start: usize) -> usize {
        let line = self.line;
        if line[start..].starts_with("$$") {
            return self.display_formula(start, "$$");
        }
        let Some(closing) = self.search("$", start + 1) else { return start + 1 };
        let inside = &line[start + 1..closing];
        // Prices and shell variables fail these: `$5 and $10`, `5$ or 6$`, `$HOME/$USER`.
        let is_evenly_padded = if inside.starts_with(' ') {
            follows_space(line, start) && inside.ends_with(' ')
        } else {
            !inside.ends_with(' ')
        };
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let touches_word = line[..start].ends_with(is_word) || line[closing + 1..].starts_with(is_word);
        if is_evenly_padded && !touches_word && !inside.contains('`') {
            return self.formula(start..closing + 1);
        }
        start + 1
    }

    /// Its opening is as long as its `closing`.
    fn display_formula(&mut self, start: usize, closing: &'a str) -> usize {
        let inside = start + closing.len();
        if let Some(end) = self.search(closing, inside) {
            return self.formula(start..end + closing.len());
        }
        if start == 0 || inside == self.line.len() || self.line[..start].ends_with(": ") {
            self.found.awaited_closing = Some(closing.into());
            return self.formula(start..self.line.len());
        }
        self.mark(start..inside)
    }

    fn backslash(&mut self, start: usize) -> usize {
        let line = self.line;
        let rest = &line[start + 1..];
        if start == 0
            && let Some((name, after)) = rest.strip_prefix("begin{").and_then(|named| named.split_once('}'))
        {
            let closing = format!("\\end{{{name}}}");
            if !after.contains(&closing) {
                self.found.awaited_closing = Some(closing);
            }
            return self.formula(0..line.len());
        }
        match rest.chars().next() {
            Some('[') => self.display_formula(start, "\\]"),
            Some('(') => match self.search("\\)", start + 2) {
                Some(end) => self.formula(start..end + 2),
                None => self.mark(start..start + 2),
            },
            Some('*' | '_' | '~') => match self.escaped_emphasis(start) {
                Some(end) => self.mark(start..end),
                None => self.mark(start..start + 1 + run_length(rest)),
            },
            Some('#') if follows_space(line, start) && rest[1..].starts_with(|next: char| next.is_ascii_digit()) => {
                self.found.escapes.push(start);
                self.mark(start..start + 1)
            }
            Some('\\' | '`' | '$' | '|' | ']') => self.mark(start..start + 2),
            _ => self.mark(start..start + 1),
        }
    }

    /// Reads plain words between escaped marks, which no path or pattern looks like. Returns their end.
    fn escaped_emphasis(&mut self, start: usize) -> Option<usize> {
        let rest = &self.line[start..];
        let marks = ["\\*\\*", "\\*", "\\_"].into_iter().find(|marks| rest.starts_with(marks))?;
        let inside = &rest[marks.len()..];
        let (words, closing) = inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != ' ')?);
        let after = closing.strip_prefix(marks)?.trim_start_matches(['.', ',', ';', ':', '!', '?']);
        let stands_alone = follows_space(self.line, start) && (after.is_empty() || after.starts_with(' '));
        if !stands_alone || words.is_empty() || words.trim() != words {
            return None;
        }
        let length = words.len() + 2 * marks.len();
        self.found.escapes.extend(rest[..length].match_indices('\\').map(|(offset, _)| start + offset));
        Some(start + length)
    }
}
