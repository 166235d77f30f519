//! The REPL. The main thread renders; the editor's thread reads keys and paints.

mod display;
mod drafts;
mod editor;
mod helper;
mod history;
mod keys;
mod painter;
mod pastes;
mod shared;
mod sigils;
mod status;
mod window;

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use self::display::Display;
use self::drafts::Drafts;
use self::editor::{Editor, Recall};
use self::shared::{EditorMessage, EditorTurn, Questions, SharedState};
use super::exit::{CtrlC, Exit, LAST_WAIT, farewell};
use super::launch::Launch;
use super::page::Stream;
use super::terminal::{self, RawModeGuard, Terminal};
use super::{live, screen};
use crate::command::{Command, ConfigCommand, History, Input};
use crate::protocol::{ClientAbilities, Connection, LinkHealth, Request, Response, Screen, Target};
use crate::render::{self, DIM};
use crate::session::Sigils;

/// Deltas closer together than this share a frame.
const FRAME: Duration = Duration::from_millis(2);
/// How long a line may keep the prompt away.
const PATIENCE: Duration = Duration::from_millis(10);
/// No key is taken meanwhile, and the link to a desk may have died unnoticed.
const TIME_TO_COMPLETE: Duration = Duration::from_secs(2);
const GREETING: &str =
    concat!("digress ", env!("CARGO_PKG_VERSION"), " · /push to digress, /pop to come back, /help for the rest");
const QUIT: Input = Input::Command(Command::Quit);
const ABILITIES: ClientAbilities = ClientAbilities {
    can_answer: true,
    is_person: true,
    has_screen: true,
    follows_desk: true,
    keeps_to_own_turns: false,
    wants_changes: false,
};

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && live::look(io::stdout()).is_some()
}

struct Repl {
    connection: Connection,
    display: Rc<Display>,
    shared: Arc<SharedState>,
    messages: UnboundedReceiver<EditorMessage>,
    terminal: Terminal,
    /// Ctrl-D is being carried out.
    is_asking_to_quit: Rc<Cell<bool>>,
    is_quitting: bool,
    /// What the command line asked for has failed. A prompt would lack it, such as an agent's rules.
    has_failed_to_start: Rc<Cell<bool>>,
    drafts: Drafts,
}

pub async fn main(mut launch: Launch, opens_picker: bool) -> Result<u8> {
    let terminal = Terminal::take()?;
    let _raw_mode = RawModeGuard(terminal.clone());
    let look = live::look(io::stdout()).context("the REPL needs a terminal")?;
    // Before the editor starts, which puts back whatever handler it finds.
    let mut exit = Exit::listen(CtrlC::StopsTheReply)?;
    let continued = signal(SignalKind::from_raw(Signal::SIGCONT as i32))?;
    let shared = Arc::<SharedState>::default();
    let (sender, messages) = unbounded_channel();
    let recall =
        launch.recall.take().map_or_else(|| Recall::Stored(launch.paths.clone()), |typed| Recall::Given(typed.into()));
    Editor { shared: shared.clone(), messages: sender, terminal: terminal.clone(), recall, look }.spawn();

    let display = Rc::new(Display::new(look, shared.clone()));
    display.with_page(|page| page.line(Stream::Err, DIM, GREETING));
    display.screen.replace(opens_picker.then_some(Screen::Picker));
    let listener = display.clone();
    let first_input = launch.first_input.take();
    let connection = launch.start(ABILITIES, move |event| listener.take(event)).await?;

    tokio::task::spawn_local(retake_terminal(continued, terminal.clone(), shared.clone()));
    let mut repl = Repl {
        connection: connection.clone(),
        display,
        shared,
        messages,
        terminal,
        is_asking_to_quit: Rc::default(),
        is_quitting: false,
        has_failed_to_start: Rc::default(),
        drafts: Drafts::default(),
    };
    let ended = exit.after(&connection, repl.serve(first_input)).await;
    if let Some(text) = farewell(&connection).filter(|_| ended.saved.is_ok()) {
        repl.display.with_page(|page| page.prose(Stream::Err, DIM, &text));
    }
    // A search or a dead terminal can hold the editor up.
    timeout(LAST_WAIT, repl.take_terminal_from_editor()).await.ok();
    terminal::write(&repl.display.window.borrow_mut().restore_title());
    ended.saved.map(|()| ended.code)
}

/// After a stop that came from outside, the shell has put the terminal into its own mode and written on it.
async fn retake_terminal(mut continued: tokio::signal::unix::Signal, terminal: Terminal, shared: Arc<SharedState>) {
    while continued.recv().await.is_some() {
        if terminal.retake() {
            shared.update(|state| {
                state.was_cleared = true;
                state.must_restart_line = true;
            });
        }
    }
}

impl Repl {
    /// Returns the exit code.
    async fn serve(&mut self, first_input: Option<Input>) -> u8 {
        if let Some(input) = first_input {
            let has_failed = self.has_failed_to_start.clone();
            self.execute(input, move |_| has_failed.set(true)).await;
        }
        let mut turn = Some(EditorTurn::Read);
        while !self.is_quitting && !self.has_failed_to_start.get() && !self.connection.is_leaving() {
            if let Some(screen) = self.display.screen.take() {
                self.use_screen(screen).await;
                turn = Some(EditorTurn::Read);
                continue;
            }
            if let Some(text) = self.display.to_page.take() {
                self.take_terminal_from_editor().await;
                if let Err(error) = screen::pager::show(text, &self.terminal).await {
                    self.display.with_page(|page| page.error(&render::describe(&error)));
                }
                turn = Some(EditorTurn::Read);
                continue;
            }
            self.drafts.give_back(&self.connection.current(), &self.shared);
            self.display.publish(&self.connection, turn.take());
            if let Some(message) = self.message_or_next_frame().await {
                turn = self.handle(message).await;
            }
        }
        self.has_failed_to_start.get().into()
    }

    /// `None` when it is time to paint.
    async fn message_or_next_frame(&mut self) -> Option<EditorMessage> {
        let next_frame = Instant::now() + FRAME;
        let news = async {
            tokio::select! {
                biased;
                () = self.display.changed.notified() => {}
                () = self.connection.desk_changed() => {}
            }
            if Instant::now() < next_frame {
                tokio::time::sleep_until(next_frame.into()).await;
            }
        };
        tokio::select! {
            biased;
            message = self.messages.recv() => Some(message.unwrap_or(EditorMessage::Ended)),
            () = news => None,
        }
    }

    /// Returns what the editor is to do next, if it waits to be told.
    async fn handle(&mut self, message: EditorMessage) -> Option<EditorTurn> {
        match message {
            EditorMessage::Line { text, sigils, questions } => self.submit(text, sigils, questions).await,
            EditorMessage::Bound(line) => {
                let questions = Questions { in_view: None, ..self.shared.lock().questions.clone() };
                self.submit(line, Sigils::default(), questions).await;
                return None;
            }
            EditorMessage::ExpectMention => {
                self.connection.post(Request::ExpectMention);
                return None;
            }
            EditorMessage::ExpectMessage => {
                self.connection.post(Request::ExpectMessage);
                return None;
            }
            EditorMessage::Digress(draft) => self.digress(draft).await,
            // Started from here, so that the first prompt does not wait for it.
            EditorMessage::Ready(printer) => {
                let shared = self.shared.clone();
                std::thread::spawn(move || editor::wake(&shared, printer));
                return None;
            }
            EditorMessage::Complete(line, reply) => {
                let response = timeout(TIME_TO_COMPLETE, self.connection.request(Request::Complete { line }));
                if let Ok(Ok(Response::Completion(completion))) = response.await {
                    reply.send(completion).ok();
                }
                return None;
            }
            EditorMessage::Interrupt => {
                self.connection.post(Request::Interrupt { target: Target::Current });
                return None;
            }
            EditorMessage::EndOfInput => self.ask_to_quit().await,
            EditorMessage::Ended => self.is_quitting = true,
            EditorMessage::Parked => {}
        }
        // A turn that has just begun gets its prompt into the same frame.
        tokio::task::yield_now().await;
        Some(EditorTurn::Read)
    }

    /// A line is an answer only to the question that was on screen when it was begun.
    async fn submit(&mut self, mut text: String, sigils: Sigils, seen: Questions) {
        let input = self.connection.parse(&text).unwrap_or(Input::Nothing);
        if self.connection.link() != LinkHealth::Sound && input == QUIT {
            self.is_quitting = true;
            return;
        }
        // Even if another client has been quicker, a `y` is no message.
        let answer = match input {
            Input::Command(Command::Answer(Some(words))) => {
                let question = seen.out_of_view.or(seen.in_view);
                let answer = question.and_then(|question| Request::typed_answer(&words, &question));
                if answer.is_none() {
                    // It shows the question, with the answers that it takes.
                    text = "/answer".into();
                }
                answer
            }
            _ => seen.in_view.and_then(|question| Request::typed_answer(&text, &question)),
        };
        let request = match answer {
            Some(answer) => {
                let position = &self.connection.current().position;
                self.display.with_page(|page| page.echo_at(&position.name, position.depth, &text));
                answer
            }
            None if text.trim().is_empty() => return,
            None if self.connection.link() == LinkHealth::Down => return self.display.refuse_while_link_is_down(text),
            None => Request::Type { text, sigils },
        };
        let response = self.connection.request(request);
        self.wait_briefly(async { response.await.map(drop) }).await;
    }

    async fn digress(&mut self, draft: String) {
        let has_run = self.drafts.put_aside(&self.connection.current(), draft);
        let response = self.connection.request(Request::Type { text: "/push".into(), sigils: Sigils::default() });
        self.wait_briefly(async move {
            let done = response.await;
            has_run.set(true);
            done.map(drop)
        })
        .await;
    }

    /// A `/quit` that waits for no other line. A second Ctrl-D insists.
    async fn ask_to_quit(&mut self) {
        if self.is_asking_to_quit.replace(true) || self.connection.link() != LinkHealth::Sound {
            self.is_quitting = true;
            return;
        }
        let response = self.connection.execute(Target::Current, QUIT);
        let is_asking = self.is_asking_to_quit.clone();
        self.wait_briefly(async move {
            let done = response.await;
            is_asking.set(false);
            done.map(drop)
        })
        .await;
    }

    /// Slow work goes on behind the next prompt.
    async fn wait_briefly(&self, work: impl Future<Output = Result<(), crate::protocol::Error>> + 'static) {
        let display = self.display.clone();
        let task = tokio::task::spawn_local(async move {
            if let Err(error) = work.await {
                display.with_page(|page| page.error(&error));
            }
        });
        timeout(PATIENCE, task).await.ok();
    }

    async fn take_terminal_from_editor(&mut self) {
        self.display.publish(&self.connection, Some(EditorTurn::Park));
        while let Some(message) = self.messages.recv().await {
            if let EditorMessage::Parked = message {
                return;
            }
            self.handle(message).await;
        }
    }

    async fn use_screen(&mut self, screen: Screen) {
        self.take_terminal_from_editor().await;
        match self.show(screen).await {
            Ok(input) => {
                // What the user wrote in their editor is nowhere else.
                let written = match &input {
                    Input::Command(Command::History(History::Edit { text, .. })) => text.clone(),
                    Input::Command(Command::History(History::Resend { text, .. })) => Some(text.clone()),
                    _ => None,
                };
                let show_written = move |display: &Display| {
                    if let Some(text) = written {
                        display.with_page(|page| page.line(Stream::Out, DIM, &format!("Your text was:\n{text}")));
                    }
                };
                self.execute(input, show_written).await;
            }
            Err(error) => self.display.with_page(|page| page.error(&render::describe(&error))),
        }
    }

    /// The prompt waits for it, unless it asks a question.
    async fn execute(&self, input: Input, after_failure: impl FnOnce(&Display) + 'static) {
        let response = self.connection.execute(Target::Current, input);
        let display = self.display.clone();
        let task = tokio::task::spawn_local(async move {
            let Err(error) = response.await else { return };
            display.with_page(|page| page.error(&error));
            after_failure(&display);
        });
        let asked = async {
            while self.connection.current().question.is_none() {
                self.connection.desk_changed().await;
            }
        };
        tokio::select! {
            _ = task => {}
            () = asked => {}
        }
    }

    /// Returns the command that the user chose there.
    async fn show(&self, screen: Screen) -> Result<Input> {
        match screen {
            Screen::Picker => screen::picker::show(&self.connection, &self.terminal).await,
            Screen::Tree(rows) => screen::tree::show(rows, &self.connection, &self.terminal).await,
            Screen::Models(choices) => screen::models::show(choices, &self.connection, &self.terminal).await,
            Screen::Config(path) => {
                let is_here = self.connection.desk().project.desk.as_ref().is_none_or(|place| place.host.is_none());
                anyhow::ensure!(is_here, "a host cannot have a file of this machine edited");
                let terminal = self.terminal.clone();
                tokio::task::spawn_blocking(move || terminal.edit_file(path.as_ref())).await??;
                Ok(Input::Command(Command::Config(ConfigCommand::Reload)))
            }
            Screen::Editor { message, text, sends } => {
                let terminal = self.terminal.clone();
                let original = text.clone();
                let edited = tokio::task::spawn_blocking(move || terminal.edit(&original)).await??;
                anyhow::ensure!(edited != text, "the text is as it was, so nothing changed");
                let edit = if sends {
                    History::Resend { message, text: edited }
                } else {
                    History::Edit { message, text: Some(edited) }
                };
                Ok(Input::Command(Command::History(edit)))
            }
        }
    }
}
