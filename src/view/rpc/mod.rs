//! `digress rpc`: JSON-RPC 2.0, a message a line. docs/rpc.md is the reference.

mod events;
mod methods;

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::signals::Signals;
use super::{Launch, lines};
use crate::engine::{Engine, Front};

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const FAILED: i32 = -32000;

struct Fault(i32, String);

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self(FAILED, format!("{error:#}"))
    }
}

/// The part of a request that may take long, and so must not hold up the next request.
type Later<T> = LocalBoxFuture<'static, T>;

pub async fn main(launch: Launch) -> Result<u8> {
    let (mut signals, mut requests) = (Signals::listen()?, lines::read());
    // Unbounded, so that a slow reader neither loses an event nor stalls a stream. `None` ends it.
    let (outbox, unwritten) = mpsc::channel();
    let mut writer = tokio::task::spawn_blocking(move || write_all(&unwritten));
    let events = outbox.clone();
    let engine =
        launch.start(Front::Rpc, move |event| drop(events.send(Some(events::notification(&event).to_string()))))?;
    let mut pending = JoinSet::new();
    let serve = async {
        while !engine.is_quitting()
            && let Some(line) = requests.recv().await
        {
            let mut response = respond(&engine, line).await;
            let outbox = outbox.clone();
            match (&mut response).now_or_never() {
                Some(response) => post(&outbox, response),
                None => drop(pending.spawn_local(async move { post(&outbox, response.await) })),
            }
            while pending.try_join_next().is_some() {}
        }
        engine.leave_unattended();
        if !engine.is_quitting() {
            while pending.join_next().await.is_some() {}
            engine.all_idle().await;
        }
    };
    let code = tokio::select! {
        () = serve => 0,
        code = signals.next(true) => code,
        _ = &mut writer => 1,
    };
    engine.shut_down().await;
    tokio::task::yield_now().await;
    if outbox.send(None).is_ok() && code != 1 {
        tokio::select! {
            _ = writer => {}
            _ = signals.next(true) => {}
        }
    }
    Ok(code)
}

fn post(outbox: &Sender<Option<String>>, response: Option<Value>) {
    response.iter().for_each(|response| drop(outbox.send(Some(response.to_string()))));
}

fn write_all(unwritten: &Receiver<Option<String>>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    while let Ok(Some(line)) = unwritten
        .try_recv()
        .or_else(|_| out.flush().and_then(|()| unwritten.recv().map_err(io::Error::other)).map_err(drop))
    {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

fn response(id: Value, result: Result<Value, Fault>) -> Option<Value> {
    Some(match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(Fault(code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    })
}

async fn respond(engine: &Engine, line: Result<String>) -> Later<Option<Value>> {
    if line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
        return async { None }.boxed_local();
    }
    match line.and_then(|line| crate::store::journal::parse(line.as_bytes())) {
        Err(error) => async move { response(Value::Null, Err(Fault(PARSE_ERROR, format!("{error:#}")))) }.boxed_local(),
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let mut responses = Vec::new();
            for request in batch {
                responses.push(begin(engine, request).await);
            }
            let gather = |all: Vec<Option<Value>>| {
                Some(all.into_iter().flatten().collect::<Vec<_>>()).filter(|all| !all.is_empty()).map(Value::Array)
            };
            join_all(responses).map(gather).boxed_local()
        }
        Ok(request) => begin(engine, request).await,
    }
}

async fn begin(engine: &Engine, mut request: Value) -> Later<Option<Value>> {
    let id = request.get("id").cloned();
    let has_sound_id = id.as_ref().is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
    let Some(method) =
        request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0" && has_sound_id).map(str::to_owned)
    else {
        let fault = Fault(
            INVALID_REQUEST,
            r#"a request is an object with "jsonrpc": "2.0", a method, and a string or a number as its id"#.into(),
        );
        return async move { response(id.filter(|_| has_sound_id).unwrap_or_default(), Err(fault)) }.boxed_local();
    };
    let begun = methods::call(engine, &method, request["params"].take()).await;
    async move { async { begun?.await }.map(|result| response(id?, result)).await }.boxed_local()
}
