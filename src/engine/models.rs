//! What a request is made under: the model, the system prompt and the tools.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::Result;

use super::job::Job;
use super::{Engine, Seat};
use crate::provider::{LOCAL, Model};
use crate::session::{Change, ModelName, Settings, Setup};
use crate::tool::mcp::Server;
use crate::{files, tool};

impl Engine {
    /// Starts MCP servers where need be. One that is dead is reported and left out.
    pub(super) async fn connect(&self, names: &BTreeSet<String>, report: impl Fn(String)) -> Vec<Rc<Server>> {
        let started = futures_util::future::join_all(names.iter().map(|name| self.project.servers.connect(name))).await;
        let report = |error| report(self.client.redact(format!("{error:#}. Going on without it.")));
        started.into_iter().filter_map(|server| server.map_err(report).ok()).collect()
    }

    pub(super) fn setup(&self, seat: &Seat, model: &Model, servers: &[Rc<Server>]) -> Setup {
        seat.read(|session| {
            let Settings { system, think, tools, .. } = session.settings();
            // The opening message names the conversation, so a fork shares its parent's cache.
            let opening = session.tree.nodes().first().and_then(|node| node.message.texts().next());
            let mut setup = model.setup(*think, &files::digest([opening.map_or("", |text| text.escaped())]));
            let texts = [system.as_deref().unwrap_or_default(), &self.project.instructions().text];
            setup.system =
                Some(texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n"))
                    .filter(|text| !text.is_empty());
            if model.endpoint.name != LOCAL {
                setup.tools = tool::specs(tools);
                setup.tools.extend(servers.iter().flat_map(|server| &server.tools).map(|(spec, _)| spec.clone()));
            }
            setup
        })
    }
}

impl Job {
    pub async fn servers(&self) -> Vec<Rc<Server>> {
        let names = self.seat.read(|session| session.settings().tools.servers.clone());
        self.engine.connect(&names, |problem| self.notice(problem)).await
    }

    pub async fn own_model(&self) -> Result<Model> {
        let name = self.seat.read(|session| session.settings().model.clone());
        let model = self.model(&name).await?;
        if model.name != name {
            self.seat.stage(None, vec![Change::Model(model.name.clone())]);
        }
        Ok(model)
    }

    pub async fn model(&self, name: &ModelName) -> Result<Model> {
        let mut model = Model::new(name, &self.engine.config)?;
        model.endpoint.check()?;
        if name.id == LOCAL {
            let id = *self.unless_woken(self.engine.local_choice.get_or_try_init(|| self.choose_local())).await??;
            model = Model::new(&ModelName { id: id.into(), ..name.clone() }, &self.engine.config)?;
        }
        Ok(model)
    }

    #[cfg(not(feature = "local"))]
    async fn choose_local(&self) -> Result<&'static str> {
        anyhow::bail!("this build has no in-process model")
    }

    #[cfg(feature = "local")]
    async fn choose_local(&self) -> Result<&'static str> {
        use super::{Answer, Question};
        use crate::provider::local::Refused;
        use crate::provider::{LOCAL_LARGE, LOCAL_SMALL};

        let local = &self.engine.client.local;
        let mut chosen = [LOCAL_LARGE, LOCAL_SMALL].into_iter().find(|id| local.is_downloaded(id));
        let text =
            "Download SmolLM2 1.7B (1.1 GB) to chat on this machine? If not, the weaker 135M (270 MB) is used.".into();
        let question = Question { text, ..Question::default() };
        if chosen.is_none()
            && self
                .engine
                .ask(&self.audience, Some(self.control.turn), question)
                .await
                .is_some_and(|answer| answer != Answer::Deny)
        {
            match local.download(LOCAL_LARGE, &mut |delta| self.show(delta, false)).await {
                Err(error) if error.is::<Refused>() => self.notice(format!("{error:#}. Using the 135M model instead.")),
                downloaded => chosen = Some(downloaded.map(|()| LOCAL_LARGE)?),
            }
        }
        let chosen = chosen.unwrap_or(LOCAL_SMALL);
        self.notice(format!(
            "{chosen} is a small model that runs on this machine, and it is often wrong. For a better one, set ANTHROPIC_API_KEY, \
             OPENAI_API_KEY or GEMINI_API_KEY, or type /model ollama:NAME."
        ));
        Ok(chosen)
    }
}
