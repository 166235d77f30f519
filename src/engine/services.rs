//! What the loop and its tasks both use: the configuration, and the clients of providers and of the disk.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use anyhow::Result;
use futures_util::FutureExt;
use tokio::task::spawn_local;

use crate::attach::FileNames;
use crate::command::Input;
use crate::config::{Additions, CommandLine, Config};
use crate::desk::local;
use crate::os::environment::Environment;
use crate::os::paths::Paths;
use crate::project::program;
use crate::project::{Project, load_config};
use crate::protocol::{DeskStatus, Error, ErrorKind, Problem, StoredSession};
use crate::provider::ModelClient;
use crate::session::{ModelName, Sigils};
use crate::store::{Library, Storage};
use crate::{command, provider, render};

/// How to start.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The model for new sessions, as `-m` takes it.
    pub model: Option<String>,
    /// Write nothing to disk.
    pub no_save: bool,
    /// Permission rules, as `--allow` takes them.
    pub allow: Vec<String>,
}

/// What is done with the project's list of open sessions.
#[derive(Clone, PartialEq)]
pub enum DeskUse {
    Ignore,
    Read,
    ReadAndWrite,
    /// It is the desk of that name, and outlives its clients.
    OwnProcess(String),
}

pub struct Services {
    /// The project of the folder that digress started in.
    pub project: Rc<Project>,
    pub options: Options,
    pub desk_use: DeskUse,
    pub library: Library,
    pub storage: Storage,
    pub models: ModelClient,
    pub file_names: FileNames,
    /// The variable whose key chose the default model, if the user named none.
    pub model_chosen_by: Option<String>,
    /// What a bare `local` turned out to be.
    pub local_choice: tokio::sync::OnceCell<&'static str>,
    additions: Additions,
    default_model: RefCell<ModelName>,
}

impl Services {
    pub fn new(paths: Paths, options: Options, desk_use: DeskUse, additions: Additions) -> Result<Rc<Self>> {
        let config = load_config(&paths)?.with(&additions);
        let may_write = !options.no_save;
        let (default_model, model_chosen_by) = provider::default_model(options.model.as_deref(), &config)?;
        let project = Project::new(paths.clone(), config, Environment::of_process(), &options.allow, may_write)?;
        Ok(Rc::new(Self {
            library: Library::new(&paths, may_write),
            storage: Storage::default(),
            models: ModelClient::new(project.config.clone(), &paths, may_write),
            local_choice: tokio::sync::OnceCell::new(),
            file_names: FileNames::default(),
            project: Rc::new(project),
            default_model: default_model.into(),
            options,
            additions,
            desk_use,
            model_chosen_by,
        }))
    }

    pub fn config(&self) -> Rc<Config> {
        self.project.config.get()
    }

    pub fn reload(&self) -> Result<()> {
        let config = load_config(&self.project.paths)?.with(&self.additions);
        let (default_model, _) = provider::default_model(self.options.model.as_deref(), &config)?;
        self.models.forget_servers();
        self.project.reconfigure(config)?;
        self.set_default_model(default_model);
        Ok(())
    }

    pub fn default_model(&self) -> ModelName {
        self.default_model.borrow().clone()
    }

    pub fn set_default_model(&self, model: ModelName) {
        self.default_model.replace(model);
    }

    pub fn model_name(&self, typed: &str) -> Result<ModelName> {
        provider::model_name(typed, &self.config())
    }

    pub fn parse(&self, line: &str, sigils: &Sigils) -> Result<Input> {
        command::parse_typed(line, self.config().macros.keys(), sigils)
    }

    /// That of the desk, if it has a process of its own.
    pub fn desk_name(&self) -> Option<&str> {
        match &self.desk_use {
            DeskUse::OwnProcess(name) => Some(name),
            _ => None,
        }
    }

    /// A failure as clients may see it.
    pub fn describe(&self, error: &anyhow::Error) -> Error {
        let described = render::describe(error);
        Error { message: self.models.redact(described.message), ..described }
    }

    /// A message for `model` is on its way.
    pub fn connect_ahead(self: &Rc<Self>, model: ModelName) {
        let services = self.clone();
        spawn_local(async move { services.models.connect_ahead(&model).await });
    }

    /// Runs a query of the index, or other slow work with files, off this thread and off the storage thread.
    pub async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let library = self.library.clone();
        tokio::task::spawn_blocking(move || work(&library)).await?
    }

    pub async fn stored(&self, all_projects: bool) -> Result<Vec<StoredSession>> {
        self.with_library(move |library| library.sessions(all_projects)).await
    }

    pub async fn run_configured(&self, command: &CommandLine, input: &[u8]) -> Result<Vec<u8>> {
        let config = self.config();
        program::run(command, &config.folder, input, config.limits.hook_seconds).await?.into_output()
    }

    /// Of every project.
    pub async fn other_desks(&self) -> Vec<DeskStatus> {
        let project = self.project.paths.project_name();
        let mut desks = local::running(&self.project.paths).await;
        desks.retain(|desk| desk.project != project || self.desk_name() != Some(&desk.name));
        desks
    }

    /// If the error is about a session that another desk holds, it then names that desk.
    pub async fn naming_holder(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(Problem::HeldElsewhere { id }) = error.downcast_ref() else { return error };
        let holds_it = |desk: &DeskStatus| desk.sessions.iter().any(|session| session.id == *id);
        let Some(holder) = self.other_desks().await.into_iter().find(holds_it) else { return error };
        let project = Some(holder.project).filter(|project| *project != self.project.paths.project_name());
        Problem::HeldByDesk { id: id.clone(), desk: holder.name, project }.into()
    }
}

pub fn is_interruption(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Problem::Interrupted))
}

/// A panic ends only the work that it happens in.
pub async fn catching_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        tracing::error!("a panic has ended a job or a request");
        let fault = Error::new(ErrorKind::Internal, "digress met a fault of its own, and has stopped this work");
        Err(fault.with_hint("What was stored is kept, and other sessions go on").into())
    })
}
