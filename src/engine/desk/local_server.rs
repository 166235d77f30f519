//! The first screen of someone without a key, who may have Ollama or llama.cpp running.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::spawn_local;

use super::questions::Asker;
use super::{events, questions};
use crate::engine::model_choice;
use crate::engine::services::Services;
use crate::engine::state::engine_state::State;
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::state::writer::Update;
use crate::protocol::{Answer, ModelChoice, Notice, Topic};
use crate::provider;
use crate::provider::{Endpoint, LOCAL, LOCAL_SERVERS};
use crate::session::{Change, ModelName};

/// A server on this machine answers at once if it runs.
const TIME_TO_FIND_SERVER: Duration = Duration::from_secs(1);

/// Whether a session runs the in-process model only because nothing else was found.
pub fn is_model_unchosen(services: &Services, model: &ModelName) -> bool {
    model.id == LOCAL && !provider::is_model_named(services.options.model.as_deref(), &services.config())
}

pub fn greet_without_model(state: &mut State, client: &ClientRef, session: &SessionRef) {
    let config = state.services.config();
    let mut ready = provider::provider_names(&config);
    ready.retain(|name| {
        let is_own = config.providers.contains_key(*name) && !LOCAL_SERVERS.contains(name);
        Endpoint::new(name, &config).is_ok_and(|endpoint| endpoint.has_key() || is_own && endpoint.check().is_ok())
    });
    let text = if ready.is_empty() {
        "No API key is set. To use a hosted model, run `export ANTHROPIC_API_KEY=…` (or OPENAI_API_KEY, or \
         GEMINI_API_KEY) and start again. Without one, your first message offers a small model that runs here."
            .into()
    } else {
        format!("No model is chosen. /model lists those of {}.", ready.join(", "))
    };
    events::tell(state, client, session, Notice::Text(text));
    let asker = Asker {
        handle: state.handle.clone(),
        services: state.services.clone(),
        session: session.clone(),
        turn: None,
        attempt: None,
    };
    spawn_local(async move {
        switch_to_server(&asker).await;
        asker.services.models.load_ahead(&asker.session.settings().model.id);
    });
}

/// If one runs, and the user agrees.
async fn switch_to_server(asker: &Asker) {
    let is_wanted =
        |state: &State, session: &SessionRef| !state[session].is_busy() && session.settings().model.id == LOCAL;
    let Some(models) = find_models(asker).await else { return };
    let session = asker.session.clone();
    if !asker
        .handle
        .call(move |state| is_wanted(state, &session) && questions::in_view(state, &session).is_none())
        .await
    {
        return;
    }
    let Some(model) = offer(asker, models).await else { return };
    let session = asker.session.clone();
    let switch = move |state: &mut State| {
        if is_wanted(state, &session) {
            state[&session].writer.stage(Update::step("/model", vec![Change::Model(model.clone())]));
            events::notify_all(state, &session, Notice::LocalServerChosen(model));
        }
    };
    asker.handle.call(switch).await;
}

/// Those of the first server that runs and has any, unless the user has declined it.
pub async fn find_models(asker: &Asker) -> Option<Vec<ModelChoice>> {
    if asker.handle.call(|state| state.has_declined_local_server).await {
        return None;
    }
    let lists = LOCAL_SERVERS.map(|name| model_choice::ask_for_list(&asker.services, name, TIME_TO_FIND_SERVER));
    join_all(lists).await.into_iter().flatten().find(|models| !models.is_empty())
}

/// Returns the first of `models` if the user takes it. New sessions then get it too.
pub async fn offer(asker: &Asker, mut models: Vec<ModelChoice>) -> Option<ModelName> {
    let model = models.swap_remove(0).name;
    if asker.ask(Topic::UseLocalServer { model: model.id.clone(), others: models.len() }).await? == Answer::Deny {
        asker.handle.post(|state| state.has_declined_local_server = true);
        return None;
    }
    asker.services.set_default_model(model.clone());
    Some(model)
}
