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
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use self::board::{Board, Order, Request};
use self::dispatch::Dispatcher;
use self::display::Display;
use self::editor::Editor;
use self::terminal::{Tenancy, Terminal};
use super::presenter::Stream;
use super::signals::Signals;
use super::{Launch, live, screen};
use crate::command::{self, Command, History, Input};
use crate::engine::{Front, Screen};
use crate::render::DIM;

/// Deltas closer together than this share a frame.
const FRAME: Duration = Duration::from_millis(2);
/// How long a command may keep the prompt away.
const PATIENCE: Duration = Duration::from_millis(10);
/// How long quitting waits for the editor, which a search or a dead terminal can hold up.
const LAST_WAIT: Duration = Duration::from_secs(1);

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
    let mut signals = Signals::listen()?;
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
    let mut repl =
        Repl { dispatcher, board, requests, terminal: tenancy.0.clone(), is_quitting: false, deletions_seen: 0 };
    let code = tokio::select! {
        () = repl.serve() => 0,
        code = signals.next(false) => code,
    };
    engine.shut_down().await;
    timeout(LAST_WAIT, repl.park()).await.ok();
    Ok(code)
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
                self.dispatcher.carry_out(&seat, input).await;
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
            Screen::Picker => screen::picker::show(engine).await,
            Screen::Tree => screen::tree::show(&engine.current()).await,
            Screen::Editor { message, text } => {
                let (terminal, original) = (self.terminal.clone(), text.clone());
                let edited = tokio::task::spawn_blocking(move || terminal.edit(&original)).await??;
                anyhow::ensure!(edited != text, "the text is as it was, so nothing changed");
                Ok(Input::Command(Command::History(History::Edit { message, text: Some(edited) })))
            }
        }
    }
}
