//! A person's lines run in the order they were typed. A turn holds none up; a slow command holds those of its session.

use anyhow::Result;
use tokio::task::spawn_local;

use super::commands::dispatch;
use super::commands::run::Run;
use super::desk::{events, questions, queue, saving};
use super::schedule;
use super::schedule::{LineContext, Pace, Phase, Placement};
use super::services::is_interruption;
use super::state::engine_state::State;
use super::state::inbox::{InboxEntry, RunningLine, TypedLine};
use super::state::view::SessionRef;
use super::state::writer::Update;
use crate::command;
use crate::command::input_history;
use crate::command::{Command, Desk, Input, Parallel};
use crate::format::words;
use crate::protocol::{ErrorKind, EventKind, Notice};
use crate::session::Change;
use crate::session::one_line;
use crate::store::Purpose;

const LONGEST_QUOTED_LINE: usize = 60;

/// Called once the line has run, or has been put behind another.
pub type Acknowledge = Box<dyn FnOnce(Result<()>)>;

pub fn type_line(state: &mut State, line: TypedLine, acknowledge: Acknowledge) {
    let session = state[&line.client].current.clone();
    let input = state.services.parse(&line.text, &line.sigils).unwrap_or(Input::Nothing);
    remember(state, &session, &line, &input);
    questions::decline_of_command(state, &session);
    match placement(state, &session, &line, &input) {
        Placement::Run => return start_line(state, &session, line, false, acknowledge),
        Placement::RunBeside => return start_line(state, &session, line, true, acknowledge),
        Placement::Hold => hold(state, &session, line),
        Placement::Wait => {
            let inbox = &mut state[&session].inbox;
            inbox.entries.push(InboxEntry::Line(line));
            if inbox.running.as_ref().is_some_and(|running| running.pace.is_long()) {
                queue::journal_lines(state, &session);
            }
        }
    }
    let handle = state.handle.clone();
    spawn_local(async move { acknowledge(saving::synced(&handle, &session).await.map_err(Into::into)) });
}

/// For a line of the inbox whose turn has come. It has been taken out of that.
pub fn start_waiting_line(state: &mut State, session: &SessionRef, mut line: TypedLine) {
    if let Some(id) = line.item {
        // Another client may have edited it.
        let Some(item) = session.queue_item(id) else { return };
        line = TypedLine { text: item.text.get().into(), sigils: item.sigils, ..line };
    }
    let input = state.services.parse(&line.text, &line.sigils).unwrap_or(Input::Nothing);
    if placement(state, session, &line, &input) == Placement::Hold {
        return hold(state, session, line);
    }
    if let Some(id) = line.item.take_if(|_| !input.pops()) {
        state[session].writer.stage(Update::of(vec![Change::Dequeue(id)]));
    }
    start_line(state, session, line, false, Box::new(drop));
}

fn placement(state: &State, session: &SessionRef, line: &TypedLine, input: &Input) -> Placement {
    if state.ends_with(&line.client) {
        return Placement::Hold;
    }
    let open = &state[session];
    let backlog = LineContext {
        running: open.inbox.running.as_ref().map(|running| running.pace),
        has_waiting_lines: open.inbox.lines().next().is_some(),
        has_held_lines: open.held().iter().any(|item| Some(item.id) != line.item),
        outlives_client: state.services.desk_name().is_some(),
    };
    schedule::place_line(input, backlog)
}

/// The lines behind it are held too.
fn hold(state: &mut State, session: &SessionRef, line: TypedLine) {
    state[session].inbox.entries.insert(0, InboxEntry::Line(line));
    queue::hold_lines(state, session);
}

/// A line is filed under the session that gets its text, so that deleting the session forgets it.
fn remember(state: &State, session: &SessionRef, line: &TypedLine, input: &Input) {
    if state.services.options.no_save {
        return;
    }
    let mut id = session.stored_id();
    let mut stored_name = None;
    if let Input::Command(Command::Parallel(Parallel::Tell { name, .. })) = input {
        match state.find_open(name) {
            Some(told) => id = told.stored_id(),
            None => stored_name = Some(name.clone()),
        }
    }
    let (paths, text, sigils) = (state.services.project.paths.clone(), line.text.clone(), line.sigils.clone());
    // The journal reports a failing disk; recall is only a convenience.
    let append = move |id: &str| drop(input_history::append(&paths, id, &text, &sigils));
    let Some(name) = stored_name else { return append(&id) };
    let library = state.services.library.clone();
    tokio::task::spawn_blocking(move || append(&library.find(&name, Purpose::Write).unwrap_or(id)));
}

fn start_line(state: &mut State, session: &SessionRef, line: TypedLine, is_beside: bool, acknowledge: Acknowledge) {
    let parsed = state.services.parse(&line.text, &line.sigils);
    let input = parsed.as_ref().unwrap_or(&Input::Nothing);
    let pace = Pace::of(input);
    let run = Run::begin(state, &line.client, session, false);
    run.progress.borrow_mut().mentions = line.sigils.mentions.clone();
    if !is_beside {
        state[session].inbox.running = Some(RunningLine { command: run.id, line: line.clone(), pace });
    }
    if pace.is_long() {
        queue::journal_lines(state, session);
    }
    // Afterwards, they could not be taken out of this journal.
    if let Input::Command(Command::Desk(Desk::Close(_) | Desk::Delete { .. })) = input {
        queue::unjournal_lines(state, session);
    }
    let session = session.clone();
    spawn_local(async move {
        let may_go_on = run_typed(&run, &line, parsed).await;
        run.end(move |state, run| {
            if !is_beside {
                end_line(state, &session, run, pace, may_go_on);
            }
            acknowledge(Ok(()));
        });
    });
}

/// Returns whether the lines behind it can run.
async fn run_typed(run: &Run, line: &TypedLine, parsed: Result<Input>) -> bool {
    let input = parsed.as_ref().unwrap_or(&Input::Nothing);
    let has_message = input.has_message();
    let can_be_too_much =
        input.attaches() || matches!(input, Input::Message(_)) || has_message && !line.sigils.mentions.is_empty();
    let attaches_output = matches!(input, Input::Shell { attaches: true, .. });
    let (session, frame) = (run.session(), run.session().top_frame());
    let pops = input.pops() && frame > 0;
    if command::is_command(&line.text) || matches!(input, Input::Shell { .. }) {
        run.tell_at_once(EventKind::Started(line.text.clone()));
    }
    let executed = async { dispatch::execute(run, parsed?).await };
    let Err(error) = executed.await else {
        let summary = run.progress.borrow_mut().ticket.take().filter(|_| pops);
        if let Some(summary) = summary {
            // Its job reports a failure.
            run.in_phase(Phase::AwaitingJob, summary.finished()).await.ok();
        }
        // The lines after a pop are meant for the parent.
        return !(pops && session.top_frame() == frame);
    };
    let described = run.services.describe(&error);
    // After a failed write, the message is in the history.
    let is_returned = can_be_too_much && ![ErrorKind::NotSaved, ErrorKind::TurnFailed].contains(&described.kind)
        || has_message && described.kind == ErrorKind::Denied;
    let was_stopped = is_interruption(&error);
    run.tell_at_once(if was_stopped {
        Notice::Text(format!("Stopped {}.", one_line(&line.text, LONGEST_QUOTED_LINE))).into()
    } else {
        EventKind::Error(described.into())
    });
    if is_returned {
        run.tell_at_once(EventKind::LineReturned(line.text.clone()));
    }
    // The lines behind it count on where it would have gone, or on what it would have attached.
    !(pops || is_returned || attaches_output)
}

fn end_line(state: &mut State, session: &SessionRef, run: &Run, pace: Pace, may_go_on: bool) {
    let left = state[session].inbox.running.take().and_then(|running| session.queue_item(running.line.item?));
    if let Some(failed_pop) = left.filter(|_| !state.ends_with(&run.client)) {
        state[session].writer.stage(Update::of(vec![Change::Dequeue(failed_pop.id)]));
    }
    let now_in = run.session();
    if !may_go_on || run.stop.is_cancelled() {
        queue::hold_lines(state, session);
    } else if pace == Pace::Macro {
        leave_lines_of_other_frames(state, session, run);
    } else if now_in != *session {
        queue::unjournal_lines(state, session);
        let lines = state[session].inbox.take_lines(|line| line.client == run.client);
        state[&now_in].inbox.entries.extend(lines.into_iter().map(InboxEntry::Line));
        if state[&now_in].inbox.running.is_some() {
            queue::journal_lines(state, &now_in);
        }
    }
    // A line that wrote nothing itself has yet to leave the stored queue.
    let open = &state[session];
    if open.is_used && !open.is_unsaved && !open.is_closed {
        saving::write_staged(state, session).ok();
    }
}

/// A line that was typed in one frame is not run in another that a macro has gone to since.
fn leave_lines_of_other_frames(state: &mut State, session: &SessionRef, run: &Run) {
    let is_in_view = |id| {
        run.session() == *session && session.read(|stored| stored.queued_in(stored.top().id).any(|item| item.id == id))
    };
    let left = state[session].inbox.take_lines(|line| !line.item.is_none_or(is_in_view));
    if !left.is_empty() {
        let lines = words::count(left.len(), "line");
        let text = format!("The macro has left the frame where you typed {lines}. /queue shows what waits there.");
        events::tell(state, &run.client, session, Notice::Text(text));
    }
}
