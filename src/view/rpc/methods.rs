//! What each method does. Most are a slash command in JSON, so that the command table checks them.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use tokio::task::{spawn_blocking, unconstrained};

use super::events::{self, merge};
use super::{Fault, INVALID_PARAMS, NO_SUCH_METHOD};
use crate::command::{Command, Desk, Input, Juggle};
use crate::engine::{Answer, Done, Engine, Seat};
use crate::render::listing::Row;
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

/// Requests take `turnstile` in the order of their arrival, and give it up once they only wait.
pub async fn call(engine: &Engine, turnstile: &Mutex<()>, method: &str, params: Value) -> Result<Value, Fault> {
    let may_overtake = ["cancel", "answer"].contains(&method);
    // Unconstrained, or the runtime could make it yield before it has taken its place.
    let mut place = if may_overtake { None } else { Some(unconstrained(turnstile.lock()).await) };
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
    let parse = |line: String| {
        // A column means nothing in a line that was made from parameters.
        let cause = |error: String| {
            error.split_once(": ").filter(|_| method != "command").map_or(&*error, |(_, cause)| cause).into()
        };
        engine.parse(&line).map_err(|error| Fault(INVALID_PARAMS, cause(error.to_string())))
    };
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
        ("stored" | "search", _) => return stored(engine, method == "search", params).await,
        _ => return query(engine, &seat, method, params),
    };
    // These wait on turns or on an answer, which later requests must be able to bring.
    if matches!(
        input,
        Input::Macro(_) | Input::Command(Command::Juggle(Juggle::Wait(_)) | Command::Desk(Desk::Delete { .. }))
    ) {
        place.take();
    }
    let Done { output, ticket, is_elsewhere, moved_to } = engine.execute(&seat, input).await?;
    drop(place);
    let seat = moved_to.unwrap_or(seat);
    let result = merge(describe(engine, &seat), json!({"output": output}));
    let Some(ticket) = ticket.filter(|_| waits.unwrap_or(!is_elsewhere)) else { return Ok(result) };
    let seat = engine.find_seat(&ticket.session).unwrap_or(seat);
    let finished = ticket.finished().await?;
    Ok([describe(engine, &seat), summary(&seat.id, &finished), json!({"turn": finished.turn})]
        .into_iter()
        .fold(result, merge))
}

async fn stored(engine: &Engine, is_search: bool, mut params: Params) -> Result<Value, Fault> {
    let text = is_search.then(|| params.take::<String>("text")).transpose()?;
    let (all, library, paths) =
        (params.last::<Option<bool>>("all")? == Some(true), engine.library.clone(), engine.paths.clone());
    let rows = move || {
        anyhow::Ok(match text {
            Some(text) => library
                .search(&text, all, &|_, _| {})?
                .iter()
                .map(|hit| json!(Row::new(&hit.entry, Some(&hit.snippet), &paths)))
                .collect(),
            None => library.list(all)?.iter().map(|entry| json!(Row::new(entry, None, &paths))).collect(),
        })
    };
    Ok(spawn_blocking(rows).await.map_err(anyhow::Error::from)??)
}

fn query(engine: &Engine, seat: &Seat, method: &str, mut params: Params) -> Result<Value, Fault> {
    Ok(match method {
        "list" => params.finish().map(|()| engine.seats().iter().map(|seat| describe(engine, seat)).collect())?,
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
