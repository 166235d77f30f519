//! One page that fetches nothing and runs nothing. Conversation text stays text.

use super::items::{Item, arguments, speaker};
use super::prose::{code, escape, prose};
use crate::format::words;
use crate::session::{Message, Part, Role, Session};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

fn folded(label: &str, inside: &str) -> String {
    format!("<details><summary>{}</summary>{inside}</details>\n", escape(label))
}

fn article(message: &Message) -> String {
    let part = |part: &Part| match part {
        // People do not write Markdown on purpose, and the terminal shows their words as typed too.
        Part::Text(text) if message.role == Role::User => format!("<p class=\"typed\">{}</p>\n", escape(&text.get())),
        Part::Text(text) => prose(&text.get()),
        Part::Reasoning(text) if !text.is_blank() => folded("Reasoning", &prose(&text.get())),
        Part::Call(call) => {
            let (text, language) = arguments(call);
            folded(&format!("Call: {}", crate::render::outline::call(call)), &code(&text, language))
        }
        Part::Result(result) => {
            folded(&format!("Result of {}: {}", result.name, result.outcome.name()), &code(&result.text.get(), ""))
        }
        Part::File(file) => folded(
            &format!("Attached: {}", file.name),
            &code(&file.text.get(), file.name.rsplit('.').next().unwrap_or_default()),
        ),
        Part::Image(image) => format!("<img alt=\"{}\" src=\"{}\">", escape(&image.name), escape(&image.data_url())),
        Part::Document(pdf) => folded(&format!("Attached: {}", pdf.name), &code(&pdf.text.get(), "")),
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
