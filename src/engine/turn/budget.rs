//! What a turn may still spend. It shares this with its helpers and compared models.

use std::cell::Cell;

use anyhow::Result;

use crate::protocol::{Error, ErrorKind, Overspending};
use crate::render;

/// Money is in billionths of a dollar.
#[derive(Default)]
pub struct Budget {
    pub paid: Cell<i64>,
    /// What the requests under way are expected to cost.
    pub reserved: Cell<i64>,
    /// How far a yes has moved the turn's limit.
    pub granted: Cell<i64>,
    pub refused: Cell<Option<Overspending>>,
    /// Requests that run side by side need only one answer.
    pub deciding: tokio::sync::Mutex<()>,
}

impl Budget {
    /// A no holds for the rest of the turn.
    pub fn ensure_not_refused(&self) -> Result<(), Error> {
        let Some(over) = self.refused.get() else { return Ok(()) };
        let message = format!("stopped at the spending limit: {}", render::status::overspending(&over));
        let hint = "Nothing is lost. /retry asks again in the REPL; for a script, first raise the limit under [limits]";
        Err(Error::new(ErrorKind::SpendingLimit, message).with_hint(hint))
    }

    pub fn reserve(&self, money: i64) -> Reservation<'_> {
        self.reserved.update(|sum| sum.saturating_add(money));
        Reservation(self, money)
    }
}

pub struct Reservation<'a>(&'a Budget, i64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.update(|sum| sum.saturating_sub(self.1));
    }
}
