//! What each method asks of the engine. Most are a command, whose parameters the command table checks.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::events;
use crate::command::{self, Command, Input, Parallel};
use crate::format::json_line::merge;
use crate::format::words;
use crate::os::paths::Paths;
use crate::protocol::{
    Activity, Connection, DigressionSummary, FramePlace, Output, Request, Response, SessionState, Target,
};
use crate::render::{self, listing};
use crate::view::json_rpc::Handler;
use crate::view::json_rpc::error::{INVALID_PARAMS, NO_SUCH_METHOD, RpcError};
use crate::view::run::summary;

const METHODS: [&str; 19] = [
    "open",
    "list",
    "stored",
    "search",
    "send",
    "cancel",
    "wait",
    "push",
    "pop",
    "aside",
    "digressions",
    "reopen",
    "fork",
    "save",
    "load",
    "command",
    "history",
    "answer",
    "quit",
];

struct Params(Map<String, Value>);

fn invalid(cause: impl Into<String>) -> RpcError {
    RpcError::new(INVALID_PARAMS, cause)
}

impl Params {
    fn of(params: Value) -> Result<Self, RpcError> {
        match params {
            Value::Object(params) => Ok(Self(params)),
            Value::Null => Ok(Self(Map::new())),
            Value::Array(none) if none.is_empty() => Ok(Self(Map::new())),
            _ => Err(invalid("params must be an object")),
        }
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, RpcError> {
        match self.0.shift_remove(key) {
            Some(given) => serde_json::from_value(given).map_err(|error| invalid(format!("{key}: {error}"))),
            None => serde_json::from_value(Value::Null).map_err(|_| invalid(format!("{key} is missing"))),
        }
    }

    fn take_flag(&mut self, key: &str) -> Result<bool, RpcError> {
        Ok(self.take::<Option<bool>>(key)? == Some(true))
    }

    fn refuse_the_rest(&self) -> Result<(), RpcError> {
        self.0.keys().next().map_or(Ok(()), |key| Err(invalid(format!("unknown parameter `{key}`"))))
    }

    /// The command `name`, with the parameter `word_key` as its word and all others as its keys.
    fn take_command(&mut self, name: &str, word_key: &str) -> Result<Input, RpcError> {
        let mut word = None;
        let mut keys = Vec::new();
        for (key, value) in std::mem::take(&mut self.0) {
            let value = match value {
                Value::Null => continue,
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => value.to_string(),
                _ => return Err(invalid(format!("`{key}` takes a string, a number or a boolean"))),
            };
            if key == word_key {
                word = Some(value);
            } else {
                keys.push((key, value));
            }
        }
        command::with_values(name, word, keys).map(Input::Command).map_err(invalid)
    }
}

fn describe(session: &SessionState) -> Value {
    let position = &session.position;
    let frame = |(place, activity): &(FramePlace, Activity)| json!({"depth": place.depth, "aside": place.is_aside, "state": render::status::activity(*activity)});
    json!({
        "session": session.id,
        "name": position.name,
        "model": position.model.id,
        "depth": position.depth,
        "exchanges": position.exchanges,
        "queued": session.queued,
        "state": render::status::activity(session.activity),
        "current": session.is_current,
        "viewers": session.other_viewers,
        "out_of_view": session.out_of_view.iter().map(frame).collect::<Vec<_>>(),
    })
}

fn describe_digression(digression: &DigressionSummary) -> Value {
    let retained = digression.retained.iter().map(|(retain, messages)| json!({"retain": retain, "messages": messages}));
    json!({
        "number": digression.number,
        "question": digression.question,
        "model": digression.model.id,
        "exchanges": digression.exchanges,
        "tokens": digression.tokens,
        "kind": digression.kind,
        "open": digression.open_at.is_some(),
        "retained": retained.collect::<Vec<_>>(),
    })
}

pub struct Methods {
    pub connection: Connection,
    pub paths: Paths,
}

impl Handler for Methods {
    fn is_done(&self) -> bool {
        self.connection.is_leaving()
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        let mut params = Params::of(params)?;
        let named: Option<String> = params.take("session")?;
        let waits: Option<bool> = params.take("wait")?;
        let channel: Option<String> = if ["open", "wait"].contains(&method) { None } else { params.take("channel")? };
        let target = match (named.clone().filter(|_| method != "open"), channel) {
            (Some(_), Some(_)) => return Err(invalid("give session or channel, not both")),
            (Some(session), None) => Target::Open(session),
            (None, Some(key)) => Target::Channel(key),
            (None, None) => Target::Current,
        };
        if let Some(input) = self.input_of(method, named, &mut params)? {
            params.refuse_the_rest()?;
            return self.execute(target, input, waits).await;
        }
        let request = match method {
            "list" => Request::Sessions,
            "cancel" => Request::Interrupt { target },
            "history" => Request::History { target },
            "answer" => Request::Answer {
                question: params.take("question")?,
                answer: params.take("answer")?,
                reason: params.take("reason")?,
            },
            "stored" => Request::Stored { all_projects: params.take_flag("all")? },
            "search" => Request::Search { text: params.take("text")?, all_projects: params.take_flag("all")? },
            _ => return Err(RpcError::new(NO_SUCH_METHOD, words::unknown("method", method, METHODS))),
        };
        params.refuse_the_rest()?;
        self.ask(request).await
    }
}

impl Methods {
    /// `None` if the method is no line.
    fn input_of(&self, method: &str, session: Option<String>, params: &mut Params) -> Result<Option<Input>, RpcError> {
        Ok(Some(match (method, session) {
            ("send", _) => Input::Message(params.take("text")?),
            ("command", _) => {
                self.connection.parse(&params.take::<String>("line")?).map_err(|error| invalid(error.to_string()))?
            }
            ("open", Some(wanted)) => {
                params.0.insert("session".into(), wanted.into());
                params.take_command("resume", "session")?
            }
            ("open", None) => params.take_command("session new", "name")?,
            ("wait", session) => Input::Command(Command::Parallel(Parallel::Wait(session))),
            ("push" | "pop" | "aside", _) => params.take_command(method, "text")?,
            ("reopen", _) => params.take_command(method, "number")?,
            ("digressions" | "fork" | "quit", _) => params.take_command(method, "name")?,
            ("save" | "load", _) => params.take_command(&format!("session {method}"), "path")?,
            _ => return Ok(None),
        }))
    }

    async fn execute(&self, target: Target, input: Input, waits: Option<bool>) -> Result<Value, RpcError> {
        let (done, ticket) = self.connection.execute(target, input).await?;
        let output: String = done.outputs.iter().map(|output| render::output(output).into_text() + "\n").collect();
        let mut result = merge(describe(&done.session), json!({"output": output}));
        if let Some(Output::Digressions(all)) = done.outputs.last().map(|output| &**output) {
            result["digressions"] = all.iter().map(describe_digression).collect();
        }
        let Some(ticket) = ticket.filter(|ticket| waits.unwrap_or(!ticket.is_elsewhere)) else { return Ok(result) };
        let ending = ticket.ending().await?;
        let finished = ending.result.map_err(|failed| failed.error)?;
        let of_turn =
            [describe(&ending.session), summary(&ending.session.id, &finished), json!({"turn": finished.turn})];
        Ok(of_turn.into_iter().fold(result, merge))
    }

    async fn ask(&self, request: Request) -> Result<Value, RpcError> {
        Ok(match self.connection.request(request).await? {
            Response::Accepted => json!({}),
            Response::Sessions(sessions) => sessions.iter().map(describe).collect(),
            Response::Interrupted(was_running) => json!({"cancelled": was_running}),
            Response::Stored(sessions) => json!(listing::as_json(&sessions, &self.paths)),
            Response::History(messages) => messages
                .iter()
                .map(|(id, message)| merge(json!({"id": format!("m{id}")}), events::message(message)))
                .collect(),
            other => return Err(other.unexpected().into()),
        })
    }
}
