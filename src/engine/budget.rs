//! The limits on what a turn and a day may cost.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Mutex;

use super::job::Job;
use super::model_request::ReplyBranch;
use crate::protocol::{Notice, Overspending, Period, Problem, Topic};
use crate::provider::Model;
use crate::session::{Cost, ModelRequest, Setup, Usage, estimate_tokens};
use crate::store::Grouping;

/// What a turn shares with its helpers and compared models. Money is in billionths of a dollar.
#[derive(Default)]
pub struct Budget {
    paid: Cell<i64>,
    /// What the requests under way are expected to cost.
    reserved: Cell<i64>,
    /// How far a yes has moved the turn's limit.
    granted: Cell<i64>,
    refused: Cell<Option<Overspending>>,
    /// Requests that run side by side need only one answer.
    deciding: Mutex<()>,
}

impl Budget {
    /// A no holds for the rest of the turn.
    pub fn ensure_not_refused(&self) -> Result<(), Problem> {
        self.refused.get().map_or(Ok(()), |over| Err(Problem::SpendingLimit(over)))
    }
}

/// What this process knows of the day's spending, beyond the journals.
#[derive(Default)]
pub struct DailySpending {
    day: Cell<jiff::civil::Date>,
    /// Under `--no-save`.
    unstored: Cell<i64>,
    /// How far a yes has moved the day's limit.
    granted: Cell<i64>,
}

impl DailySpending {
    fn today(&self) -> &Self {
        let today = jiff::ZonedDateTime::now().date();
        if self.day.replace(today) != today {
            self.unstored.set(0);
            self.granted.set(0);
        }
        self
    }
}

pub struct Reservation<'a>(&'a Budget, i64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.update(|sum| sum.saturating_sub(self.1));
    }
}

impl Job {
    /// Asks if the request would pass a limit. Hold the result until that request is paid for.
    pub async fn afford(
        &self,
        model: &Model,
        setup: &Setup,
        request: &ModelRequest,
    ) -> Result<Option<Reservation<'_>>> {
        let config = self.core.config();
        let limits = [(Period::Turn, config.limits.turn_dollars), (Period::Day, config.limits.day_dollars)];
        let is_free = model.price.is_some_and(|price| price.input == 0.0 && price.output == 0.0);
        if is_free || limits.iter().all(|(_, dollars)| dollars.is_none()) {
            return Ok(None);
        }
        let budget = &*self.budget;
        let _deciding = self.unless_stopped(budget.deciding.lock()).await?;
        budget.ensure_not_refused()?;
        let own = self.price_of_prompt(model, setup, request);
        for (period, dollars) in limits {
            let Some(limit) = dollars.map(|dollars| (dollars * 1e9).round() as i64) else { continue };
            // Read first, so that a request which ends during the wait is not missed.
            let next = own.saturating_add(budget.reserved.get());
            let spent = match period {
                Period::Turn => budget.paid.get(),
                Period::Day => self.unless_stopped(self.spent_today()).await??,
            };
            let expected = spent.saturating_add(next);
            let granted = match period {
                Period::Turn => &budget.granted,
                Period::Day => &self.core.spending.today().granted,
            };
            if expected < limit.saturating_add(granted.get()) {
                continue;
            }
            let over = Overspending { period, limit, spent, next };
            if !self.may_go_on(Topic::SpendingLimit(over)).await? {
                budget.refused.set(Some(over));
                return Err(Problem::SpendingLimit(over).into());
            }
            granted.set(expected);
        }
        budget.reserved.update(|sum| sum.saturating_add(own));
        Ok(Some(Reservation(budget, own)))
    }

    /// What the model has read before is taken to be cached. A reply's length cannot be known.
    fn price_of_prompt(&self, model: &Model, setup: &Setup, request: &ModelRequest) -> i64 {
        let trim = self.read_frame(|frame| frame.trim);
        let gauge = self.session.read(|session| session.gauge(request.head, trim, &setup.model, setup.overhead()));
        let own_prompt = estimate_tokens(request.prompt.as_ref().map_or(0, |prompt| prompt.escaped().len()));
        let usage = Usage { input: gauge.next + own_prompt, cached: gauge.counted, ..Usage::default() };
        model.cost(usage).map_or(0, |cost| cost.paid)
    }

    async fn spent_today(&self) -> Result<i64> {
        let days = self.core.with_library(|library| library.spending(Some(1), Grouping::Day)).await?;
        let unstored = self.core.spending.today().unstored.get();
        Ok(days.iter().fold(unstored, |sum, day| sum.saturating_add(day.totals.cost.paid)))
    }

    /// Call it once the payment is staged.
    pub fn count_against_limits(&self, branch: &ReplyBranch, cost: Option<Cost>) {
        let paid = cost.map_or(0, |cost| cost.paid);
        self.budget.paid.update(|sum| sum.saturating_add(paid));
        if self.core.options.no_save {
            self.core.spending.today().unstored.update(|sum| sum.saturating_add(paid));
        }
        // A helper's spending is counted in its parent's journal, where other processes must see it at once.
        // The next write reports a disk that fails.
        if !Rc::ptr_eq(&self.session, &self.approver) {
            self.core.write_staged(&self.approver).ok();
        }
        let limits = &self.core.config().limits;
        if cost.is_none() && limits.turn_dollars.or(limits.day_dollars).is_some() {
            let note =
                format!("The cost of a request to {} is unknown, so no spending limit counts it.", branch.model.name);
            if self.core.models.is_new_note(&note) {
                self.emit(Notice::Remark(note));
            }
        }
    }
}
