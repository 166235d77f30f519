//! Turns events, and the state of the desk, into what the editor paints.

use std::cell::{Cell, RefCell};
use std::io;

use tokio::sync::Notify;

use super::shared::{EditorTurn, SharedState};
use super::status;
use crate::protocol::{Connection, Event, EventKind, Screen};
use crate::render::Look;
use crate::view::live;
use crate::view::page::{self, Page};
use crate::view::sequencer::Sequencer;

pub struct Display {
    sequencer: RefCell<Sequencer>,
    pub changed: Notify,
    /// A screen that a command has asked for.
    pub screen: RefCell<Option<Screen>>,
    /// A session has been erased, and with it what was typed there.
    is_recall_stale: Cell<bool>,
    look: Cell<Look>,
}

impl Display {
    pub fn new(look: Look) -> Self {
        let page = Page { out: Some(look), err: Some(look), echoes: true, ..Page::default() };
        Self {
            sequencer: Sequencer::new(page).into(),
            changed: Notify::new(),
            screen: None.into(),
            is_recall_stale: false.into(),
            look: look.into(),
        }
    }

    pub fn take(&self, event: Event) {
        if !event.kind.is_piece_of_reply() {
            self.follow_size();
        }
        match event.kind {
            EventKind::Screen(screen) => drop(self.screen.replace(Some(screen))),
            EventKind::Erased => self.is_recall_stale.set(true),
            _ => {
                if !self.sequencer.borrow_mut().take(event) {
                    return;
                }
            }
        }
        self.changed.notify_one();
    }

    pub fn with_page(&self, write: impl FnOnce(&mut Page)) {
        write(&mut self.sequencer.borrow_mut().page);
        self.changed.notify_one();
    }

    /// Takes on the terminal's width, and returns its height.
    fn follow_size(&self) -> usize {
        let (width, height) = live::size(io::stdout());
        self.look.update(|look| Look { width, ..look });
        let page = &mut self.sequencer.borrow_mut().page;
        page.out = Some(self.look.get());
        page.err = page.out;
        height
    }

    pub fn publish(&self, connection: &Connection, shared: &SharedState, turn: Option<EditorTurn>) {
        let height = self.follow_size();
        let look = self.look.get();
        let current = connection.current();
        let mut sequencer = self.sequencer.borrow_mut();
        let mut live = sequencer.preview(look, height);
        live.extend(status::rows(&connection.desk(), &current, look));
        let has_typed_line = current.status.as_ref().is_some_and(|status| !status.typed_lines.is_empty());
        shared.update(|state| {
            for (_, text) in sequencer.page.pieces.drain(..) {
                state.finished.push_str(&text);
            }
            state.is_dirty |= !state.finished.is_empty() || state.live != live;
            state.live = live;
            state.prompt = status::prompt(&current);
            state.prompt_style = page::prompt_style(current.position.depth);
            state.question = current.question.as_ref().map(|question| question.id);
            state.is_busy = current.is_replying || has_typed_line;
            state.turn = turn.unwrap_or(state.turn);
            if self.is_recall_stale.take() {
                state.is_recall_stale = true;
                state.must_restart_line = true;
            }
        });
    }
}
