//! What a request cost, and what it would have cost besides without pops and trims.

use std::rc::Rc;

use super::job::Job;
use super::model_request::ReplyBranch;
use super::open_session::Update;
use crate::session::{Avoided, Change, Cost, ModelRequest, Saving, Setup, Spend, Totals, Usage};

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

impl Job {
    pub fn left_out_of(&self, request: &ModelRequest, setup: &Setup) -> LeftOutOfRequest {
        self.session.read(|session| {
            let Some(head) = session.tree.get(request.head) else { return LeftOutOfRequest::default() };
            let by_trimming = session.tree.trimmed_tokens(request.head, request.trimmed);
            let sent = head.estimate.saturating_sub(by_trimming) + setup.overhead();
            LeftOutOfRequest { sent, by_pops: session.frame(self.frame).left_out, by_trimming }
        })
    }

    pub fn pay(
        &self,
        branch: &mut ReplyBranch,
        Bill { usage, dollars, is_estimate }: Bill,
        left_out: LeftOutOfRequest,
    ) {
        let avoided = avoided(branch, usage.unwrap_or_default(), left_out);
        let by_price = usage.and_then(|usage| branch.model.cost(usage));
        let cost = dollars
            .map(|dollars| Cost { paid: (dollars * 1e9).round() as i64, ..by_price.unwrap_or_default() })
            .or(by_price);
        let spend = Spend { model: branch.model.name.id.clone(), usage, cost, avoided, is_estimate };
        branch.spent.add(&spend);
        self.control.add_spent(&Totals::of(&spend));
        if !Rc::ptr_eq(&self.session, &self.approver) {
            self.approver.stage(Update::of(vec![Change::Spend(spend.clone())]));
        }
        self.stage(vec![Change::Spend(spend)]);
        self.count_against_limits(branch, cost);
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
