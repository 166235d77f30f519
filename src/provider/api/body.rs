//! A request's bytes. They follow from the setup and the history alone, so a past request can be rebuilt.

use std::sync::Arc;

use super::list::wire;
use crate::provider::payload::Payload;
use crate::provider::repair::{HistoryEntry, repair};
use crate::session::Setup;

pub struct Body {
    pub payload: Arc<Payload>,
    /// What the reply's thinking will be bound to.
    pub bound: Option<String>,
}

pub fn body(setup: &Setup, history: &[HistoryEntry]) -> Body {
    let repaired = repair(setup, history);
    let mut payload = Payload::default();
    (wire(setup.api).request)(setup, &repaired.turns).write(&mut payload);
    Body { payload: payload.into(), bound: repaired.bound }
}
