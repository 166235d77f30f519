//! What a request may cost, what it did cost, and what it would have cost besides without pops and trims.

use anyhow::Result;

use super::budget::Reservation;
use super::job::{Job, ReplyBranch};
use crate::engine::desk::saving;
use crate::engine::state::writer::Update;
use crate::protocol::{Overspending, Period, Topic};
use crate::provider::Model;
use crate::session::{Avoided, Change, Cost, ModelRequest, Saving, Setup, Spend, Totals, Usage, estimate_tokens};
use crate::store::Grouping;

/// A report that is further than this from the estimate says nothing about the size of a token.
const LEAST_SCALE: f64 = 0.5;
const GREATEST_SCALE: f64 = 1.5;

/// A request's estimated tokens.
#[derive(Clone, Copy, Default)]
pub struct LeftOutOfRequest {
    sent: u64,
    by_pops: u64,
    by_trimming: u64,
}

pub struct Bill {
    pub usage: Option<Usage>,
    /// What the provider says that it charged.
    pub dollars: Option<f64>,
    pub is_estimate: bool,
}

/// What the model has read before is taken to be cached. A reply's length cannot be known.
pub fn expected_usage(job: &Job, request: &ModelRequest, setup: &Setup) -> Usage {
    let trim = job.read_frame(|frame| frame.trim);
    let gauge = job.session.read(|session| session.gauge(request.head, trim, &setup.model, setup.overhead()));
    let own_prompt = estimate_tokens(request.prompt.as_ref().map_or(0, |prompt| prompt.escaped().len()));
    Usage { input: gauge.next + own_prompt, cached: gauge.counted, ..Usage::default() }
}

/// Asks if the request would pass a limit. Hold the result until that request is paid for.
pub async fn afford<'a>(
    job: &'a Job,
    model: &Model,
    setup: &Setup,
    request: &ModelRequest,
) -> Result<Option<Reservation<'a>>> {
    let config = job.services.config();
    let limits = [(Period::Turn, config.limits.turn_dollars), (Period::Day, config.limits.day_dollars)];
    let is_free = model.price.is_some_and(|price| price.input == 0.0 && price.output == 0.0);
    if is_free || limits.iter().all(|(_, dollars)| dollars.is_none()) {
        return Ok(None);
    }
    let budget = &*job.budget;
    let _deciding = job.unless_stopped(budget.deciding.lock()).await?;
    budget.ensure_not_refused()?;
    let own = model.cost(expected_usage(job, request, setup)).map_or(0, |cost| cost.paid);
    for (period, dollars) in limits {
        let Some(limit) = dollars.map(|dollars| (dollars * 1e9).round() as i64) else { continue };
        // Read first, so that a request which ends during the wait is not missed.
        let next = own.saturating_add(budget.reserved.get());
        let (spent, granted) = match period {
            Period::Turn => (budget.paid.get(), budget.granted.get()),
            Period::Day => job.unless_stopped(spent_and_granted_today(job)).await??,
        };
        let expected = spent.saturating_add(next);
        if expected < limit.saturating_add(granted) {
            continue;
        }
        let over = Overspending { period, limit, spent, next };
        if !job.may_go_on(Topic::SpendingLimit(over)).await? {
            budget.refused.set(Some(over));
            budget.ensure_not_refused()?;
        }
        match period {
            Period::Turn => budget.granted.set(expected),
            Period::Day => job.handle.post(move |state| state.today().granted = expected),
        }
    }
    Ok(Some(budget.reserve(own)))
}

async fn spent_and_granted_today(job: &Job) -> Result<(i64, i64)> {
    let (unstored, granted) = job.handle.call(|state| (state.today().unstored, state.today().granted)).await;
    let days = job.services.with_library(|library| library.spending(Some(1), Grouping::Day)).await?;
    Ok((days.iter().fold(unstored, |sum, day| sum.saturating_add(day.totals.cost.paid)), granted))
}

pub fn left_out_of(job: &Job, request: &ModelRequest, setup: &Setup) -> LeftOutOfRequest {
    job.session.read(|session| {
        let Some(head) = session.tree.get(request.head) else { return LeftOutOfRequest::default() };
        let by_trimming = session.tree.trimmed_tokens(request.head, request.trimmed);
        let sent = head.estimate.saturating_sub(by_trimming) + setup.overhead();
        LeftOutOfRequest { sent, by_pops: session.frame(job.frame).left_out, by_trimming }
    })
}

pub fn pay(
    job: &Job,
    branch: &mut ReplyBranch,
    Bill { usage, dollars, is_estimate }: Bill,
    left_out: LeftOutOfRequest,
) {
    let avoided = avoided(branch, usage.unwrap_or_default(), left_out);
    let by_price = usage.and_then(|usage| branch.model.cost(usage));
    let as_charged = |dollars: f64| Cost { paid: (dollars * 1e9).round() as i64, ..by_price.unwrap_or_default() };
    let cost = dollars.map(as_charged).or(by_price);
    let spend = Spend { model: branch.model.name.id.clone(), usage, cost, avoided, is_estimate };
    branch.spent.add(&spend);
    job.add_spent(&Totals::of(&spend));
    let paid = cost.map_or(0, |cost| cost.paid);
    job.budget.paid.update(|sum| sum.saturating_add(paid));
    job.post(move |state, job| {
        if job.services.options.no_save {
            state.today().unstored = state.today().unstored.saturating_add(paid);
        }
        // A helper's spending is counted in its parent's journal, where other processes must see it at once.
        // The next write reports a disk that fails.
        if job.session != job.approver {
            state[&job.approver].writer.stage(Update::of(vec![Change::Spend(spend.clone())]));
            saving::write_staged(state, &job.approver).ok();
        }
        job.stage(state, vec![Change::Spend(spend)]);
    });
    let limits = &job.services.config().limits;
    if cost.is_none() && limits.turn_dollars.or(limits.day_dollars).is_some() {
        let note =
            format!("The cost of a request to {} is unknown, so no spending limit counts it.", branch.model.name);
        if job.services.models.is_new_note(&note) {
            job.notify(note);
        }
    }
}

/// The estimates are scaled by how the provider counted what was sent.
fn avoided(branch: &mut ReplyBranch, usage: Usage, left_out: LeftOutOfRequest) -> Avoided {
    let reported_per_estimated = usage.input as f64 / left_out.sent.max(1) as f64;
    let scale =
        if (LEAST_SCALE..=GREATEST_SCALE).contains(&reported_per_estimated) { reported_per_estimated } else { 1.0 };
    let scaled = |tokens: u64| (tokens as f64 * scale).round() as u64;
    let rewritten = scaled(std::mem::take(&mut branch.rewritten_by_trim));
    let saving = |tokens, rewritten| Saving { tokens, money: branch.model.worth(usage, tokens, rewritten) };
    Avoided {
        by_pops: saving(scaled(left_out.by_pops), 0),
        by_trimming: saving(scaled(left_out.by_trimming), rewritten),
    }
}
