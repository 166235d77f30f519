//! One session's details in the picker, and what can be done to it there.

use anyhow::{Result, bail};
use futures_util::future::OptionFuture;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::widgets::Paragraph;
use tokio::task::JoinHandle;

use super::full_screen::{FullScreen, Key};
use super::widgets::{folded, legend, type_into};
use crate::command::{Chat, Command, Desk, ExportOptions, History, Input, LibraryCommand};
use crate::protocol::{Connection, Request, Response, Target};
use crate::render::{self, listing};
use crate::view::clipboard;
use crate::view::terminal;

const KEYS: [(&str, &str); 7] = [
    ("e", "export"),
    ("c", "compact"),
    ("t", "title"),
    ("s", "space"),
    ("y", "copy id"),
    ("d", "delete"),
    ("←", "back"),
];

/// Runs a command in a session, open or not, and returns what it said.
pub fn run_in(connection: &Connection, id: &str, command: Command) -> impl Future<Output = Result<String>> + use<> {
    run(connection, Target::Stored(id.into()), command)
}

fn run(connection: &Connection, target: Target, command: Command) -> impl Future<Output = Result<String>> + use<> {
    let response = connection.execute(target, Input::Command(command));
    async {
        match response.await? {
            (_, Some(ticket)) => ticket.finished().await.map(|_| "Done.".into()),
            (done, None) => Ok(done.outputs.iter().map(|output| render::output(output).into_text() + "\n").collect()),
        }
    }
}

async fn describe(connection: &Connection, id: &str) -> Result<String> {
    match connection.request(Request::Details { id: id.into() }).await? {
        Response::Details(details) => Ok(listing::details(&details)),
        other => bail!(other.unexpected()),
    }
}

#[derive(Clone, Copy)]
enum Field {
    Title,
    Space,
    Export,
}

impl Field {
    fn label(self) -> &'static str {
        match self {
            Field::Title => "Title (empty: the model writes one): ",
            Field::Space => "Space (empty: none): ",
            Field::Export => "Export to (empty: a page in this folder): ",
        }
    }

    fn command(self, typed: &str) -> Command {
        let text = Some(typed.trim().to_owned()).filter(|text| !text.is_empty());
        match self {
            Field::Title => Command::Library(LibraryCommand::Title(text)),
            Field::Space => Command::Library(LibraryCommand::Space(text.or(Some("none".into())))),
            Field::Export => {
                Command::History(History::Export(ExportOptions { path: text, ..ExportOptions::default() }))
            }
        }
    }
}

#[derive(Default)]
struct Details {
    text: String,
    note: String,
    /// The field that is being filled in, and what has been typed.
    entry: Option<(Field, String)>,
    is_confirming_deletion: bool,
}

enum DetailsAction {
    Nothing,
    Back,
    Run(Command),
    Delete,
}

/// Returns a note for the list.
pub async fn show(connection: &Connection, id: &str, screen: &mut FullScreen) -> Result<String> {
    let mut details = Details { text: describe(connection, id).await?, ..Details::default() };
    let mut work: Option<JoinHandle<Result<String>>> = None;
    loop {
        screen.draw(|frame| details.draw(frame))?;
        tokio::select! {
            key = screen.key() => match details.press(key?.or_esc(), id) {
                DetailsAction::Nothing => {}
                DetailsAction::Back => return Ok(String::new()),
                DetailsAction::Run(command) => {
                    work = Some(tokio::task::spawn_local(run_in(connection, id, command)));
                    details.note = "Working…".into();
                }
                DetailsAction::Delete => {
                    let delete = Command::Desk(Desk::Delete { name: Some(id.into()), force: true });
                    return run(connection, Target::Current, delete).await;
                }
            },
            Some(result) = OptionFuture::from(work.as_mut()) => {
                work = None;
                details.note = result?.unwrap_or_else(|error| format!("{error:#}"));
                details.text = describe(connection, id).await?;
            }
        }
    }
}

impl Details {
    fn press(&mut self, key: Key, id: &str) -> DetailsAction {
        if key == Key::Tick {
            return DetailsAction::Nothing;
        }
        let was_confirming = std::mem::take(&mut self.is_confirming_deletion);
        if let Some((field, typed)) = self.entry.take() {
            return self.press_in_field(key, field, typed);
        }
        let Key::Plain(code) = key else { return DetailsAction::Nothing };
        self.note.clear();
        match code {
            KeyCode::Esc | KeyCode::Left => return DetailsAction::Back,
            KeyCode::Char('c') => return DetailsAction::Run(Command::Chat(Chat::Compact(None))),
            KeyCode::Char('d') if was_confirming => return DetailsAction::Delete,
            KeyCode::Char('d') => {
                self.is_confirming_deletion = true;
                self.note = "Erase this session for good? Press d again.".into();
            }
            KeyCode::Char('e') => self.entry = Some((Field::Export, String::new())),
            KeyCode::Char('t') => self.entry = Some((Field::Title, String::new())),
            KeyCode::Char('s') => self.entry = Some((Field::Space, String::new())),
            KeyCode::Char('y') => {
                let copied = clipboard::copy(id, "the id");
                terminal::write(&copied.escape);
                self.note = copied.message;
            }
            _ => {}
        }
        DetailsAction::Nothing
    }

    fn press_in_field(&mut self, key: Key, field: Field, mut typed: String) -> DetailsAction {
        match key {
            Key::Plain(KeyCode::Esc) => {}
            Key::Plain(KeyCode::Enter) => return DetailsAction::Run(field.command(&typed)),
            _ => {
                type_into(&mut typed, key);
                self.entry = Some((field, typed));
            }
        }
        DetailsAction::Nothing
    }

    fn draw(&self, frame: &mut Frame) {
        let [body, foot, keys] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(3), Constraint::Length(1)]).areas(frame.area());
        frame.render_widget(Paragraph::new(folded(&self.text, body.width)), body);
        let foot_text = match &self.entry {
            Some((field, typed)) => Paragraph::new(folded(&format!("{}{typed}█", field.label()), foot.width)),
            None => Paragraph::new(folded(&self.note, foot.width)).yellow(),
        };
        frame.render_widget(foot_text, foot);
        frame.render_widget(legend(&KEYS), keys);
    }
}
