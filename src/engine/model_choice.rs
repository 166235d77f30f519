//! Helping a person to a model: the picker's rows, and the first screen of someone without a key.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;

use super::client::Client;
use super::core::Core;
use super::job::Turn;
use super::open_session::{OpenSession, Update};
use crate::config::{Config, Price};
use crate::protocol::{Answer, ModelChoice, ModelChoices, Notice, Topic};
use crate::provider::{self, Endpoint, LOCAL, LOCAL_SERVERS, Model};
use crate::session::{Change, ModelName};

/// A server on this machine answers at once if it runs.
const TIME_TO_FIND_SERVER: Duration = Duration::from_secs(1);
const TIME_TO_LIST: Duration = Duration::from_secs(10);

fn choice(typed: &str, config: &Config, window: Option<u64>, price: Option<Price>) -> Option<ModelChoice> {
    let model = Model::new(&provider::model_name(typed, config).ok()?, config).ok()?;
    let price = model.price.or(price);
    Some(ModelChoice {
        window: model.context.or(window),
        price: price.map(|price| (price.input, price.output)),
        name: model.name,
    })
}

impl Core {
    /// Without asking any server.
    pub(super) fn model_choices(&self, current: ModelName) -> ModelChoices {
        let config = self.config();
        let mut typed = provider::usable_models(&config, false);
        typed.sort_by_key(|name| name.starts_with(&format!("{LOCAL}:")));
        let mut known: Vec<_> = typed.iter().filter_map(|name| choice(name, &config, None, None)).collect();
        if known.iter().all(|choice| choice.name != current) {
            known.splice(..0, choice(&current.id, &config, None, None));
        }
        let mut servers = provider::provider_names(&config);
        // Another provider's key command might ask for a password.
        servers.retain(|name| {
            let is_current = current.id.starts_with(&format!("{name}:"));
            let endpoint = Endpoint::new(name, &config);
            endpoint.is_ok_and(|endpoint| endpoint.has_list() && (is_current || self.models.has_key_at_hand(&endpoint)))
        });
        ModelChoices { current, known, servers: servers.into_iter().map(Into::into).collect() }
    }

    /// A local server that the user has not configured is simply not there if it does not answer.
    pub(super) async fn models_of_server(&self, provider: &str) -> Result<Vec<ModelChoice>> {
        let is_optional = LOCAL_SERVERS.contains(&provider) && !self.config().providers.contains_key(provider);
        let listed = self.ask_for_list(provider, TIME_TO_LIST).await;
        if is_optional { Ok(listed.unwrap_or_default()) } else { listed }
    }

    async fn ask_for_list(&self, provider: &str, limit: Duration) -> Result<Vec<ModelChoice>> {
        let config = self.config();
        let listed = self.models.list(&Endpoint::new(provider, &config)?, limit).await?;
        let choices =
            listed.into_iter().map(|one| choice(&format!("{provider}:{}", one.name), &config, one.window, one.price));
        Ok(choices.flatten().collect())
    }

    /// Whether the session runs the in-process model only because nothing else was found.
    pub(super) fn is_model_unchosen(&self, model: &ModelName) -> bool {
        model.id == LOCAL && !provider::is_model_named(self.options.model.as_deref(), &self.config())
    }

    pub(super) fn greet_without_model(self: &Rc<Self>, client: &Client, session: &Rc<OpenSession>) {
        let config = self.config();
        let mut ready = provider::provider_names(&config);
        ready.retain(|name| {
            let is_own = config.providers.contains_key(*name) && !LOCAL_SERVERS.contains(name);
            Endpoint::new(name, &config).is_ok_and(|endpoint| endpoint.has_key() || is_own && endpoint.check().is_ok())
        });
        self.tell(client, session, None, Notice::NoModelChosen { ready: ready.into_iter().map(Into::into).collect() });
        let core = self.clone();
        let session = session.clone();
        tokio::task::spawn_local(async move {
            core.switch_to_local_server(&session).await;
            core.load_model_ahead(&session);
        });
    }

    /// If one runs, and the user agrees.
    async fn switch_to_local_server(self: &Rc<Self>, session: &OpenSession) {
        let Some(models) = self.models_of_local_server().await else { return };
        let is_still_wanted = || !session.is_busy() && session.read(|stored| stored.settings().model.id == LOCAL);
        if !is_still_wanted() || self.open_question(session).is_some() {
            return;
        }
        if let Some(model) = self.offer_local_server(session, None, models).await.filter(|_| is_still_wanted()) {
            session.stage(Update::step("/model", vec![Change::Model(model.clone())]));
            self.notify_all(session, Notice::LocalServerChosen(model));
        }
    }

    /// Those of the first that runs and has any, unless the user has declined it.
    pub(super) async fn models_of_local_server(&self) -> Option<Vec<ModelChoice>> {
        if self.has_declined_local_server.get() {
            return None;
        }
        let lists = join_all(LOCAL_SERVERS.map(|name| self.ask_for_list(name, TIME_TO_FIND_SERVER))).await;
        lists.into_iter().flatten().find(|models| !models.is_empty())
    }

    /// Returns the first of `models` if the user takes it. New sessions then get it too.
    pub(super) async fn offer_local_server(
        self: &Rc<Self>,
        session: &OpenSession,
        turn: Option<Turn>,
        mut models: Vec<ModelChoice>,
    ) -> Option<ModelName> {
        let model = models.swap_remove(0).name;
        let topic = Topic::UseLocalServer { model: model.id.clone(), others: models.len() };
        if self.ask(session, turn, topic).await? == Answer::Deny {
            self.has_declined_local_server.set(true);
            return None;
        }
        self.default_model.replace(model.clone());
        Some(model)
    }
}
