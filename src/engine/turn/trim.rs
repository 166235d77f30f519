//! When a request is trimmed, and what it asks of the provider's cache.

use std::sync::Arc;

use super::job::{Job, ReplyBranch};
use crate::config::CacheChoice;
use crate::engine::cache_loss;
use crate::os::files;
use crate::protocol::Notice;
use crate::provider::{CacheRates, Model};
use crate::session::{CacheTime, Change, ModelRequest, NodeId, Role, Setup, Think, TrimBatch};

/// While the cache is warm, fewer tokens than this are not worth a line on the screen.
const SMALLEST_BATCH: u64 = 2000;
/// A trim waits for the next turn until the prompt is over the threshold by one part in this many.
const THRESHOLD_PER_DELAY: u64 = 4;

/// Nobody knows how many requests are still to come. So a batch goes once carrying it has cost as much as sending
/// anew what follows it would. Waiting has then wasted no more than trimming too early could.
fn pays(batch: &TrimBatch, rates: CacheRates) -> bool {
    let carrying = (batch.carried + batch.tokens) as f64 * rates.read;
    let rewriting = batch.rewritten as f64 * (rates.write - rates.read);
    batch.tokens >= SMALLEST_BATCH && carrying >= rewriting
}

/// A trim drops the thinking after it, and a model with a thinking budget then thinks no more until the next prompt.
fn stops_thinking_after_trim(setup: &Setup) -> bool {
    setup.cache_time().is_some() && !setup.abilities.adaptive && setup.think.is_some_and(|think| think != Think::Off)
}

/// How many of the newest results stay whole, or `None` if nothing may be trimmed.
fn results_to_keep(job: &Job, setup: &Setup) -> Option<usize> {
    let config = &job.services.config().context;
    // Without tools, nothing could be recalled. And the model has yet to see the last result.
    (config.trim && !setup.tools.is_empty()).then_some(config.keep.max(1))
}

/// The frame's trimmed length. If that would take one of the newest results, as after `/retry`, it is an earlier one,
/// which the cache may still hold.
pub fn allowed_trim(job: &Job, head: Option<NodeId>, setup: &Setup) -> u32 {
    let length = job.read_frame(|frame| frame.trim.length);
    let Some(keep) = results_to_keep(job, setup).filter(|_| length > 0) else { return 0 };
    job.session.read(|session| match session.tree.trim_limit(head, keep) {
        limit if length <= limit => length,
        limit => session.last_trim_within(limit),
    })
}

/// Brings the frame's trim up to date first. Only the history itself is trimmed anew: a comparison takes it as it is.
pub async fn next_batch(job: &Job, branch: &ReplyBranch, setup: &Setup) -> Option<TrimBatch> {
    if !branch.is_history() {
        return None;
    }
    let allowed = allowed_trim(job, branch.head, setup);
    if allowed != job.read_frame(|frame| frame.trim.length) {
        job.with(move |state, job| job.stage(state, vec![Change::Trim(allowed)])).await;
    }
    let keep = results_to_keep(job, setup)?;
    job.session.read(|session| session.tree.next_batch(session.frame(job.frame), keep))
}

/// Below the threshold, history only grows for as long as the provider has it cached.
pub async fn trim_if_it_pays(job: &Job, branch: &mut ReplyBranch, setup: &Arc<Setup>, batch: TrimBatch, prompt: u64) {
    let role_of_last = job.session.read(|session| session.tree.get(branch.head).map(|node| node.message.role));
    let is_mid_turn = role_of_last == Some(Role::Tool);
    let half_window = job.services.models.window(&branch.model).map_or(u64::MAX, |window| window / 2);
    let threshold = job.services.config().context.trim_above.min(half_window);
    let may_trim_mid_turn = prompt >= threshold + threshold / THRESHOLD_PER_DELAY && !stops_thinking_after_trim(setup);
    if is_mid_turn && !may_trim_mid_turn {
        return;
    }
    let trimmed = job.read_frame(|frame| frame.trim.length);
    let sent = cache_loss::setup_to_send(&job.services, &job.session, &branch.model, setup, branch.head);
    if job.session.read(|session| session.has_cache_expired(&sent, trimmed, files::now())) {
        trim(job, branch, TrimBatch { rewritten: 0, ..batch }).await;
    } else if prompt >= threshold && pays(&batch, branch.model.cache_rates(setup.cache_time())) {
        trim(job, branch, batch).await;
    }
}

pub async fn trim(job: &Job, branch: &mut ReplyBranch, batch: TrimBatch) {
    branch.before_last_trim = batch.last_unchanged;
    branch.rewritten_by_trim = batch.rewritten;
    job.with(move |state, job| job.stage(state, vec![Change::Trim(batch.length)])).await;
    if !job.is_delegated() {
        job.emit(Notice::Trimmed { messages: batch.messages, tokens: batch.tokens });
    }
}

/// The request for the history that ends at `head`.
pub fn request_for(job: &Job, branch: &mut ReplyBranch, head: Option<NodeId>, setup: &Setup) -> ModelRequest {
    let trimmed = allowed_trim(job, head, setup);
    let mut request = ModelRequest { head, trimmed, ..ModelRequest::default() };
    let before_last_trim = branch.before_last_trim.take();
    if setup.takes_marks() {
        let will_trim = results_to_keep(job, setup).is_some();
        request.marks = job.session.read(|session| {
            // The next trim can read the cache only up to a mark that was set before it.
            let before_next_trim = session.tree.before_next_trim(head.filter(|_| will_trim), trimmed);
            session.tree.cache_marks(head, before_last_trim.into_iter().chain(before_next_trim))
        });
    }
    request
}

/// The setup, with the cache's time chosen for a request that leaves now.
pub fn with_cache_time(job: &Job, setup: &Arc<Setup>, model: &Model) -> Arc<Setup> {
    let wants_an_hour = match job.services.config().context.cache {
        CacheChoice::Auto => would_an_hour_have_paid(job, model),
        CacheChoice::FiveMinutes => false,
        CacheChoice::AnHour => true,
    };
    if setup.cache_time().is_some() && wants_an_hour {
        Setup { cache: Some(CacheTime::AnHour), ..(**setup).clone() }.into()
    } else {
        setup.clone()
    }
}

fn would_an_hour_have_paid(job: &Job, model: &Model) -> bool {
    let pauses = job.session.read(|session| session.pauses_with_request(files::now()));
    let short = model.cache_rates(Some(CacheTime::FiveMinutes));
    let long = model.cache_rates(Some(CacheTime::AnHour));
    pauses.outlasted as f64 * (short.write - short.read) > pauses.written as f64 * (long.write - short.write)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_goes_sooner_where_the_cache_saves_less() {
        let batch =
            TrimBatch { length: 9, messages: 1, tokens: 5000, carried: 20_000, rewritten: 4000, last_unchanged: None };
        let cases = [(0.1, 1.25, false), (0.05, 1.25, false), (0.25, 1.0, true), (0.5, 1.0, true), (1.0, 1.0, true)];
        for (read, write, expected) in cases {
            assert_eq!(pays(&batch, CacheRates { read, write }), expected, "reads at {read}");
        }
        assert!(pays(&TrimBatch { carried: 50_000, ..batch }, CacheRates { read: 0.1, write: 1.25 }));
        assert!(!pays(&TrimBatch { tokens: 100, rewritten: 0, ..batch }, CacheRates { read: 0.1, write: 1.25 }));
    }
}
