//! `/tree` in a terminal: search the conversation, select a message, and act on it.

use anyhow::Result;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::full_screen::{FullScreen, Key};
use super::list_keys::ListKeys;
use super::widgets::{Cursor, folded, legend, type_into};
use crate::command::{Command, Copied, CopyOptions, History, Input, Stack};
use crate::format::query::Query;
use crate::protocol::Connection;
use crate::render::{inert_row, outline};
use crate::session::{Role, TreeRow};
use crate::view::terminal::Terminal;

/// More of a message than any preview can hold.
const PREVIEW_BYTES: usize = 8000;
const KEYS: [(&str, &str); 6] =
    [("Enter", "go here"), ("^F", "fork"), ("^E", "edit"), ("^D", "delete"), ("^Y", "copy"), ("Esc", "back")];
const KEYS_IN_DIGRESSION: [(&str, &str); 3] =
    [("Enter", "reopen this digression"), ("g", "go on from here in this frame"), ("Esc", "back")];

#[derive(Default)]
struct Browser {
    rows: Vec<TreeRow>,
    /// Indices into `rows`.
    shown: Vec<usize>,
    filter: String,
    cursor: Cursor,
    is_confirming_deletion: bool,
    /// Enter was pressed in the digression of this number.
    offered: Option<usize>,
}

pub async fn show(rows: Vec<TreeRow>, connection: &Connection, terminal: &Terminal) -> Result<Input> {
    let mut browser = Browser { rows, ..Browser::default() };
    browser.apply_filter(false);
    let mut keys = ListKeys::new(connection);
    let mut screen = FullScreen::enter(terminal)?;
    loop {
        screen.draw(|frame| browser.draw(frame, &keys))?;
        let key = screen.key().await?;
        match if browser.offered.is_some() { key.or_esc() } else { keys.translate(key) } {
            Key::Plain(KeyCode::Esc) if browser.offered.is_none() => return Ok(Input::Nothing),
            Key::Tick => {}
            key => {
                if let Some(command) = browser.press(key) {
                    return Ok(Input::Command(command));
                }
            }
        }
    }
}

impl Browser {
    fn selected(&self) -> Option<&TreeRow> {
        self.shown.get(self.cursor.selected).map(|index| &self.rows[*index])
    }

    fn press(&mut self, key: Key) -> Option<Command> {
        let selected = self.selected().map(|row| (row.id, row.digression.filter(|_| !row.is_on_branch)));
        match (self.offered.take(), key, selected) {
            (Some(number), Key::Plain(KeyCode::Enter), _) => {
                Some(Command::Stack(Stack::Reopen { number: Some(number), files: true }))
            }
            (Some(_), Key::Plain(KeyCode::Char('g')), Some((id, _))) => {
                Some(Command::History(History::Tree(Some(format!("m{id}")))))
            }
            (None, Key::Plain(KeyCode::Enter), Some((_, Some(number)))) => {
                self.offered = Some(number);
                None
            }
            _ => self.act_on_message(key).map(Command::History),
        }
    }

    fn act_on_message(&mut self, key: Key) -> Option<History> {
        let was_confirming = std::mem::take(&mut self.is_confirming_deletion);
        if self.cursor.navigate(key, self.shown.len()) {
            return None;
        }
        if type_into(&mut self.filter, key) {
            self.apply_filter(matches!(key, Key::Plain(KeyCode::Char(_))));
            return None;
        }
        let message = format!("m{}", self.selected()?.id);
        match key {
            Key::Plain(KeyCode::Enter) => Some(History::Tree(Some(message))),
            Key::Ctrl('f') => Some(History::Fork { name: None, at: Some(message), digressions: true, worktree: false }),
            Key::Ctrl('y') => Some(History::Copy(CopyOptions { what: Copied::Message(Some(message)), to: None })),
            Key::Ctrl('e') => Some(History::Edit { message, text: None }),
            Key::Ctrl('d') if was_confirming => Some(History::Delete(message)),
            _ => {
                self.is_confirming_deletion = key == Key::Ctrl('d');
                None
            }
        }
    }

    /// A filter that `has_grown` can only lose rows.
    fn apply_filter(&mut self, has_grown: bool) {
        let selected = self.shown.get(self.cursor.selected).copied();
        let wanted = selected.or_else(|| self.rows.iter().position(|row| row.is_head));
        if !has_grown {
            self.shown = (0..self.rows.len()).collect();
        }
        if !self.filter.trim().is_empty() {
            let query = Query::new(&self.filter);
            self.shown.retain(|index| query.matches_text(&self.rows[*index].message.transcript()));
        }
        self.cursor.selected = self.shown.iter().position(|index| Some(*index) == wanted).unwrap_or(0);
    }

    /// The user's own messages stand out, and ids are left to the preview.
    fn line(&self, place: usize, width: usize) -> Line<'static> {
        let row = &self.rows[self.shown[place]];
        let is_prompt = row.message.role == Role::User;
        let lead = format!("{} {}", if row.is_head { '*' } else { ' ' }, outline::margin(row));
        let lead = lead + if is_prompt { "> " } else { "  " } + &outline::opening(row);
        let text = outline::start_of(&row.message, width.saturating_sub(lead.chars().count() + 1).max(1));
        let line = Line::from(lead + &inert_row(&text));
        if place == self.cursor.selected {
            line.reversed()
        } else if !row.is_on_branch || row.message.role == Role::Tool {
            line.dim()
        } else if is_prompt {
            line.bold()
        } else {
            line
        }
    }

    fn draw(&mut self, frame: &mut Frame, list_keys: &ListKeys) {
        let [top, list, preview, keys] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(2), Constraint::Fill(1), Constraint::Length(1)])
                .areas(frame.area());
        frame.render_widget(list_keys.entry_line("Search: ", &self.filter), top);
        let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
        let window = self.cursor.window(self.shown.len(), block.inner(list).height);
        let lines: Vec<_> = window.map(|place| self.line(place, list.width.into())).collect();
        frame.render_widget(Paragraph::new(lines).block(block.clone()), list);

        let text = self.selected().map_or("No message matches.".into(), |row| row.message.transcript());
        let lines = folded(&text[..text.floor_char_boundary(PREVIEW_BYTES)], preview.width);
        let heading = self.selected().map(|row| outline::heading(&format!("m{}", row.id), &row.message));
        let block = block.title(heading.map_or(String::new(), |heading| format!("── {} ", inert_row(&heading))));
        frame.render_widget(Paragraph::new(lines).block(block), preview);
        let foot = if self.is_confirming_deletion {
            Line::from("Take this message off the branch? Press ^D again.").yellow()
        } else if self.offered.is_some() {
            legend(&KEYS_IN_DIGRESSION)
        } else {
            legend(&KEYS)
        };
        frame.render_widget(foot, keys);
    }
}
