//! Turns the engine's events and state into what the editor paints.

use std::cell::{Cell, RefCell};
use std::io;

use tokio::sync::Notify;

use super::board::{Board, Order};
use super::status;
use crate::engine::{Engine, Event, Kind, Screen};
use crate::render::Look;
use crate::view::live;
use crate::view::presenter::Page;
use crate::view::stage::Stage;

pub struct Display {
    pub stage: RefCell<Stage>,
    pub changed: Notify,
    /// A screen that a command has asked for.
    pub screen: RefCell<Option<Screen>>,
    /// `None` after any event that may have changed it.
    status: RefCell<Option<Vec<String>>>,
    look: Cell<Look>,
}

impl Display {
    pub fn new(look: Look) -> Self {
        let page = Page { out: Some(look), err: Some(look), echoes: true, ..Page::default() };
        Self {
            stage: Stage::new(page).into(),
            changed: Notify::new(),
            screen: None.into(),
            status: None.into(),
            look: look.into(),
        }
    }

    pub fn take(&self, event: Event) {
        if let Kind::Screen(screen) = &event.kind {
            *self.screen.borrow_mut() = Some(screen.clone());
        }
        if !matches!(event.kind, Kind::Text(_) | Kind::Reasoning(_)) {
            self.touch();
            self.measure();
        }
        if self.stage.borrow_mut().take(event) {
            self.changed.notify_one();
        }
    }

    pub fn touch(&self) {
        self.status.take();
        self.changed.notify_one();
    }

    pub fn fail(&self, error: &anyhow::Error) {
        self.stage.borrow_mut().page.fail(error);
        self.touch();
    }

    /// Follows the terminal's width, and returns its height.
    fn measure(&self) -> usize {
        let (width, height) = live::size(io::stdout());
        self.look.update(|look| Look { width, ..look });
        let page = &mut self.stage.borrow_mut().page;
        (page.out, page.err) = (Some(self.look.get()), Some(self.look.get()));
        height
    }

    /// `waiting` are the command under way in the current session and the lines held behind it.
    pub fn publish(&self, engine: &Engine, waiting: &[String], board: &Board, order: Option<Order>) {
        let (height, look, seat) = (self.measure(), self.look.get(), engine.current());
        let (question, mut stage) = (engine.open_question(&seat), self.stage.borrow_mut());
        let mut live = stage.preview(look, height);
        live.extend_from_slice(self.status.borrow_mut().get_or_insert_with(|| {
            let choices = question.as_ref().map(|question| status::choices(question, look));
            status::waiting(&seat, waiting, look)
                .into_iter()
                .chain([status::row(engine, look)])
                .chain(choices.into_iter().flatten())
                .collect()
        }));
        let prompt = status::prompt(&seat);
        board.update(|state| {
            stage.page.pieces.drain(..).for_each(|(_, text)| state.finished.push_str(&text));
            state.is_dirty |= !state.finished.is_empty() || state.live != live;
            (state.live, state.prompt, state.question, state.is_busy) =
                (live, prompt, question.map(|question| question.id), seat.is_busy() || !waiting.is_empty());
            state.order = order.unwrap_or(state.order);
        });
    }
}
