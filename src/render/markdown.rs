//! Markdown as it streams. A line is rendered once, when it ends, so the result cannot depend on
//! how the text was cut into pieces.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::blocks::{Block, BlockParser};
use super::highlight::Highlighter;
use super::{ACCENT, BOLD, DIM, Look, inert, inline, rows, table};

/// How much of an unfinished line is laid out again for each preview.
const PREVIEW_BYTES: usize = 3000;
/// A rule across the whole terminal would fold when that is narrowed.
const WIDEST_RULE: usize = 40;
const QUOTE_BAR: &str = "│ ";

#[derive(Default)]
pub struct Markdown {
    unfinished_line: String,
    blocks: BlockParser,
    renderer: BlockRenderer,
}

impl Markdown {
    /// Adds the lines that `text` completes to `out`.
    pub fn push(&mut self, text: &str, look: Look, out: &mut String) {
        for piece in inert(text).split_inclusive('\n') {
            self.unfinished_line.push_str(piece);
            if let Some(line) = self.unfinished_line.strip_suffix('\n') {
                self.blocks.line(line, &mut |block| self.renderer.paint(block, look, out));
                self.unfinished_line.clear();
            }
        }
    }

    pub fn finish(&mut self, look: Look, out: &mut String) {
        if !self.unfinished_line.is_empty() {
            self.push("\n", look, out);
        }
        self.blocks.finish(&mut |block| self.renderer.paint(block, look, out));
        *self = Self::default();
    }

    /// The last `count` rows of what has arrived but is not final.
    pub fn preview(&self, look: Look, count: usize) -> Vec<String> {
        let mut text = String::new();
        let table_lines = self.blocks.table_lines();
        for line in &table_lines[table_lines.len().saturating_sub(count)..] {
            text.extend([previewed_end(line), "\n"]);
        }
        if self.blocks.is_in_fence() || !table_lines.is_empty() {
            text.push_str(previewed_end(&self.unfinished_line));
        } else if !self.unfinished_line.is_empty() {
            let mut blocks = self.blocks.clone();
            let mut renderer = BlockRenderer { margins: self.renderer.margins.clone(), ..BlockRenderer::default() };
            let mut paint = |block: Block| renderer.paint(block, look, &mut text);
            blocks.line(previewed_end(&self.unfinished_line), &mut paint);
            blocks.finish(&mut paint);
        }
        let mut all: Vec<_> = text.lines().flat_map(|line| rows(line, look.width)).collect();
        all.split_off(all.len().saturating_sub(count))
    }
}

fn previewed_end(line: &str) -> &str {
    &line[line.ceil_char_boundary(line.len().saturating_sub(PREVIEW_BYTES))..]
}

/// Turns blocks into styled rows.
#[derive(Default)]
struct BlockRenderer {
    /// What each open quote and item puts before the next row.
    margins: Vec<String>,
    /// Kept from the highlighter until the fence's first line of code, so that a preview loads no grammar.
    new_fence_info: Option<String>,
    highlighter: Highlighter,
}

impl BlockRenderer {
    fn paint(&mut self, block: Block, look: Look, out: &mut String) {
        let margin_width: usize = self.margins.iter().map(|margin| margin.width()).sum();
        let inside = Look { width: look.width.saturating_sub(margin_width).max(1), ..look };
        match block {
            Block::QuoteStart => self.margins.push(QUOTE_BAR.into()),
            Block::ItemStart("-" | "*") => self.margins.push("• ".into()),
            Block::ItemStart(marker) => self.margins.push(format!("{marker} ")),
            Block::End => {
                self.margins.pop();
            }
            Block::Blank => {
                self.code_margin(look, out);
                out.push('\n');
            }
            Block::Rule => self.row(&look.paint(DIM, &"─".repeat(inside.width.min(WIDEST_RULE))), look, out),
            Block::Heading { level: 1 | 2, text } => self.prose(0, text, ACCENT.bold(), inside, out),
            Block::Heading { text, .. } => self.prose(0, text, BOLD, inside, out),
            Block::Text { indent, text } => self.prose(indent, text, Style::new(), inside, out),
            Block::Verbatim(line) => self.row(line, look, out),
            Block::FenceStart { line, info } => {
                self.new_fence_info = Some(if look.has_colour { info.into() } else { String::new() });
                self.fence_line(line, look, out);
            }
            Block::Code(line) => self.code(line, look, out),
            Block::FenceEnd(Some(line)) => self.fence_line(line, look, out),
            Block::FenceEnd(None) => {}
            Block::Table(cells) => {
                for row in table::rows(cells, inside) {
                    self.row(&row, look, out);
                }
            }
        }
    }

    /// An item's marker is shown once, and leaves its width in spaces.
    fn margin(&mut self, look: Look, out: &mut String) {
        for margin in &mut self.margins {
            if margin == QUOTE_BAR {
                look.put(out, DIM, margin);
            } else {
                out.push_str(margin);
                *margin = " ".repeat(margin.width());
            }
        }
    }

    /// Leaves out a margin of mere spaces, so that code copies intact.
    fn code_margin(&mut self, look: Look, out: &mut String) {
        if self.margins.iter().any(|margin| !margin.starts_with(' ')) {
            self.margin(look, out);
        }
    }

    fn code(&mut self, line: &str, look: Look, out: &mut String) {
        if let Some(info) = self.new_fence_info.take() {
            self.highlighter.start_block(&info);
        }
        self.code_margin(look, out);
        self.highlighter.paint(line, look, out);
        out.push('\n');
    }

    fn fence_line(&mut self, line: &str, look: Look, out: &mut String) {
        self.code_margin(look, out);
        look.put(out, DIM, line);
        out.push('\n');
    }

    fn row(&mut self, text: &str, look: Look, out: &mut String) {
        self.margin(look, out);
        out.extend([text, "\n"]);
    }

    fn prose(&mut self, indent: usize, text: &str, style: Style, look: Look, out: &mut String) {
        let width = look.width.saturating_sub(indent).max(1);
        for (row, _) in inline::wrap(&inline::parse(text, style), Look { width, ..look }, false) {
            self.margin(look, out);
            out.extend([&" ".repeat(indent), &row, "\n"]);
        }
    }
}
