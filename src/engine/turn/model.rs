//! Getting a job's model ready: choosing a local one, and starting the servers whose tools it is offered.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::job::Job;
use crate::engine::desk::local_server;
use crate::engine::setup;
use crate::engine::state::client::Client;
use crate::protocol::Notice;
use crate::provider::{Delta, LOCAL, Model};
use crate::session::{Change, ModelName, Setup};
use crate::tool::mcp::McpServer;

/// What its requests to `model` are made under, and the servers whose tools that offers.
pub async fn prepare(job: &Job, model: &Model) -> Result<(Arc<Setup>, Vec<Rc<McpServer>>)> {
    let settings = job.settings();
    let models = &job.services.models;
    let connecting = setup::connect_servers(&job.services, &settings.tools.servers, |notice| job.emit(notice));
    let servers = job.unless_stopped(connecting).await?;
    if models.can_learn_window(model) {
        job.show(Delta::Progress("waiting for the server"));
        job.unless_stopped(models.learn_window(model)).await?;
        job.show(Delta::Progress(""));
    }
    for note in models.new_notes(model, settings.think) {
        job.notify(note);
    }
    Ok((setup::with_servers(&job.session, &settings, model, &servers).into(), servers))
}

pub async fn own_model(job: &Job) -> Result<Model> {
    let name = job.settings().model.clone();
    let model = resolve_model(job, &name).await?;
    if model.name != name && job.read_frame(|frame| frame.settings.model == name) {
        let change = Change::Model(model.name.clone());
        job.post(|state, job| job.stage(state, vec![change]));
    }
    Ok(model)
}

pub async fn resolve_model(job: &Job, name: &ModelName) -> Result<Model> {
    if name.id == LOCAL
        && let Some(served) = job.unless_stopped(choose_local_server(job, name)).await?
    {
        return Model::new(&served, &job.services.config());
    }
    let model = Model::new(name, &job.services.config())?;
    model.endpoint.check()?;
    if name.id != LOCAL {
        return Ok(model);
    }
    let id = *job.unless_stopped(job.services.local_choice.get_or_try_init(|| choose_local(job))).await??;
    Model::new(&ModelName { id: id.into(), ..name.clone() }, &job.services.config())
}

/// For a person who has typed past the offer on the first screen. It comes before any download.
async fn choose_local_server(job: &Job, name: &ModelName) -> Option<ModelName> {
    let has_person = job.handle.call(|state| state.has_client(Client::is_person)).await;
    if !has_person || !local_server::is_model_unchosen(&job.services, name) || job.services.local_choice.initialized() {
        return None;
    }
    let asker = job.asker();
    let model = local_server::offer(&asker, local_server::find_models(&asker).await?).await?;
    job.emit(Notice::LocalServerChosen(model.clone()));
    Some(model)
}

#[cfg(not(feature = "local"))]
async fn choose_local(_: &Job) -> Result<&'static str> {
    anyhow::bail!("this build has no in-process model")
}

#[cfg(feature = "local")]
async fn choose_local(job: &Job) -> Result<&'static str> {
    let chosen = match job.services.models.local.downloaded() {
        Some(id) => id,
        None if offer_large_model(job).await? => crate::provider::LOCAL_LARGE,
        None => crate::provider::LOCAL_SMALL,
    };
    job.notify(format!(
        "{chosen} is a small model that runs on this machine, and it is often wrong. For a better one, set \
         ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or type /model ollama:NAME."
    ));
    Ok(chosen)
}

/// Returns whether it has been downloaded. It fails if the user declines.
#[cfg(feature = "local")]
async fn offer_large_model(job: &Job) -> Result<bool> {
    use crate::protocol::{Answer, Topic};
    use crate::provider::local::Refused;
    use crate::provider::{LOCAL_LARGE, LOCAL_SMALL};

    let Some(answer) = job.asker().ask(Topic::DownloadModel).await else { return Ok(false) };
    anyhow::ensure!(
        answer != Answer::Deny,
        "nothing was downloaded, so no model can answer. Set a provider's key, or choose a model with /model; \
         `/model {LOCAL_SMALL}` is a weaker one of 270 MB"
    );
    match job.services.models.local.download(LOCAL_LARGE, &mut |delta| job.show(delta)).await {
        Err(error) if error.is::<Refused>() => {
            job.notify(format!("{}. Using the 135M model instead.", job.services.describe(&error)));
            Ok(false)
        }
        downloaded => downloaded.map(|()| true),
    }
}
