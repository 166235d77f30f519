//! Reads Markdown's blocks a line at a time, for the terminal and the page alike.
//!
//! A CommonMark parser needs the whole text, and drops list numbers, link definitions, surplus cells
//! and the signs that open a formula's lines. Here a line that is no known block is text.

use super::cells::{self, Table};
use super::literal::{Literals, run_length};

/// A tab's width, and the indent that makes a line code.
const CODE_INDENT: usize = 4;
/// Models indent under `1. ` by two as often as by three.
const LEAST_ITEM_INDENT: usize = 2;
/// Deeper quotes and lists stay text, so that margins cannot outgrow what they hold.
const DEEPEST_NESTING: usize = 12;
// These four are as in CommonMark.
const SHORTEST_FENCE: usize = 3;
const SHORTEST_RULE: usize = 3;
const DEEPEST_HEADING: usize = 6;
const MOST_ITEM_DIGITS: usize = 9;

pub enum Block<'a> {
    QuoteStart,
    /// With its bullet or number as written.
    ItemStart(&'a str),
    /// Of the innermost quote or item.
    End,
    Blank,
    Rule,
    Heading {
        level: usize,
        text: &'a str,
    },
    Text {
        indent: usize,
        text: &'a str,
    },
    /// A line of indented code or of a formula.
    Verbatim(&'a str),
    FenceStart {
        line: &'a str,
        info: &'a str,
    },
    Code(&'a str),
    /// With its line, unless the fence was never closed.
    FenceEnd(Option<&'a str>),
    Table(&'a Table),
}

#[derive(Clone, Copy)]
enum Container {
    Quote,
    Item { marker_column: usize, text_column: usize },
}

#[derive(Clone)]
struct Fence {
    marker: String,
    indent: usize,
}

#[derive(Clone)]
struct Formula {
    closing: String,
    /// An opening beside other text may be a price or a pattern, and so holds for one paragraph only.
    ends_at_blank: bool,
}

#[derive(Clone, Default)]
pub struct BlockParser {
    containers: Vec<Container>,
    fence: Option<Fence>,
    formula: Option<Formula>,
    /// A table, or a line that may turn out to head one.
    table_lines: Vec<String>,
}

impl BlockParser {
    pub fn table_lines(&self) -> &[String] {
        &self.table_lines
    }

    pub fn is_in_fence(&self) -> bool {
        self.fence.is_some()
    }

    pub fn line(&mut self, line: &str, put: &mut impl FnMut(Block)) {
        let line = self.continue_containers(line, put);
        if self.continue_fence(line, put) || self.continue_formula(line, put) {
            return;
        }
        let line = self.open_quotes(line, put);
        let (indent, text) = split_indent(line);
        if let Some((marker, rest)) = list_item(text).filter(|_| self.may_nest(indent)) {
            self.end_table(put);
            self.containers.push(Container::Item { marker_column: indent, text_column: indent + marker.len() + 1 });
            put(Block::ItemStart(marker));
            // Straight after a bullet, `>`, `-` and `#` are signs: `- > 5 items`, `- # of users`.
            return self.content(rest.trim_start(), true, put);
        }
        self.content(line, false, put);
    }

    pub fn finish(&mut self, put: &mut impl FnMut(Block)) {
        self.close_from(0, put);
    }

    fn may_nest(&self, indent: usize) -> bool {
        let is_in_list = matches!(self.containers.last(), Some(Container::Item { .. }));
        self.containers.len() < DEEPEST_NESTING && (indent < CODE_INDENT || is_in_list)
    }

    fn close_from(&mut self, depth: usize, put: &mut impl FnMut(Block)) {
        self.end_table(put);
        self.formula = None;
        if self.fence.take().is_some() {
            put(Block::FenceEnd(None));
        }
        for _ in self.containers.drain(depth..) {
            put(Block::End);
        }
    }

    /// Takes the margins of the open containers off `line`, and closes those that it has left.
    fn continue_containers<'a>(&mut self, mut line: &'a str, put: &mut impl FnMut(Block)) -> &'a str {
        // Models often leave the code or formula under an item without its indent.
        let stays_in_item = self.is_in_fence() || self.formula.as_ref().is_some_and(|formula| !formula.ends_at_blank);
        for depth in 0..self.containers.len() {
            let (indent, text) = split_indent(line);
            let inside = match self.containers[depth] {
                Container::Quote if text.starts_with(">=") => None,
                Container::Quote => line.trim_start().strip_prefix('>').map(|rest| strip_indent(rest, 1)),
                Container::Item { marker_column, text_column } => {
                    let is_next_number = || list_item(text).is_some_and(|(marker, _)| marker.ends_with(['.', ')']));
                    let is_indented = indent >= marker_column + LEAST_ITEM_INDENT;
                    let continues = is_indented || text.is_empty() || stays_in_item && !is_next_number();
                    continues.then(|| strip_indent(line, text_column))
                }
            };
            let Some(inside) = inside else {
                self.close_from(depth, put);
                break;
            };
            line = inside;
        }
        line
    }

    fn continue_fence(&mut self, line: &str, put: &mut impl FnMut(Block)) -> bool {
        let Some(fence) = &self.fence else { return false };
        let (indent, text) = split_indent(line);
        let is_marker = text.starts_with(&fence.marker) && run_length(text) == text.len();
        if is_marker && indent < fence.indent + CODE_INDENT {
            self.fence = None;
            put(Block::FenceEnd(Some(text)));
        } else {
            put(Block::Code(strip_indent(line, fence.indent)));
        }
        true
    }

    fn continue_formula(&mut self, line: &str, put: &mut impl FnMut(Block)) -> bool {
        let Some(formula) = self.formula.take() else { return false };
        let text = line.trim();
        if text.is_empty() && formula.ends_at_blank || fence_opening(text).is_some() {
            return false;
        }
        put(Block::Verbatim(line.trim_end()));
        if !line.contains(&formula.closing) {
            self.formula = Some(formula);
        }
        true
    }

    fn open_quotes<'a>(&mut self, mut line: &'a str, put: &mut impl FnMut(Block)) -> &'a str {
        loop {
            let (indent, text) = split_indent(line);
            // Not `>=`, `>5` or Python's `>>>`.
            let is_quote = matches!(text.split(' ').next(), Some(">" | ">>"));
            if !is_quote || !self.may_nest(indent) {
                return line;
            }
            self.end_table(put);
            self.containers.push(Container::Quote);
            put(Block::QuoteStart);
            line = strip_indent(&text[1..], 1);
        }
    }

    /// Reads what is left of a line inside its quotes and items.
    fn content(&mut self, line: &str, follows_marker: bool, put: &mut impl FnMut(Block)) {
        let (indent, text) = split_indent(line);
        let fence = fence_opening(text);
        let heading = heading(text).filter(|(level, _)| *level > 1 || !follows_marker);
        let may_be_row = text.contains('|') && fence.is_none() && heading.is_none();
        if may_be_row && self.continues_table(text) {
            return self.table_lines.push(line.into());
        }
        self.end_table(put);
        if let Some((marker, info)) = fence {
            self.fence = Some(Fence { marker: marker.into(), indent });
            put(Block::FenceStart { line: text, info });
        } else if text.is_empty() {
            put(Block::Blank);
        } else if let Some(formula) = formula_opening(text).filter(|_| heading.is_none() && indent < CODE_INDENT) {
            put(if formula.ends_at_blank { Block::Text { indent, text } } else { Block::Verbatim(line.trim_end()) });
            self.formula = Some(formula);
        } else if may_be_row {
            self.table_lines.push(line.into());
        } else if let Some((level, text)) = heading.filter(|_| indent < CODE_INDENT) {
            put(Block::Heading { level, text });
        } else if is_rule(text) && indent < CODE_INDENT && !follows_marker {
            put(Block::Rule);
        } else {
            put(text_or_code(line));
        }
    }

    fn continues_table(&self, text: &str) -> bool {
        match &self.table_lines[..] {
            [] => false,
            [_] => cells::is_rule(text),
            // Under a table with outer borders, a line without any is a sentence that holds a `|`.
            [heading, ..] => text.starts_with('|') || text.ends_with('|') || !heading.trim_start().starts_with('|'),
        }
    }

    /// A lone line headed no table after all.
    fn end_table(&mut self, put: &mut impl FnMut(Block)) {
        match &std::mem::take(&mut self.table_lines)[..] {
            [] => {}
            [line] => put(text_or_code(line)),
            lines => put(Block::Table(&Table::read(lines))),
        }
    }
}

fn columns(space: char) -> usize {
    if space == '\t' { CODE_INDENT } else { 1 }
}

/// The columns that `line` is indented by, and its trimmed text.
fn split_indent(line: &str) -> (usize, &str) {
    let text = line.trim_start_matches([' ', '\t']);
    (line[..line.len() - text.len()].chars().map(columns).sum(), text.trim_end())
}

fn strip_indent(mut line: &str, mut most: usize) -> &str {
    while most > 0
        && let Some(space @ (' ' | '\t')) = line.chars().next()
    {
        most = most.saturating_sub(columns(space));
        line = &line[1..];
    }
    line
}

fn text_or_code(line: &str) -> Block<'_> {
    let (indent, text) = split_indent(line);
    if indent < CODE_INDENT { Block::Text { indent, text } } else { Block::Verbatim(line.trim_end()) }
}

/// The marker, and what follows it.
fn fence_opening(text: &str) -> Option<(&str, &str)> {
    if !text.starts_with(['`', '~']) {
        return None;
    }
    let (marker, info) = text.split_at(run_length(text));
    let is_fence = marker.len() >= SHORTEST_FENCE && !info.contains('`') && !info.ends_with(['~', '^']);
    is_fence.then_some((marker, info.trim()))
}

fn formula_opening(text: &str) -> Option<Formula> {
    let may_open = memchr::memchr2(b'$', b'\\', text.as_bytes()).is_some();
    if !may_open {
        return None;
    }
    let closing = Literals::find(text).awaited_closing?;
    Some(Formula { closing, ends_at_blank: !matches!(text, "$$" | "\\[") })
}

/// The level and the title.
fn heading(text: &str) -> Option<(usize, &str)> {
    let level = text.bytes().take_while(|byte| *byte == b'#').count();
    let title = text[level..].strip_prefix(' ')?;
    (1..=DEEPEST_HEADING).contains(&level).then_some((level, title.trim_start()))
}

fn is_rule(text: &str) -> bool {
    let is_unbroken = text.starts_with(['-', '*', '_']) && run_length(text) == text.len();
    is_unbroken && text.len() >= SHORTEST_RULE || matches!(text, "* * *" | "- - -" | "_ _ _")
}

/// The marker and the item's text.
fn list_item(text: &str) -> Option<(&str, &str)> {
    let (marker, rest) = text.split_once([' ', '\t'])?;
    let is_number = |digits: &str| {
        (1..=MOST_ITEM_DIGITS).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let is_item = match marker {
        // Not a rule, or cron's `* * * * *`.
        "-" | "*" | "+" => rest.split(' ').next() != Some(marker),
        _ => marker.strip_suffix(['.', ')']).is_some_and(is_number),
    };
    is_item.then_some((marker, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(block: Block) -> String {
        match block {
            Block::QuoteStart => "quote(".into(),
            Block::ItemStart(marker) => format!("item{marker}("),
            Block::End => ")".into(),
            Block::Blank => "blank".into(),
            Block::Rule => "rule".into(),
            Block::Heading { level, text } => format!("h{level}:{text}"),
            Block::Text { text, .. } => format!("text:{text}"),
            Block::Verbatim(line) => format!("verbatim:{line}"),
            Block::FenceStart { info, .. } => format!("fence:{info}"),
            Block::Code(line) => format!("code:{line}"),
            Block::FenceEnd(Some(_)) => "closed".into(),
            Block::FenceEnd(None) => "unclosed".into(),
            Block::Table(table) => format!("table:{}x{}", table.rows.len(), table.alignments.len()),
        }
    }

    #[track_caller]
    fn check(source: &str, expected: &str) {
        let mut found = Vec::new();
        let mut put = |block: Block| found.push(describe(block));
        let mut blocks = BlockParser::default();
        for line in source.lines() {
            blocks.line(line, &mut put);
        }
        blocks.finish(&mut put);
        assert_eq!(found.join(" "), expected);
    }

    #[test]
    fn headings_and_rules() {
        check("## a #", "h2:a #");
        check("#a\n####### b", "text:#a text:####### b");
        check("a\n---\n* * *", "text:a rule rule");
        check("    # a", "verbatim:    # a");
    }

    #[test]
    fn quotes_and_items() {
        check("> a\n> > b\nc", "quote( text:a quote( text:b ) ) text:c");
        check("> a\n>= 5", "quote( text:a ) text:>= 5");
        check(">>> a", "text:>>> a");
        check("1. a\n  - b\n\n7) c", "item1.( text:a item-( text:b blank ) ) item7)( text:c )");
        check("- > 5\n- # of b", "item-( text:> 5 ) item-( text:# of b )");
        check("* * * * * job", "text:* * * * * job");
        check(&"> ".repeat(13), &format!("{}text:>{}", "quote( ".repeat(12), " )".repeat(12)));
    }

    #[test]
    fn fences() {
        check("````md\n```\n````", "fence:md code:``` closed");
        check("~~~\n# a", "fence: code:# a unclosed");
        check("```a``` b", "text:```a``` b");
        check("  ```\n   a\n  ```", "fence: code: a closed");
        check("> ```\na", "quote( fence: unclosed ) text:a");
        check("1. a\n   ```\nb\n2. c", "item1.( text:a fence: code:b unclosed ) item2.( text:c )");
    }

    #[test]
    fn formulas() {
        check("$$\n- a\n$$\n- b", "verbatim:$$ verbatim:- a verbatim:$$ item-( text:b )");
        check("So $$\n- a\n\n- b", "text:So $$ verbatim:- a blank item-( text:b )");
        check("\\[\n```", "verbatim:\\[ fence: unclosed");
    }

    #[test]
    fn tables() {
        check("a|b\n-|-\nc|d", "table:2x2");
        check("P(A|B)\nP(B|A)", "text:P(A|B) text:P(B|A)");
        check("|a|b|\n|-|-|\nSo P(A|B).", "table:1x2 text:So P(A|B).");
    }
}
