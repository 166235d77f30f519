//! What a request is made under: the model, the system prompt and the tools.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::core::Core;
use super::job::Job;
use super::open_session::OpenSession;
use crate::config::Config;
use crate::protocol::Notice;
use crate::provider::{Delta, LOCAL, Model};
use crate::session::{Change, ModelName, Session, Settings, Setup, ToolSpec, Tools};
use crate::tool::mcp::Server;
use crate::{files, tool};

pub fn tool_specs(tools: &Tools, servers: &[Rc<Server>], config: &Config) -> Vec<ToolSpec> {
    let mut specs = tool::specs(tools);
    tool::offer_agents(&mut specs, config);
    specs.extend(servers.iter().flat_map(|server| &server.tools).map(|tool| tool.spec.clone()));
    if !specs.is_empty() {
        specs.push(tool::recall_spec());
    }
    specs
}

/// The opening message names the conversation, so a fork shares its parent's cache.
fn cache_key(session: &Session) -> String {
    let opening = session.tree.nodes().first().and_then(|node| node.message.texts().next());
    files::digest([opening.map_or("", |text| text.escaped())])
}

impl OpenSession {
    /// With the tools of those servers that are running, so that it starts none.
    pub(super) fn setup_as_it_stands(&self, settings: &Settings, model: &Model) -> Setup {
        let servers: Vec<_> =
            settings.tools.servers.iter().filter_map(|name| self.project.servers.running(name)).collect();
        self.setup(settings, model, &servers)
    }

    pub(super) fn setup(&self, settings: &Settings, model: &Model, servers: &[Rc<Server>]) -> Setup {
        let mut setup = model.setup(settings.think, &self.read(cache_key));
        if model.endpoint.name != LOCAL {
            setup.tools = tool_specs(&settings.tools, servers, &self.project.config.get());
        }
        let mut texts = Vec::from_iter(settings.system.as_deref().map(String::from));
        texts.push(self.project.instructions().text.clone());
        if !setup.tools.is_empty() {
            texts.extend(servers.iter().filter_map(|server| server.instructions()));
            let surroundings = self.read(|session| {
                self.project.surroundings(session.header.worktree.as_deref(), session.start_of_work(files::now()))
            });
            let mut lines = vec![surroundings.text.clone()];
            if settings.tools.toolsets.contains_key("shell") {
                lines.push(tool::sandbox::describe_for_model(
                    &self.project.isolation(),
                    &self.project.config.get().sandbox,
                ));
            }
            texts.push(lines.join("\n"));
        }
        texts.retain(|text| !text.trim().is_empty());
        setup.system = (!texts.is_empty()).then(|| texts.join("\n\n"));
        setup
    }
}

impl Core {
    /// Starts MCP servers where need be. One that is dead is reported and left out.
    pub(super) async fn connect_servers(
        &self,
        session: &OpenSession,
        names: &BTreeSet<String>,
        report: impl Fn(Notice),
    ) -> Vec<Rc<Server>> {
        let mut servers = Vec::new();
        for started in join_all(names.iter().map(|name| session.project.servers.connect(name))).await {
            match started {
                Ok(server) => servers.push(server),
                Err(error) => report(Notice::ServerLeftOut(self.describe(&error))),
            }
        }
        servers
    }

    /// An in-process model loads while the user types.
    pub(super) fn load_model_ahead(&self, session: &OpenSession) {
        session.read(|session| self.models.load_ahead(&session.settings().model.id));
    }

    /// A message for `model` is on its way. Without one, it is for the model that a new session gets.
    pub fn connect_ahead(self: &Rc<Self>, model: Option<ModelName>) {
        let model = model.unwrap_or_else(|| self.default_model());
        let core = self.clone();
        tokio::task::spawn_local(async move { core.models.connect_ahead(&model).await });
    }

    pub(super) fn stop_unused_servers(&self) {
        let uses = |open: &OpenSession, name: &str| {
            let is_used_by_job = open.jobs.borrow().values().any(|job| job.settings.borrow().uses_server(name));
            is_used_by_job || open.read(|session| session.frames().any(|frame| frame.settings.uses_server(name)))
        };
        self.project.servers.keep(|name| self.open_sessions().iter().any(|open| uses(open, name)));
    }
}

impl Job {
    /// What its requests to `model` are made under, and the servers whose tools that offers.
    pub async fn prepare(&self, model: &Model) -> Result<(Arc<Setup>, Vec<Rc<Server>>)> {
        let settings = self.settings();
        let connecting = self.core.connect_servers(&self.session, &settings.tools.servers, |notice| self.emit(notice));
        let servers = self.unless_stopped(connecting).await?;
        if self.core.models.can_learn_window(model) {
            self.show(Delta::Progress("waiting for the server"));
            self.unless_stopped(self.core.models.learn_window(model)).await?;
            self.show(Delta::Progress(""));
        }
        for note in self.core.models.new_notes(model, settings.think) {
            self.emit(Notice::Remark(note));
        }
        Ok((self.session.setup(&settings, model, &servers).into(), servers))
    }

    pub async fn own_model(&self) -> Result<Model> {
        let name = self.settings().model.clone();
        let model = self.model(&name).await?;
        if model.name != name && self.read_frame(|frame| frame.settings.model == name) {
            self.stage(vec![Change::Model(model.name.clone())]);
        }
        Ok(model)
    }

    pub async fn model(&self, name: &ModelName) -> Result<Model> {
        if name.id == LOCAL
            && let Some(served) = self.unless_stopped(self.choose_local_server(name)).await?
        {
            return Model::new(&served, &self.core.config());
        }
        let model = Model::new(name, &self.core.config())?;
        model.endpoint.check()?;
        if name.id != LOCAL {
            return Ok(model);
        }
        let id = *self.unless_stopped(self.core.local_choice.get_or_try_init(|| self.choose_local())).await??;
        Model::new(&ModelName { id: id.into(), ..name.clone() }, &self.core.config())
    }

    /// For a person who has typed past the offer on the first screen. It comes before any download.
    async fn choose_local_server(&self, name: &ModelName) -> Option<ModelName> {
        let has_person = self.core.clients.borrow().iter().any(|client| client.abilities.is_person);
        if !has_person || !self.core.is_model_unchosen(name) || self.core.local_choice.initialized() {
            return None;
        }
        let models = self.core.models_of_local_server().await?;
        let model = self.core.offer_local_server(&self.approver, Some(self.control.turn), models).await?;
        self.emit(Notice::LocalServerChosen(model.clone()));
        Some(model)
    }

    #[cfg(not(feature = "local"))]
    async fn choose_local(&self) -> Result<&'static str> {
        anyhow::bail!("this build has no in-process model")
    }

    #[cfg(feature = "local")]
    async fn choose_local(&self) -> Result<&'static str> {
        use crate::provider::{LOCAL_LARGE, LOCAL_SMALL};

        let chosen = match self.core.models.local.downloaded() {
            Some(id) => id,
            None if self.offer_large_model().await? => LOCAL_LARGE,
            None => LOCAL_SMALL,
        };
        self.emit(Notice::LocalModelIsSmall(chosen.into()));
        Ok(chosen)
    }

    /// Returns whether it has been downloaded. It fails if the user declines.
    #[cfg(feature = "local")]
    async fn offer_large_model(&self) -> Result<bool> {
        use crate::protocol::{Answer, Topic};
        use crate::provider::local::Refused;
        use crate::provider::{LOCAL_LARGE, LOCAL_SMALL};

        let Some(answer) = self.core.ask(&self.approver, Some(self.control.turn), Topic::DownloadModel).await else {
            return Ok(false);
        };
        anyhow::ensure!(
            answer != Answer::Deny,
            "nothing was downloaded, so no model can answer. Set a provider's key, or choose a model with /model; \
             `/model {LOCAL_SMALL}` is a weaker one of 270 MB"
        );
        match self.core.models.local.download(LOCAL_LARGE, &mut |delta| self.show(delta)).await {
            Err(error) if error.is::<Refused>() => {
                self.emit(Notice::LargeModelRefused(self.core.describe(&error)));
                Ok(false)
            }
            downloaded => downloaded.map(|()| true),
        }
    }
}
