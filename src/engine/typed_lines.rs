//! A person's lines run in the order they were typed. A turn holds none up; a slow command holds those of its session.
//!
//! Lines that wait behind a long command are also put in the session's queue, so that they outlive a crash.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::core::Core;
use super::job::is_interruption;
use super::open_session::{OpenSession, Update};
use super::pace::Pace;
use crate::command::{self, Command, Desk, Input, Parallel};
use crate::protocol::{ErrorKind, EventKind, Notice, Problem};
use crate::recall;
use crate::session::{Change, Queued, Session, TypedSigns};
use crate::store::Purpose;

#[derive(Clone)]
struct TypedLine {
    client: Rc<Client>,
    text: String,
    signs: TypedSigns,
    /// Its item in the session's queue, once it is journalled.
    item: Option<u32>,
    /// It was typed before the line ahead of it had run, so it cannot be meant to stop that line's reply.
    is_ahead: bool,
    /// It was typed at a prompt that a macro may since have left.
    is_tied_to_frame: bool,
    /// Esc was pressed after it, and before it had run.
    is_followed_by_interrupt: bool,
}

pub struct TypedLines {
    running: TypedLine,
    pace: Pace,
    waiting: VecDeque<TypedLine>,
    stop: CancellationToken,
    is_ending: bool,
}

impl TypedLines {
    fn starting_with(running: TypedLine) -> Self {
        Self { running, pace: Pace::Quick, waiting: VecDeque::new(), stop: CancellationToken::new(), is_ending: false }
    }

    pub fn holds(&self, item: u32) -> bool {
        self.waiting.iter().any(|line| line.item == Some(item))
    }

    /// The running line, then those that wait.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        [&self.running].into_iter().chain(&self.waiting).map(|line| &line.text)
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// The running line goes on, and those that wait stay in the queue.
    pub fn run_no_more(&mut self) {
        self.is_ending = true;
    }
}

impl OpenSession {
    fn with_typed_lines<T>(&self, change: impl FnOnce(&mut TypedLines) -> T) -> T {
        change(self.typed_lines.borrow_mut().as_mut().expect("a typed line is under way"))
    }

    pub(super) fn interrupt_after_typed_lines(&self) {
        self.with_typed_lines(|lines| {
            lines.waiting.back_mut().unwrap_or(&mut lines.running).is_followed_by_interrupt = true
        });
    }
}

impl Core {
    pub(super) fn parse(&self, line: &str, signs: &TypedSigns) -> Result<Input> {
        command::parse_typed(line, self.config().macros.keys(), signs)
    }

    /// Returns once the line has run, or has been put behind another.
    pub(super) async fn type_line(
        self: &Rc<Self>,
        client: &Rc<Client>,
        text: String,
        signs: TypedSigns,
        is_ahead: bool,
    ) -> Result<()> {
        let input = self.parse(&text, &signs).unwrap_or(Input::Nothing);
        self.remember(&client.current(), &text, &signs, &input);
        ensure!(!self.is_closed_to(client), Problem::Leaving);
        self.decline_question_of_command(&client.current());
        let session = client.typing_in.borrow().clone().unwrap_or_else(|| client.current());
        client.has_failed_to_pop.update(|has_failed| has_failed && is_ahead);
        if client.has_failed_to_pop.get() {
            self.enqueue(&session, Queued { is_line: true, signs, ..session.next_queue_item(&text) })?;
            return Ok(self.synced(&session).await?);
        }
        let is_ahead = is_ahead && session.job_in_view().is_none_or(|job| !job.has_begun_reply());
        let mut line = TypedLine {
            client: client.clone(),
            text,
            signs,
            item: None,
            is_ahead,
            is_tied_to_frame: false,
            is_followed_by_interrupt: false,
        };
        let ahead = session.typed_lines.borrow().as_ref().map(|lines| (lines.pace, lines.waiting.len()));
        // The lines ahead go on without this client.
        let only_leaves = self.own_name().is_some() && input == Input::Command(Command::Quit);
        match ahead {
            None => {
                session.typed_lines.replace(Some(TypedLines::starting_with(line)));
                self.work_through(session).await;
            }
            Some((pace, waiting)) if waiting == 0 && pace.lets_pass(&input) || only_leaves && pace.is_long() => {
                self.run_typed(&session, &line, Ok(input), &CancellationToken::new()).await;
            }
            Some((pace, _)) => {
                line.is_ahead |= pace.is_long();
                line.is_tied_to_frame = pace == Pace::Macro;
                session.with_typed_lines(|lines| lines.waiting.push_back(line));
                self.note_change(&session);
                if pace.is_long() {
                    self.journal_waiting_lines(&session);
                    self.synced(&session).await?;
                }
            }
        }
        Ok(())
    }

    /// A line is filed under the session that gets its text, so that deleting the session forgets it.
    fn remember(&self, session: &OpenSession, text: &str, signs: &TypedSigns, input: &Input) {
        if self.options.no_save {
            return;
        }
        let mut id = session.stored_id();
        let mut stored_name = None;
        if let Input::Command(Command::Parallel(Parallel::Tell { name, .. })) = input {
            match self.find_open(name) {
                Some(told) => id = told.stored_id(),
                None => stored_name = Some(name.clone()),
            }
        }
        let paths = self.project.paths.clone();
        let text = text.to_owned();
        let signs = signs.clone();
        // The journal reports a failing disk; recall is only a convenience.
        let append = move |id: &str| drop(recall::append(&paths, id, &text, &signs));
        let Some(name) = stored_name else { return append(&id) };
        let library = self.library.clone();
        tokio::task::spawn_blocking(move || append(&library.find(&name, Purpose::Write).unwrap_or(id)));
    }

    async fn work_through(self: &Rc<Self>, mut session: Rc<OpenSession>) {
        loop {
            let line = session.with_typed_lines(|lines| lines.running.clone());
            let parsed = self.parse(&line.text, &line.signs);
            let pace = self.prepare_for(parsed.as_ref().unwrap_or(&Input::Nothing), &line, &session);
            let stop = session.with_typed_lines(|lines| lines.stop.clone());
            let next_session = self.run_typed(&session, &line, parsed, &stop).await;
            // A turn that the line has begun shows its prompt before the next line shows its own.
            tokio::task::yield_now().await;
            line.client.typing_in.borrow_mut().take_if(|typing_in| Rc::ptr_eq(typing_in, &session));
            if session.with_typed_lines(|lines| lines.running.is_followed_by_interrupt) {
                next_session.interrupt_in_view();
            }
            if pace == Pace::Macro {
                self.leave_lines_of_other_frames(&session, &next_session, &line.client);
            }
            if session.with_typed_lines(|lines| lines.is_ending) || stop.is_cancelled() || self.ends_with(&line.client)
            {
                break;
            }
            if !Rc::ptr_eq(&session, &next_session) {
                let is_of_other = |waiting: &mut TypedLine| !Rc::ptr_eq(&waiting.client, &line.client);
                let mut waiting = Vec::from(session.with_typed_lines(|lines| std::mem::take(&mut lines.waiting)));
                let staying = waiting.extract_if(.., is_of_other).collect();
                session.with_typed_lines(|lines| lines.waiting = waiting.into());
                let goes_on = self.move_lines(&session, &next_session);
                self.go_on_with(staying, &session);
                if !goes_on {
                    return;
                }
                session = next_session;
            }
            let Some(next) = self.take_next_line(&session) else { break };
            session.with_typed_lines(|lines| lines.running = next);
        }
        self.end_typed_lines(&session);
    }

    /// For the lines of other clients, when those of one have moved on to another session.
    fn go_on_with(self: &Rc<Self>, waiting: VecDeque<TypedLine>, session: &Rc<OpenSession>) {
        let Some(first) = waiting.front().cloned() else { return };
        session.typed_lines.replace(Some(TypedLines { waiting, ..TypedLines::starting_with(first) }));
        let Some(next) = self.take_next_line(session) else { return self.end_typed_lines(session) };
        session.with_typed_lines(|lines| lines.running = next);
        let core = self.clone();
        let session = session.clone();
        tokio::task::spawn_local(async move { core.work_through(session).await });
    }

    fn prepare_for(self: &Rc<Self>, input: &Input, line: &TypedLine, session: &Rc<OpenSession>) -> Pace {
        let waits_for_reply = line.is_ahead && session.job_in_view().is_some();
        let pace = Pace::of_typed(input, waits_for_reply);
        session.with_typed_lines(|lines| lines.pace = pace);
        self.note_change(session);
        if pace.is_long() {
            self.journal_waiting_lines(session);
        } else {
            line.client.typing_in.replace(Some(session.clone()));
        }
        // Afterwards, they could not be taken out of this journal.
        if let Input::Command(Command::Desk(Desk::Close(_) | Desk::Delete { .. })) = input {
            self.take_waiting_lines_off_queue(session);
        }
        pace
    }

    /// Returns the session that the next line belongs in.
    async fn run_typed(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        line: &TypedLine,
        parsed: Result<Input>,
        stop: &CancellationToken,
    ) -> Rc<OpenSession> {
        let tell = |kind: EventKind| self.tell(&line.client, session, None, kind);
        let can_be_too_much = parsed.as_ref().is_ok_and(|input| {
            input.attaches()
                || matches!(input, Input::Message(_))
                || input.has_message() && !line.signs.mentions.is_empty()
        });
        let attaches_output = matches!(parsed, Ok(Input::Shell { attaches: true, .. }));
        let has_message = parsed.as_ref().is_ok_and(Input::has_message);
        let executed = async {
            if line.is_ahead && parsed.as_ref().is_ok_and(Input::pops) && session.top_frame() > 0 {
                let frame = session.top_frame();
                let replied = self.until(|| session.job_in_view().is_none());
                stop.run_until_cancelled(replied).await.ok_or(Problem::Interrupted)?;
                // Another client may have pushed meanwhile.
                ensure!(session.top_frame() == frame, Problem::Busy(session.name()));
            }
            if command::is_command(&line.text) || matches!(parsed, Ok(Input::Shell { .. })) {
                tell(EventKind::Started(line.text.clone()));
            }
            self.execute_typed(session, line, parsed?, stop).await
        };
        let (was_stopped, error) = match executed.await {
            Ok(next_session) => return next_session,
            Err(error) => (is_interruption(&error), self.describe(&error)),
        };
        // After a failed write, the message is in the history.
        let is_returned = can_be_too_much && ![ErrorKind::NotSaved, ErrorKind::TurnFailed].contains(&error.kind)
            || has_message && error.kind == ErrorKind::Denied;
        tell(if was_stopped { Notice::LineStopped(line.text.clone()).into() } else { EventKind::Error(error.into()) });
        // The lines behind it count on what it would have attached.
        if is_returned || attaches_output {
            stop.cancel();
        }
        if is_returned {
            tell(EventKind::LineReturned(line.text.clone()));
        }
        session.clone()
    }

    /// The lines after a pop are meant for the parent, so they run only once it has succeeded.
    async fn execute_typed(
        self: &Rc<Self>,
        session: &Rc<OpenSession>,
        line: &TypedLine,
        input: Input,
        stop: &CancellationToken,
    ) -> Result<Rc<OpenSession>> {
        if !input.pops() {
            return Ok(self.execute(&line.client, session, input, &line.signs.mentions, stop).await?.session);
        }
        let frame = session.top_frame();
        let mut executed = self.execute(&line.client, session, input, &line.signs.mentions, stop).await;
        if let Some(summary) = executed.as_mut().ok().and_then(|executed| executed.ticket.take()) {
            // Its job reports a failure.
            summary.finished().await.ok();
        }
        if frame > 0 && session.top_frame() == frame {
            line.client.has_failed_to_pop.set(true);
            stop.cancel();
        }
        Ok(executed?.session)
    }

    fn journal_waiting_lines(self: &Rc<Self>, session: &Rc<OpenSession>) {
        for index in 0..session.with_typed_lines(|lines| lines.waiting.len()) {
            let line = session.with_typed_lines(|lines| lines.waiting[index].clone());
            if line.item.is_some() {
                continue;
            }
            // After a failure the item is in the queue too, and goes with the next write.
            let item = session.read(Session::next_queue_id);
            session.with_typed_lines(|lines| lines.waiting[index].item = Some(item));
            let queued = Queued { is_line: true, signs: line.signs, ..session.next_queue_item(&line.text) };
            if let Err(error) = self.enqueue(session, queued) {
                self.tell(&line.client, session, None, EventKind::Error(self.describe(&error).into()));
            }
        }
    }

    fn take_waiting_lines_off_queue(self: &Rc<Self>, session: &Rc<OpenSession>) {
        let items = session
            .with_typed_lines(|lines| Vec::from_iter(lines.waiting.iter_mut().filter_map(|line| line.item.take())));
        self.dequeue(session, items);
    }

    fn dequeue(self: &Rc<Self>, session: &Rc<OpenSession>, items: Vec<u32>) {
        if !items.is_empty() {
            // The next write tries again, and reports a disk that still fails.
            self.keep(session, Update::of(items.into_iter().map(Change::Dequeue).collect())).ok();
        }
    }

    /// A line that was typed in one frame is not run in another that a macro has gone to since.
    fn leave_lines_of_other_frames(&self, session: &Rc<OpenSession>, now_in: &Rc<OpenSession>, client: &Client) {
        let is_in_view = |id| {
            Rc::ptr_eq(session, now_in)
                && session.read(|stored| stored.queued_in(stored.top().id).any(|item| item.id == id))
        };
        let goes_on =
            |line: &TypedLine| line.item.is_none_or(is_in_view) || !line.is_tied_to_frame && !session.is_closed.get();
        let left = session.with_typed_lines(|lines| {
            let before = lines.waiting.len();
            lines.waiting.retain(goes_on);
            before - lines.waiting.len()
        });
        if left > 0 {
            self.tell(client, session, None, Notice::LinesLeftInFrame(left));
        }
    }

    /// The lines follow the one that has moved. Returns false if they now wait behind others there.
    fn move_lines(self: &Rc<Self>, from: &Rc<OpenSession>, to: &Rc<OpenSession>) -> bool {
        self.take_waiting_lines_off_queue(from);
        let moved = from.typed_lines.take();
        self.note_change(from);
        if to.typed_lines.borrow().is_none() {
            to.typed_lines.replace(moved);
            return true;
        }
        to.with_typed_lines(|lines| lines.waiting.extend(moved.into_iter().flat_map(|moved| moved.waiting)));
        self.journal_waiting_lines(to);
        false
    }

    fn take_next_line(self: &Rc<Self>, session: &Rc<OpenSession>) -> Option<TypedLine> {
        loop {
            let mut line = session.with_typed_lines(|lines| lines.waiting.pop_front())?;
            let Some(id) = line.item else { return Some(line) };
            // Another client may have edited or dropped it.
            if let Some(item) = session.read(|stored| stored.queue.iter().find(|item| item.id == id).cloned()) {
                line.text = item.text.get().into();
                line.signs = item.signs;
                session.stage(Update::of(vec![Change::Dequeue(id)]));
                return Some(line);
            }
        }
    }

    /// Lines that have not run stay in the queue.
    fn end_typed_lines(self: &Rc<Self>, session: &Rc<OpenSession>) {
        self.journal_waiting_lines(session);
        let waiting = session.typed_lines.take().map(|lines| lines.waiting).unwrap_or_default();
        self.note_change(session);
        if session.is_used.get() && !session.is_unsaved.get() {
            // A line that wrote nothing itself has yet to leave the stored queue.
            self.write_staged(session).ok();
        }
        // The end of a job gives this notice too.
        if let (Some(line), Some(notice), false) =
            (waiting.front(), session.queue_notice(), session.job_in_view().is_some())
        {
            self.tell(&line.client, session, None, notice);
        }
    }
}
