//! What runs next. These rules are pure: they see no clock, no process and no engine.

use crate::command::{Command, Desk, Input, Parallel, Queue, ToolsCommand};
use crate::protocol::Request;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameState {
    Idle,
    /// Its own job is under way, or that of one of its asides.
    Replying,
    /// Its job has been interrupted, and is storing what had arrived.
    Stopping,
    /// Its job is writing the summary that it will be popped with.
    Popping,
}

/// What a command under way is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// It cannot be stopped, and its client's next request waits for it.
    Working,
    /// It waits for something that may take long. Esc stops it.
    Waiting,
    /// A pop waits for its frame's job. Esc stops that job, and the pop goes on.
    AwaitingJob,
}

/// How a command that has to wait bears on what comes after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Everything waits for it.
    Quick,
    /// The same, but a person can quit.
    Connecting,
    /// It waits for an answer, which a later request must be able to bring.
    Asking,
    /// A program's requests wait for it. A person's lines are journalled, and only some pass.
    Popping,
    /// The same for a person, but a program's requests pass it.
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
            _ if input.pops() => Pace::Popping,
            _ => Pace::Quick,
        }
    }

    pub fn is_long(self) -> bool {
        matches!(self, Pace::Popping | Pace::Waiting | Pace::Macro)
    }

    pub fn holds_up_requests(self) -> bool {
        matches!(self, Pace::Quick | Pace::Connecting | Pace::Popping)
    }

    /// The user can always leave a long wait behind, if only to give an approval elsewhere.
    fn lets_pass(self, typed: &Input) -> bool {
        match typed {
            Input::Command(Command::Quit) => matches!(self, Pace::Macro | Pace::Connecting),
            Input::Command(
                Command::Help(_)
                | Command::Desk(Desk::Goto(_) | Desk::New { .. } | Desk::List)
                | Command::Queue(Queue::Steer(_)),
            ) => self.is_long(),
            _ => false,
        }
    }
}

/// Which of a client's pending requests starts now. `commands` are the client's own that are under way, each with
/// whether it holds up requests.
pub fn next_request<'a>(commands: &[(Phase, bool)], mut pending: impl Iterator<Item = &'a Request>) -> Option<usize> {
    // A stop must not pass the very command that starts the turn it is meant for.
    if commands.iter().any(|(phase, _)| *phase == Phase::Working) {
        return None;
    }
    let is_held_up = commands.iter().any(|(_, holds_up)| *holds_up);
    pending.position(|request| !is_held_up || matches!(request, Request::Interrupt { .. } | Request::StopOwnTurns))
}

/// How a session stands when a line is typed in it.
#[derive(Clone, Copy, Default)]
pub struct LineContext {
    /// That of the typed line which is under way.
    pub running: Option<Pace>,
    pub has_waiting_lines: bool,
    /// Lines that were left in the frame's queue, and run only when asked for.
    pub has_held_lines: bool,
    pub outlives_client: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Run,
    /// It runs while the line under way goes on waiting.
    RunBeside,
    /// At the end of the inbox.
    Wait,
    /// Behind the held lines, and held like them.
    Hold,
}

/// These are of use only while others wait.
fn is_about_what_waits(input: &Input) -> bool {
    matches!(
        input,
        Input::Command(Command::Answer(_) | Command::Queue(Queue::List | Queue::Edit { .. } | Queue::Drop(_)))
    )
}

pub fn place_line(input: &Input, backlog: LineContext) -> Placement {
    // The lines ahead go on without this client.
    let only_leaves = backlog.outlives_client && *input == Input::Command(Command::Quit);
    match backlog.running {
        None if backlog.has_held_lines && matches!(input, Input::Message(_)) => Placement::Hold,
        None => Placement::Run,
        Some(pace) if !backlog.has_waiting_lines && pace.lets_pass(input) => Placement::RunBeside,
        Some(pace) if (only_leaves || is_about_what_waits(input)) && pace.is_long() => Placement::RunBeside,
        Some(_) => Placement::Wait,
    }
}

/// An entry of a session's inbox.
#[derive(Clone, Copy, Debug)]
pub enum Pending {
    Line,
    /// With the state of the frame that it is for.
    Message(FrameState),
}

/// The first entry that nothing stands in the way of.
pub fn next_in_inbox(is_line_running: bool, mut inbox: impl Iterator<Item = Pending>) -> Option<usize> {
    inbox.position(|entry| match entry {
        Pending::Line => !is_line_running,
        Pending::Message(frame) => frame == FrameState::Idle,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Target;

    #[test]
    fn a_request_waits_for_working_commands_and_only_a_stop_passes_a_slow_one() {
        let pending = [Request::Sessions, Request::Interrupt { target: Target::Current }];
        let cases: [(&[(Phase, bool)], _); 6] = [
            (&[], Some(0)),
            (&[(Phase::Working, false)], None),
            (&[(Phase::Waiting, false)], Some(0)),
            (&[(Phase::Waiting, true)], Some(1)),
            (&[(Phase::AwaitingJob, true)], Some(1)),
            (&[(Phase::Waiting, true), (Phase::Working, false)], None),
        ];
        for (commands, expected) in cases {
            assert_eq!(next_request(commands, pending.iter()), expected, "{commands:?}");
        }
    }

    #[test]
    fn a_typed_line_overtakes_nothing_but_a_long_wait() {
        let behind = |pace| LineContext { running: Some(pace), ..LineContext::default() };
        let held = LineContext { has_held_lines: true, ..LineContext::default() };
        let cases = [
            ("hello", LineContext::default(), Placement::Run),
            ("hello", held, Placement::Hold),
            ("/queue send", held, Placement::Run),
            ("hello", behind(Pace::Popping), Placement::Wait),
            ("/steer left", behind(Pace::Popping), Placement::RunBeside),
            ("/goto other", behind(Pace::Macro), Placement::RunBeside),
            ("/goto other", LineContext { has_waiting_lines: true, ..behind(Pace::Macro) }, Placement::Wait),
            ("/queue", LineContext { has_waiting_lines: true, ..behind(Pace::Waiting) }, Placement::RunBeside),
            ("/goto other", behind(Pace::Quick), Placement::Wait),
            ("/quit", behind(Pace::Connecting), Placement::RunBeside),
            ("/quit", behind(Pace::Waiting), Placement::Wait),
            ("/quit", LineContext { outlives_client: true, ..behind(Pace::Waiting) }, Placement::RunBeside),
        ];
        for (line, backlog, expected) in cases {
            let input = crate::command::parse(line, &Vec::<String>::new()).unwrap();
            assert_eq!(place_line(&input, backlog), expected, "{line}");
        }
    }

    #[test]
    fn a_message_waits_for_its_frame_and_a_line_for_the_line_before() {
        use FrameState::*;
        use Pending::*;
        let cases: [(bool, &[Pending], _); 6] = [
            (false, &[Line, Line], Some(0)),
            (true, &[Line], None),
            (true, &[Line, Message(Idle)], Some(1)),
            (false, &[Message(Idle), Line], Some(0)),
            (false, &[Message(Replying), Message(Stopping), Message(Popping)], None),
            (false, &[Message(Replying), Message(Idle)], Some(1)),
        ];
        for (is_line_running, inbox, expected) in cases {
            assert_eq!(next_in_inbox(is_line_running, inbox.iter().copied()), expected, "{inbox:?}");
        }
    }
}
