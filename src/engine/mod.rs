//! Runs commands and turns, on one thread. It alone writes journals, and it tells views what
//! happened through [`Event`]s. It needs a runtime that can spawn local tasks: see [`runtime`].

mod ask;
mod calls;
mod commands;
mod compact;
mod desk;
mod event;
mod job;
mod models;
mod names;
mod permission;
mod quit;
mod saving;
mod seat;
mod status;
mod summary;
mod turn;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

pub use ask::{Answer, Question};
pub use commands::{Done, permissions};
pub use desk::Opening;
pub use event::{Event, Kind, Screen};
pub use job::{Failed, Finished, Ticket};
pub use seat::{Seat, State};
pub use status::Status;
pub use turn::said;

use crate::config::Config;
use crate::environment::Environment;
use crate::paths::Paths;
use crate::project::{self, Project};
use crate::provider::{self, ModelClient};
use crate::session::ModelName;
use crate::store::Library;

/// Who is on the other side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Front {
    Terminal,
    /// A person types, at a terminal that cannot be painted on.
    PlainTerminal,
    Script,
    /// One turn, which leaves the project's desk alone.
    #[default]
    Run,
    Rpc,
}

impl Front {
    fn is_typed(self) -> bool {
        matches!(self, Front::Terminal | Front::PlainTerminal)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub front: Front,
    pub model: Option<String>,
    pub no_save: bool,
    pub allow: Vec<String>,
}

#[derive(Clone)]
pub struct Engine(Rc<Shared>);

pub struct Shared {
    pub paths: Paths,
    pub config: Rc<Config>,
    pub options: Options,
    pub library: Library,
    pub default_model: ModelName,
    /// The variable whose key chose the default model, if the user named none.
    chosen_by: Option<String>,
    client: ModelClient,
    project: Rc<Project>,
    desk: RefCell<desk::Open>,
    /// The sessions that hold something which could not be written.
    unsaved: RefCell<Vec<Rc<Seat>>>,
    questions: RefCell<Vec<ask::Pending>>,
    /// What a bare `local` turned out to be.
    local_choice: tokio::sync::OnceCell<&'static str>,
    last_number: Cell<u64>,
    /// Titles that are being written, which keep no session busy.
    errands: Cell<usize>,
    deletions: Cell<u64>,
    is_unattended: Cell<bool>,
    is_quitting: Cell<bool>,
    /// Woken whenever a job or an errand ends.
    settled: Notify,
    sink: Box<dyn Fn(Event)>,
}

impl std::ops::Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

pub fn runtime() -> std::io::Result<tokio::runtime::LocalRuntime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())
}

impl Engine {
    /// `sink` is called for every event, in order, and must not call back into the engine.
    pub fn start(paths: Paths, options: Options, opening: Opening, sink: impl Fn(Event) + 'static) -> Result<Self> {
        let config = Rc::new(project::load_config(&paths)?);
        let (default_model, chosen_by) = provider::default_model(options.model.as_deref(), &config)?;
        let project =
            Project::new(paths.clone(), config.clone(), Environment::of_process(), &options.allow, !options.no_save)?;
        let engine = Self(Rc::new(Shared {
            library: Library::new(&paths, !options.no_save),
            client: ModelClient::new(config.clone(), &paths, !options.no_save),
            project: Rc::new(project),
            is_unattended: Cell::new(matches!(options.front, Front::Script | Front::Run)),
            desk: RefCell::default(),
            unsaved: RefCell::default(),
            questions: RefCell::default(),
            local_choice: tokio::sync::OnceCell::new(),
            last_number: Cell::new(0),
            errands: Cell::new(0),
            deletions: Cell::new(0),
            is_quitting: Cell::new(false),
            settled: Notify::new(),
            sink: Box::new(sink),
            paths,
            config,
            options,
            default_model,
            chosen_by,
        }));
        engine.open(opening)?;
        engine.introduce();
        Ok(engine)
    }

    /// Says what the user did not choose but will be affected by.
    fn introduce(&self) {
        let (seat, found) = (self.current(), self.project.instructions());
        let model = seat.read(|session| session.settings().model.clone());
        if let Some(variable) = self.chosen_by.as_ref().filter(|_| model == self.default_model) {
            self.notice(&seat, format!("Using {model}, because {variable} is set. /model or -m chooses another."));
        }
        if !found.files.is_empty() {
            let names: Vec<_> = found.files.iter().map(|path| path.display().to_string()).collect();
            self.notice(&seat, format!("Instructions: {}", names.join(", ")));
        }
        if !found.skills.is_empty() {
            self.notice(
                &seat,
                format!("{} found; /skill lists them.", crate::words::count(found.skills.len(), "skill")),
            );
        }
        found.problems.iter().for_each(|problem| self.notice(&seat, problem.clone()));
    }

    /// Numbers turns and questions.
    fn next_number(&self) -> u64 {
        self.last_number.replace(self.last_number.get() + 1) + 1
    }

    fn emit(&self, seat: &Seat, turn: Option<u64>, kind: Kind) {
        (self.sink)(Event {
            session: seat.id.clone(),
            name: seat.name(),
            depth: seat.read(|session| session.top().depth),
            turn,
            kind,
        });
    }

    fn notice(&self, seat: &Seat, text: impl Into<String>) {
        self.emit(seat, None, Kind::Notice(text.into()));
    }

    /// How often a session was erased, so that a view can drop its own copies of the text.
    pub fn deletions(&self) -> u64 {
        self.deletions.get()
    }
}
