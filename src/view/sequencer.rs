//! Decides when the events of each session and frame are shown, so that two replies never mix.

use std::collections::{BTreeMap, HashMap};

use super::page::{Page, Stream};
use super::presenter::Presenter;
use crate::protocol::{Event, EventKind, SessionId};
use crate::render::{ACCENT, Look};
use crate::session::FrameId;

/// The unfinished end of a reply takes at most this many rows, and half the screen.
const MOST_PREVIEW_ROWS: usize = 12;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct FrameKey {
    session: SessionId,
    frame: FrameId,
}

impl FrameKey {
    fn of(event: &Event) -> Self {
        Self { session: event.session.clone(), frame: event.frame }
    }
}

#[derive(Default)]
pub struct Sequencer {
    pub page: Page,
    in_view: FrameKey,
    /// One for each frame in mid-turn.
    presenters: HashMap<FrameKey, Presenter>,
    /// For what belongs to no turn.
    of_commands: Presenter,
    missed: BTreeMap<FrameKey, Vec<Event>>,
    /// On going to the place in view.
    has_shown_missed: bool,
    /// Whole turns from the background, which wait for the current one to end.
    ended: Vec<Vec<Event>>,
}

impl Sequencer {
    pub fn new(page: Page) -> Self {
        Self { page, ..Self::default() }
    }

    /// Returns whether there may be something new to paint.
    pub fn take(&mut self, event: Event) -> bool {
        let is_of_current_session = event.session == self.in_view.session;
        let is_in_view = is_of_current_session && event.frame == self.in_view.frame;
        let is_unseen = !is_in_view && event.kind.is_piece_of_reply();
        match event.kind {
            EventKind::Switched => self.go_to(FrameKey::of(&event)),
            EventKind::InView if is_of_current_session => self.go_to(FrameKey::of(&event)),
            EventKind::InView => {}
            EventKind::StartingOver => self.start_over(),
            EventKind::LastExchange(_) | EventKind::Missed(_) if self.has_shown_missed && event.turn.is_none() => {}
            _ if event.turn.is_none() => self.of_commands.show(&event, &mut self.page),
            _ if is_in_view => self.show(&event),
            // The status row tells of it, and the engine asks again when the user arrives.
            EventKind::Question(_) => {}
            _ => self.keep_for_later(event),
        }
        if !self.ended.is_empty() && !self.presenters.contains_key(&self.in_view) {
            self.show_ended_turns();
        }
        !is_unseen
    }

    /// Frames are numbered as they are pushed. Any later than the one in view have gone, so their events are due too.
    fn go_to(&mut self, place: FrameKey) {
        let is_return = place.session == self.in_view.session && place.frame < self.in_view.frame;
        let last = FrameKey { frame: FrameId::MAX, ..place.clone() };
        let due: Vec<FrameKey> = self.missed.range(&place..=&last).map(|(due, _)| due.clone()).collect();
        self.has_shown_missed = !due.is_empty();
        for due in due.iter().rev() {
            let events = self.missed.remove(due).unwrap_or_default();
            if is_return && *due == place {
                self.heading(&format!("meanwhile, in {}:{}", events[0].name, events[0].depth));
            }
            for event in &events {
                self.show(event);
            }
        }
        self.in_view = place;
    }

    fn start_over(&mut self) {
        self.end_line();
        *self = Self::new(std::mem::take(&mut self.page));
    }

    fn show_ended_turns(&mut self) {
        for turn in std::mem::take(&mut self.ended) {
            let Event { session, name, depth, .. } = &turn[0];
            self.heading(&if *session == self.in_view.session { format!("{name}:{depth}") } else { name.to_string() });
            for event in &turn {
                self.show(event);
            }
        }
    }

    fn heading(&mut self, text: &str) {
        self.page.line(Stream::Err, ACCENT, &format!("── {text} ──"));
    }

    fn show(&mut self, event: &Event) {
        let place = FrameKey::of(event);
        if let EventKind::Ended(_) = event.kind {
            self.presenters.remove(&place).unwrap_or_default().show(event, &mut self.page);
        } else {
            self.presenters.entry(place).or_default().show(event, &mut self.page);
        }
    }

    fn keep_for_later(&mut self, event: Event) {
        let place = FrameKey::of(&event);
        let is_last = matches!(event.kind, EventKind::Ended(_));
        let missed = self.missed.entry(place.clone()).or_default();
        if !missed.last_mut().is_some_and(|last| last.kind.absorb(&event.kind)) {
            missed.push(event);
        }
        // A script shows a turn from the background when it ends. The REPL waits until the user goes there.
        let is_coming_into_view = place.session == self.in_view.session && place.frame > self.in_view.frame;
        if is_last && !self.page.echoes && !is_coming_into_view {
            self.ended.extend(self.missed.remove(&place));
        }
    }

    pub fn end_line(&mut self) {
        if let Some(presenter) = self.presenters.get_mut(&self.in_view) {
            presenter.settle(&mut self.page);
        }
    }

    /// The unfinished end of the current reply, and a command's progress, for a terminal of `height` rows.
    pub fn preview(&self, look: Look, height: usize) -> Vec<String> {
        let count = MOST_PREVIEW_ROWS.min(height / 2);
        let presenters = self.presenters.get(&self.in_view).into_iter().chain([&self.of_commands]);
        presenters.flat_map(|presenter| presenter.preview(look, count)).collect()
    }
}
