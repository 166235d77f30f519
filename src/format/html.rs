//! A web page's own text, laid out much as Markdown.
//!
//! The converters that build a tree bring a table that every start would have to relocate, so this reads tokens.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

/// What a reader does not see, or passes over. Each needs its end tag.
const LEFT_OUT: [&str; 10] =
    ["script", "style", "title", "nav", "footer", "noscript", "svg", "template", "iframe", "select"];
const PARAGRAPHS: [&str; 8] = ["p", "ul", "ol", "dl", "table", "blockquote", "figure", "hr"];
const LINES: [&str; 12] =
    ["div", "section", "article", "header", "aside", "tr", "dt", "dd", "li", "caption", "figcaption", "summary"];

#[derive(Default)]
struct PageText {
    text: String,
    /// The element that is being left out, and how many of its name are open.
    leaving_out: Option<(String, usize)>,
    is_preformatted: bool,
    with_links: bool,
    /// The address of the open link, and where its text starts.
    link: Option<(String, usize)>,
    /// For each open list, the number of its last item, if its items have numbers.
    lists: Vec<Option<usize>>,
    /// Where the text of the last item's marker ends.
    after_marker: usize,
    main_start: Option<usize>,
    main_end: Option<usize>,
}

/// `None` if the bytes are no text. `media_type` is the response's Content-Type.
pub fn text_of_response(bytes: &[u8], media_type: &str, with_links: bool) -> Option<String> {
    let media_type = media_type.to_lowercase();
    let label = media_type.split_once("charset=").map_or("", |(_, label)| label.trim_matches(['"', ';', ' ']));
    let (text, _, _) = Encoding::for_label(label.as_bytes()).unwrap_or(UTF_8).decode(bytes);
    if text.contains('\0') || media_type.contains("pdf") {
        return None;
    }
    Some(if media_type.contains("html") { read(&text, with_links) } else { text.into() })
}

/// Only that of `<main>`, if the page has one.
pub fn readable_text(html: &str) -> String {
    read(html, false)
}

fn read(html: &str, with_links: bool) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = PageText { with_links, ..PageText::default() };
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => page.open(&tag),
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) if page.leaving_out.is_none() => page.add(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    let main = page.main_start.and_then(|start| page.text.get(start..page.main_end.unwrap_or(page.text.len())));
    let text = main.filter(|main| !main.trim().is_empty()).unwrap_or(&page.text);
    text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?.parse().ok().filter(|level| (1..=6).contains(level))
}

impl PageText {
    fn open(&mut self, tag: &StartTag<()>) {
        let name = String::from_utf8_lossy(&tag.name).into_owned();
        if let Some((left_out, open)) = &mut self.leaving_out {
            *open += usize::from(*left_out == name && !tag.self_closing);
            return;
        }
        let is_hidden = name == "div" && tag.attributes.contains_key(&b"hidden"[..]);
        if (LEFT_OUT.contains(&name.as_str()) || is_hidden) && !tag.self_closing {
            self.leaving_out = Some((name, 1));
            return;
        }
        self.break_around(&name);
        match name.as_str() {
            "main" => self.main_start = self.main_start.or(Some(self.text.len())),
            "a" if self.with_links && !self.is_preformatted => {
                let address =
                    tag.attributes.get(&b"href"[..]).map(|address| String::from_utf8_lossy(address).into_owned());
                self.link =
                    address.filter(|address| !address.starts_with('#')).map(|address| (address, self.text.len()));
            }
            "br" => self.text.push('\n'),
            "ul" => self.lists.push(None),
            "ol" => self.lists.push(Some(0)),
            "li" => self.begin_item(),
            "td" | "th" => self.add(" | "),
            "sup" => self.add("^"),
            "code" if !self.is_preformatted => self.add("`"),
            "pre" => {
                self.text.push_str("```\n");
                self.is_preformatted = true;
            }
            _ => self.text.extend(heading_level(&name).map(|level| "#".repeat(level) + " ")),
        }
    }

    fn close(&mut self, name: &str) {
        if let Some((left_out, open)) = &mut self.leaving_out {
            *open -= usize::from(left_out == name);
            self.leaving_out.take_if(|(_, open)| *open == 0);
            return;
        }
        match name {
            "main" => self.main_end = Some(self.text.len()),
            "a" => {
                if let Some((address, _)) = self.link.take().filter(|(_, start)| self.text.len() > *start) {
                    self.add(&format!(" <{address}>"));
                }
            }
            "ul" | "ol" => drop(self.lists.pop()),
            "code" if !self.is_preformatted => self.add("`"),
            "pre" => {
                self.end_lines(1);
                self.text.push_str("```");
                self.is_preformatted = false;
            }
            _ => {}
        }
        self.break_around(name);
    }

    fn begin_item(&mut self) {
        // So that a page of nothing but open lists cannot grow out of proportion.
        const DEEPEST_INDENT: usize = 8;
        self.text += &"  ".repeat(self.lists.len().saturating_sub(1).min(DEEPEST_INDENT));
        match self.lists.last_mut() {
            Some(Some(number)) => {
                *number += 1;
                self.text += &format!("{number}. ");
            }
            _ => self.text += "- ",
        }
        self.after_marker = self.text.len();
    }

    fn break_around(&mut self, name: &str) {
        let is_paragraph = PARAGRAPHS.contains(&name) || name == "pre" || heading_level(name).is_some();
        let follows_marker = self.text.len() == self.after_marker && !["li", "pre"].contains(&name);
        if (is_paragraph || LINES.contains(&name)) && !follows_marker {
            self.end_lines(if is_paragraph && self.lists.is_empty() { 2 } else { 1 });
        }
    }

    /// Makes the text end in at least that many line feeds.
    fn end_lines(&mut self, count: usize) {
        let present = self.text.bytes().rev().take(count).take_while(|byte| *byte == b'\n').count();
        self.text += &"\n".repeat(count - present);
    }

    fn add(&mut self, text: &str) {
        if self.is_preformatted {
            return self.text.push_str(text);
        }
        for c in text.chars() {
            if !c.is_whitespace() {
                self.text.push(c);
            } else if !self.text.is_empty() && !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_keeps_its_text_and_its_outline() {
        let cases = [
            ("<h2>A\n  b</h2><p>c &lt; <a href=x>d</a><br>e<p>x<sup>2</sup>", "## A b\n\nc < d\ne\n\nx^2"),
            ("<script>if (a</b) '<p>'</script>a<nav><nav>b</nav>c</nav><svg/>d<div hidden><div>e</div></div>", "ad"),
            ("<ol><li><p>a<ul><li>b</ul><li><code>c</code></ol>d", "1. a\n  - b\n2. `c`\n\nd"),
            ("<pre><code>a\n  <b>b</b></code></pre>", "```\na\n  b\n```"),
            ("<table><tr><th>a<th>b<tr><td>1<td>2</table>", "| a | b\n| 1 | 2"),
            ("<p>menu</p><main>text</main><p>more</p>", "text"),
            ("</main>a<main></main>", "a"),
        ];
        for (html, expected) in cases {
            assert_eq!(readable_text(html), expected);
        }
    }
}
