//! Opening stored sessions, and mending what a crash left in them.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::client::Client;
use super::core::{Core, DeskUse};
use super::open_session::{OpenSession, Update};
use super::unseen::UnheardNotice;
use crate::protocol::{Activity, EventKind, Notice, Opening, Problem};
use crate::session::{Change, FIRST_NAME, Header, Message, ModelName, Outcome, Session};
use crate::store::desk::StoredDesk;
use crate::store::journal::{self, HeldElsewhere};
use crate::store::{Journal, Purpose, unfinished};

/// For the model.
const OUTCOME_UNKNOWN: &str =
    "outcome unknown: digress stopped during this call. It may have run, and is not run again.";

impl Core {
    pub(super) fn open_first_sessions(self: &Rc<Self>, client: &Client, opening: Opening) -> Result<()> {
        self.desk.borrow_mut().is_opening = true;
        let mut notices = Vec::from_iter(self.recover_files(&self.project.workspace(None)));
        let stored = match &opening {
            Opening::Fresh => None,
            Opening::Continue => self.reopen_last(&mut notices)?,
            Opening::Session(wanted) => Some(self.open_stored(&self.library.find(wanted, Purpose::Write)?)?),
            Opening::Named(name) => self.open_named(name)?,
        };
        let name = if let Opening::Named(name) = &opening { name } else { FIRST_NAME };
        let session = stored.clone().unwrap_or_else(|| self.add_fresh(name));
        self.tell_all_of(client, self.go_to(client, &session));
        for event in stored.iter().flat_map(|stored| stored.greeting(None)) {
            self.tell(client, &session, None, event);
        }
        self.desk.borrow_mut().is_opening = false;

        for notice in notices {
            self.tell(client, &session, None, notice);
        }
        client.has_named_model.set(self.options.model.is_some());
        self.introduce(client, &session, self.options.model.is_some().then(|| self.default_model()));
        Ok(())
    }

    /// Opens the sessions of the stored desk of that name, as far as they can be opened.
    pub(super) fn open_named_desk(self: &Rc<Self>, name: &str) {
        self.desk.borrow_mut().is_opening = true;
        let mut notices = Vec::from_iter(self.recover_files(&self.project.workspace(None)));
        let stored = StoredDesk::of_name(&self.project.paths, name).unwrap_or_else(|error| {
            notices.push(Notice::DeskUnreadable(self.describe(&error)));
            None
        });
        let mut stored = stored.unwrap_or_default();
        self.unheard.replace(stored.unheard.drain(..).map(UnheardNotice::of_earlier_process).collect());
        let current = self.reopen_desk(stored, &mut notices).unwrap_or_else(|error| {
            notices.push(Notice::LeftClosed(self.describe(&error)));
            self.open_sessions().pop()
        });
        let current = current.unwrap_or_else(|| self.add_fresh(FIRST_NAME));
        for notice in notices {
            self.notify_all(&current, notice);
        }
        let mut desk = self.desk.borrow_mut();
        desk.last_current = Some(current);
        desk.is_opening = false;
    }

    /// `model` is the one that the client's command line names.
    pub(super) fn introduce(self: &Rc<Self>, client: &Client, session: &Rc<OpenSession>, model: Option<ModelName>) {
        if let Some(model) = model.filter(|model| session.read(|session| session.settings().model != *model)) {
            self.keep_on_opening(session, Update::step("-m", vec![Change::Model(model.clone())]));
            self.tell(client, session, None, Notice::ModelOverridden(model));
        }
        for notice in self.introduction(session) {
            self.tell(client, session, None, notice);
        }
        if client.abilities.is_person && session.read(|stored| self.is_model_unchosen(&stored.settings().model)) {
            self.greet_without_model(client, session);
        } else if client.abilities.is_person {
            self.load_model_ahead(session);
        }
    }

    pub(super) fn open_named(self: &Rc<Self>, name: &str) -> Result<Option<Rc<OpenSession>>> {
        self.check_name(name)?;
        let stored = self.library.sessions(false)?;
        let found = stored.iter().find(|session| session.name == name && !session.is_child);
        found.map(|session| self.open_stored(&session.id)).transpose()
    }

    /// What the user did not choose but will be affected by.
    fn introduction(&self, session: &OpenSession) -> Vec<Notice> {
        let mut notices = Vec::new();
        let model = session.read(|session| session.settings().model.clone());
        if let Some(variable) = self.model_chosen_by.clone().filter(|_| model == self.default_model()) {
            notices.push(Notice::ModelChosenByKey { model, variable });
        }
        let found = session.project.instructions();
        if !found.files.is_empty() {
            notices.push(Notice::Instructions(found.files.iter().map(|path| path.display().to_string()).collect()));
        }
        if !found.skills.is_empty() {
            notices.push(Notice::SkillsFound(found.skills.len()));
        }
        notices.extend(found.problems.iter().cloned().map(Notice::Remark));
        notices
    }

    /// The journals are what matters: without the desk, the last used one opens.
    fn reopen_last(self: &Rc<Self>, notices: &mut Vec<Notice>) -> Result<Option<Rc<OpenSession>>> {
        if self.desk_use != DeskUse::Ignore {
            match StoredDesk::last(&self.project.paths) {
                Ok(Some(desk)) => {
                    self.desk_file.borrow_mut().id = Some(desk.name.clone());
                    if let Some(current) = self.reopen_desk(desk, notices)? {
                        return Ok(Some(current));
                    }
                }
                Ok(None) => {}
                Err(error) => notices.push(Notice::DeskUnreadable(self.describe(&error))),
            }
        }
        let Some(id) = self.library.last_used() else {
            notices.push(Notice::NothingToContinue);
            return Ok(None);
        };
        self.open_stored(&id).map(Some)
    }

    /// One session that cannot be opened does not keep the others shut. If it is the current one, that is an error.
    fn reopen_desk(
        self: &Rc<Self>,
        mut desk: StoredDesk,
        notices: &mut Vec<Notice>,
    ) -> Result<Option<Rc<OpenSession>>> {
        let mut current = Ok(None);
        for header in desk.sessions {
            let is_current = header.id == desk.current;
            let unseen = desk.unseen.remove(&header.id).filter(|_| self.own_name().is_some());
            let opened = if self.project.paths.journal(&header.id).exists() {
                self.open_stored(&header.id)
            } else if desk.used.contains(&header.id) {
                continue;
            } else {
                // No file locks an unused session's id, and another process may be reopening this desk too.
                let session = self.create(Header { id: journal::new_id(), ..header }, None);
                self.add(&session);
                Ok(session)
            };
            if let (Ok(session), Some(unseen)) = (&opened, unseen) {
                session.activity_at_rest.set(if unseen.failure.is_some() { Activity::Failed } else { Activity::Done });
                session.unseen.replace(Some(unseen));
            }
            match opened {
                Ok(session) if is_current => current = Ok(Some(session)),
                Ok(_) => {}
                Err(error) if is_current => current = Err(error),
                Err(error) => notices.push(Notice::LeftClosed(self.describe(&error))),
            }
        }
        Ok(current?.or_else(|| self.open_sessions().pop()))
    }

    pub(super) fn open_stored(self: &Rc<Self>, id: &str) -> Result<Rc<OpenSession>> {
        if let Some(session) = self.find_open(id) {
            return Ok(session);
        }
        let session = self.load_stored(id)?;
        // The untouched session that every start opens gives way to a stored one of its name.
        let name = session.name();
        let untouched = self.find_open(&name).filter(|open| !open.is_used.get() && open.name() == name);
        self.add(&session);
        if let Some(untouched) = untouched {
            self.remove(&untouched, Some(session.clone()));
            self.give_free_name(&session);
        }
        Ok(session)
    }

    /// Opens a stored session without putting it on the desk.
    pub(super) fn load_stored(self: &Rc<Self>, id: &str) -> Result<Rc<OpenSession>> {
        if let Some(session) = self.loaded_sessions().into_iter().find(|session| *session.id == *id) {
            return Ok(session);
        }
        let path = self.project.paths.journal(id);
        let session = if self.options.no_save {
            OpenSession::new(journal::read(&path)?, Journal::default(), self.project.clone())
        } else {
            self.open_journal(id, &path)?
        };
        self.close_unfinished_calls(&session);
        if let joined @ 1.. = self.join_all_waiting(&session) {
            self.notify_all(&session, Notice::Joined(joined));
        }
        self.desk.borrow_mut().visited.push(Rc::downgrade(&session));
        Ok(session)
    }

    fn open_journal(self: &Rc<Self>, id: &str, path: &Path) -> Result<Rc<OpenSession>> {
        let fallback = Header { id: id.into(), ..self.new_header(FIRST_NAME, self.default_model()) };
        let opened = match Journal::open(path, fallback) {
            Err(error) if error.is::<HeldElsewhere>() => return Err(Problem::HeldElsewhere { id: id.into() }.into()),
            opened => opened?,
        };
        let session = OpenSession::new(opened.session, opened.journal, self.project.clone());
        if let Some(torn) = opened.torn {
            let kept_in = torn.display().to_string();
            self.notify_all(&session, Notice::TornRecord { session: session.name(), kept_in });
        }
        // That of a worktree is found only now.
        if let Some(notice) = self.recover_files(&session.workspace()) {
            self.notify_all(&session, notice);
        }
        self.store_unfinished_replies(&session, path);
        Ok(session)
    }

    fn store_unfinished_replies(self: &Rc<Self>, session: &Rc<OpenSession>, path: &Path) {
        let replies = unfinished::read(path);
        if replies.is_empty() {
            return;
        }
        for reply in replies {
            if let Some(record) = session.read(|session| reply.as_cut_off(session)) {
                self.notify_all(
                    session,
                    Notice::ReplyRecovered { session: session.name(), frame: session.place_of(reply.origin.frame) },
                );
                self.keep_on_opening(session, Update { label: None, frame: record.frame, changes: record.changes });
            }
        }
        session.has_reply_file.set(true);
        let core = self.clone();
        let session = session.clone();
        tokio::task::spawn_local(async move {
            if core.synced(&session).await.is_ok() {
                session.remove_reply_file_if_stored();
            }
        });
    }

    /// A call without a result may or may not have run, so it is never run again.
    fn close_unfinished_calls(self: &Rc<Self>, session: &Rc<OpenSession>) {
        for frame in session.read(Session::frames_with_open_calls) {
            let chain = session.read(|session| {
                let mut chain = session.tree.chain(session.frame(frame).head);
                for call in session.unfinished_calls(session.frame(frame)) {
                    chain.say(frame, Message::from(call.answer(Outcome::Unknown, OUTCOME_UNKNOWN)));
                }
                chain
            });
            if !chain.changes.is_empty() {
                self.notify_all(session, Notice::CallsUnfinished(chain.changes.len()));
                self.keep_on_opening(session, Update::of(chain.finish()).in_frame(frame));
            }
        }
    }

    /// A disk that takes no writes does not keep a session from being read.
    fn keep_on_opening(self: &Rc<Self>, session: &Rc<OpenSession>, update: Update) {
        if let Err(error) = self.keep(session, update) {
            self.notify_all(session, Notice::Problem(self.describe(&error)));
        }
    }
}

impl OpenSession {
    /// Shows where a stored session stands: what was `missed`, or else its last exchange.
    pub(super) fn greeting(&self, missed: Option<EventKind>) -> Vec<EventKind> {
        let mut events = vec![Notice::Resumed(self.position()).into()];
        events.extend(missed.map_or_else(|| self.tail(1), |missed| vec![missed]));
        if self.read(Session::is_unanswered) {
            events.push(Notice::Unanswered.into());
        }
        events.extend(self.queue_notice().map(Into::into));
        events
    }
}
