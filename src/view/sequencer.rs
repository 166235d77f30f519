//! Decides when each session's events are shown, so that two replies never mix.

use std::collections::HashMap;

use super::page::{Page, Stream};
use super::presenter::Presenter;
use crate::protocol::{Event, EventKind, SessionId};
use crate::render::{ACCENT, Look};

/// The unfinished end of a reply takes at most this many rows, and half the screen.
const MOST_PREVIEW_ROWS: usize = 12;

#[derive(Default)]
pub struct Sequencer {
    pub page: Page,
    current: SessionId,
    /// One for each session in mid-turn.
    presenters: HashMap<SessionId, Presenter>,
    /// For what belongs to no turn.
    of_commands: Presenter,
    missed: HashMap<SessionId, Vec<Event>>,
    /// Whole turns from the background, which wait for the current one to end.
    ended: Vec<Vec<Event>>,
}

impl Sequencer {
    pub fn new(page: Page) -> Self {
        Self { page, ..Self::default() }
    }

    /// Returns whether there may be something new to paint.
    pub fn take(&mut self, event: Event) -> bool {
        let is_unseen = event.session != self.current && event.kind.is_piece_of_reply();
        if let EventKind::Switched = event.kind {
            self.switch_to(event.session);
        } else if event.turn.is_none() {
            self.of_commands.show(&event, &mut self.page);
        } else if event.session == self.current {
            self.show(&event);
        } else {
            self.keep_for_later(event);
        }
        if !self.ended.is_empty() && !self.presenters.contains_key(&self.current) {
            self.show_ended_turns();
        }
        !is_unseen
    }

    fn switch_to(&mut self, session: SessionId) {
        for event in self.missed.remove(&session).unwrap_or_default() {
            self.show(&event);
        }
        self.current = session;
    }

    fn show_ended_turns(&mut self) {
        for turn in std::mem::take(&mut self.ended) {
            self.page.line(Stream::Err, ACCENT, &format!("── {} ──", turn[0].name));
            for event in &turn {
                self.show(event);
            }
        }
    }

    fn show(&mut self, event: &Event) {
        self.presenters.entry(event.session.clone()).or_default().show(event, &mut self.page);
        if let EventKind::Ended(_) = event.kind {
            self.presenters.remove(&event.session);
        }
    }

    fn keep_for_later(&mut self, event: Event) {
        // The engine asks again when the user arrives.
        if let EventKind::Question(_) = event.kind {
            return;
        }
        let is_last = matches!(event.kind, EventKind::Ended(_));
        let missed = self.missed.entry(event.session.clone()).or_default();
        if !missed.last_mut().is_some_and(|last| last.kind.absorb(&event.kind)) {
            missed.push(event);
        }
        // A script shows a turn from the background when it ends. The REPL waits until the user goes there.
        if is_last && !self.page.echoes {
            self.ended.push(std::mem::take(missed));
        }
    }

    /// The unfinished end of the current reply, and a command's progress, for a terminal of `height` rows.
    pub fn preview(&self, look: Look, height: usize) -> Vec<String> {
        let count = MOST_PREVIEW_ROWS.min(height / 2);
        let presenters = self.presenters.get(&self.current).into_iter().chain([&self.of_commands]);
        presenters.flat_map(|presenter| presenter.preview(look, count)).collect()
    }
}
