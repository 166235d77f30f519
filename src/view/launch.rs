//! How a view reaches its engine.

use anyhow::Result;

use crate::command::Input;
use crate::paths::Paths;
use crate::protocol::{ClientAbilities, Connection, DeskSnapshot, Event, Port};

type Connect = Box<dyn FnOnce(ClientAbilities) -> Result<(Box<dyn Port>, DeskSnapshot)>>;

pub struct Launch {
    pub paths: Paths,
    pub connect: Connect,
    /// What the command line asks for, before anything else.
    pub first_input: Option<Input>,
}

impl Launch {
    pub(super) fn start(self, abilities: ClientAbilities, listen: impl Fn(Event) + 'static) -> Result<Connection> {
        let (port, desk) = (self.connect)(abilities)?;
        Ok(Connection::open(port, desk, listen))
    }
}
