//! `digress rpc`: JSON-RPC 2.0, a message a line. docs/rpc.md is the reference.

mod events;
mod methods;

use std::io::{self, BufWriter, Write};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::exit::{CtrlC, Exit, LAST_WAIT};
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

pub async fn main(launch: Launch) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let mut requests = lines::read();
    // Unbounded, so that a slow reader neither loses an event nor stalls a stream. `None` ends it.
    let (outbox, unwritten) = mpsc::channel();
    let mut writer = tokio::task::spawn_blocking(move || write_all(&unwritten));
    let events = outbox.clone();
    let engine =
        launch.start(Front::Rpc, move |event| drop(events.send(Some(events::notification(&event).to_string()))))?;
    let (mut pending, turnstile) = (JoinSet::new(), Rc::new(Mutex::new(())));
    let serve = async {
        while !engine.is_quitting() {
            let line = tokio::select! {
                line = requests.recv() => line,
                Some(_) = pending.join_next() => continue,
            };
            let Some(line) = line else { break };
            let (engine, turnstile, outbox) = (engine.clone(), turnstile.clone(), outbox.clone());
            let mut answered = Box::pin(async move { post(&outbox, respond(&engine, &turnstile, line).await) });
            // Polled at once, so that it takes its place before the next request is read.
            if (&mut answered).now_or_never().is_none() {
                pending.spawn_local(answered);
            }
        }
        engine.leave_unattended();
        while !engine.is_quitting() && pending.join_next().await.is_some() {}
        if !engine.is_quitting() {
            engine.all_idle().await;
        }
    };
    let served = async {
        tokio::select! {
            () = serve => 0,
            _ = &mut writer => 1,
        }
    };
    let ended = exit.after(&engine, served).await;
    tokio::task::yield_now().await;
    if outbox.send(None).is_ok() && !writer.is_finished() {
        tokio::select! {
            _ = writer => {}
            _ = exit.signalled() => {}
            () = tokio::time::sleep(LAST_WAIT), if ended.is_signalled => {}
        }
    }
    ended.saved.map(|()| ended.code)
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

fn response(id: Value, result: Result<Value, Fault>) -> Value {
    match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(Fault(code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    }
}

async fn respond(engine: &Engine, turnstile: &Mutex<()>, line: Result<String>) -> Option<Value> {
    if line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
        return None;
    }
    match line.and_then(|line| crate::store::journal::parse(line.as_bytes())) {
        Err(error) => Some(response(Value::Null, Err(Fault(PARSE_ERROR, format!("{error:#}"))))),
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let responses = join_all(batch.into_iter().map(|request| answer(engine, turnstile, request))).await;
            Some(responses.into_iter().flatten().collect::<Vec<_>>()).filter(|all| !all.is_empty()).map(Value::Array)
        }
        Ok(request) => answer(engine, turnstile, request).await,
    }
}

/// `None` for a notification.
async fn answer(engine: &Engine, turnstile: &Mutex<()>, mut request: Value) -> Option<Value> {
    let id = request.get("id").cloned();
    let has_sound_id = id.as_ref().is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
    let Some(method) =
        request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0" && has_sound_id).map(str::to_owned)
    else {
        let rule = r#"a request is an object with "jsonrpc": "2.0", a method, and a string or a number as its id"#;
        return Some(response(
            id.filter(|_| has_sound_id).unwrap_or_default(),
            Err(Fault(INVALID_REQUEST, rule.into())),
        ));
    };
    let result = methods::call(engine, turnstile, &method, request["params"].take()).await;
    Some(response(id?, result))
}
