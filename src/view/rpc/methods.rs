//! What each method does. Most are a slash command in JSON, so that the command table checks them.

use std::rc::Rc;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::events::{self, merge};
use super::{Fault, INVALID_PARAMS, Later, NO_SUCH_METHOD};
use crate::command::{Command, Desk, Input, Juggle};
use crate::engine::{Answer, Done, Engine, Seat};
use crate::render::listing;
use crate::view::run::summary;
use crate::words;

const METHODS: [&str; 16] = [
    "open", "list", "stored", "search", "send", "cancel", "wait", "push", "pop", "fork", "save", "load", "command",
    "history", "answer", "quit",
];

struct Params(Map<String, Value>);

impl Params {
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Fault> {
        let given = self.0.shift_remove(key);
        let is_missing = given.is_none();
        let cause = |error| if is_missing { format!("{key} is missing") } else { format!("{key}: {error}") };
        serde_json::from_value(given.unwrap_or_default()).map_err(|error| Fault(INVALID_PARAMS, cause(error)))
    }

    /// Takes a parameter, and refuses any that are left.
    fn last<T: DeserializeOwned>(mut self, key: &str) -> Result<T, Fault> {
        let value = self.take(key)?;
        self.finish().map(|()| value)
    }

    fn finish(self) -> Result<(), Fault> {
        self.0.keys().next().map_or(Ok(()), |key| Err(Fault(INVALID_PARAMS, format!("unknown parameter `{key}`"))))
    }

    /// `command` with the parameter `word` as its word, and the others as its keys.
    fn into_line(self, command: &str, word: &str) -> Result<String, Fault> {
        let mut line = command.to_owned();
        for (key, value) in self.0.into_iter().filter(|(_, value)| !value.is_null()) {
            let is_sound =
                !value.is_array() && !value.is_object() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
            if !is_sound {
                return Err(Fault(
                    INVALID_PARAMS,
                    format!("`{key}` is no parameter with a string, a number or a boolean as its value"),
                ));
            }
            let value = value.as_str().map_or_else(|| value.to_string(), Into::into).replace('\'', r"'\''");
            line += &if key == word { format!(" '{value}'") } else { format!(" {key}='{value}'") };
        }
        Ok(line)
    }
}

fn describe(engine: &Engine, seat: &Seat) -> Value {
    seat.read(|session| {
        json!({
            "session": seat.id, "name": seat.name(), "model": session.settings().model.id, "depth": session.top().depth,
            "exchanges": session.exchanges(), "queued": session.queue.len(), "state": seat.state().name(), "current": seat.id == engine.current().id,
        })
    })
}

pub async fn call(engine: &Engine, method: &str, params: Value) -> Result<Later<Result<Value, Fault>>, Fault> {
    let mut params = Params(match params {
        Value::Object(params) => params,
        Value::Null => Map::new(),
        Value::Array(none) if none.is_empty() => Map::new(),
        _ => return Err(Fault(INVALID_PARAMS, "params must be an object".into())),
    });
    let named = params.take::<Option<String>>("session")?;
    let seat =
        named.as_ref().filter(|_| method != "open").map_or(Ok(engine.current()), |wanted| engine.seat(wanted))?;
    let waits = params.take::<Option<bool>>("wait")?;
    let parse = |line: String| engine.parse(&line).map_err(|error| Fault(INVALID_PARAMS, format!("{error:#}")));
    let input = match (method, named) {
        ("send", _) => Input::Message(params.last("text")?),
        ("command", _) => parse(params.last("line")?)?,
        ("open", Some(wanted)) => {
            params.0.insert("session".into(), wanted.into());
            parse(params.into_line("/resume", "session")?)?
        }
        ("open", None) => parse(params.into_line("/session new", "name")?)?,
        ("wait", named) => params.finish().map(|()| Input::Command(Command::Juggle(Juggle::Wait(named))))?,
        ("push" | "pop" | "fork" | "quit", _) => parse(params.into_line(&format!("/{method}"), "name")?)?,
        ("save" | "load", _) => parse(params.into_line(&format!("/session {method}"), "path")?)?,
        _ => return query(engine, &seat, method, params).map(|result| async { Ok(result) }.boxed_local()),
    };
    // These wait on turns or on an answer, which later requests must be able to bring.
    let may_block = matches!(
        input,
        Input::Macro(_) | Input::Command(Command::Juggle(Juggle::Wait(_)) | Command::Desk(Desk::Delete { .. }))
    );
    let mut executed = execute(engine.clone(), seat, input, waits).boxed_local();
    if !may_block {
        return executed.await;
    }
    (&mut executed).now_or_never().unwrap_or_else(|| Ok(async { executed.await?.await }.boxed_local()))
}

async fn execute(
    engine: Engine,
    seat: Rc<Seat>,
    input: Input,
    waits: Option<bool>,
) -> Result<Later<Result<Value, Fault>>, Fault> {
    let (before, is_arrival) = (
        engine.current(),
        matches!(
            input,
            Input::Command(Command::Desk(Desk::Goto(_)) | Command::Library(crate::command::Library::Resume { .. }))
        ),
    );
    let Done { output, ticket, is_elsewhere } = engine.execute(&seat, input).await?;
    let seat = if is_arrival || before.id != engine.current().id { engine.current() } else { seat };
    let result = merge(describe(&engine, &seat), json!({"output": output}));
    let Some(ticket) = ticket.filter(|_| waits.unwrap_or(!is_elsewhere)) else {
        return Ok(async { Ok(result) }.boxed_local());
    };
    let finish = async move {
        let seat = engine.find_seat(&ticket.session).unwrap_or(seat);
        let finished = ticket.finished().await?;
        Ok([describe(&engine, &seat), summary(&seat.id, &finished), json!({"turn": finished.turn})]
            .into_iter()
            .fold(result, merge))
    };
    Ok(finish.boxed_local())
}

fn query(engine: &Engine, seat: &Seat, method: &str, mut params: Params) -> Result<Value, Fault> {
    Ok(match method {
        "list" => params.finish().map(|()| engine.seats().iter().map(|seat| describe(engine, seat)).collect())?,
        "stored" => json!(
            engine
                .library
                .list(params.last::<Option<bool>>("all")? == Some(true))?
                .iter()
                .map(|entry| listing::Row::new(entry, None, &engine.paths))
                .collect::<Vec<_>>()
        ),
        "search" => {
            let hits = engine
                .library
                .search(&params.take::<String>("text")?, params.last::<Option<bool>>("all")? == Some(true))?;
            json!(
                hits.iter()
                    .map(|hit| listing::Row::new(&hit.entry, Some(&hit.snippet), &engine.paths))
                    .collect::<Vec<_>>()
            )
        }
        "cancel" => params.finish().map(|()| json!({"cancelled": engine.interrupt(seat)}))?,
        "history" => {
            let numbered = |node: &&crate::session::Node| {
                merge(json!({"id": format!("m{}", node.id)}), events::message(&node.message))
            };
            params.finish().map(|()| seat.read(|session| session.path().iter().map(numbered).collect()))?
        }
        "answer" => engine.answer(params.take("question")?, params.last::<Answer>("answer")?).map(|()| json!({}))?,
        _ => return Err(Fault(NO_SUCH_METHOD, words::unknown("method", method, METHODS))),
    })
}
