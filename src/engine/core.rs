//! What the engine holds, and how it tells its clients. It runs on one thread, and it alone writes journals.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use super::client::{Client, LocalPort};
use super::desk::OpenDesk;
use super::job::Turn;
use super::open_session::OpenSession;
use super::questions::OpenQuestion;
use super::stored_desk::DeskFile;
use super::unseen::UnheardNotice;
use crate::attach::FileNames;
use crate::config::{Additions, Config};
use crate::environment::Environment;
use crate::paths::Paths;
use crate::project::{Project, load_config};
use crate::protocol::{ClientAbilities, DeskSnapshot, Error, Event, EventKind, Notice, Opening, Port};
use crate::provider::{self, ModelClient};
use crate::render;
use crate::session::ModelName;
use crate::store::{Library, Storage};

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

pub struct Core {
    /// The project of the folder that digress started in.
    pub(super) project: Rc<Project>,
    pub(super) options: Options,
    pub(super) additions: Additions,
    pub(super) desk_use: DeskUse,
    pub(super) library: Library,
    pub(super) storage: Storage,
    pub(super) models: ModelClient,
    pub(super) file_names: FileNames,
    pub(super) default_model: RefCell<ModelName>,
    /// The variable whose key chose the default model, if the user named none.
    pub(super) model_chosen_by: Option<String>,
    /// What a bare `local` turned out to be.
    pub(super) local_choice: tokio::sync::OnceCell<&'static str>,
    pub(super) has_declined_local_server: Cell<bool>,
    pub(super) desk: RefCell<OpenDesk>,
    pub(super) desk_file: RefCell<DeskFile>,
    pub(super) unheard: RefCell<Vec<UnheardNotice>>,
    pub(super) clients: RefCell<Vec<Rc<Client>>>,
    pub(super) questions: RefCell<Vec<OpenQuestion>>,
    /// Those that hold something which could not be written, so that none vanishes with its task.
    pub(super) unsaved: RefCell<Vec<Rc<OpenSession>>>,
    pub(super) spending: super::budget::DailySpending,
    /// Titles that are being written, which keep no session busy.
    pub(super) background_tasks: Cell<usize>,
    pub(super) running_hooks: Cell<usize>,
    pub(super) requests_under_way: Cell<usize>,
    pub(super) unstoppable_commands: Cell<usize>,
    /// Woken whenever any of these or a job ends, and when a client comes or goes.
    pub(super) state_changed: Notify,
    pub(super) is_shutting_down: Cell<bool>,
    /// Turns and questions share one count.
    last_id: Cell<u64>,
    pub(super) last_event: Cell<u64>,
}

impl Core {
    pub fn new(paths: Paths, options: Options, desk_use: DeskUse) -> Result<Rc<Self>> {
        Self::with_additions(paths, options, desk_use, Additions::default())
    }

    pub fn with_additions(paths: Paths, options: Options, desk_use: DeskUse, additions: Additions) -> Result<Rc<Self>> {
        let config = load_config(&paths)?.with(&additions);
        let may_write = !options.no_save;
        let (default_model, model_chosen_by) = provider::default_model(options.model.as_deref(), &config)?;
        let project = Project::new(paths.clone(), config, Environment::of_process(), &options.allow, may_write)?;
        // An answer can outlive a desk's process, and must not fit a question of the next.
        let first_id = if matches!(desk_use, DeskUse::OwnProcess(_)) { crate::files::now() } else { 0 };
        Ok(Rc::new(Self {
            library: Library::new(&paths, may_write),
            storage: Storage::default(),
            models: ModelClient::new(project.config.clone(), &paths, may_write),
            local_choice: tokio::sync::OnceCell::new(),
            has_declined_local_server: false.into(),
            file_names: FileNames::default(),
            desk: RefCell::default(),
            desk_file: RefCell::default(),
            unheard: RefCell::default(),
            clients: RefCell::default(),
            questions: RefCell::default(),
            unsaved: RefCell::default(),
            spending: Default::default(),
            background_tasks: Cell::new(0),
            running_hooks: Cell::new(0),
            requests_under_way: Cell::new(0),
            unstoppable_commands: Cell::new(0),
            state_changed: Notify::new(),
            is_shutting_down: false.into(),
            last_id: Cell::new(first_id),
            last_event: Cell::new(0),
            project: Rc::new(project),
            default_model: default_model.into(),
            options,
            additions,
            desk_use,
            model_chosen_by,
        }))
    }

    pub(super) fn config(&self) -> Rc<Config> {
        self.project.config.get()
    }

    pub(super) fn default_model(&self) -> ModelName {
        self.default_model.borrow().clone()
    }

    /// Opens the desk for its only client, which shares the engine's thread and so cannot fall behind.
    pub fn open(
        self: &Rc<Self>,
        opening: Opening,
        abilities: ClientAbilities,
    ) -> Result<(Box<dyn Port>, DeskSnapshot)> {
        // It has the desk to itself.
        let client = Client::new(ClientAbilities { keeps_to_own_turns: false, ..abilities }, usize::MAX);
        self.clients.borrow_mut().push(client.clone());
        self.open_first_sessions(&client, opening)?;
        let snapshot = self.snapshot(&client);
        Ok((Box::new(LocalPort { core: self.clone(), client }), snapshot))
    }

    /// That of the desk, if it has a process of its own.
    pub(super) fn own_name(&self) -> Option<&str> {
        match &self.desk_use {
            DeskUse::OwnProcess(name) => Some(name),
            _ => None,
        }
    }

    pub(super) fn next_id(&self) -> u64 {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    fn next_event(&self, session: &OpenSession, turn: Option<Turn>, kind: EventKind) -> Event {
        if !kind.is_piece_of_reply() {
            self.note_change(session);
        }
        self.last_event.update(|number| number + 1);
        session.event(self.last_event.get(), turn, kind)
    }

    pub(super) fn broadcast(&self, session: &OpenSession, turn: Option<Turn>, kind: impl Into<EventKind>) {
        let event = self.next_event(session, turn, kind.into());
        let is_kept = turn.is_none() && self.keep_if_no_person_hears(&event);
        let clients = self.clients.borrow();
        let mut hearing =
            clients.iter().filter(|client| client.hears(session, turn) && (client.is_present.get() || !is_kept));
        let Some(last) = hearing.next_back() else { return };
        for client in hearing {
            client.push_shared(event.clone());
        }
        last.push_shared(event);
    }

    pub(super) fn tell(&self, client: &Client, session: &OpenSession, turn: Option<Turn>, kind: impl Into<EventKind>) {
        client.push_own_event(self.next_event(session, turn, kind.into()));
    }

    pub(super) fn notify_all(&self, session: &OpenSession, notice: Notice) {
        self.broadcast(session, None, notice);
    }

    /// Call it when a frame may have come into view, once what brought it there has been said.
    pub(super) fn announce_view(&self, session: &OpenSession) {
        let frame = session.frame_in_view();
        let previous = session.announced_frame.replace(frame);
        if previous == frame {
            return;
        }
        session.ended_out_of_view.borrow_mut().retain(|ended, _| *ended < frame);
        self.broadcast(session, None, EventKind::InView);
        if frame < previous {
            self.repeat_question(session);
        }
    }

    /// Has the session's state sent again to the clients that follow the desk.
    pub(super) fn note_change(&self, session: &OpenSession) {
        for client in self.clients.borrow().iter() {
            client.note_change(&session.id);
        }
    }

    /// A failure as clients may see it.
    pub(super) fn describe(&self, error: &anyhow::Error) -> Error {
        let described = render::describe(error);
        Error { message: self.models.redact(described.message), ..described }
    }

    /// Runs a query of the index, or other slow work with files, off this thread and off the storage thread.
    pub(super) async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let library = self.library.clone();
        tokio::task::spawn_blocking(move || work(&library)).await?
    }
}
