//! One line at work for one client, and what every command can do.
//!
//! A line is a task. It reads its session directly, and has the loop make each change through [`Run::with`].
//! It can be stopped, or passed by a later request, only where it says that it waits.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::engine::desk::events::OwnEvent;
use crate::engine::desk::questions::Asker;
use crate::engine::desk::{copies, desk_file, events, questions, queue, saving, sessions};
use crate::engine::schedule::Phase;
use crate::engine::services::Services;
use crate::engine::setup;
use crate::engine::state::client::ActiveCommand;
use crate::engine::state::engine_state::{Handle, State};
use crate::engine::state::job::{JobKind, JobTicket, Listener};
use crate::engine::state::view::{ClientRef, SessionRef};
use crate::engine::state::writer::Update;
use crate::engine::turn::job::Job;
use crate::engine::turn::send::Prompt;
use crate::engine::turn::{lifecycle, send};
use crate::protocol::{Answer, Attachment, EventKind, Failed, Finished, Notice, Output, Problem, Screen, Topic};
use crate::provider::Model;
use crate::session::{Change, ModelName, Part, Session, Settings, Stop};
use crate::store::Library;
use crate::tool::Workspace;

#[derive(Clone)]
pub struct Run {
    pub handle: Handle,
    pub services: Rc<Services>,
    pub client: ClientRef,
    /// Its key among the commands under way.
    pub id: u64,
    pub stop: CancellationToken,
    pub progress: Rc<RefCell<RunProgress>>,
    /// Where the rest of the line, and the next line, belong.
    session: Rc<RefCell<SessionRef>>,
}

#[derive(Default)]
pub struct RunProgress {
    /// Those that it has been in or sent a message to since it last said anything, besides its present one.
    touched: Vec<SessionRef>,
    /// They say that things are done, so they wait until those are on disk.
    undelivered: Vec<OwnEvent>,
    /// The same, for the other terminals that are in a session which it has changed.
    pub for_others: Vec<(ClientRef, OwnEvent)>,
    /// The jobs that it has started wait for those too.
    holds: Vec<DropGuard>,
    pub outputs: Vec<Arc<Output>>,
    pub ticket: Option<JobTicket>,
    /// That job is in another session, and the next line need not wait for it.
    pub is_elsewhere: bool,
    pub has_quit: bool,
    /// The words after each `@` that a person typed in the line, until its message takes them.
    pub mentions: Vec<String>,
    pub mentioned: Vec<Attachment>,
}

impl Run {
    pub fn begin(state: &mut State, client: &ClientRef, session: &SessionRef, holds_up_requests: bool) -> Self {
        let (id, stop) = (state.next_key(), CancellationToken::new());
        let command =
            ActiveCommand { client: client.clone(), phase: Phase::Working, holds_up_requests, stop: stop.clone() };
        state.commands.insert(id, command);
        Self {
            handle: state.handle.clone(),
            services: state.services.clone(),
            client: client.clone(),
            id,
            stop,
            progress: Rc::default(),
            session: Rc::new(session.clone().into()),
        }
    }

    /// Ends the command, with this as its last act.
    pub fn end(self, last: impl FnOnce(&mut State, &Run) + 'static) {
        self.handle.clone().post(move |state| {
            state.commands.remove(&self.id);
            last(state, &self);
        });
    }

    pub async fn with<T: 'static>(&self, work: impl FnOnce(&mut State, &Run) -> T + 'static) -> T {
        let run = self.clone();
        self.handle.call(move |state| work(state, &run)).await
    }

    /// For what may take long. Whatever the line has done by then stays done if it is stopped.
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Result<T>> {
        // Each wrapper holds a copy of its future, and unboxed these add up to hundreds of kilobytes of stack.
        let work = Box::pin(self.stop.run_until_cancelled(work));
        async { Ok(self.in_phase(Phase::Waiting, work).await.ok_or(Problem::Interrupted)?) }
    }

    pub async fn in_phase<T>(&self, phase: Phase, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        if let Some(result) = (&mut work).now_or_never() {
            return result;
        }
        self.set_phase(phase);
        let result = work.await;
        self.set_phase(Phase::Working);
        result
    }

    fn set_phase(&self, phase: Phase) {
        let id = self.id;
        self.handle.post(move |state| _ = state.commands.entry(id).and_modify(|command| command.phase = phase));
    }

    /// Waits in that phase only if it does not hold already.
    pub async fn until(&self, phase: Phase, holds: impl Fn(&State) -> bool + Clone + 'static) -> Result<()> {
        let holds_now = holds.clone();
        if self.handle.call(move |state| holds_now(state)).await {
            return Ok(());
        }
        let held = self.in_phase(phase, self.stop.run_until_cancelled(self.handle.until(holds)));
        Ok(held.await.ok_or(Problem::Interrupted)?)
    }

    pub fn asker(&self) -> Asker {
        Asker {
            handle: self.handle.clone(),
            services: self.services.clone(),
            session: self.session(),
            turn: None,
            attempt: None,
        }
    }

    pub async fn can_answer(&self) -> bool {
        self.with(|state, run| state[&run.client].can_answer).await
    }

    /// `None` if this client answers no questions.
    pub async fn ask(&self, topic: Topic) -> Result<Option<Answer>> {
        if self.can_answer().await { self.wait(self.asker().ask(topic)).await } else { Ok(None) }
    }

    pub async fn with_library<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.wait(self.services.with_library(work)).await?
    }

    /// Returns how it ended, if the last line started a turn here.
    pub async fn wait_for_turn(&self) -> Result<Option<Stop>> {
        let is_elsewhere = std::mem::take(&mut self.progress.borrow_mut().is_elsewhere);
        let Some(ticket) = self.progress.borrow_mut().ticket.take() else { return Ok(None) };
        self.deliver().await?;
        if is_elsewhere {
            return Ok(None);
        }
        Ok(Some(self.wait(ticket.finished()).await??.stop))
    }

    /// Waits until what has been done is on disk, and then says it.
    pub async fn deliver(&self) -> Result<()> {
        let mut touched = std::mem::take(&mut self.progress.borrow_mut().touched);
        touched.push(self.session());
        touched.dedup();
        for session in &touched {
            saving::synced(&self.handle, session).await?;
        }
        desk_file::stored(&self.handle).await;
        self.with(move |state, run| {
            let progress = &mut *run.progress.borrow_mut();
            // First, so that a job shows its prompt before the line goes on.
            progress.holds.clear();
            events::tell_each(state, &run.client, progress.undelivered.drain(..));
            for (other, event) in progress.for_others.drain(..) {
                events::tell_each(state, &other, [event]);
            }
            for session in &touched {
                questions::announce_view(state, session);
            }
        })
        .await;
        Ok(())
    }

    /// After a failed sync, the line says nothing but that, and no message of it goes out by itself.
    pub fn withdraw(&self, state: &mut State, error: anyhow::Error) -> anyhow::Error {
        questions::announce_view(state, &self.session());
        let progress = &mut *self.progress.borrow_mut();
        progress.holds.clear();
        let mut has_queued = false;
        for (session, _, kind) in progress.undelivered.drain(..) {
            match kind {
                EventKind::Switched => events::tell(state, &self.client, &session, kind),
                EventKind::Queued(_) => {
                    has_queued = true;
                    queue::hold(state, &session, session.top_frame());
                }
                _ => {}
            }
        }
        if progress.ticket.is_none() || has_queued {
            return error;
        }
        // The job that it started has met the same failure, and reports it.
        Failed::before_any_request(self.services.describe(&error)).into()
    }

    pub fn session(&self) -> SessionRef {
        self.session.borrow().clone()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        self.session().read(look)
    }

    /// That of the top frame, which may be a private copy.
    pub async fn workspace(&self) -> Result<Workspace> {
        Ok(self.wait(copies::recorder_of(&self.asker(), self.session().top_frame())).await??.workspace)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.session().settings()
    }

    pub fn settings_with(&self, model: Option<&ModelName>) -> Settings {
        let own = self.settings();
        Settings { model: model.unwrap_or(&own.model).clone(), ..(*own).clone() }
    }

    pub fn model(&self) -> Result<Model> {
        Model::new(&self.settings().model, &self.services.config())
    }

    /// The client gets it with the next `deliver`.
    pub fn tell(&self, kind: impl Into<EventKind>) {
        let event = (self.session(), None, kind.into());
        self.progress.borrow_mut().undelivered.push(event);
    }

    pub fn notify(&self, notice: impl Into<Notice>) {
        self.tell(notice.into());
    }

    pub fn tell_each(&self, kinds: impl IntoIterator<Item = impl Into<EventKind>>) {
        for kind in kinds {
            self.tell(kind);
        }
    }

    /// For what claims nothing of the disk.
    pub fn tell_at_once(&self, kind: EventKind) {
        let (client, session) = (self.client.clone(), self.session());
        self.handle.post(move |state| events::tell(state, &client, &session, kind));
    }

    pub fn print(&self, output: impl Into<Output>) {
        let output = Arc::new(output.into());
        self.progress.borrow_mut().outputs.push(output.clone());
        self.tell(EventKind::Output(output));
    }

    pub fn warn_of_obstacles(&self) {
        self.tell_each(setup::obstacles_to_next_turn(&self.services, &self.session()));
    }

    pub fn has_screen(&self) -> bool {
        self.client.abilities.has_screen
    }

    pub fn open_screen(&self, screen: Screen) {
        self.tell(EventKind::Screen(screen));
    }

    pub fn go_on_in(&self, session: &SessionRef) {
        self.progress.borrow_mut().touched.push(self.session.replace(session.clone()));
    }

    pub fn go_to(&self, state: &mut State, session: &SessionRef) {
        self.go_on_in(session);
        let undelivered = &mut self.progress.borrow_mut().undelivered;
        undelivered.extend(sessions::go_to(state, &self.client, session));
        // The prompt offers the answers at once, so the question cannot wait.
        if questions::in_view(state, session).is_some() {
            events::tell_each(state, &self.client, undelivered.drain(..));
        }
    }

    /// Commits changes to the top frame, as one step that `/undo` takes back.
    pub fn change(&self, state: &mut State, label: &str, changes: Vec<Change>) -> Result<()> {
        let session = self.session();
        state[&session].ensure_top_is_idle()?;
        if changes.is_empty() { Ok(()) } else { saving::commit(state, &session, Update::step(label, changes)) }
    }

    pub fn change_settings(&self, state: &mut State, label: &str, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        state[&self.session()].ensure_top_is_idle()?;
        self.change_settings_of_next_turn(state, label, edit)
    }

    /// A turn that is under way goes on with the settings that it began with.
    pub fn change_settings_of_next_turn(
        &self,
        state: &mut State,
        label: &str,
        edit: impl FnOnce(&mut Settings),
    ) -> Result<()> {
        let before = self.settings();
        let mut after = (*before).clone();
        edit(&mut after);
        let changes = before.changes_to(&after);
        if changes.is_empty() { Ok(()) } else { saving::commit(state, &self.session(), Update::step(label, changes)) }
    }

    /// Returns whether it was queued.
    pub fn send(&self, state: &mut State, session: &SessionRef, text: String, attachments: Vec<Part>) -> Result<bool> {
        let prompt = Prompt { text: text.clone(), attachments, schema: None };
        let (ticket, is_queued) = send::send(state, &self.client, session, prompt)?;
        self.set_ticket(ticket);
        let progress = &mut *self.progress.borrow_mut();
        progress.touched.push(session.clone());
        progress.undelivered.extend(is_queued.then(|| (session.clone(), None, EventKind::Queued(text))));
        Ok(is_queued)
    }

    pub fn set_ticket(&self, mut ticket: JobTicket) {
        let progress = &mut *self.progress.borrow_mut();
        progress.is_elsewhere = false;
        progress.holds.extend(ticket.hold.take());
        progress.ticket = Some(ticket);
    }

    /// For a job that the line is about to start.
    pub fn listener(&self) -> Listener {
        let (listener, ticket) = JobTicket::new(&self.client, &self.session());
        self.set_ticket(ticket);
        listener
    }

    pub fn start(
        &self,
        state: &mut State,
        kind: JobKind,
        work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static,
    ) -> Result<()> {
        let session = self.session();
        state[&session].ensure_top_is_idle()?;
        lifecycle::start_job(state, &session, session.top_frame(), kind, self.listener(), work);
        Ok(())
    }
}
