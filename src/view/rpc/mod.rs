//! `digress rpc`: JSON-RPC 2.0, a message a line. docs/rpc.md is the reference.

mod backlog;
mod events;
mod fault;
mod methods;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinSet;

use self::backlog::Backlog;
use self::fault::{Fault, INVALID_REQUEST, PARSE_ERROR};
use self::methods::Methods;
use super::exit::{CtrlC, Exit, LAST_WAIT};
use super::launch::Launch;
use super::lines;
use crate::command::Input;
use crate::json_line;
use crate::protocol::{ClientAbilities, Request, Target};

pub async fn main(launch: Launch) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let requests = lines::read();
    let backlog = Arc::<Backlog>::default();
    let unwritten = backlog.clone();
    let mut writer = tokio::task::spawn_blocking(move || unwritten.write_to(io::stdout().lock()));
    let paths = launch.paths.clone();
    let outbox = backlog.clone();
    let started = launch.start(ClientAbilities { can_answer: true, ..ClientAbilities::default() }, move |event| {
        if let Some(notification) = events::notification(&event) {
            outbox.push(&notification);
        }
    });
    let connection = started.inspect_err(|_| backlog.close())?;
    let methods = Rc::new(Methods { connection: connection.clone(), paths });
    let mut pending = JoinSet::new();
    let served = async {
        tokio::select! {
            () = serve(&methods, requests, &backlog, &mut pending) => 0,
            _ = &mut writer => 1,
        }
    };
    let ended = exit.after(&connection, served).await;
    // Lets the requests whose turns have just been stopped be answered.
    tokio::task::yield_now().await;
    backlog.close();
    if !writer.is_finished() {
        tokio::select! {
            _ = writer => {}
            _ = exit.signalled() => {}
            () = tokio::time::sleep(LAST_WAIT), if ended.is_signalled => {}
        }
    }
    ended.saved.map(|()| ended.code)
}

async fn serve(
    methods: &Rc<Methods>,
    mut requests: Receiver<Result<String>>,
    backlog: &Arc<Backlog>,
    pending: &mut JoinSet<()>,
) {
    let connection = &methods.connection;
    while !connection.is_leaving() {
        let line = tokio::select! {
            line = requests.recv() => line,
            Some(_) = pending.join_next() => continue,
        };
        let Some(line) = line else { break };
        let mut answered = Box::pin(respond_into(backlog.clone(), methods.clone(), line));
        // Polled at once, so that the engine gets it before the next request is read.
        if (&mut answered).now_or_never().is_none() {
            pending.spawn_local(answered);
        }
    }
    connection.post(Request::StopAnswering);
    while !connection.is_leaving() && pending.join_next().await.is_some() {}
    if !connection.is_leaving() {
        connection.execute(Target::Current, Input::WAIT_FOR_ALL).await.ok();
    }
}

fn response(id: Value, result: Result<Value, Fault>) -> Value {
    match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(Fault(error)) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    }
}

async fn respond_into(backlog: Arc<Backlog>, methods: Rc<Methods>, line: Result<String>) {
    if line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
        return;
    }
    let response = match line.and_then(|line| json_line::parse(line.as_bytes())) {
        Err(error) => Some(response(Value::Null, Err(Fault::new(PARSE_ERROR, format!("{error:#}"))))),
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let responses = join_all(batch.into_iter().map(|request| answer(&methods, request))).await;
            let responses: Vec<Value> = responses.into_iter().flatten().collect();
            (!responses.is_empty()).then_some(Value::Array(responses))
        }
        Ok(request) => answer(&methods, request).await,
    };
    if let Some(response) = response {
        backlog.push(&response);
    }
}

/// `None` for a notification.
async fn answer(methods: &Methods, mut request: Value) -> Option<Value> {
    let id = request.get("id").cloned();
    let has_sound_id = id.as_ref().is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
    let method = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0" && has_sound_id);
    let Some(method) = method.map(str::to_owned) else {
        let rule = r#"a request is an object with "jsonrpc": "2.0", a method, and a string or a number as its id"#;
        let id = id.filter(|_| has_sound_id).unwrap_or_default();
        return Some(response(id, Err(Fault::new(INVALID_REQUEST, rule))));
    };
    let result = methods.call(&method, request["params"].take()).await;
    Some(response(id?, result))
}
