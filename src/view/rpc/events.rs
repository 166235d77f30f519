//! The engine's events as notifications.

use serde_json::{Value, json};

use crate::engine::{Event, Kind};
use crate::session::Message;
use crate::view::run::{summary, usage};

pub fn message(message: &Message) -> Value {
    json!({"role": message.role, "text": message.text(), "calls": message.calls().collect::<Vec<_>>(), "results": message.results().collect::<Vec<_>>()})
}

/// Adds the fields of one object to another.
pub fn merge(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

pub fn notification(event: &Event) -> Value {
    let text = |text: &String| json!({"text": text});
    let (kind, fields) = match &event.kind {
        Kind::Switched | Kind::Screen(_) => ("switched", Value::Null),
        Kind::Queued(said) => ("queued", text(said)),
        Kind::Prompt(said) => ("prompt", text(said)),
        Kind::Text(said) => ("text", text(said)),
        Kind::Reasoning(said) => ("reasoning", text(said)),
        Kind::Heading(said) => ("heading", text(said)),
        Kind::Closing(said) => ("closing", text(said)),
        Kind::Progress(said) => ("progress", text(said)),
        Kind::Output(said) => ("output", text(said)),
        Kind::Notice(said) => ("notice", text(said)),
        Kind::Clipboard(said) => ("clipboard", text(said)),
        Kind::Call(call) => ("call", json!({"call": call})),
        Kind::Result(result) => ("result", json!({"result": result})),
        Kind::Shown(shown) => ("message", message(shown)),
        Kind::Ended(Ok(finished)) => ("ended", summary(&event.session, finished)),
        Kind::Ended(Err(failed)) => ("ended", json!({"error": failed.message, "usage": usage(failed.usage)})),
        Kind::Question(asked) => (
            "question",
            json!({"question": asked.id, "text": asked.text, "exhibit": asked.exhibit, "for_session": asked.for_session}),
        ),
    };
    let place = json!({"type": kind, "session": event.session, "name": event.name, "turn": event.turn});
    json!({"jsonrpc": "2.0", "method": "event", "params": merge(place, fields)})
}
