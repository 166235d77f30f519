//! `/tree` in a terminal: search the conversation, select a message, and act on it.

use anyhow::Result;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::{Cursor, FullScreen, Key, entry_line, folded, legend, type_into};
use crate::command::{Command, History, Input};
use crate::engine::Seat;
use crate::render::inert_row;
use crate::render::outline::{self, TreeRow};
use crate::session::Session;
use crate::store::Query;
use crate::view::repl::terminal::Terminal;

/// More of a message than any preview can hold.
const PREVIEW_BYTES: usize = 8000;

struct Browser {
    rows: Vec<TreeRow>,
    /// Indices into `rows`.
    shown: Vec<usize>,
    filter: String,
    cursor: Cursor,
    is_deleting: bool,
}

pub async fn show(seat: &Seat, terminal: &Terminal) -> Result<Input> {
    let mut browser = Browser {
        rows: seat.read(outline::tree),
        shown: Vec::new(),
        filter: String::new(),
        cursor: Cursor::default(),
        is_deleting: false,
    };
    seat.read(|session| browser.sift(session, false));
    let mut screen = FullScreen::enter(terminal)?;
    loop {
        screen.draw(|frame| seat.read(|session| browser.draw(frame, session)))?;
        let key = screen.key().await?;
        let was_deleting = key != Key::Tick && std::mem::take(&mut browser.is_deleting);
        let command = match (key, browser.selected().map(|row| format!("m{}", row.id))) {
            (Key::Plain(KeyCode::Esc), _) => return Ok(Input::Nothing),
            (Key::Plain(KeyCode::Enter), at @ Some(_)) => History::Tree(at),
            (Key::Ctrl('f'), at @ Some(_)) => History::Fork { name: None, at },
            (Key::Ctrl('y'), at @ Some(_)) => History::Copy(at),
            (Key::Ctrl('e'), Some(message)) => History::Edit { message, text: None },
            (Key::Ctrl('d'), Some(message)) if was_deleting => History::Delete(message),
            (_, selected) => {
                browser.is_deleting |= key == Key::Ctrl('d') && selected.is_some();
                if !browser.cursor.steer(key, browser.shown.len()) && type_into(&mut browser.filter, key) {
                    seat.read(|session| browser.sift(session, matches!(key, Key::Plain(KeyCode::Char(_)))));
                }
                continue;
            }
        };
        return Ok(Input::Command(Command::History(command)));
    }
}

impl Browser {
    fn selected(&self) -> Option<&TreeRow> {
        self.shown.get(self.cursor.selected).map(|index| &self.rows[*index])
    }

    /// A filter that `has_grown` can only lose rows.
    fn sift(&mut self, session: &Session, has_grown: bool) {
        let (query, wanted) = (Query::new(&self.filter), self.selected().map(|row| row.id).or(session.head()));
        if !has_grown {
            self.shown = (0..self.rows.len()).collect();
        }
        if !self.filter.trim().is_empty() {
            self.shown
                .retain(|index| query.matches_text(&session.tree.node(self.rows[*index].id).message.transcript()));
        }
        self.cursor.selected = self.shown.iter().position(|index| Some(self.rows[*index].id) == wanted).unwrap_or(0);
    }

    fn draw(&mut self, frame: &mut Frame, session: &Session) {
        let [top, list, preview, keys] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(2), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        frame.render_widget(entry_line("Search: ", &self.filter), top);
        let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
        let window = self.cursor.window(self.shown.len(), block.inner(list).height);
        let line = |place: usize| {
            let row = &self.rows[self.shown[place]];
            let line = Line::from(inert_row(&row.text(session)));
            match place == self.cursor.selected {
                true => line.reversed(),
                false if row.is_on_branch => line,
                false => line.dim(),
            }
        };
        frame.render_widget(Paragraph::new(window.map(line).collect::<Vec<_>>()).block(block.clone()), list);
        let text =
            self.selected().map_or("No message matches.".into(), |row| session.tree.node(row.id).message.transcript());
        let lines = folded(&text[..text.floor_char_boundary(PREVIEW_BYTES)], preview.width);
        frame.render_widget(Paragraph::new(lines).block(block), preview);
        let foot = match self.is_deleting {
            true => Line::from("Take this message off the branch? Press ^D again.").yellow(),
            false => legend(&[
                ("Enter", "go here"),
                ("^F", "fork"),
                ("^E", "edit"),
                ("^D", "delete"),
                ("^Y", "copy"),
                ("Esc", "back"),
            ]),
        };
        frame.render_widget(foot, keys);
    }
}
