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
use crate::attach::FileNames;
use crate::config::Config;
use crate::environment::Environment;
use crate::paths::Paths;
use crate::project::{Project, load_config};
use crate::protocol::{ClientAbilities, DeskSnapshot, Error, Event, EventKind, Notice, Port};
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

/// Which session to start in.
#[derive(Clone, Debug, Default)]
pub enum Opening {
    /// An empty one.
    #[default]
    Fresh,
    /// The one that was used last in this project.
    Continue,
    /// A stored one, by id or name.
    Session(String),
    /// This project's session of that name, which is created if need be.
    Named(String),
}

/// What is done with the project's list of open sessions.
#[derive(Clone, Copy, PartialEq)]
pub enum DeskUse {
    Ignore,
    Read,
    ReadAndWrite,
}

pub struct Core {
    /// The project of the folder that digress started in.
    pub(super) project: Rc<Project>,
    pub(super) options: Options,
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
    pub(super) clients: RefCell<Vec<Rc<Client>>>,
    pub(super) questions: RefCell<Vec<OpenQuestion>>,
    /// Those that hold something which could not be written, so that none vanishes with its task.
    pub(super) unsaved: RefCell<Vec<Rc<OpenSession>>>,
    /// Titles that are being written, which keep no session busy.
    pub(super) background_tasks: Cell<usize>,
    /// Woken whenever a job or a background task ends.
    pub(super) work_ended: Notify,
    /// Turns and questions share one count.
    last_id: Cell<u64>,
    pub(super) last_event: Cell<u64>,
}

impl Core {
    pub fn new(paths: Paths, options: Options, desk_use: DeskUse) -> Result<Rc<Self>> {
        let config = load_config(&paths)?;
        let may_write = !options.no_save;
        let (default_model, model_chosen_by) = provider::default_model(options.model.as_deref(), &config)?;
        let project = Project::new(paths.clone(), config, Environment::of_process(), &options.allow, may_write)?;
        Ok(Rc::new(Self {
            library: Library::new(&paths, may_write),
            storage: Storage::default(),
            models: ModelClient::new(project.config.clone(), &paths, may_write),
            local_choice: tokio::sync::OnceCell::new(),
            has_declined_local_server: false.into(),
            file_names: FileNames::default(),
            desk: RefCell::default(),
            clients: RefCell::default(),
            questions: RefCell::default(),
            unsaved: RefCell::default(),
            background_tasks: Cell::new(0),
            work_ended: Notify::new(),
            last_id: Cell::new(0),
            last_event: Cell::new(0),
            project: Rc::new(project),
            default_model: default_model.into(),
            options,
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

    /// Opens the desk for its first client, which shares the engine's thread and so cannot fall behind.
    pub fn open(
        self: &Rc<Self>,
        opening: Opening,
        abilities: ClientAbilities,
    ) -> Result<(Box<dyn Port>, DeskSnapshot)> {
        let client = self.add_client(Client::new(abilities, usize::MAX));
        self.open_first_sessions(&client, opening)?;
        Ok(self.port_of(client))
    }

    /// Adds a client to a desk that is open. It starts in the session that was gone to last.
    pub fn join(self: &Rc<Self>, abilities: ClientAbilities, backlog_limit: usize) -> (Box<dyn Port>, DeskSnapshot) {
        let client = self.add_client(Client::new(abilities, backlog_limit));
        client.set_current(self.last_current());
        self.port_of(client)
    }

    fn add_client(&self, client: Rc<Client>) -> Rc<Client> {
        self.clients.borrow_mut().push(client.clone());
        client
    }

    fn port_of(self: &Rc<Self>, client: Rc<Client>) -> (Box<dyn Port>, DeskSnapshot) {
        let snapshot = self.snapshot(&client);
        (Box::new(LocalPort { core: self.clone(), client }), snapshot)
    }

    pub(super) fn remove_client(&self, client: &Rc<Client>) {
        self.clients.borrow_mut().retain(|other| !Rc::ptr_eq(other, client));
        self.stop_answering(client);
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
        let clients = self.clients.borrow();
        let Some((last, others)) = clients.split_last() else { return };
        for client in others {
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
