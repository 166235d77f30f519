//! A person's lines run in the order they were typed. A turn holds none up; a slow command holds those of its session.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::core::Core;
use super::job::catching_panic;
use super::open_session::{OpenSession, Update};
use crate::command::{self, Command, Desk, Input, Parallel, Queue, ToolsCommand};
use crate::protocol::{EventKind, Notice};
use crate::recall;
use crate::session::Change;
use crate::store::Purpose;

/// How a line bears on the requests behind it. This is decided here, for every kind of client.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// They wait for it.
    Quick,
    /// They wait, but a person can quit.
    Connecting,
    /// It waits for an answer, which a later request must be able to bring.
    Asking,
    /// It waits for turns. A program's requests pass it; a person's lines are journalled, and only some pass.
    Waiting,
    /// The same, and it has more to run afterwards.
    Macro,
}

impl Pace {
    pub fn of(input: &Input) -> Self {
        match input {
            Input::Macro(_) => Pace::Macro,
            Input::Command(Command::Parallel(Parallel::Wait(_))) => Pace::Waiting,
            Input::Command(Command::Tools(ToolsCommand::Connect(_))) => Pace::Connecting,
            Input::Command(Command::Desk(Desk::Delete { force: false, .. })) => Pace::Asking,
            _ => Pace::Quick,
        }
    }

    pub fn holds_up_requests(self) -> bool {
        matches!(self, Pace::Quick | Pace::Connecting)
    }

    fn is_long(self) -> bool {
        matches!(self, Pace::Waiting | Pace::Macro)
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

struct TypedLine {
    client: Rc<Client>,
    text: String,
    /// Its item in the session's queue, once it is journalled.
    item: Option<u32>,
    /// It was typed at a prompt that a macro may since have left.
    is_tied_to_frame: bool,
}

pub struct TypedLines {
    running: String,
    pace: Pace,
    waiting: VecDeque<TypedLine>,
    cancel: CancellationToken,
}

impl TypedLines {
    pub fn holds(&self, item: u32) -> bool {
        self.waiting.iter().any(|line| line.item == Some(item))
    }

    /// The running line, then those that wait.
    pub fn texts(&self) -> impl Iterator<Item = &String> {
        [&self.running].into_iter().chain(self.waiting.iter().map(|line| &line.text))
    }

    pub fn stop(&self) {
        self.cancel.cancel();
    }
}

impl Core {
    pub(super) fn parse(&self, line: &str) -> Result<Input> {
        command::parse(line, self.config.macros.keys())
    }

    /// Returns once the line has run, or has been put behind another.
    pub(super) async fn type_line(self: &Rc<Self>, client: &Rc<Client>, text: String) -> Result<()> {
        let session = client.current();
        self.decline_question_of_command(&session);
        let input = self.parse(&text).unwrap_or(Input::Nothing);
        self.remember(&session, &text, &input);
        let mut line = TypedLine { client: client.clone(), text, item: None, is_tied_to_frame: false };
        let ahead = session.typed_lines.borrow().as_ref().map(|lines| (lines.pace, lines.waiting.len()));
        match ahead {
            None => {
                let lines = TypedLines {
                    running: String::new(),
                    pace: Pace::Quick,
                    waiting: VecDeque::new(),
                    cancel: CancellationToken::new(),
                };
                session.typed_lines.replace(Some(lines));
                self.work_through(&session, line).await;
            }
            Some((pace, 0)) if pace.lets_pass(&input) => drop(self.run_typed(&session, &line).await),
            Some((pace, _)) => {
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
    fn remember(&self, session: &OpenSession, text: &str, input: &Input) {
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
        // The journal reports a failing disk; recall is only a convenience.
        let append = move |id: &str| drop(recall::append(&paths, id, &text));
        let Some(name) = stored_name else { return append(&id) };
        let library = self.library.clone();
        tokio::task::spawn_blocking(move || append(&library.find(&name, Purpose::Write).unwrap_or(id)));
    }

    fn journal_waiting_lines(self: &Rc<Self>, session: &Rc<OpenSession>) {
        let mut waiting = session.with_typed_lines(|lines| std::mem::take(&mut lines.waiting));
        for line in waiting.iter_mut().filter(|line| line.item.is_none()) {
            // After a failure the item is in the queue too, and goes with the next write.
            line.item = Some(session.read(|session| session.next_queue_id()));
            if let Err(error) = self.enqueue(session, &line.text, true) {
                self.tell(&line.client, session, None, EventKind::Error(self.describe(&error).into()));
            }
        }
        session.with_typed_lines(|lines| lines.waiting = waiting);
    }

    /// `owner` is the session that the lines were typed in. One of them may lead the rest to another.
    async fn work_through(self: &Rc<Self>, owner: &Rc<OpenSession>, first: TypedLine) {
        let cancel = owner.with_typed_lines(|lines| lines.cancel.clone());
        let mut session = owner.clone();
        let mut next = Some(first);
        while let Some(line) = next {
            let pace = self.parse(&line.text).map_or(Pace::Quick, |input| Pace::of(&input));
            owner.with_typed_lines(|lines| {
                lines.running.clone_from(&line.text);
                lines.pace = pace;
            });
            if pace.is_long() {
                self.journal_waiting_lines(owner);
            }
            self.note_change(owner);
            match cancel.run_until_cancelled(self.run_typed(&session, &line)).await {
                Some(moved_to) => session = moved_to,
                None => self.tell(&line.client, owner, None, Notice::LineStopped(line.text.clone())),
            }
            if pace == Pace::Macro {
                self.leave_lines_of_other_frames(owner, &line.client);
            }
            let goes_on = !cancel.is_cancelled() && !line.client.is_leaving.get();
            next = if goes_on { self.take_next_line(owner) } else { None };
        }
        self.end_typed_lines(owner);
    }

    /// A line that was typed in one frame is not run in another that a macro has pushed since.
    fn leave_lines_of_other_frames(&self, session: &OpenSession, client: &Client) {
        let is_for_here = |id| session.read(|stored| stored.queued_here().any(|item| item.id == id));
        let left = session.with_typed_lines(|lines| {
            let before = lines.waiting.len();
            lines.waiting.retain(|line| !line.is_tied_to_frame || line.item.is_none_or(is_for_here));
            before - lines.waiting.len()
        });
        if left > 0 {
            self.tell(client, session, None, Notice::LinesLeftInFrame(left));
        }
    }

    fn take_next_line(self: &Rc<Self>, session: &Rc<OpenSession>) -> Option<TypedLine> {
        loop {
            let mut line = session.with_typed_lines(|lines| lines.waiting.pop_front())?;
            let Some(id) = line.item else { return Some(line) };
            // Another client may have edited or dropped it.
            let Some(item) = session.read(|stored| stored.queue.iter().find(|item| item.id == id).cloned()) else {
                continue;
            };
            line.text = item.text.get().into();
            session.stage(Update::of(vec![Change::Dequeue(id)]));
            return Some(line);
        }
    }

    fn end_typed_lines(&self, session: &Rc<OpenSession>) {
        let waiting = session.typed_lines.take().map(|lines| lines.waiting).unwrap_or_default();
        self.note_change(session);
        if session.is_used.get() && !session.is_closed.get() {
            // A line that wrote nothing itself has yet to leave the stored queue. The next write tries again.
            self.write_staged(session).ok();
        }
        let Some(client) = waiting.front().map(|line| &line.client) else { return };
        let dropped = waiting.iter().filter(|line| line.item.is_none()).count();
        if dropped > 0 {
            self.tell(client, session, None, Notice::LinesDropped(dropped));
        }
        if let Some(notice) = session.queue_notice().filter(|_| !session.is_busy()) {
            self.tell(client, session, None, notice);
        }
    }

    /// Returns the session that the next line belongs in.
    async fn run_typed(self: &Rc<Self>, session: &Rc<OpenSession>, line: &TypedLine) -> Rc<OpenSession> {
        if command::is_command(&line.text) {
            self.tell(&line.client, session, None, EventKind::Started(line.text.clone()));
        }
        match catching_panic(async { self.execute(&line.client, session, self.parse(&line.text)?).await }).await {
            Ok(executed) => executed.session,
            Err(error) => {
                self.tell(&line.client, session, None, EventKind::Error(self.describe(&error).into()));
                session.clone()
            }
        }
    }
}

impl OpenSession {
    fn with_typed_lines<T>(&self, change: impl FnOnce(&mut TypedLines) -> T) -> T {
        change(self.typed_lines.borrow_mut().as_mut().expect("a typed line is under way"))
    }
}
