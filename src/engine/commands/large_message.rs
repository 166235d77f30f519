//! The question before a person's message adds many tokens at once.

use anyhow::{Result, ensure};

use super::run::Run;
use crate::engine::state::view::SessionRef;
use crate::protocol::{Answer, Error, ErrorKind, Topic};
use crate::provider::Model;
use crate::session::{ModelName, Part, Usage};

/// The message also takes along the attachments that wait in `waiting_in`, and goes to each of `models`.
pub async fn confirm_size(
    run: &Run,
    text: &str,
    mentioned: &[Part],
    waiting_in: Option<&SessionRef>,
    models: &[ModelName],
) -> Result<()> {
    if !run.client.abilities.is_person || text.trim().is_empty() {
        return Ok(());
    }
    let is_kept = |old: &Part| mentioned.iter().all(|new| new.attachment() != old.attachment());
    let waiting: u64 = waiting_in.map_or(0, |session| {
        session.read(|session| session.attached().filter(|old| is_kept(old)).map(|old| old.estimate()).sum())
    });
    let tokens = waiting + mentioned.iter().chain([&Part::text(text)]).map(Part::estimate).sum::<u64>();
    let config = run.services.config();
    if tokens <= config.limits.confirm_tokens.into() {
        return Ok(());
    }
    let cost_at = |name| {
        let model = Model::new(name, &config).ok()?;
        let written = if model.needs_cache_marks() { tokens } else { 0 };
        Some(model.cost(Usage { input: tokens, written, ..Usage::default() })?.paid)
    };
    let topic = Topic::LargeMessage { tokens, cost: models.iter().map(cost_at).sum() };
    let answer = run.ask(topic).await?;
    let hint = "Its text and attachments are kept; confirm_tokens under [limits] sets when to ask";
    ensure!(answer != Some(Answer::Deny), Error::new(ErrorKind::Denied, "the message was not sent").with_hint(hint));
    Ok(())
}
