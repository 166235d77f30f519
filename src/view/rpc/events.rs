//! The engine's events as notifications.

use serde_json::{Value, json};

use crate::format::json_line::merge;
use crate::protocol::{Event, EventKind, Question};
use crate::render::{self, digression, status};
use crate::session::Message;
use crate::view::json_rpc;
use crate::view::run::{summary, usage};

pub fn message(message: &Message) -> Value {
    let calls: Vec<_> = message.calls().collect();
    let results: Vec<_> = message.results().collect();
    json!({"role": message.role, "text": message.text(), "calls": calls, "results": results})
}

fn question(session: &str, question: &Question) -> Value {
    let offers = question.offers.as_ref();
    json!({
        "question": question.id,
        "text": status::question(session, question),
        "exhibit": status::preview(&question.topic).0,
        "for_session": offers.and_then(|offers| offers.grant.as_ref()).map(status::grant),
        "prefixes": offers.map_or(&[][..], |offers| &offers.prefixes),
        "rules": offers.map_or(&[][..], |offers| &offers.rules),
    })
}

/// `None` for what only a terminal or the connection itself has a use for.
pub fn notification(event: &Event) -> Option<Value> {
    let text = |text: &str| json!({"text": text});
    let (kind, fields) = match &event.kind {
        EventKind::Switched => ("switched", Value::Null),
        EventKind::Queued(said) => ("queued", text(said)),
        EventKind::Prompt(said) => ("prompt", text(said)),
        EventKind::Text(said) => ("text", text(said)),
        EventKind::Reasoning(said) => ("reasoning", text(said)),
        EventKind::Clipboard(said) => ("clipboard", text(said)),
        EventKind::Heading(heading) => ("heading", text(&status::heading(heading))),
        EventKind::Closing(closing) => ("closing", text(&status::closing(closing))),
        EventKind::AsideEnded(left) => ("notice", text(&digression::aside_ended(*left).into_plain_text())),
        EventKind::Progress(progress) => ("progress", text(&status::progress(progress.as_ref()))),
        EventKind::Output(output) => ("output", text(&render::output(output).into_text())),
        EventKind::Notice(notice) => ("notice", text(&render::notice(notice))),
        EventKind::Call(call) => ("call", json!({"call": call})),
        EventKind::Result(result) => ("result", json!({"result": result})),
        EventKind::Shown(shown) => ("message", message(shown)),
        EventKind::Question(asked) => ("question", question(&event.name, asked)),
        EventKind::Ended(ending) => match &**ending {
            Ok(finished) => ("ended", summary(&event.session, finished)),
            Err(failed) => {
                ("ended", json!({"error": failed.to_string(), "usage": usage(failed.usage), "cost": failed.cost}))
            }
        },
        EventKind::InView
        | EventKind::Started(_)
        | EventKind::Error(_)
        | EventKind::Screen(_)
        | EventKind::CommandOutput(_)
        | EventKind::LineReturned(_)
        | EventKind::LastExchange(_)
        | EventKind::Missed(_)
        | EventKind::Changes { .. }
        | EventKind::ShortDiff(_)
        | EventKind::StartingOver
        | EventKind::GoingToDesk { .. }
        | EventKind::Erased
        | EventKind::Leaving => {
            return None;
        }
    };
    let place =
        json!({"type": kind, "session": event.session, "name": event.name, "depth": event.depth, "turn": event.turn});
    Some(json_rpc::notification("event", merge(place, fields)))
}
