//! Emphasis, code and links within a line, for the terminal and the page alike.
//!
//! Models write formulas, paths and names without escaping them, and CommonMark would drop characters from those.
//! So one pass adds the missing escapes, and pulldown-cmark parses the result.

use std::ops::Range;

use pulldown_cmark::{CowStr, Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use unicode_width::UnicodeWidthChar;

use super::literal::{Literals, is_formula, is_gap, run_length};

/// A letter to the parser, and removed from what it returns. It lets `**注意：**先` close, which CommonMark
/// forbids between punctuation and a letter.
const FILLER: char = '\x01';
/// Behind a word, nothing in the line can open a block.
const LEADING_WORD: &str = "\x01 ";
/// Bold and italic together.
const LONGEST_RUN: usize = 3;
/// Each level is searched again, so that deeper markup would take quadratic time.
const DEEPEST_NESTING: usize = 16;

/// A quick test, which most lines pass, that there is no markup at all.
pub fn is_plain(line: &str) -> bool {
    // Without branches, so that it compiles to vector code.
    !line.bytes().fold(false, |any, byte| any | matches!(byte, b'`' | b'\\' | b'*' | b'_' | b'~' | b'[' | b'<'))
}

/// Gives text, code, and the starts and ends of emphasis and links.
pub fn parse(line: &str, mut put: impl FnMut(Event)) {
    if is_plain(line) {
        return put(Event::Text(line.into()));
    }
    // A carriage return would end the line for the parser.
    let source = escape(&line.replace('\r', " "));
    for event in TextMergeStream::new(Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH)) {
        match event {
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            Event::Text(text) | Event::InlineHtml(text) => put(Event::Text(without_filler(text))),
            // An image becomes a link, since showing it would fetch it.
            Event::Start(
                Tag::Link { link_type, dest_url, title, id } | Tag::Image { link_type, dest_url, title, id },
            ) => {
                let (dest_url, title) = (without_filler(dest_url), without_filler(title));
                put(Event::Start(Tag::Link { link_type, dest_url, title, id }));
            }
            Event::End(TagEnd::Image) => put(Event::End(TagEnd::Link)),
            event => put(event),
        }
    }
}

fn without_filler(text: CowStr) -> CowStr {
    if text.contains(FILLER) { text.trim_start_matches(LEADING_WORD).replace(FILLER, "").into() } else { text }
}

/// What follows a link's label, to show the parts of it that are given.
pub fn link_note(target: &str, title: &str) -> String {
    match (target, title) {
        ("", "") => String::new(),
        (_, "") => format!(" ({target})"),
        ("", _) => format!(" (\"{title}\")"),
        _ => format!(" ({target} \"{title}\")"),
    }
}

/// The line as CommonMark, with a backslash before whatever only looks like markup.
fn escape(line: &str) -> String {
    let mut escaper = Escaper { line, out: LEADING_WORD.into(), ..Escaper::default() };
    for span in Literals::find(line).spans {
        escaper.prose_until(span.start);
        if is_formula(&line[span.clone()]) {
            escaper.escape(span.len());
        } else {
            escaper.copy(span.len());
        }
    }
    escaper.prose_until(line.len());
    escaper.out
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'`' | b'*' | b'_' | b'~' | b'[' | b']' | b'<' | b'&' | b'!')
}

#[derive(Default)]
struct Escaper<'a> {
    line: &'a str,
    position: usize,
    out: String,
    /// Runs of emphasis marks that nothing has closed yet, each with the place in `out` where it stands escaped.
    open_marks: Vec<(Range<usize>, usize)>,
    open_brackets: Vec<usize>,
}

impl Escaper<'_> {
    fn copy(&mut self, length: usize) {
        self.out.push_str(&self.line[self.position..][..length]);
        self.position += length;
    }

    fn escape(&mut self, length: usize) {
        for c in self.line[self.position..][..length].chars() {
            if u8::try_from(c).is_ok_and(is_special) {
                self.out.push('\\');
            }
            self.out.push(c);
        }
        self.position += length;
    }

    fn prose_until(&mut self, end: usize) {
        while let Some(offset) = self.line[self.position..end].bytes().position(is_special) {
            self.copy(offset);
            let (before, rest) = self.line[..end].split_at(self.position);
            match rest.as_bytes() {
                [b'\\', ..]
                    if is_gap(before)
                        && let Some(length) = deliberate_escape(rest) =>
                {
                    self.copy(length)
                }
                [b'\\', b'*' | b'_' | b'~', ..] => self.escape(1 + run_length(&rest[1..])),
                [b'\\', b'\\' | b'[' | b']', ..] => self.escape(2),
                [b'*' | b'_' | b'~', ..] => self.marks(run_length(rest)),
                [b'[', ..] => {
                    self.open_brackets.push(self.position);
                    self.copy(1);
                }
                [b']', ..] => self.closing_bracket(&rest[1..]),
                // After a word, `!` ends a sentence and starts no image.
                [b'!', ..] if !before.ends_with(char::is_alphanumeric) => self.copy(1),
                _ => self.escape(1),
            }
        }
        self.copy(end - self.position);
    }

    fn closing_bracket(&mut self, after: &str) {
        let before = &self.line[..self.position];
        let is_link = self.open_brackets.pop().is_some_and(|at| is_link(&before[..at], &before[at + 1..], after));
        self.copy(if is_link && after.starts_with("(<") { 3 } else { 1 });
        if !is_link && after.starts_with('(') {
            self.out.push('\\');
        }
    }

    fn marks(&mut self, length: usize) {
        let run = self.position..self.position + length;
        let (before, marks, after) = (&self.line[..run.start], &self.line[run.clone()], &self.line[run.end..]);
        if marks == "~" || marks == "~~~" || length > LONGEST_RUN {
            self.escape(length);
        } else if may_close(before, after, length > 1) && self.close(run.clone()) {
            self.out.extend(after.starts_with(char::is_alphanumeric).then_some(FILLER));
            self.copy(length);
        } else if may_open(before, after, length > 1) && self.open_marks.len() < DEEPEST_NESTING {
            self.open_marks.push((run, self.out.len()));
            self.escape(length);
            self.out.extend(before.ends_with(char::is_alphanumeric).then_some(FILLER));
        } else {
            self.escape(length);
        }
    }

    /// Returns whether `run` ends emphasis. If so, the marks that it pairs with lose their backslashes.
    fn close(&mut self, run: Range<usize>) -> bool {
        let line = self.line;
        let pairs = |(open, _): &(Range<usize>, usize)| {
            let fits = open.len() == run.len() || open.len().max(run.len()) == LONGEST_RUN;
            fits && line.as_bytes()[open.start] == line.as_bytes()[run.start]
        };
        let Some(index) = self.open_marks.iter().rposition(pairs) else { return false };
        let (open, written_at) = self.open_marks.remove(index);
        if belongs_to_text(&line[run.clone()], &line[open.end..run.start], &line[run.end..]) {
            // Among names and patterns, earlier marks of this kind are no more likely to be emphasis.
            self.open_marks.retain(|open| !pairs(open));
            return false;
        }
        self.open_marks.truncate(index);
        let left_open = open.len().saturating_sub(run.len());
        let escaped = written_at + 2 * left_open..written_at + 2 * open.len();
        self.out.replace_range(escaped, &line[open.start + left_open..open.end]);
        // Three marks may pair with two runs: `***a** b*` and `*a **b***`.
        if left_open > 0 {
            self.open_marks.push((open.start..open.start + left_open, written_at));
        } else if open.len() < run.len() {
            self.close(run.start + open.len()..run.end);
        }
        true
    }
}

/// The length of `\#1`, or of plain words between escaped marks, which no path or pattern looks like.
fn deliberate_escape(text: &str) -> Option<usize> {
    if text.strip_prefix("\\#").is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit())) {
        return Some(2);
    }
    let marks = ["\\*\\*", "\\*", "\\_"].into_iter().find(|marks| text.starts_with(marks))?;
    let inside = &text[marks.len()..];
    let (words, closing) = inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != ' ')?);
    let after = closing.strip_prefix(marks)?.trim_start_matches(['.', ',', ';', ':', '!', '?']);
    let is_phrase = !words.is_empty() && words.trim() == words && (after.is_empty() || after.starts_with(' '));
    is_phrase.then_some(words.len() + 2 * marks.len())
}

/// Chinese, Japanese and Korean put no space around emphasis.
fn is_wide(c: char) -> bool {
    c.width() == Some(2)
}

/// Whether a mark between `before` and `after` stands at the start of a word.
fn may_open(before: &str, after: &str, is_double: bool) -> bool {
    let Some(next) = after.chars().next().filter(|next| !next.is_whitespace()) else { return false };
    let follows_gap = match before.chars().next_back() {
        None => true,
        Some(last) if last.is_alphanumeric() => is_double && (is_wide(last) || is_wide(next)),
        Some('/') => before.ends_with("*/") && next.is_alphanumeric(),
        Some('-' | ':' | ',' | '>') => is_double || next.is_alphabetic() && before.ends_with("<br>"),
        Some(last) => last.is_whitespace() || !last.is_ascii() || "([\"'*_~".contains(last),
    };
    // One mark before other punctuation is a pattern or an operator: `*.rs`, `(*)`, `*=`.
    follows_gap && (is_double || !next.is_ascii_punctuation() || "\"'([`$*~".contains(next))
}

/// Whether a mark between `before` and `after` stands at the end of a word.
fn may_close(before: &str, after: &str, is_double: bool) -> bool {
    let Some(last) = before.chars().next_back().filter(|last| !last.is_whitespace()) else { return false };
    if is_double {
        let is_glob = last == '/' && after.starts_with('/');
        let is_power = !is_wide(last) && after.starts_with(|next: char| next.is_ascii_digit());
        return !is_glob && !is_power;
    }
    let has_extension = after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let goes_on = after.starts_with(|next: char| next.is_alphanumeric() || "({\\=".contains(next));
    !has_extension && !goes_on && !"/\\([{=^-".contains(last)
}

/// Whether marks that stand like emphasis are still part of a name, a pattern or a formula.
fn belongs_to_text(marks: &str, inside: &str, after: &str) -> bool {
    let is_one_word = !inside.contains(char::is_whitespace);
    let is_name = is_one_word && (marks == "__" || marks == "_" && inside.contains('_'));
    let is_glob = inside.starts_with('/') && inside.ends_with('/');
    // `**S**ingle` is bold, but `**kwargs and a**b` is not.
    let ends_within_word =
        !inside.ends_with(is_wide) && after.starts_with(|next: char| next.is_alphanumeric() && !is_wide(next));
    // From the pointer of `f(*p)` to some later star.
    let closes_first = inside.split('(').next().is_some_and(|start| start.contains(')'));
    let leaves_brackets = marks == "*" && (closes_first || inside.matches(')').count() != inside.matches('(').count());
    // `int *p = a* b` goes on with an operand, but the formula in `so *x = 1*, and` does not.
    let is_statement = marks == "*" && inside.contains(" = ") && after.starts_with(' ') && is_operand_next(after);
    let last_word = inside.rsplit(' ').next().unwrap_or(inside);
    let ends_in_pattern = last_word.ends_with('.') && last_word.starts_with(['.', '*']) && marks == "*";
    is_name || is_glob || leaves_brackets || is_statement || ends_in_pattern || ends_within_word && !is_one_word
}

/// Whether all that is left of a statement is one word.
fn is_operand_next(after: &str) -> bool {
    after.split(';').next().is_some_and(|rest| rest.split_whitespace().count() == 1)
}

/// Tells a link from `x[i](y)`, the pattern `[a-z](.*)` and the lambda `[&](auto)`.
fn is_link(before: &str, label: &str, after: &str) -> bool {
    let Some(destination) = parenthesised(after).map(str::trim) else { return false };
    let (target, title) = destination.split_once(' ').unwrap_or((destination, ""));
    let follows_name = before.ends_with(|last: char| last.is_ascii_alphanumeric() || "])".contains(last));
    let is_path = target.contains(char::is_alphabetic)
        && !target.contains(['*', '|', '\\', '^', '[', ','])
        && !target.starts_with('?');
    (target.contains("://") || is_path && !follows_name)
        && (title.is_empty() || title.len() > 2 && title.starts_with('"') && title.ends_with('"'))
        && label.bytes().rev().any(|byte| !byte.is_ascii_punctuation())
}

/// What is inside the parentheses that `text` starts with.
fn parenthesised(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('(')?;
    let mut depth = 1;
    let end = inside.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'(') - usize::from(byte == b')');
        depth == 0 || depth > DEEPEST_NESTING
    })?;
    (depth == 0).then(|| &inside[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each element is shown as `kind‹text›`.
    fn describe(line: &str) -> String {
        let describe = |event: Event| match event {
            Event::Text(text) => text.to_string(),
            Event::Code(code) => format!("code‹{code}›"),
            Event::Start(Tag::Emphasis) => "em‹".into(),
            Event::Start(Tag::Strong) => "bold‹".into(),
            Event::Start(Tag::Strikethrough) => "struck‹".into(),
            Event::Start(Tag::Link { dest_url, .. }) => format!("link:{dest_url}‹"),
            Event::End(_) => "›".into(),
            other => panic!("{other:?}"),
        };
        let mut found = String::new();
        parse(line, |event| found += &describe(event));
        found
    }

    #[test]
    fn markup_counts_where_a_writer_would_put_it() {
        let cases = [
            ("*a* _b_ __c d__ ~~e~~", "em‹a› em‹b› bold‹c d› struck‹e›"),
            ("_a_ **_b_** ***c** d* *e **f***", "em‹a› bold‹em‹b›› em‹bold‹c› d› em‹e bold‹f››"),
            ("[a](<https://b>)", "link:https://b‹a›"),
            ("**a f(*args) b**", "bold‹a f(*args) b›"),
            ("1. *a*", "1. em‹a›"),
            ("***a***", "em‹bold‹a››"),
            ("**S**ingle", "bold‹S›ingle"),
            ("这是**重点**内容", "这是bold‹重点›内容"),
            ("**注意：**先备份", "bold‹注意：›先备份"),
            ("**第 1 步：**run，**价格：**100元", "bold‹第 1 步：›run，bold‹价格：›100元"),
            ("これは**「重要」**です。**Note:**先", "これはbold‹「重要」›です。bold‹Note:›先"),
            ("用**`git`**或**“引号”**的API**密钥**", "用bold‹code‹git››或bold‹“引号”›的APIbold‹密钥›"),
            ("，**重**要，**S**ingle ~~旧。~~新", "，bold‹重›要，bold‹S›ingle struck‹旧。›新"),
            ("**강조(한글)**는 见[文档](文档.md)", "bold‹강조(한글)›는 见link:文档.md‹文档›"),
            ("*is 2*3 six*", "em‹is 2*3 six›"),
            ("so *x = 1*, and", "so em‹x = 1›, and"),
            ("**$5** or **$10**", "bold‹$5› or bold‹$10›"),
            (r"`` a`b `` `C:\` `*c*`", r"code‹a`b› code‹C:\› code‹*c*›"),
            (r"\*not this\* \#1", "*not this* #1"),
            ("[*a*](b.md) <https://c.d>", "link:b.md‹em‹a›› link:https://c.d‹https://c.d›"),
            ("[text](LICENSE), [*a*](src) [b](#1a)", "link:LICENSE‹text›, link:src‹em‹a›› link:#1a‹b›"),
            (
                r"[a](https://b/c_(d)?e=\&lt;) <https://f/*g*&h>",
                r"link:https://b/c_(d)?e=\&lt;‹a› link:https://f/*g*&h‹https://f/*g*&h›",
            ),
            ("![a](<b.png>) Wow![c](https://d)", "link:b.png‹a› Wow!link:https://d‹c›"),
        ];
        for (line, expected) in cases {
            assert_eq!(describe(line), expected);
        }
    }

    #[test]
    fn elsewhere_it_is_text() {
        let lines = [
            "2*3*4",
            "长*宽*高，变量_名_称，2**3 和 4**5",
            "*.rs and *.md",
            "src/**/*.rs and **/build/**",
            "f(*args, **kwargs)",
            r#"[a](b "$\{$")"#,
            "f(**a) f(**b) /**c**/",
            "f(*p) and [0-9](.*)",
            "int *p = a* b;",
            "__init__ and _GNU_SOURCE_",
            "~5 to ~10",
            r"$a *b* c$ and \(x _i_ y\)",
            r"C:\app\_build",
            "x[i](y) and [0-9](.*)",
            "[&](auto) and [x](int y)",
            "`this' and `that'",
            "Vec<T> &amp; <a@b>",
        ];
        for line in lines {
            assert_eq!(describe(line), line);
        }
    }
}
