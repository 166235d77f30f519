//! What the agent sends of its own accord.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::format::json_line::merge;
use crate::view::json_rpc::{Outbox, notification};

pub struct Client {
    outbox: Arc<Outbox>,
    last_id: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<Value>>>,
}

impl Client {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, last_id: 0.into(), awaited: RefCell::default() }
    }

    pub fn update(&self, session: &str, kind: &str, fields: Value) {
        let update = merge(json!({"sessionUpdate": kind}), fields);
        self.outbox.push(&notification("session/update", json!({"sessionId": session, "update": update})));
    }

    /// It is sent at once. Gives null for an error.
    pub fn request(&self, method: &str, params: Value) -> impl Future<Output = Value> + use<> {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get();
        let (sender, result) = oneshot::channel();
        self.awaited.borrow_mut().insert(id, sender);
        self.outbox.push(&merge(notification(method, params), json!({"id": id})));
        async { result.await.unwrap_or_default() }
    }

    pub fn take_response(&self, message: &Value) -> bool {
        let has = |key: &str| message.get(key).is_some();
        let is_response = !has("method") && (has("result") || has("error"));
        let awaited =
            message["id"].as_u64().filter(|_| is_response).and_then(|id| self.awaited.borrow_mut().remove(&id));
        if let Some(sender) = awaited {
            sender.send(message["result"].clone()).ok();
        }
        is_response
    }
}
