//! How a view reaches its engine.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use crate::command::Input;
use crate::command::input_history::Typed;
use crate::os::paths::Paths;
use crate::protocol::{ClientAbilities, Connection, DeskSnapshot, Event, EventKind, Port};

pub type Connect = Box<dyn FnOnce(ClientAbilities) -> LocalBoxFuture<'static, Result<(Box<dyn Port>, DeskSnapshot)>>>;

pub struct Launch {
    pub paths: Paths,
    pub connect: Connect,
    /// What the command line asks for, before anything else.
    pub first_input: Option<Input>,
    /// What was typed on another machine, in place of this one's recall.
    pub recall: Option<Vec<Typed>>,
    /// Set when the user leaves for another desk: its name, and the id of a session there.
    pub next_desk: Rc<RefCell<Option<(String, String)>>>,
}

impl Launch {
    pub fn new(paths: Paths, connect: Connect) -> Self {
        Self { paths, connect, first_input: None, recall: None, next_desk: Rc::default() }
    }

    pub(super) async fn start(
        self,
        abilities: ClientAbilities,
        listen: impl Fn(Event) + 'static,
    ) -> Result<Connection> {
        let (port, desk) = (self.connect)(abilities).await?;
        let next_desk = self.next_desk;
        Ok(Connection::open(port, desk, move |event| match event.kind {
            EventKind::GoingToDesk { desk, session } => drop(next_desk.replace(Some((desk, session)))),
            _ => listen(event),
        }))
    }
}
