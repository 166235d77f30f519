//! Turns events, and the state of the desk, into what the editor paints.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;

use tokio::sync::Notify;

use super::shared::{EditorTurn, Questions, SharedState};
use super::status;
use super::window::Window;
use crate::protocol::{Connection, ErrorKind, Event, EventKind, Notice, Output, Screen};
use crate::render::{self, DIM, Look, WARNING};
use crate::view::live;
use crate::view::page::{self, Page, Stream};
use crate::view::presenter::Presenter;
use crate::view::sequencer::Sequencer;

/// The command, the status row and the prompt.
const ROWS_AROUND_OUTPUT: usize = 3;

pub struct Display {
    sequencer: RefCell<Sequencer>,
    pub changed: Notify,
    /// A screen that a command has asked for.
    pub screen: RefCell<Option<Screen>>,
    /// Styled text that is longer than the screen.
    pub to_page: RefCell<Option<String>>,
    pub window: RefCell<Window>,
    host: RefCell<Option<String>>,
    shared: Arc<SharedState>,
    /// As the config last had it, so that `/reasoning` holds until that changes.
    is_folding_configured: Cell<bool>,
    /// A session has been erased, and with it what was typed there.
    is_recall_stale: Cell<bool>,
    look: Cell<Look>,
}

fn names_a_file(kind: &EventKind) -> bool {
    match kind {
        EventKind::Output(output) => {
            matches!(**output, Output::AboutFile(_) | Output::Settings { .. })
        }
        EventKind::Notice(notice) => matches!(**notice, Notice::MentionIsText(_)),
        EventKind::Error(error) => error.kind == ErrorKind::NotFound,
        _ => false,
    }
}

impl Display {
    pub fn new(look: Look, shared: Arc<SharedState>) -> Self {
        let page = Page { out: Some(look), err: Some(look), echoes: true, ..Page::default() };
        Self {
            sequencer: Sequencer::new(page).into(),
            changed: Notify::new(),
            screen: None.into(),
            to_page: None.into(),
            window: RefCell::default(),
            host: RefCell::default(),
            shared,
            is_folding_configured: false.into(),
            is_recall_stale: false.into(),
            look: look.into(),
        }
    }

    pub fn take(&self, mut event: Event) {
        if !event.kind.is_piece_of_reply() {
            self.follow_size();
            self.window.borrow_mut().note(&event);
        }
        if let EventKind::Prompt(text) | EventKind::Started(text) | EventKind::LineReturned(text) = &mut event.kind {
            self.shared.lock().pastes.collapse(text);
        }
        match event.kind {
            EventKind::Screen(screen) => drop(self.screen.replace(Some(screen))),
            EventKind::Erased => self.is_recall_stale.set(true),
            EventKind::LineReturned(line) => self.return_line(line),
            EventKind::Output(ref output) if matches!(**output, Output::Messages { .. } | Output::Diff(_)) => {
                self.show_or_page(&event)
            }
            ref kind if names_a_file(kind) => {
                let mut sequencer = self.sequencer.borrow_mut();
                sequencer.take(event);
                if let Some(host) = &*self.host.borrow() {
                    sequencer.page.line(Stream::Err, DIM, &format!("(on {host})"));
                }
            }
            _ => {
                if !self.sequencer.borrow_mut().take(event) {
                    return;
                }
            }
        }
        self.changed.notify_one();
    }

    fn return_line(&self, line: String) {
        self.shared.update(|state| {
            state.returned_draft.get_or_insert(line);
            state.must_restart_line = true;
        });
    }

    pub fn refuse_while_link_is_down(&self, mut line: String) {
        self.with_page(|page| page.prose(Stream::Err, WARNING, "Not sent, since the link to the desk is down."));
        self.shared.lock().pastes.collapse(&mut line);
        self.return_line(line);
    }

    fn show_or_page(&self, event: &Event) {
        let look = self.look.get();
        let mut page = Page { out: Some(look), err: Some(look), ..Page::default() };
        Presenter::default().show(event, &mut page);
        let text: String = page.pieces.into_iter().map(|(_, text)| text).collect();
        let room = self.follow_size().saturating_sub(ROWS_AROUND_OUTPUT);
        let mut rows = text.lines().flat_map(|line| render::rows(line, look.width));
        if rows.nth(room).is_some() {
            self.to_page.replace(Some(text));
        } else {
            self.sequencer.borrow_mut().page.end_of(Stream::Out).push_str(&text);
        }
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

    pub fn publish(&self, connection: &Connection, turn: Option<EditorTurn>) {
        let height = self.follow_size();
        let look = self.look.get();
        let current = connection.current();
        let mut sequencer = self.sequencer.borrow_mut();
        let mut live = sequencer.preview(look, height);
        live.extend(status::rows(connection, look));
        let has_typed_line = current.status.as_ref().is_some_and(|status| !status.typed_lines.is_empty());
        let project = &connection.desk().project;
        if self.is_folding_configured.replace(project.display.fold_reasoning) != project.display.fold_reasoning {
            sequencer.page.folds_reasoning = project.display.fold_reasoning;
        }
        self.host.replace(project.desk.as_ref().and_then(|place| place.host.clone()));
        let signals = self.window.borrow_mut().signals(&current, &project.display);
        self.shared.update(|state| {
            state.must_restart_line |= state.keys.is_vi != project.keys.is_vi && state.reading.is_some();
            state.keys.clone_from(&project.keys);
            state.macros.clone_from(&project.macros);
            state.finished.push_str(&signals);
            for (_, text) in sequencer.page.pieces.drain(..) {
                state.finished.push_str(&text);
            }
            state.is_dirty |= !state.finished.is_empty() || state.live != live;
            state.live = live;
            state.prompt = status::prompt(&current);
            state.prompt_style = page::prompt_style(current.position.depth);
            let out_of_view = current.question_out_of_view.clone().map(|(_, question)| question);
            state.questions = Questions { in_view: current.question.clone(), out_of_view };
            state.is_busy = current.is_replying || has_typed_line;
            state.turn = turn.unwrap_or(state.turn);
            if self.is_recall_stale.take() {
                state.is_recall_stale = true;
                state.must_restart_line = true;
            }
        });
    }
}
