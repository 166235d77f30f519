//! One line at work for one client, and what every command can do.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use crate::command::{self, Command, Input, MacroCall};
use crate::engine::client::Client;
use crate::engine::core::Core;
use crate::engine::desk::OwnEvent;
use crate::engine::job::{Job, JobTicket, catching_panic};
use crate::engine::open_session::{OpenSession, Update};
use crate::engine::queue::Prompt;
use crate::protocol::{Attachment, During, EventKind, Failed, Finished, Notice, Output, Problem, Screen};
use crate::provider;
use crate::session::{Change, ModelName, Part, Session, Settings, Stop};

/// What a line gave at once, and the work that it started.
pub struct Executed {
    /// Where the next line belongs.
    pub session: Rc<OpenSession>,
    pub outputs: Vec<Arc<Output>>,
    pub ticket: Option<JobTicket>,
    /// The work is in another session, and the next line need not wait for it.
    pub is_elsewhere: bool,
}

pub(super) struct CommandRun {
    pub core: Rc<Core>,
    pub client: Rc<Client>,
    session: RefCell<Rc<OpenSession>>,
    /// Each session that the line has been in or has sent to.
    touched: RefCell<Vec<Rc<OpenSession>>>,
    /// They say that things are done, so they wait until those are on disk.
    undelivered: RefCell<Vec<OwnEvent>>,
    /// The same, for the other terminals that are in a session which it has changed.
    pub(super) for_others: RefCell<Vec<(Rc<Client>, OwnEvent)>>,
    pub(super) outputs: RefCell<Vec<Arc<Output>>>,
    ticket: RefCell<Option<JobTicket>>,
    is_elsewhere: Cell<bool>,
    has_quit: Cell<bool>,
    is_unstoppable: Cell<bool>,
    /// The words after each `@` that a person typed in the line, until its message takes them.
    pub(super) mentions: RefCell<Vec<String>>,
    pub(super) mentioned: RefCell<Vec<Attachment>>,
}

impl Core {
    pub(in crate::engine) async fn execute(
        self: &Rc<Self>,
        client: &Rc<Client>,
        session: &Rc<OpenSession>,
        input: Input,
        mentions: &[String],
        stop: &CancellationToken,
    ) -> Result<Executed> {
        // A job that has been interrupted ends with a sync. This line came after the interruption.
        self.until(|| session.job_in_view().is_none_or(|job| !job.cancel.is_cancelled())).await;
        let run = CommandRun {
            core: self.clone(),
            client: client.clone(),
            session: session.clone().into(),
            touched: vec![session.clone()].into(),
            undelivered: RefCell::default(),
            for_others: RefCell::default(),
            outputs: RefCell::default(),
            ticket: RefCell::default(),
            is_elsewhere: false.into(),
            has_quit: false.into(),
            is_unstoppable: false.into(),
            mentions: mentions.to_vec().into(),
            mentioned: RefCell::default(),
        };
        let result = run.carry_out_until(stop, input).await;
        if let Err(error) = run.deliver().await {
            self.announce_view(&run.session());
            return Err(run.withdraw(error));
        }
        result?;
        Ok(Executed {
            session: run.session(),
            outputs: run.outputs.take(),
            ticket: run.ticket.take(),
            is_elsewhere: run.is_elsewhere.get(),
        })
    }
}

impl CommandRun {
    /// Only a line that has to wait can be stopped. Whatever it has done by then stays done.
    async fn carry_out_until(&self, stop: &CancellationToken, input: Input) -> Result<()> {
        let mut work = Box::pin(catching_panic(self.carry_out(input)));
        if let Some(result) = (&mut work).now_or_never() {
            return result;
        }
        self.client.slow_commands.send_modify(|count| *count += 1);
        let stopped = async {
            stop.cancelled().await;
            self.core.until(|| !self.is_unstoppable.get()).await;
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            () = stopped => Err(Problem::Interrupted.into()),
        };
        self.client.slow_commands.send_modify(|count| *count -= 1);
        result
    }

    /// Esc and the way out wait for `work`, so that its outcome is whole and can be reported.
    pub async fn unstoppable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        ensure!(!self.core.is_shutting_down.get(), Problem::Leaving);
        self.is_unstoppable.set(true);
        self.core.unstoppable_commands.update(|count| count + 1);
        let result = catching_panic(work).await;
        self.core.unstoppable_commands.update(|count| count - 1);
        self.is_unstoppable.set(false);
        self.core.state_changed.notify_waiters();
        result
    }

    /// After a failed sync, the line says nothing but that, and no message of it goes out by itself.
    fn withdraw(&self, error: anyhow::Error) -> anyhow::Error {
        let mut has_queued = false;
        for (session, turn, kind) in self.undelivered.take() {
            match kind {
                EventKind::Switched => self.core.tell(&self.client, &session, turn, kind),
                EventKind::Queued(_) => {
                    has_queued = true;
                    self.core.hold_queue(&session, session.top_frame());
                }
                _ => {}
            }
        }
        if self.ticket.borrow().is_none() || has_queued {
            return error;
        }
        // The job that it started has met the same failure, and reports it.
        Failed::before_any_request(self.core.describe(&error)).into()
    }

    /// Boxed, because a macro and the queue hold lines in turn.
    pub fn carry_out(&self, input: Input) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async {
            if !input.has_message() {
                self.warn_of_unused_mentions();
            }
            match input {
                Input::Nothing => {}
                Input::Message(text) => {
                    let files = self.mentioned_files(&text, &self.settings()).await?;
                    self.send_with(&self.session(), &text, files)?;
                }
                Input::Shell { command, attaches } => self.run_shell(&command, attaches).await?,
                Input::Start(start) => self.start_as_asked(*start).await?,
                Input::Macro(call) => self.run_macro(&call).await?,
                Input::Command(command) => {
                    let (before, config_before) = (self.settings(), self.core.config());
                    let result = self.dispatch_in_sight_of_others(command).await;
                    self.core.stop_unused_servers();
                    if self.client.abilities.is_person && self.settings().model != before.model {
                        self.core.load_model_ahead(&self.session());
                    }
                    result?;
                    if self.settings() != before || !std::ptr::eq(&*self.core.config(), &*config_before) {
                        self.warn_of_cache_loss();
                    }
                }
            }
            self.name_mentioned_files().await
        })
    }

    pub(super) async fn dispatch(&self, command: Command) -> Result<()> {
        match command {
            Command::Help(topic) => {
                self.print(Output::Help(command::help(topic.as_deref(), &self.core.config().macros)?))
            }
            Command::Config(command) => self.configure(command)?,
            Command::Quit => self.quit().await?,
            Command::Answer(words) => self.answer(words)?,
            Command::Desk(command) => self.desk(command).await?,
            Command::Stack(command) => self.stack(command).await?,
            Command::Chat(command) => self.chat(command).await?,
            Command::Attach(command) => self.attachments(command).await?,
            Command::History(command) => self.history(command).await?,
            Command::Library(command) => self.library(command).await?,
            Command::Tools(command) => self.tools(command).await?,
            Command::Queue(command) => self.queue(command).await?,
            Command::Parallel(command) => self.parallel(command).await?,
        }
        Ok(())
    }

    async fn quit(&self) -> Result<()> {
        self.deliver().await.ok();
        if self.core.may_quit(&self.client).await {
            self.client.is_leaving.set(true);
            self.has_quit.set(true);
            self.tell(EventKind::Leaving);
        } else {
            self.tell(Notice::StillHere);
        }
        Ok(())
    }

    async fn run_macro(&self, call: &MacroCall) -> Result<()> {
        let steps = self.core.expand_macro(call)?;
        if !steps
            .iter()
            .find(|(_, _, input)| *input != Input::Nothing)
            .is_some_and(|(_, _, input)| input.starts_digression())
        {
            self.session().ensure_top_is_idle()?;
        }
        for (name, step, input) in steps {
            let place = During::MacroStep { name: name.clone(), step };
            self.carry_out(input).await.context(place.clone())?;
            let stop = self.wait_for_turn().await.inspect_err(|_| self.tell(Notice::MacroStopped { name, step }))?;
            if stop == Some(Stop::Interrupted) {
                return Err(Problem::Interrupted).context(place);
            }
            if self.has_quit.get() || self.core.ends_with(&self.client) {
                break;
            }
        }
        Ok(())
    }

    /// Returns how it ended, if the last line started a turn here.
    pub async fn wait_for_turn(&self) -> Result<Option<Stop>> {
        let is_elsewhere = self.is_elsewhere.take();
        let Some(ticket) = self.ticket.take().filter(|_| !is_elsewhere) else { return Ok(None) };
        self.deliver().await?;
        Ok(Some(ticket.finished().await?.stop))
    }

    /// Waits until what has been done is on disk, and then says it.
    pub async fn deliver(&self) -> Result<()> {
        let touched = self.touched.borrow().clone();
        for session in &touched {
            self.core.synced(session).await?;
        }
        self.core.desk_stored().await;
        self.core.tell_all_of(&self.client, self.undelivered.take());
        for (other, event) in self.for_others.take() {
            self.core.tell_all_of(&other, vec![event]);
        }
        for session in &touched {
            self.core.announce_view(session);
        }
        Ok(())
    }

    pub fn session(&self) -> Rc<OpenSession> {
        self.session.borrow().clone()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        self.session.borrow().read(look)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.read(|session| session.top().settings.clone())
    }

    pub fn settings_with(&self, model: Option<&ModelName>) -> Settings {
        let own = self.settings();
        Settings { model: model.unwrap_or(&own.model).clone(), ..(*own).clone() }
    }

    /// The client gets it with the next `deliver`.
    pub fn tell(&self, kind: impl Into<EventKind>) {
        self.undelivered.borrow_mut().push((self.session(), None, kind.into()));
    }

    pub fn tell_each(&self, kinds: impl IntoIterator<Item = impl Into<EventKind>>) {
        for kind in kinds {
            self.tell(kind);
        }
    }

    pub fn print(&self, output: Output) {
        let output = Arc::new(output);
        self.outputs.borrow_mut().push(output.clone());
        self.tell(EventKind::Output(output));
    }

    pub fn warn_of_obstacles(&self) {
        self.tell_each(self.core.obstacles_to_next_turn(&self.session()));
    }

    /// The rest of the line, and the next line, are for `session`.
    pub fn go_on_in(&self, session: &Rc<OpenSession>) {
        self.touched.borrow_mut().push(session.clone());
        self.session.replace(session.clone());
    }

    pub fn go_to(&self, session: &Rc<OpenSession>) {
        self.go_on_in(session);
        let events = self.core.go_to(&self.client, session);
        self.undelivered.borrow_mut().extend(events);
        // The prompt offers the answers at once, so the question cannot wait.
        if self.core.open_question(session).is_some() {
            self.core.tell_all_of(&self.client, self.undelivered.take());
        }
    }

    pub fn has_screen(&self) -> bool {
        self.client.abilities.has_screen
    }

    pub fn open_screen(&self, screen: Screen) {
        self.tell(EventKind::Screen(screen));
    }

    /// Commits changes to the top frame, as one step that `/undo` takes back.
    pub fn change(&self, label: &str, changes: Vec<Change>) -> Result<()> {
        let session = self.session();
        session.ensure_top_is_idle()?;
        if changes.is_empty() { Ok(()) } else { self.core.commit(&session, Update::step(label, changes)) }
    }

    pub fn change_settings(&self, label: &str, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        self.session().ensure_top_is_idle()?;
        self.change_settings_of_next_turn(label, edit)
    }

    /// A turn that is under way goes on with the settings that it began with.
    pub fn change_settings_of_next_turn(&self, label: &str, edit: impl FnOnce(&mut Settings)) -> Result<()> {
        let before = self.settings();
        let mut after = (*before).clone();
        edit(&mut after);
        let changes = before.changes_to(&after);
        if changes.is_empty() { Ok(()) } else { self.core.commit(&self.session(), Update::step(label, changes)) }
    }

    pub fn send(&self, text: &str) -> Result<()> {
        self.send_with(&self.session(), text, Vec::new()).map(drop)
    }

    /// Returns whether it was queued.
    pub fn send_with(&self, session: &Rc<OpenSession>, text: &str, attachments: Vec<Part>) -> Result<bool> {
        let sent = self.core.send(session, Prompt { text, attachments, schema: None })?;
        self.touched.borrow_mut().push(session.clone());
        if sent.is_queued {
            self.undelivered.borrow_mut().push((session.clone(), None, EventKind::Queued(text.into())));
        }
        self.set_ticket(sent.ticket);
        Ok(sent.is_queued)
    }

    pub fn set_ticket(&self, ticket: JobTicket) {
        self.is_elsewhere.set(false);
        self.client.add_own_turn(&ticket);
        self.ticket.replace(Some(ticket));
    }

    pub fn leave_turn_in_background(&self) {
        self.is_elsewhere.set(true);
    }

    pub fn start(&self, work: impl AsyncFnOnce(Job) -> Result<Finished> + 'static) -> Result<()> {
        let session = self.session();
        session.ensure_top_is_idle()?;
        self.set_ticket(self.core.start_job(&session, session.top_frame(), work));
        Ok(())
    }

    pub fn model_name(&self, typed: &str) -> Result<ModelName> {
        provider::model_name(typed, &self.core.config())
    }
}
