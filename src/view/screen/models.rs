//! A bare `/model` in a terminal. What is known shows at once, and each server's own list joins as it comes.

use anyhow::Result;
use futures_util::stream::{FuturesUnordered, StreamExt};
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};

use super::full_screen::{FullScreen, Key};
use super::list_keys::ListKeys;
use super::widgets::{Cursor, cell, folded, legend, type_into};
use crate::command::{Chat, Command, Input};
use crate::format::words;
use crate::protocol::{Connection, Error, ModelChoice, ModelChoices, Request, Response};
use crate::session::ModelName;
use crate::view::terminal::Terminal;

/// The window and the two prices.
const FIGURE_COLUMNS: usize = 30;
const WIDEST_NAME: usize = 70;

struct ModelPicker {
    current: ModelName,
    choices: Vec<ModelChoice>,
    /// Indices into `choices`.
    shown: Vec<usize>,
    filter: String,
    cursor: Cursor,
    keys: ListKeys,
    /// The providers that have yet to answer.
    awaited: Vec<String>,
    failures: Vec<String>,
}

pub async fn show(choices: ModelChoices, connection: &Connection, terminal: &Terminal) -> Result<Input> {
    let ask = |provider: &String| {
        let provider = provider.clone();
        let response = connection.request(Request::ServerModels { provider: provider.clone() });
        async { (provider, response.await) }
    };
    let mut lists: FuturesUnordered<_> = choices.servers.iter().map(ask).collect();
    let mut picker = ModelPicker {
        current: choices.current,
        choices: choices.known,
        shown: Vec::new(),
        filter: String::new(),
        cursor: Cursor::default(),
        keys: ListKeys::new(connection),
        awaited: choices.servers,
        failures: Vec::new(),
    };
    picker.apply_filter(Some(picker.current.clone()));
    let mut screen = FullScreen::enter(terminal)?;
    loop {
        screen.draw(|frame| picker.draw(frame))?;
        tokio::select! {
            key = screen.key() => match picker.keys.translate(key?) {
                Key::Plain(KeyCode::Esc) => return Ok(Input::Nothing),
                Key::Plain(KeyCode::Enter) => {
                    if let Some(typed) = picker.chosen() {
                        return Ok(Input::Command(Command::Chat(Chat::Model(Some(typed)))));
                    }
                }
                key if type_into(&mut picker.filter, key) => picker.apply_filter(None),
                key => drop(picker.cursor.navigate(key, picker.shown.len())),
            },
            Some((provider, response)) = lists.next() => picker.take_list(&provider, response),
        }
    }
}

fn price(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.1 { format!("{dollars:.3}") } else { format!("{dollars:.2}") }
}

impl ModelPicker {
    fn selected(&self) -> Option<&ModelChoice> {
        self.shown.get(self.cursor.selected).map(|index| &self.choices[*index])
    }

    /// A name that no list has can be typed whole.
    fn chosen(&self) -> Option<String> {
        match self.selected() {
            Some(choice) => Some(choice.name.alias.clone().unwrap_or(choice.name.id.clone())),
            None => Some(self.filter.trim().to_owned()).filter(|typed| typed.contains(':')),
        }
    }

    fn apply_filter(&mut self, to_select: Option<ModelName>) {
        let filter = self.filter.to_lowercase();
        let names: Vec<String> = self.choices.iter().map(|choice| choice.name.to_string().to_lowercase()).collect();
        let matches = |index: &usize| filter.split_whitespace().all(|word| names[*index].contains(word));
        self.shown = (0..self.choices.len()).filter(matches).collect();
        let is_typed_whole =
            |name: &ModelName| name.alias.as_ref().unwrap_or(&name.id).eq_ignore_ascii_case(filter.trim());
        let is_wanted =
            |name: &ModelName| to_select.as_ref().map_or_else(|| is_typed_whole(name), |wanted| wanted == name);
        self.cursor.selected = self.shown.iter().position(|index| is_wanted(&self.choices[*index].name)).unwrap_or(0);
    }

    fn take_list(&mut self, provider: &str, response: Result<Response, Error>) {
        self.awaited.retain(|name| name != provider);
        let listed = match response {
            Ok(Response::Models(listed)) => listed,
            Ok(other) => return self.failures.push(format!("{provider}: {}", other.unexpected())),
            Err(error) => return self.failures.push(format!("{provider}: {error}")),
        };
        let selected = self.selected().map(|choice| choice.name.clone());
        let prefix = format!("{provider}:");
        let mut new = Vec::new();
        for choice in listed {
            match self.choices.iter_mut().find(|known| known.name == choice.name) {
                Some(known) => *known = choice,
                None => new.push(choice),
            }
        }
        // Beside that provider's other models, or else after the aliases.
        let last_of_provider =
            self.choices.iter().rposition(|known| known.name.alias.is_none() && known.name.id.starts_with(&prefix));
        let aliases = self.choices.iter().rposition(|known| known.name.alias.is_some());
        let place = last_of_provider.or(aliases).map_or(0, |index| index + 1);
        self.choices.splice(place..place, new);
        self.apply_filter(selected);
    }

    fn line(&self, place: usize, name_width: usize) -> Line<'static> {
        let choice = &self.choices[self.shown[place]];
        let mark = if choice.name == self.current { "● " } else { "  " };
        let name = format!("{mark}{}", cell(&choice.name.to_string(), name_width));
        let window = choice.window.map_or(String::new(), words::compact);
        let (input, output) = choice.price.map(|(input, output)| (price(input), price(output))).unwrap_or_default();
        let figures = format!("{window:>7}{input:>10}{output:>10}");
        if place == self.cursor.selected {
            Line::from(name + &figures).reversed()
        } else {
            Line::from(vec![name.into(), figures.dim()])
        }
    }

    fn note(&self) -> String {
        if self.shown.is_empty() && self.chosen().is_some() {
            return format!("No list has it. Enter takes {} as typed.", self.filter.trim());
        }
        let mut notes = Vec::new();
        if !self.awaited.is_empty() {
            notes.push(format!("Asking {}…", self.awaited.join(", ")));
        }
        notes.extend(self.failures.iter().map(|failure| format!("No list from {failure}")));
        notes.join("\n")
    }

    fn draw(&mut self, frame: &mut Frame) {
        let note = folded(&self.note(), frame.area().width);
        let note_rows = Constraint::Length(note.len().min(3) as u16);
        let one_row = Constraint::Length(1);
        let [top, list, foot, keys] =
            Layout::vertical([one_row, Constraint::Fill(1), note_rows, one_row]).areas(frame.area());
        frame.render_widget(self.keys.entry_line("Model: ", &self.filter), top);
        let name_width = usize::from(list.width).saturating_sub(FIGURE_COLUMNS + 1).clamp(2, WIDEST_NAME);
        let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
        let heading = format!("   {:name_width$}{:>7}{:>10}{:>10}", "", "window", "$/M in", "$/M out");
        let mut lines = vec![Line::from(heading).dim()];
        let window = self.cursor.window(self.shown.len(), block.inner(list).height.saturating_sub(1));
        lines.extend(window.map(|place| self.line(place, name_width)));
        frame.render_widget(Paragraph::new(lines).block(block), list);
        frame.render_widget(Paragraph::new(note).dim(), foot);
        frame.render_widget(legend(&[("type", "filter"), ("Enter", "use"), ("Esc", "back")]), keys);
    }
}
