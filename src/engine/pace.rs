//! Which request may pass which.

use crate::command::{Command, Desk, Input, Parallel, Queue, ToolsCommand};

/// How a line bears on the requests behind it. This is decided here, for every kind of client.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// They wait for it.
    Quick,
    /// They wait, but a person can quit.
    Connecting,
    /// It waits for an answer, which a later request must be able to bring.
    Asking,
    /// It waits for turns or a shell command. A program's requests pass it; a person's lines are journalled, and only some pass.
    Waiting,
    /// The same, and it has more to run afterwards.
    Macro,
}

impl Pace {
    pub fn of(input: &Input) -> Self {
        match input {
            Input::Macro(_) | Input::Command(Command::Queue(Queue::Send)) => Pace::Macro,
            Input::Command(Command::Parallel(Parallel::Wait(_))) | Input::Shell { .. } => Pace::Waiting,
            Input::Command(Command::Tools(ToolsCommand::Connect(_))) => Pace::Connecting,
            Input::Command(Command::Desk(Desk::Delete { force: false, .. })) => Pace::Asking,
            _ => Pace::Quick,
        }
    }

    /// A person's later lines are meant for the parent, so they wait for a pop that takes its time.
    pub fn of_typed(input: &Input, waits_for_reply: bool) -> Self {
        if input.pops_with_summary() || input.pops() && waits_for_reply { Pace::Waiting } else { Self::of(input) }
    }

    pub fn holds_up_requests(self) -> bool {
        matches!(self, Pace::Quick | Pace::Connecting)
    }

    pub fn is_long(self) -> bool {
        matches!(self, Pace::Waiting | Pace::Macro)
    }

    /// The user can always leave a long wait behind, if only to give an approval elsewhere.
    pub fn lets_pass(self, typed: &Input) -> bool {
        match typed {
            Input::Command(Command::Quit) => matches!(self, Pace::Macro | Pace::Connecting),
            Input::Command(
                Command::Help(_)
                | Command::Answer(_)
                | Command::Desk(Desk::Goto(_) | Desk::New { .. } | Desk::List)
                | Command::Queue(Queue::Steer(_)),
            ) => self.is_long(),
            _ => false,
        }
    }
}
