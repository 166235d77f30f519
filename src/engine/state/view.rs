//! What a task may hold of a session or a client. It can read these; only the loop can change them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::outbox::ClientChannel;
use crate::project::Project;
use crate::protocol::{ClientAbilities, EventKind, FramePlace, Position, SessionId};
use crate::session::{FrameId, Message, Queued, Session, Settings, Sigils, Text};
use crate::tool::checkpoint::Recorder;
use crate::tool::{ShellState, Workspace};

/// While anything holds one, the loop keeps its session, even if that has been closed.
pub type SessionRef = Rc<SessionView>;
pub type ClientRef = Rc<ClientView>;

pub struct SessionView {
    /// A session that is closed and opened again has another.
    pub key: u64,
    pub id: SessionId,
    pub project: Rc<Project>,
    pub shell: ShellState,
    /// With a number if another session on the desk has it too.
    pub(super) name: RefCell<Arc<str>>,
    pub(super) session: RefCell<Session>,
}

impl PartialEq for SessionView {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl SessionView {
    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&self.session.borrow())
    }

    pub fn name(&self) -> Arc<str> {
        self.name.borrow().clone()
    }

    /// It differs from `id` once the journal has had to move.
    pub fn stored_id(&self) -> String {
        self.read(|session| session.header.id.clone())
    }

    pub fn top_frame(&self) -> FrameId {
        self.read(|session| session.top().id)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.read(|session| session.top().settings.clone())
    }

    pub fn position(&self) -> Position {
        self.read(|session| Position {
            name: self.name(),
            frame: session.top().id,
            depth: session.top().depth,
            exchanges: session.exchanges(),
            model: session.settings().model.clone(),
        })
    }

    pub fn place_of(&self, frame: FrameId) -> FramePlace {
        self.read(|session| {
            let on_stack = session.frame_on_stack(frame);
            FramePlace { id: frame, depth: on_stack.depth, is_aside: on_stack.id != frame }
        })
    }

    pub fn workspace(&self) -> Workspace {
        self.read(|session| self.project.workspace(session.header.worktree.as_deref()))
    }

    /// For that frame's private copy, or else for the session's own folder.
    pub fn recorder(&self, copy: Option<FrameId>) -> anyhow::Result<Recorder> {
        self.read(|session| self.project.recorder(&session.header, copy))
    }

    pub fn last_exchanges(&self, count: usize) -> Vec<Arc<Message>> {
        self.read(|session| session.tree.tail(session.head(), count).iter().map(|node| node.message.clone()).collect())
    }

    /// The same, to be shown again.
    pub fn tail(&self, exchanges: usize) -> Vec<EventKind> {
        self.last_exchanges(exchanges).into_iter().map(EventKind::Shown).collect()
    }

    /// A message for the top frame.
    pub fn next_queue_item(&self, text: &str) -> Queued {
        Queued {
            id: self.read(|session| session.next_queue_id()),
            frame: self.top_frame(),
            text: Text::new(text),
            is_line: false,
            sigils: Sigils::default(),
            attachments: Vec::new(),
        }
    }

    pub fn queue_item(&self, id: u32) -> Option<Queued> {
        self.read(|session| session.queue.iter().find(|item| item.id == id).cloned())
    }
}

pub struct ClientView {
    pub key: u64,
    pub abilities: ClientAbilities,
    pub is_on_other_machine: bool,
    /// With `-m`, which wins over an agent's.
    pub has_named_model: bool,
    pub outbox: ClientChannel,
}

impl PartialEq for ClientView {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}
