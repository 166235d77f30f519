//! The ways in: a terminal, a script, one turn, and RPC. Each submits the same commands to the engine.

mod answers;
mod exit;
mod lines;
mod live;
pub mod plain;
mod presenter;
mod printer;
pub mod repl;
pub mod rpc;
pub mod run;
mod screen;
pub mod script;
mod stage;

use anyhow::Result;

use crate::engine::{Engine, Event, Front, Opening, Options};
use crate::paths::Paths;

/// What the command line asks of the engine.
pub struct Launch {
    pub paths: Paths,
    pub options: Options,
    pub opening: Opening,
}

impl Launch {
    fn start(self, front: Front, sink: impl Fn(Event) + 'static) -> Result<Engine> {
        Engine::start(self.paths, Options { front, ..self.options }, self.opening, sink)
    }
}
