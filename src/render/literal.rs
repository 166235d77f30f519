//! Finds the spans of a line whose contents cannot be markup: code, formulas and autolinks.

use std::ops::Range;

const AUTOLINK_OPENINGS: [&str; 3] = ["<https://", "<http://", "<mailto:"];

#[derive(Default)]
pub struct Literals<'a> {
    line: &'a str,
    /// In order, and with their delimiters.
    pub spans: Vec<Range<usize>>,
    /// What will close a formula that goes on in the next line.
    pub awaited_closing: Option<String>,
    /// Closings that the rest of the line lacks. Searching for them again would take quadratic time.
    missing_closings: Vec<&'a str>,
}

impl<'a> Literals<'a> {
    pub fn find(line: &'a str) -> Self {
        let mut found = Self { line, ..Self::default() };
        let mut position = 0;
        while let Some(offset) = line[position..].bytes().position(|byte| matches!(byte, b'`' | b'$' | b'\\' | b'<')) {
            let start = position + offset;
            let (end, opening_length) = match line.as_bytes()[start..] {
                [b'`', ..] => (found.code_end(start), run_length(&line[start..])),
                [b'$', b'$', ..] => (found.display_formula_end(start, "$$"), 2),
                [b'$', ..] => (found.inline_formula_end(start), 1),
                [b'\\', b'[', ..] => (found.display_formula_end(start, "\\]"), 2),
                [b'\\', b'(', ..] => (found.search("\\)", start + 2), 2),
                [b'\\', b'\\' | b'`' | b'$', ..] => (None, 2),
                [b'\\', ..] if start == 0 => (found.environment_end(), 1),
                _ if line[..start].ends_with("](") => (None, 1),
                _ => (autolink_length(&line[start..]).map(|length| start + length), 1),
            };
            found.spans.extend(end.map(|end| start..end));
            position = end.unwrap_or(start + opening_length);
        }
        found
    }

    /// The span that `position` lies in.
    pub fn at(&self, position: usize) -> Option<&'a str> {
        let span = self.spans.get(self.spans.partition_point(|span| span.end <= position))?;
        span.contains(&position).then(|| &self.line[span.clone()])
    }

    /// The end of the next `closing` that is not part of a longer run of backticks.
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
        place.map(|at| at + closing.len())
    }

    fn code_end(&mut self, start: usize) -> Option<usize> {
        let line = self.line;
        let length = run_length(&line[start..]);
        let end = self.search(&line[start..start + length], start + length)?;
        let inside = &line[start + length..end - length];
        // In `this' and `that', the second backtick opens a word and closes nothing.
        let opens_word =
            inside.ends_with(' ') && inside.contains('\'') && line[end..].starts_with(char::is_alphanumeric);
        (!opens_word).then_some(end)
    }

    fn inline_formula_end(&mut self, start: usize) -> Option<usize> {
        let end = self.search("$", start + 1)?;
        let (before, inside, after) = (&self.line[..start], &self.line[start + 1..end - 1], &self.line[end..]);
        // Prices and shell variables fail these: `$5 and $10`, `5$ or 6$`, `$HOME/$USER`.
        let is_evenly_padded =
            if inside.starts_with(' ') { is_gap(before) && inside.ends_with(' ') } else { !inside.ends_with(' ') };
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let touches_word = before.ends_with(is_word) || after.starts_with(is_word);
        (is_evenly_padded && !touches_word && !inside.contains('`')).then_some(end)
    }

    /// Its opening is as long as its `closing`.
    fn display_formula_end(&mut self, start: usize, closing: &'a str) -> Option<usize> {
        let inside = start + closing.len();
        let end = self.search(closing, inside);
        if end.is_none() && (start == 0 || inside == self.line.len() || self.line[..start].ends_with(": ")) {
            self.awaited_closing = Some(closing.into());
            return Some(self.line.len());
        }
        end
    }

    fn environment_end(&mut self) -> Option<usize> {
        let (name, after) = self.line.strip_prefix("\\begin{")?.split_once('}')?;
        self.awaited_closing = Some(format!("\\end{{{name}}}")).filter(|closing| !after.contains(closing));
        Some(self.line.len())
    }
}

fn autolink_length(text: &str) -> Option<usize> {
    let address = AUTOLINK_OPENINGS.iter().find_map(|opening| text.strip_prefix(opening))?;
    let after = address.trim_start_matches(|c| c > ' ' && c != '<' && c != '>').strip_prefix('>')?;
    Some(text.len() - after.len())
}

pub fn is_formula(span: &str) -> bool {
    span.starts_with(['$', '\\'])
}

/// Whether what comes after `before` starts a word.
pub fn is_gap(before: &str) -> bool {
    before.is_empty() || before.ends_with(' ')
}

/// How often the first byte of `text` stands in a row.
pub fn run_length(text: &str) -> usize {
    text.bytes().take_while(|byte| *byte == text.as_bytes()[0]).count()
}
