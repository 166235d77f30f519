//! Keeping a request's prefix as the provider has cached it, and saying what it costs when that cannot be done.

use std::sync::Arc;

use super::services::Services;
use super::state::view::SessionRef;
use crate::format::words;
use crate::os::files;
use crate::protocol::Notice;
use crate::provider::Model;
use crate::session::{Api, CacheLoss, NodeId, PrefixChange, Setup};

/// Sending fewer tokens anew costs a few cents at most.
pub const SIGNIFICANT_LOSS: u64 = 10_000;

/// The setup as the model's server takes it, with its changes appended where that keeps the cache.
pub fn setup_to_send(
    services: &Services,
    session: &SessionRef,
    model: &Model,
    setup: &Arc<Setup>,
    head: Option<NodeId>,
) -> Arc<Setup> {
    let mut setup = services.models.accepted_setup(model, setup);
    let earlier = session.read(|session| session.earlier_preambles(head, &setup, files::now()));
    if !earlier.is_empty() {
        Arc::make_mut(&mut setup).earlier = earlier;
    }
    setup
}

/// With it, whether the user has yet to be told of a loss since the last request.
pub fn notice_of_cache_loss(
    services: &Services,
    session: &SessionRef,
    model: &Model,
    setup: &Arc<Setup>,
    head: Option<NodeId>,
) -> Option<(Notice, bool)> {
    let setup = setup_to_send(services, session, model, setup, head);
    let CacheLoss { cause, tokens } = session.read(|session| session.cache_loss(head, &setup, files::now()))?;
    let what = match cause {
        PrefixChange::Model => "The model has",
        PrefixChange::Tools => "The tools have",
        PrefixChange::System => "The system prompt has",
        PrefixChange::Think => "The thinking level has",
    };
    let note = format!("{what} changed, so {}", cost_of_resending(model, &setup, tokens));
    let is_worth_saying = tokens >= SIGNIFICANT_LOSS && setup.api != Api::Local;
    let occasion = format!("{} {}", session.id, session.read(|session| session.requests.len()));
    is_worth_saying.then(|| (Notice::Text(note), services.models.is_new_note(&occasion)))
}

pub fn cost_of_resending(model: &Model, setup: &Setup, tokens: u64) -> String {
    let extra = model.extra_cost_of_writing(tokens, setup.cache_time()).filter(|extra| *extra > 0);
    let cost = extra.map_or(String::new(), |extra| format!(", for up to {} more", words::dollars(extra)));
    format!("the next request sends up to {} cached tokens anew{cost}.", words::compact(tokens))
}
