//! Decides when each session's events are shown, so that two replies never mix.

use std::collections::HashMap;
use std::rc::Rc;

use super::presenter::{Page, Presenter, Stream};
use crate::engine::{Event, Kind};
use crate::render::{ACCENT, Look};

#[derive(Default)]
pub struct Stage {
    pub page: Page,
    current: Rc<str>,
    /// One for each session in mid-turn.
    presenters: HashMap<Rc<str>, Presenter>,
    missed: HashMap<Rc<str>, Vec<Event>>,
    /// Whole turns from the background, which wait for the current one to end.
    ended: Vec<Vec<Event>>,
}

impl Stage {
    pub fn new(page: Page) -> Self {
        Self { page, ..Self::default() }
    }

    /// Returns whether there may be something new to paint.
    pub fn take(&mut self, event: Event) -> bool {
        let is_unseen = event.session != self.current && matches!(event.kind, Kind::Text(_) | Kind::Reasoning(_));
        if let Kind::Switched = event.kind {
            self.current = event.session;
            self.missed.remove(&self.current).into_iter().flatten().for_each(|event| self.show(&event));
        } else if event.turn.is_none() {
            Presenter::default().show(&event, &mut self.page);
        } else if event.session == self.current {
            self.show(&event);
        } else {
            self.keep(event);
        }
        if !self.ended.is_empty() && !self.presenters.contains_key(&self.current) {
            for turn in std::mem::take(&mut self.ended) {
                self.page.line(Stream::Err, ACCENT, &format!("── {} ──", turn[0].name));
                turn.iter().for_each(|event| self.show(event));
            }
        }
        !is_unseen
    }

    fn show(&mut self, event: &Event) {
        self.presenters.entry(event.session.clone()).or_default().show(event, &mut self.page);
        if let Kind::Ended(_) = event.kind {
            self.presenters.remove(&event.session);
        }
    }

    fn keep(&mut self, event: Event) {
        let (is_last, missed) =
            (matches!(event.kind, Kind::Ended(_)), self.missed.entry(event.session.clone()).or_default());
        match (missed.last_mut().map(|last| &mut last.kind), &event.kind) {
            (Some(Kind::Text(all)), Kind::Text(more)) | (Some(Kind::Reasoning(all)), Kind::Reasoning(more)) => {
                all.push_str(more)
            }
            // The engine asks again when the user arrives.
            (_, Kind::Question(_)) => {}
            _ => missed.push(event),
        }
        // A script shows a turn from the background when it ends. The REPL waits until the user goes there.
        if is_last && !self.page.echoes {
            self.ended.push(std::mem::take(missed));
        }
    }

    /// The unfinished end of the current reply, for a terminal of `height` rows.
    pub fn preview(&self, look: Look, height: usize) -> Vec<String> {
        self.presenters.get(&self.current).map_or(Vec::new(), |presenter| presenter.preview(look, (height / 2).min(12)))
    }
}
