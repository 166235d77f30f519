//! `/context`: what fills the window.

use std::collections::BTreeMap;

use anyhow::Result;

use super::run::Run;
use crate::engine::setup;
use crate::protocol::{ContextPart, ContextReport, Output};
use crate::provider::Model;
use crate::session::{Message, ModelRequest, Part, Role, Session, Setup, estimate_tokens};

type Sizes = BTreeMap<ContextPart, u64>;

pub fn show_context(run: &Run) -> Result<()> {
    let open = run.session();
    let top = run.read(|session| session.top().clone());
    let model = Model::new(&top.settings.model, &run.services.config())?;
    let setup = setup::as_it_stands(&open, &top.settings, &model);
    let context = setup::context_use(&run.services, &open, &top, &setup, &model);

    let mut sizes = run.read(|session| sizes_of_history(session, &setup));
    let own_system = estimate_tokens(top.settings.system.as_ref().map_or(0, |text| text.len()));
    let whole_system = estimate_tokens(setup.system.as_ref().map_or(0, String::len));
    sizes.insert(ContextPart::SystemPrompt, own_system);
    sizes.insert(ContextPart::Instructions, whole_system.saturating_sub(own_system));
    sizes.insert(ContextPart::Tools, setup.overhead() - whole_system);
    let parts = shares_of(context.gauge.shown, sizes);
    run.print(Output::Context(ContextReport { context, parts, total: run.read(Session::total) }.into()));
    Ok(())
}

fn sizes_of_history(session: &Session, setup: &Setup) -> Sizes {
    let request = ModelRequest { head: session.head(), trimmed: session.top().trim.length, ..ModelRequest::default() };
    let mut sizes = Sizes::new();
    for (node, changed) in session.tree.as_sent(setup, &request) {
        let message = changed.as_deref().unwrap_or(&node.message);
        for part in &message.parts {
            *sizes.entry(kind_of(part, message, changed.is_some())).or_default() += part.estimate();
        }
    }
    sizes
}

fn kind_of(part: &Part, message: &Message, is_trimmed: bool) -> ContextPart {
    match (part, message.role) {
        (_, Role::Summary) => ContextPart::Summary,
        (Part::Call(_) | Part::Result(_), _) if is_trimmed => ContextPart::Trimmed,
        (Part::Call(_), _) => ContextPart::Calls,
        (Part::Result(result), _) => ContextPart::Results(result.name.clone()),
        (Part::File(_) | Part::Image(_) | Part::Document(_), _) => ContextPart::Attachments,
        (_, Role::User) => ContextPart::Prompts,
        _ => ContextPart::Replies,
    }
}

/// Largest first. The provider counts only the whole, so that is shared out by the estimates.
fn shares_of(whole: u64, sizes: Sizes) -> Vec<(ContextPart, u64)> {
    let estimated = u128::from(sizes.values().sum::<u64>());
    let mut parts: Vec<_> = sizes.into_iter().filter(|(_, size)| *size > 0).collect();
    parts.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let mut left = whole;
    for (_, size) in &mut parts {
        *size = (u128::from(*size) * u128::from(whole) / estimated) as u64;
        left -= *size;
    }
    if let Some((_, largest)) = parts.first_mut() {
        *largest += left;
    }
    parts
}
