//! The REPL. The engine's thread renders; the editor's thread reads keys and paints.

mod board;
mod dispatch;
mod display;
mod editor;
mod helper;
mod keys;
mod painter;
mod status;
pub(super) mod terminal;

use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use self::board::{Board, Order, Request};
use self::dispatch::Dispatcher;
use self::display::Display;
use self::editor::Editor;
use self::terminal::{Tenancy, Terminal};
use super::exit::{CtrlC, Exit, LAST_WAIT};
use super::presenter::Stream;
use super::{Launch, live, screen};
use crate::command::{self, Command, History, Input};
use crate::engine::{Front, Screen};
use crate::render::DIM;

/// Deltas closer together than this share a frame.
const FRAME: Duration = Duration::from_millis(2);
/// How long a command may keep the prompt away.
const PATIENCE: Duration = Duration::from_millis(10);

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && live::look(io::stdout()).is_some()
}

struct Repl {
    dispatcher: Dispatcher,
    board: Arc<Board>,
    requests: UnboundedReceiver<Request>,
    terminal: Terminal,
    is_quitting: bool,
    deletions_seen: u64,
}

pub async fn main(launch: Launch, opens_picker: bool) -> Result<u8> {
    let (tenancy, look) = (Tenancy(Terminal::take()?), live::look(io::stdout()).context("the REPL needs a terminal")?);
    // Before the editor starts, which puts back whatever handler it finds.
    let mut exit = Exit::listen(CtrlC::StopsTheReply)?;
    let continued = signal(SignalKind::from_raw(Signal::SIGCONT as i32))?;
    let (board, (sender, requests)) = (Arc::<Board>::default(), unbounded_channel());
    Editor { board: board.clone(), requests: sender, terminal: tenancy.0.clone(), paths: launch.paths.clone(), look }
        .spawn();

    let display = Rc::new(Display::new(look));
    let greeting =
        concat!("digress ", env!("CARGO_PKG_VERSION"), " · /push to digress, /pop to come back, /help for the rest");
    display.stage.borrow_mut().page.line(Stream::Err, DIM, greeting);
    *display.screen.borrow_mut() = opens_picker.then_some(Screen::Picker);
    let listener = display.clone();
    let engine = launch.start(Front::Terminal, move |event| listener.take(event))?;
    board.lock().macros = engine.config.macros.keys().cloned().collect();

    let dispatcher = Dispatcher::new(engine.clone(), display);
    tokio::task::spawn_local(retake_terminal(continued, tenancy.0.clone(), board.clone()));
    let terminal = tenancy.0.clone();
    let mut repl = Repl { dispatcher, board, requests, terminal, is_quitting: false, deletions_seen: 0 };
    let ended = exit.after(&engine, repl.serve().map(|()| 0)).await;
    // A search or a dead terminal can hold the editor up.
    timeout(LAST_WAIT, repl.park()).await.ok();
    ended.saved.map(|()| ended.code)
}

/// After a stop that came from outside, the shell has put the terminal into its own mode and written on it.
async fn retake_terminal(mut continued: tokio::signal::unix::Signal, terminal: Terminal, board: Arc<Board>) {
    while continued.recv().await.is_some() {
        if terminal.retake() {
            board.update(|state| {
                state.was_cleared = true;
                state.must_restart_line = true;
            });
        }
    }
}

impl Repl {
    async fn serve(&mut self) {
        let (engine, display) = (self.dispatcher.engine.clone(), self.dispatcher.display.clone());
        let mut order = Some(Order::Read);
        while !self.is_quitting && !engine.is_quitting() {
            if let Some(screen) = display.screen.take() {
                self.park().await;
                let seat = engine.current();
                let input = self.show(screen).await;
                let edited = edited_text(&input);
                let is_done = self.dispatcher.carry_out(&seat, input).await.is_some();
                if let Some(text) = edited.filter(|_| !is_done) {
                    display.stage.borrow_mut().page.line(Stream::Out, DIM, &format!("Your text was:\n{text}"));
                }
                display.touch();
                order = Some(Order::Read);
                continue;
            }
            self.publish(order.take());
            let painted = Instant::now();
            tokio::select! {
                biased;
                request = self.requests.recv() => order = self.handle(request.unwrap_or(Request::Quit)).await,
                () = display.changed.notified() => if painted.elapsed() < FRAME {
                    tokio::select! {
                        request = self.requests.recv() => order = self.handle(request.unwrap_or(Request::Quit)).await,
                        () = tokio::time::sleep_until((painted + FRAME).into()) => {}
                    }
                },
            }
        }
    }

    fn publish(&mut self, order: Option<Order>) {
        let Dispatcher { engine, display, .. } = &self.dispatcher;
        if std::mem::replace(&mut self.deletions_seen, engine.deletions()) != engine.deletions() {
            self.board.lock().is_recall_stale = true;
        }
        display.publish(engine, &self.dispatcher.waiting(), &self.board, order);
    }

    /// Returns what the editor is to do next, if it waits to be told.
    async fn handle(&mut self, request: Request) -> Option<Order> {
        match request {
            Request::Line { text, question } => {
                if let Some(task) = self.dispatcher.submit(text, question) {
                    timeout(PATIENCE, task).await.ok();
                }
            }
            // Started from here, so that the first prompt does not wait for it.
            Request::Ready(printer) => {
                let board = self.board.clone();
                std::thread::spawn(move || editor::wake(&board, printer));
                return None;
            }
            Request::Complete(line, reply) => {
                reply.send(command::complete(&line, |kind, typed| self.dispatcher.engine.names(kind, typed))).ok();
                return None;
            }
            Request::Interrupt => {
                self.dispatcher.interrupt();
                return None;
            }
            Request::EndOfInput => match self.dispatcher.quit() {
                Some(task) => drop(timeout(PATIENCE, task).await),
                None => self.is_quitting = true,
            },
            Request::Quit => self.is_quitting = true,
            Request::Parked => {}
        }
        // A turn that has just begun gets its prompt into the same frame.
        tokio::task::yield_now().await;
        self.dispatcher.display.touch();
        Some(Order::Read)
    }

    /// Takes the terminal from the editor.
    async fn park(&mut self) {
        self.publish(Some(Order::Park));
        while let Some(request) = self.requests.recv().await.filter(|request| !matches!(request, Request::Parked)) {
            self.handle(request).await;
        }
    }

    /// Returns the command that the user chose there.
    async fn show(&self, screen: Screen) -> Result<Input> {
        let engine = &self.dispatcher.engine;
        match screen {
            Screen::Picker => screen::picker::show(engine, &self.terminal).await,
            Screen::Tree => screen::tree::show(&engine.current(), &self.terminal).await,
            Screen::Editor { message, text } => {
                let (terminal, original) = (self.terminal.clone(), text.clone());
                let edited = tokio::task::spawn_blocking(move || terminal.edit(&original)).await??;
                anyhow::ensure!(edited != text, "the text is as it was, so nothing changed");
                Ok(Input::Command(Command::History(History::Edit { message, text: Some(edited) })))
            }
        }
    }
}

/// What the user wrote in their editor, which is nowhere else if the command fails.
fn edited_text(input: &Result<Input>) -> Option<String> {
    match input {
        Ok(Input::Command(Command::History(History::Edit { text, .. }))) => text.clone(),
        _ => None,
    }
}
