//! One page that fetches nothing and runs nothing. Conversation text stays text.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::items::{Item, arguments, speaker};
use crate::render::highlight::Highlighter;
use crate::session::{Message, Part, Role, Session};
use crate::{tool, words};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn code(text: &str, language: &str) -> String {
    let (mut out, mut highlighter) = (String::from("<pre><code>"), Highlighter::new(language));
    for line in text.lines() {
        match line.chars().next().filter(|_| language == "diff") {
            Some('+') => out += &format!("<ins>{}</ins>", escape(line)),
            Some('-') => out += &format!("<del>{}</del>", escape(line)),
            _ => highlighter.line(line, |colour, run| {
                out += &colour.map_or_else(
                    || escape(run),
                    |index| format!("<span class=\"c{}\">{}</span>", index % 8, escape(run)),
                )
            }),
        }
        out.push('\n');
    }
    out + "</code></pre>"
}

fn prose(text: &str) -> String {
    let mut parser = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let (mut events, mut links) = (Vec::new(), Vec::new());
    while let Some(event) = parser.next() {
        events.push(match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let body: String = std::iter::from_fn(|| {
                    if let Event::Text(text) = parser.next()? { Some(text.into_string()) } else { None }
                })
                .collect();
                Event::Html(code(&body, if let CodeBlockKind::Fenced(info) = &kind { info } else { "" }).into())
            }
            Event::Start(Tag::HtmlBlock) => Event::Html("<pre>".into()),
            Event::End(TagEnd::HtmlBlock) => Event::Html("</pre>".into()),
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => Event::HardBreak,
            // An image becomes a link, since showing it would fetch it.
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let is_safe = ["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme));
                links.push(if is_safe { "</a>" } else { "</span>" });
                Event::InlineHtml(if is_safe {
                    format!("<a href=\"{}\" rel=\"noreferrer\">", escape(&dest_url)).into()
                } else {
                    "<span>".into()
                })
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml(links.pop().unwrap_or_default().into()),
            other => other,
        });
    }
    let mut out = String::new();
    pulldown_cmark::html::push_html(&mut out, events.into_iter());
    out
}

fn folded(label: &str, inside: &str) -> String {
    format!("<details><summary>{}</summary>{inside}</details>\n", escape(label))
}

fn article(message: &Message) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) => prose(&text.get()),
        Part::Reasoning(text) if !text.is_blank() => folded("Reasoning", &prose(&text.get())),
        Part::Call(call) => {
            let (text, language) = arguments(call);
            folded(&format!("Call: {}", tool::summary(call)), &code(&text, language))
        }
        Part::Result(result) => {
            folded(&format!("Result of {}: {}", result.name, result.outcome.name()), &code(&result.text.get(), ""))
        }
        Part::File(file) => folded(
            &format!("Attached: {}", file.name),
            &code(&file.text.get(), file.name.rsplit('.').next().unwrap_or_default()),
        ),
        Part::Image(image) => format!("<img alt=\"{}\" src=\"{}\">", escape(&image.name), escape(&image.data_url())),
        Part::Reasoning(_) | Part::State(_) => String::new(),
    };
    let is_activity = message.role == Role::Tool || message.role == Role::Assistant && !message.has_text();
    let heading = if is_activity { String::new() } else { format!("<header>{}</header>\n", escape(&speaker(message))) };
    let class = if is_activity { "tool" } else { message.role.name() };
    format!("<article class=\"{class}\">{heading}{}</article>\n", message.parts.iter().map(part).collect::<String>())
}

pub fn page(session: &Session, items: &[Item]) -> String {
    let title = escape(&session.branch_title());
    let about = format!(
        "{} · {:.10} · {}",
        session.name(),
        words::timestamp(session.updated),
        words::count(session.exchanges(), "exchange")
    );
    let system =
        session.settings().system.as_ref().map_or(String::new(), |system| folded("System prompt", &prose(system)));
    let item = |item: &Item| match item {
        Item::Message(message) => article(message),
        Item::Open(label) => format!("<details class=\"digression\"><summary>{}</summary>\n", escape(label)),
        Item::Close => "</details>\n".into(),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n<title>{title}</title>\n<style>\n{STYLE}</style>\n\
         <main>\n<h1>{title}</h1>\n<p class=\"about\">{}</p>\n{system}{}</main>\n</html>\n",
        escape(&about),
        items.iter().map(item).collect::<String>()
    )
}
