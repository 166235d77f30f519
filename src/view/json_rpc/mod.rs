//! JSON-RPC 2.0 on standard input and output, a message a line.

pub mod error;
mod outbox;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::mpsc::Receiver;
use tokio::task::{JoinHandle, JoinSet};

use self::error::{INVALID_REQUEST, PARSE_ERROR, RpcError};
pub use self::outbox::Outbox;
use super::exit::{Exit, LAST_WAIT};
use super::lines;
use crate::format::json_line;

pub trait Handler: 'static {
    /// It is first polled before the next message is read.
    async fn call(&self, method: &str, params: Value) -> Result<Value, RpcError>;

    /// Returns whether the message is a response to a request of its own.
    fn take_response(&self, _message: &Value) -> bool {
        false
    }

    fn is_done(&self) -> bool {
        false
    }
}

pub struct RpcServer {
    pub outbox: Arc<Outbox>,
    pub input: RequestReader,
    /// It ends when standard output fails.
    pub writer: JoinHandle<io::Result<()>>,
}

pub struct RequestReader {
    lines: Receiver<Result<String>>,
    outbox: Arc<Outbox>,
    /// The requests that have yet to be answered.
    pub pending: JoinSet<()>,
}

impl RpcServer {
    pub fn start() -> Self {
        let outbox = Arc::<Outbox>::default();
        let unwritten = outbox.clone();
        let writer = tokio::task::spawn_blocking(move || unwritten.write_to(io::stdout().lock()));
        Self {
            input: RequestReader { lines: lines::read(), outbox: outbox.clone(), pending: JoinSet::new() },
            outbox,
            writer,
        }
    }

    /// Waits until all is written. After a signal it waits only briefly.
    pub async fn finish(self, exit: &mut Exit, is_signalled: bool) {
        // Lets the requests whose turns have just been stopped be answered.
        tokio::task::yield_now().await;
        self.outbox.close();
        if !self.writer.is_finished() {
            tokio::select! {
                _ = self.writer => {}
                _ = exit.signalled() => {}
                () = tokio::time::sleep(LAST_WAIT), if is_signalled => {}
            }
        }
    }
}

impl RequestReader {
    /// Until the input ends, or the handler is done.
    pub async fn serve(&mut self, handler: &Rc<impl Handler>) {
        while !handler.is_done() {
            let line = tokio::select! {
                line = self.lines.recv() => line,
                Some(_) = self.pending.join_next() => continue,
            };
            let Some(line) = line else { break };
            let mut answered = Box::pin(respond_into(self.outbox.clone(), handler.clone(), line));
            if (&mut answered).now_or_never().is_none() {
                self.pending.spawn_local(answered);
            }
        }
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn response(id: Value, result: Result<Value, RpcError>) -> Value {
    match result {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(RpcError(error)) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    }
}

async fn respond_into(outbox: Arc<Outbox>, handler: Rc<impl Handler>, line: Result<String>) {
    if line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
        return;
    }
    let response = match line.and_then(|line| json_line::parse(line.as_bytes())) {
        Err(error) => Some(response(Value::Null, Err(RpcError::new(PARSE_ERROR, format!("{error:#}"))))),
        Ok(Value::Array(batch)) if !batch.is_empty() => {
            let responses = join_all(batch.into_iter().map(|request| answer(&*handler, request))).await;
            let responses: Vec<Value> = responses.into_iter().flatten().collect();
            (!responses.is_empty()).then_some(Value::Array(responses))
        }
        Ok(request) => answer(&*handler, request).await,
    };
    if let Some(response) = response {
        outbox.push(&response);
    }
}

/// `None` for a notification or a response.
async fn answer(handler: &impl Handler, mut request: Value) -> Option<Value> {
    if handler.take_response(&request) {
        return None;
    }
    let id = request.get("id").cloned();
    let has_sound_id = id.as_ref().is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
    let method = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0" && has_sound_id);
    let Some(method) = method.map(str::to_owned) else {
        let rule = r#"a request is an object with "jsonrpc": "2.0", a method, and a string or a number as its id"#;
        let id = id.filter(|_| has_sound_id).unwrap_or_default();
        return Some(response(id, Err(RpcError::new(INVALID_REQUEST, rule))));
    };
    let result = handler.call(&method, request["params"].take()).await;
    Some(response(id?, result))
}
