//! The terminal's bell and its window's title.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::preferences::DisplayPreferences;
use crate::protocol::{Event, EventKind, SessionState};
use crate::render::inert_row;
use crate::session::Stop;

/// Long enough for the user to have looked away.
const LONG_REPLY: Duration = Duration::from_secs(10);
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

#[derive(Default)]
pub struct Window {
    /// When each turn that is under way began.
    turns: HashMap<u64, SystemTime>,
    /// A question is shown again whenever the user comes back to it.
    last_question: u64,
    wants_attention: bool,
    title: Option<String>,
}

impl Window {
    pub fn note(&mut self, event: &Event) {
        let Some(turn) = event.turn else { return };
        let began = *self.turns.entry(turn).or_insert_with(SystemTime::now);
        match &event.kind {
            EventKind::Question(question) if question.id > self.last_question => {
                self.last_question = question.id;
                self.wants_attention = true;
            }
            EventKind::Ended(ending) => {
                self.turns.remove(&turn);
                let was_stopped = matches!(&**ending, Ok(finished) if finished.stop == Stop::Interrupted);
                self.wants_attention |= began.elapsed().is_ok_and(|time| time >= LONG_REPLY) && !was_stopped;
            }
            _ => {}
        }
    }

    /// What to write to the terminal. It takes no room on the screen.
    pub fn signals(&mut self, current: &SessionState, preferences: &DisplayPreferences) -> String {
        let mut signals = if preferences.window_title { self.set_title(current) } else { self.restore_title() };
        if std::mem::take(&mut self.wants_attention) && preferences.bell {
            signals.push('\x07');
        }
        signals
    }

    fn set_title(&mut self, current: &SessionState) -> String {
        let about = current.status.as_ref().map_or("", |status| &status.title);
        let name = &current.position.name;
        let title = if about.is_empty() { format!("{name} - digress") } else { format!("{name}: {about} - digress") };
        match self.title.replace(title.clone()) {
            Some(earlier) if earlier == title => String::new(),
            earlier => format!("{}\x1b]2;{}\x1b\\", if earlier.is_none() { SAVE_TITLE } else { "" }, inert_row(&title)),
        }
    }

    pub fn restore_title(&mut self) -> String {
        if self.title.take().is_some() { RESTORE_TITLE.into() } else { String::new() }
    }
}
