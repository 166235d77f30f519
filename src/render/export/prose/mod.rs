//! Markdown and code as HTML, in which conversation text stays text.

use anstyle::{Ansi256Color, AnsiColor};
use pulldown_cmark::{Event, Tag, TagEnd};

use crate::render::blocks::{Block, BlockParser};
use crate::render::cells::{Alignment, Table};
use crate::render::highlight::Highlighter;
use crate::render::markup;

const SAFE_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn code(text: &str, language: &str) -> String {
    let mut out = String::from("<pre><code>");
    let mut highlighter = Highlighter::new(language);
    let is_diff = language == "diff";
    for line in text.lines() {
        if is_diff && line.starts_with('+') {
            out.extend(["<ins>", &escape(line), "</ins>"]);
        } else if is_diff && line.starts_with('-') {
            out.extend(["<del>", &escape(line), "</del>"]);
        } else {
            highlighter.line(line, |colour, run| out.push_str(&coloured(run, colour)));
        }
        out.push('\n');
    }
    out + "</code></pre>"
}

/// The page's style sheet has a class for each place in the palette.
fn coloured(text: &str, colour: Option<AnsiColor>) -> String {
    match colour {
        Some(colour) => format!("<span class=\"c{}\">{}</span>", Ansi256Color::from_ansi(colour).index(), escape(text)),
        None => escape(text),
    }
}

pub fn prose(text: &str) -> String {
    let mut blocks = BlockParser::default();
    let mut writer = Writer::default();
    for line in text.lines() {
        blocks.line(line, &mut |block| writer.write(block));
    }
    blocks.finish(&mut |block| writer.write(block));
    writer.close();
    writer.out
}

/// An element that the next block may add to.
#[derive(Clone, Copy, PartialEq)]
enum OpenElement {
    Paragraph,
    /// An item's first paragraph, which has no element of its own.
    ItemText,
    Verbatim,
    /// With its tag's name.
    List(&'static str),
}

enum ContainerElement {
    Quote,
    Item { list_tag: &'static str },
}

#[derive(Default)]
struct Writer {
    out: String,
    open: Option<OpenElement>,
    containers: Vec<ContainerElement>,
    is_at_item_start: bool,
    fence_info: String,
    fenced_code: String,
}

impl Writer {
    fn write(&mut self, block: Block) {
        let is_at_item_start = std::mem::take(&mut self.is_at_item_start);
        match block {
            Block::QuoteStart => {
                self.add_whole("<blockquote>");
                self.containers.push(ContainerElement::Quote);
            }
            Block::ItemStart(marker) => self.start_item(marker),
            Block::End => match self.containers.pop() {
                Some(ContainerElement::Item { list_tag }) => {
                    self.add_whole("</li>");
                    self.open = Some(OpenElement::List(list_tag));
                }
                _ => self.add_whole("</blockquote>"),
            },
            Block::Blank => self.close(),
            Block::Rule => self.add_whole("<hr>"),
            Block::Heading { level, text } => self.add_whole(&format!("<h{level}>{}</h{level}>", inline(text))),
            Block::Text { text, .. } => {
                match self.open {
                    Some(OpenElement::Paragraph | OpenElement::ItemText) => self.out.push_str("<br>\n"),
                    _ if is_at_item_start => self.open = Some(OpenElement::ItemText),
                    _ => self.ensure_open(OpenElement::Paragraph, "<p>"),
                }
                self.out.push_str(&inline(text));
            }
            Block::Verbatim(line) => {
                self.ensure_open(OpenElement::Verbatim, "<pre>");
                self.out.extend([&escape(line), "\n"]);
            }
            Block::FenceStart { info, .. } => self.fence_info = info.into(),
            Block::Code(line) => self.fenced_code.extend([line, "\n"]),
            Block::FenceEnd(_) => self.end_fence(),
            Block::Table(cells) => self.add_whole(&table(cells)),
        }
    }

    fn add_whole(&mut self, html: &str) {
        self.close();
        self.out.extend([html, "\n"]);
    }

    fn ensure_open(&mut self, element: OpenElement, opening: &str) {
        if self.open != Some(element) {
            self.close();
            self.out.push_str(opening);
            self.open = Some(element);
        }
    }

    fn close(&mut self) {
        match self.open.take() {
            None | Some(OpenElement::ItemText) => {}
            Some(OpenElement::Paragraph) => self.out.push_str("</p>\n"),
            Some(OpenElement::Verbatim) => self.out.push_str("</pre>\n"),
            Some(OpenElement::List(list)) => self.out.extend(["</", list, ">\n"]),
        }
    }

    /// The marker is shown as written: a browser would count from the first number, and make `+` a bullet.
    fn start_item(&mut self, marker: &str) {
        let list = if marker.ends_with(['.', ')']) { "ol" } else { "ul" };
        self.ensure_open(OpenElement::List(list), &format!("<{list}>\n"));
        self.open = None;
        match marker {
            "-" | "*" => self.out.push_str("<li>"),
            _ => self.out.extend(["<li class=\"marked\"><span class=\"marker\">", marker, " </span>"]),
        }
        self.containers.push(ContainerElement::Item { list_tag: list });
        self.is_at_item_start = true;
    }

    fn end_fence(&mut self) {
        let info = std::mem::take(&mut self.fence_info);
        if !info.is_empty() {
            self.add_whole(&format!("<div class=\"info\">{}</div>", escape(&info)));
        }
        let text = std::mem::take(&mut self.fenced_code);
        self.add_whole(&code(&text, &info));
    }
}

fn table(table: &Table) -> String {
    let mut out = String::from("<table>\n");
    for (index, cells) in table.rows.iter().enumerate() {
        let tag = if index == 0 { "th" } else { "td" };
        out.push_str("<tr>");
        for (cell, alignment) in cells.iter().zip(&table.alignments) {
            let style = match alignment {
                Alignment::Left => "",
                Alignment::Centre => " style=\"text-align: center\"",
                Alignment::Right => " style=\"text-align: right\"",
            };
            out += &format!("<{tag}{style}>{}</{tag}>", inline(cell));
        }
        out.push_str("</tr>\n");
    }
    out + "</table>"
}

fn inline(line: &str) -> String {
    let mut link_endings = Vec::new();
    let mut out = String::with_capacity(line.len());
    markup::parse(line, |event| match event {
        Event::Start(Tag::Link { dest_url, title, .. }) => {
            let (opening, ending) = link(&dest_url, &title);
            out += &opening;
            link_endings.push(ending);
        }
        Event::End(TagEnd::Link) => out.extend(link_endings.pop()),
        event => pulldown_cmark::html::push_html(&mut out, [event].into_iter()),
    });
    out
}

/// What goes before and after a link's label. A target that is not safe to follow is shown as text.
fn link(target: &str, title: &str) -> (String, String) {
    if !SAFE_SCHEMES.iter().any(|scheme| target.starts_with(scheme)) {
        return (String::new(), escape(&markup::link_note(target, title)));
    }
    let opening = format!("<a href=\"{}\" rel=\"noreferrer\">", escape(target));
    (opening, format!("</a>{}", escape(&markup::link_note("", title))))
}

#[cfg(test)]
mod tests;
