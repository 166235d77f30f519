//! One session's details in the picker, and what can be done to it there.

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::widgets::Paragraph;

use super::{FullScreen, Key, folded, legend, type_into};
use crate::command::{Chat, Command, Desk, Input, Library};
use crate::engine::Engine;
use crate::render::{export, listing};
use crate::session::Session;
use crate::store::journal;
use crate::view::presenter::clipboard;
use crate::view::repl::terminal;

/// Runs a command in a session, open or not, and returns what it said.
pub async fn run(engine: &Engine, id: &str, command: Command) -> Result<String> {
    let work = async |seat: &_| {
        let done = engine.execute(seat, Input::Command(command)).await?;
        match done.ticket {
            Some(ticket) => ticket.finished().await.map(|_| "Done.".into()),
            None => Ok(done.output),
        }
    };
    engine.visit(id, work).await
}

fn read<T>(engine: &Engine, id: &str, look: impl FnOnce(&Session) -> T) -> Result<T> {
    match engine.find_seat(id) {
        Some(seat) => Ok(seat.read(look)),
        None => journal::read(&engine.paths.journal(id)).map(|session| look(&session)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Asking {
    Title,
    Space,
    Export,
}

impl Asking {
    fn label(self) -> &'static str {
        match self {
            Asking::Title => "Title (empty: the model writes one): ",
            Asking::Space => "Space (empty: none): ",
            Asking::Export => "Export to (empty: a page in this folder): ",
        }
    }

    async fn act(self, engine: Engine, id: String, text: String) -> Result<String> {
        let text = Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        match self {
            Asking::Title => run(&engine, &id, Command::Library(Library::Title(text))).await,
            Asking::Space => run(&engine, &id, Command::Library(Library::Space(text.or(Some("none".into()))))).await,
            Asking::Export => {
                let path = read(&engine, &id, |session| {
                    export::write(session, text.as_deref(), None, false, false, &engine.paths)
                })??;
                Ok(format!("Exported to {}.", path.display()))
            }
        }
    }
}

fn draw(frame: &mut Frame, details: &str, note: &str, asking: Option<&(Asking, String)>) {
    let [body, foot, keys] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(3), Constraint::Length(1)]).areas(frame.area());
    frame.render_widget(Paragraph::new(folded(details, body.width)), body);
    match asking {
        Some((asking, text)) => {
            frame.render_widget(Paragraph::new(folded(&format!("{}{text}█", asking.label()), foot.width)), foot)
        }
        None => frame.render_widget(Paragraph::new(folded(note, foot.width)).yellow(), foot),
    }
    frame.render_widget(
        legend(&[
            ("e", "export"),
            ("c", "compact"),
            ("t", "title"),
            ("s", "space"),
            ("y", "copy id"),
            ("d", "delete"),
            ("←", "back"),
        ]),
        keys,
    );
}

/// Returns a note for the list.
pub async fn show(engine: &Engine, id: &str, screen: &mut FullScreen) -> Result<String> {
    let describe = || {
        read(engine, id, |session| {
            listing::details(session, Some(engine.paths.journal(id)).filter(|path| path.exists()), None)
        })
    };
    let (mut details, mut note, mut asking, mut is_deleting) =
        (describe()?, String::new(), None::<(Asking, String)>, false);
    let mut task = None;
    loop {
        screen.draw(|frame| draw(frame, &details, &note, asking.as_ref()))?;
        let key = tokio::select! {
            key = screen.key() => key?,
            Some(result) = async { Some(task.as_mut()?.await) } => {
                let result: Result<String> = result?;
                (task, note, details) = (None, result.unwrap_or_else(|error| format!("{error:#}")), describe()?);
                continue;
            }
        };
        let (own_engine, own_id) = (engine.clone(), id.to_owned());
        let was_deleting = key != Key::Tick && std::mem::take(&mut is_deleting);
        let mut work: Option<LocalBoxFuture<Result<String>>> = None;
        match (key, asking.take()) {
            (Key::Plain(KeyCode::Esc), Some(_)) => {}
            (Key::Plain(KeyCode::Enter), Some((asked, text))) => {
                work = Some(asked.act(own_engine, own_id, text).boxed_local())
            }
            (_, Some((asked, mut text))) => {
                type_into(&mut text, key);
                asking = Some((asked, text));
            }
            (Key::Plain(KeyCode::Esc | KeyCode::Left), _) => return Ok(String::new()),
            (Key::Plain(KeyCode::Char('e')), _) => asking = Some((Asking::Export, String::new())),
            (Key::Plain(KeyCode::Char('t')), _) => asking = Some((Asking::Title, String::new())),
            (Key::Plain(KeyCode::Char('s')), _) => asking = Some((Asking::Space, String::new())),
            (Key::Plain(KeyCode::Char('c')), _) => {
                work = Some(
                    async move { run(&own_engine, &own_id, Command::Chat(Chat::Compact(None))).await }.boxed_local(),
                )
            }
            (Key::Plain(KeyCode::Char('y')), _) => {
                terminal::write(&clipboard(id));
                note = "Sent the id to the terminal's clipboard.".into();
            }
            (Key::Plain(KeyCode::Char('d')), _) if was_deleting => {
                let delete = Command::Desk(Desk::Delete { name: Some(own_id), force: true });
                return Ok(engine.execute(&engine.current(), Input::Command(delete)).await?.output);
            }
            (Key::Plain(KeyCode::Char('d')), _) => {
                (is_deleting, note) = (true, "Erase this session for good? Press d again.".into())
            }
            (Key::Tick, _) => {}
            _ => note.clear(),
        }
        if let Some(work) = work {
            // A task of its own, so that it goes on if the user leaves.
            (task, note) = (Some(tokio::task::spawn_local(work)), "Working…".into());
        }
    }
}
