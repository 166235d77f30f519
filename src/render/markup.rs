//! Decides what within a line is markup, for the terminal and the page alike.
//!
//! Models write formulas, paths and names without escaping them. So of what CommonMark takes for
//! markup, only that counts which also stands where a writer would put it. All else is text.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthChar;

use super::literal::{Literals, MASK, mask_punctuation, run_length};

const EMPHASIS_MARKS: [char; 3] = ['*', '_', '~'];
/// Bold and italic together.
const LONGEST_RUN: usize = 3;
/// Each level is searched again, so that deeper markup would take quadratic time.
const DEEPEST_NESTING: usize = 8;
/// Behind a word, nothing in the line can open a block.
const LEADING_WORD: &str = "x ";

/// A quick test, which most lines pass, that there is no markup at all.
pub fn is_plain(line: &str) -> bool {
    // Without branches, so that it compiles to vector code.
    !line.bytes().fold(false, |any, byte| any | (byte == b'`') | (byte == b'\\') | needs_parser(byte))
}

/// Text, code, and the starts and ends of emphasis and links. A link's title keeps its quotes.
pub fn events(line: &str) -> Vec<Event<'_>> {
    if is_plain(line) {
        return vec![Event::Text(line.into())];
    }
    let literals = Literals::find(line);
    let mut masked = literals.mask(line);
    mask_stray_marks(line, &mut masked);
    mask_wide_characters(line, &mut masked);

    let mut reader =
        Reader { line, escapes: &literals.escapes, position: 0, open_elements: Vec::new(), events: Vec::new() };
    if masked.iter().copied().any(needs_parser) {
        parse(&masked, &mut reader);
    } else {
        for span in &literals.code {
            reader.code(span.clone());
        }
    }
    reader.text_until(line.len());
    reader.events
}

/// Whether `byte` may open emphasis or a link.
fn needs_parser(byte: u8) -> bool {
    matches!(byte, b'*' | b'_' | b'~' | b'[' | b'<')
}

fn parse(masked: &[u8], reader: &mut Reader) {
    let source = [LEADING_WORD, str::from_utf8(masked).expect("only whole characters were replaced")].concat();
    let in_line = |range: Range<usize>| range.start - LEADING_WORD.len()..range.end - LEADING_WORD.len();
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        match event {
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            Event::Code(_) => reader.code(in_line(range)),
            Event::Start(_) if reader.open_elements.len() >= DEEPEST_NESTING => reader.start_false_element(),
            Event::Start(Tag::Link { link_type: LinkType::Autolink, .. }) => reader.autolink(in_line(range)),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => reader.link(in_line(range), masked),
            Event::Start(tag) => reader.emphasis(tag, in_line(range)),
            Event::End(_) => reader.close(),
            _ => {}
        }
    }
}

/// What follows a link's label, to show the parts of it that are given.
pub fn link_note(target: &str, title: &str) -> String {
    match [target, title].join(" ").trim() {
        "" => String::new(),
        note => format!(" ({note})"),
    }
}

/// Keeps the `*` of `2*3` from pairing with that of real emphasis around it.
fn mask_stray_marks(line: &str, masked: &mut [u8]) {
    let mut position = 0;
    while let Some(offset) = memchr::memchr3(b'*', b'_', b'~', &line.as_bytes()[position..]) {
        let start = position + offset;
        position = start + run_length(&line[start..]);
        let before = &line[..start];
        let after = &line[position..];
        let run = &line[start..position];
        let is_double = run.len() > 1;
        let touches_mark = before.ends_with(EMPHASIS_MARKS) || after.starts_with(EMPHASIS_MARKS);
        let is_placed = touches_mark || may_open(before, after, is_double) || may_close(before, after, is_double);
        if !is_placed || run == "~" || run.len() > LONGEST_RUN {
            mask_punctuation(&mut masked[start..position]);
        }
    }
}

/// CommonMark lets a mark between a letter and punctuation face only the letter, so `**注意：**先` would not close.
/// Each end of a wide character therefore poses as whatever stands across the marks, and they can face both ways.
fn mask_wide_characters(line: &str, masked: &mut [u8]) {
    let like =
        |across: Option<char>| if across.is_some_and(|c| c.is_alphanumeric() && !is_wide(c)) { b'x' } else { MASK };
    for (start, wide) in line.char_indices().filter(|(_, c)| is_wide(*c) && !c.is_whitespace()) {
        let end = start + wide.len_utf8();
        masked[start..end].fill(like(line[end..].trim_start_matches(EMPHASIS_MARKS).chars().next()));
        masked[start] = like(line[..start].trim_end_matches(EMPHASIS_MARKS).chars().next_back());
    }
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
        Some(last) => last.is_whitespace() || !last.is_ascii() || "([\"'".contains(last),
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
    let leaves_brackets = marks == "*" && inside.matches(')').count() != inside.matches('(').count();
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

/// Tells an address or a file from the `(y)` of `x[i](y)` and the group of `[a-z](.*)`.
fn is_link_target(target: &str, before: &str) -> bool {
    let follows_name = before.ends_with(|last: char| last.is_ascii_alphanumeric() || "])".contains(last));
    let is_path = target.contains(['/', '.', '#', ':'])
        && target.contains(char::is_alphabetic)
        && !target.contains(['*', '|', '\\', '^', '[', ','])
        && !target.starts_with('?');
    target.contains("://") || is_path && !follows_name
}

/// Emphasis or a link that proved to be real.
struct Element {
    inside: Range<usize>,
    end: usize,
    closing: TagEnd,
}

/// Whatever it is not told to pass over as markup becomes text.
struct Reader<'a, 'b> {
    line: &'a str,
    escapes: &'b [usize],
    position: usize,
    /// `None` for what only the parser took for markup.
    open_elements: Vec<Option<Element>>,
    events: Vec<Event<'a>>,
}

impl<'a> Reader<'a, '_> {
    fn text_until(&mut self, end: usize) {
        while self.position < end {
            let next_escape = self.escapes.get(self.escapes.partition_point(|escape| *escape < self.position));
            let stop = next_escape.map_or(end, |escape| end.min(*escape));
            self.events.push(Event::Text(self.line[self.position..stop].into()));
            self.position = end.min(stop + 1);
        }
    }

    fn code(&mut self, range: Range<usize>) {
        self.text_until(range.start);
        let backticks = run_length(&self.line[range.clone()]);
        let inside = &self.line[range.start + backticks..range.end - backticks];
        let unpadded = inside.strip_prefix(' ').and_then(|rest| rest.strip_suffix(' '));
        self.events.push(Event::Code(unpadded.filter(|code| !code.trim().is_empty()).unwrap_or(inside).into()));
        self.position = range.end;
    }

    fn start(&mut self, tag: Tag<'a>, range: Range<usize>, inside: Range<usize>) {
        self.text_until(range.start);
        self.position = inside.start;
        self.open_elements.push(Some(Element { inside, end: range.end, closing: tag.to_end() }));
        self.events.push(Event::Start(tag));
    }

    /// Its marks stay text, but the parser will still report its end.
    fn start_false_element(&mut self) {
        self.open_elements.push(None);
    }

    fn close(&mut self) {
        if let Some(element) = self.open_elements.pop().flatten() {
            self.text_until(element.inside.end);
            self.events.push(Event::End(element.closing));
            self.position = element.end;
        }
    }

    fn emphasis(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let line = self.line;
        let is_double = tag != Tag::Emphasis;
        let length = if is_double { 2 } else { 1 };
        let inside = range.start + length..range.end - length;
        let marks = &line[range.start..inside.start];
        let before = &line[..range.start];
        let after = &line[range.end..];

        // Marks that touch those of the element around them share its place.
        let outer = self.open_elements.last().and_then(Option::as_ref).map(|outer| &outer.inside);
        let opens_outer = outer.is_some_and(|outer| outer.start == range.start);
        let closes_outer = outer.is_some_and(|outer| outer.end == range.end);
        let opens = opens_outer || may_open(before, &line[inside.start..], is_double);
        let leaves_mark = after.starts_with(&marks[..1]);
        let closes = closes_outer || may_close(&line[..inside.end], after, is_double) && !leaves_mark;
        if opens && closes && !belongs_to_text(marks, &line[inside.clone()], after) {
            self.start(tag.into_static(), range, inside);
        } else {
            self.start_false_element();
        }
    }

    fn autolink(&mut self, range: Range<usize>) {
        let inside = range.start + 1..range.end - 1;
        self.start(link_tag(&self.line[inside.clone()], ""), range, inside);
    }

    /// An image becomes a link too, since showing it would fetch it.
    fn link(&mut self, mut range: Range<usize>, masked: &[u8]) {
        let line = self.line;
        let label_start = range.start + if masked[range.start] == b'!' { 2 } else { 1 };
        let Some(label_end) = closing_bracket(&masked[..range.end], label_start) else {
            return self.start_false_element();
        };
        let destination = line[label_end + 2..range.end - 1].trim();
        let (target, title) = destination.split_once(char::is_whitespace).unwrap_or((destination, ""));
        let before = &line[..range.start];
        if label_start == label_end || !is_link_target(target, before) {
            return self.start_false_element();
        }
        // After a word, `!` ends a sentence.
        if before.ends_with(char::is_alphanumeric) {
            range.start = label_start - 1;
        }
        let bare_target = target.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        self.start(link_tag(bare_target.unwrap_or(target), title), range, label_start..label_end);
    }
}

fn link_tag<'a>(target: &'a str, title: &'a str) -> Tag<'a> {
    Tag::Link { link_type: LinkType::Inline, dest_url: target.into(), title: title.into(), id: "".into() }
}

/// The `]` that ends the label which starts at `start`, if a `(` follows it.
fn closing_bracket(masked: &[u8], start: usize) -> Option<usize> {
    let mut depth = 0;
    for (position, byte) in masked.iter().enumerate().skip(start) {
        match byte {
            b'[' => depth += 1,
            b']' if depth > 0 => depth -= 1,
            b']' => return (masked.get(position + 1) == Some(&b'(')).then_some(position),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each element is shown as `kind‹text›`.
    fn describe(line: &str) -> String {
        let describe = |event| match event {
            Event::Text(text) => text.to_string(),
            Event::Code(code) => format!("code‹{code}›"),
            Event::Start(Tag::Emphasis) => "em‹".into(),
            Event::Start(Tag::Strong) => "bold‹".into(),
            Event::Start(Tag::Strikethrough) => "struck‹".into(),
            Event::Start(Tag::Link { dest_url, .. }) => format!("link:{dest_url}‹"),
            Event::End(_) => "›".into(),
            other => panic!("{other:?}"),
        };
        events(line).into_iter().map(describe).collect()
    }

    #[test]
    fn markup_counts_where_a_writer_would_put_it() {
        let cases = [
            ("*a* _b_ __c d__ ~~e~~", "em‹a› em‹b› bold‹c d› struck‹e›"),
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
            "int *p = a* b;",
            "__init__ and _GNU_SOURCE_",
            "~5 to ~10",
            r"$a *b* c$ and \(x _i_ y\)",
            r"C:\app\_build",
            "x[i](y) and [0-9](.*)",
            "`this' and `that'",
            "Vec<T> &amp; <a@b>",
        ];
        for line in lines {
            assert_eq!(describe(line), line);
        }
    }
}
