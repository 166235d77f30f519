//! The picker: `/resume` and `digress -r`.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use ratatui::crossterm::event::KeyCode;

use super::full_screen::{FullScreen, Key};
use super::list_keys::ListKeys;
use super::picker_model::{Found, Group, PickerModel, PickerRow, Scope, Sort, after};
use super::widgets::{Cursor, type_into};
use super::{details, picker_rows};
use crate::command::{Command, Desk, Input, LibraryCommand};
use crate::protocol::{Connection, Error, Request, Response};
use crate::view::terminal::Terminal;

type Ids = Result<HashSet<String>, Error>;

enum Selection {
    /// The user has not moved.
    FirstMatch,
    New,
    Session(String),
}

struct Picker<'a> {
    connection: &'a Connection,
    model: PickerModel,
    cursor: Cursor,
    selection: Selection,
    note: String,
    /// One at a time, so that what is typed meanwhile costs only one more.
    search: Option<LocalBoxFuture<'static, (String, Ids)>>,
}

fn ask_for_ids(connection: &Connection, request: Request) -> impl Future<Output = Ids> + use<> {
    connection.request(request).map(|response| match response? {
        Response::Ids(ids) => Ok(ids),
        other => Err(other.unexpected()),
    })
}

pub async fn show(connection: &Connection, terminal: &Terminal) -> Result<Input> {
    let model = PickerModel::new(connection.desk().project.clone());
    let mut picker = Picker {
        connection,
        model,
        cursor: Cursor::default(),
        selection: Selection::FirstMatch,
        note: String::new(),
        search: None,
    };
    picker.load().await?;
    let mut held = ask_for_ids(connection, Request::Held).boxed_local().fuse();
    let mut keys = ListKeys::new(connection);
    let mut screen = FullScreen::enter(terminal)?;
    loop {
        let current = connection.desk().current.clone();
        screen
            .draw(|frame| picker_rows::draw(frame, &picker.model, &mut picker.cursor, &keys, &current, &picker.note))?;
        tokio::select! {
            key = screen.key() => match keys.translate(key?) {
                Key::Plain(KeyCode::Esc) => return Ok(Input::Nothing),
                Key::Plain(KeyCode::Enter) => return picker.choice().await,
                key @ (Key::Plain(KeyCode::Right) | Key::Ctrl('f')) => picker.act(key, &mut screen).await?,
                key => picker.press(key),
            },
            Some((search, ids)) = OptionFuture::from(picker.search.as_mut()) => picker.take_found(search, ids),
            ids = &mut held => {
                picker.model.held = ids?;
                picker.rearrange();
            }
        }
    }
}

impl Picker<'_> {
    async fn load(&mut self) -> Result<()> {
        self.model.sessions = match self.connection.request(Request::Choices).await? {
            Response::Stored(sessions) => sessions,
            other => bail!(other.unexpected()),
        };
        self.model.sessions.retain(|session| !session.is_child);
        self.model.follow(&self.connection.desk());
        self.rearrange();
        Ok(())
    }

    fn rearrange(&mut self) {
        self.model.arrange();
        self.reselect();
    }

    fn reselect(&mut self) {
        let rows = || (0..self.model.rows.len()).filter_map(|row| Some((row, self.model.session_at(row)?)));
        let selected = match &self.selection {
            Selection::New => None,
            Selection::FirstMatch => rows().next(),
            Selection::Session(id) => rows().find(|(_, session)| session.id == *id).or_else(|| rows().next()),
        };
        self.cursor.selected = selected.map_or(0, |(row, _)| row);
    }

    fn start_search(&mut self) {
        let text = self.model.search();
        if self.search.is_none() && !text.is_empty() && text != self.model.found.search {
            let ids = ask_for_ids(self.connection, Request::Matching { text: text.clone() });
            self.search = Some(ids.map(|ids| (text, ids)).boxed_local());
        }
    }

    fn take_found(&mut self, search: String, ids: Ids) {
        self.search = None;
        match ids {
            Ok(ids) => {
                self.model.found = Found { search, ids };
                self.model.apply_filter();
                self.reselect();
                self.start_search();
            }
            Err(error) => self.note = format!("Message text cannot be searched: {error}"),
        }
    }

    fn filter_anew(&mut self) {
        self.selection = Selection::FirstMatch;
        self.start_search();
        self.model.apply_filter();
        self.reselect();
    }

    fn press(&mut self, key: Key) {
        if key != Key::Tick {
            self.note.clear();
        }
        if self.move_cursor(key) {
            return;
        }
        let model = &mut self.model;
        match key {
            Key::Plain(KeyCode::Tab) => model.scope = after(&model.scope, &[Scope::Project, Scope::All, Scope::Open]),
            Key::Ctrl('s') => model.sort = after(&model.sort, &[Sort::Recent, Sort::Name, Sort::Size]),
            Key::Ctrl('g') => {
                model.group = after(&model.group, &[Group::None, Group::Project, Group::Model, Group::State]);
            }
            Key::Ctrl('o') => {
                model.space = after(&model.space, &model.spaces());
                return self.filter_anew();
            }
            _ if type_into(&mut model.filter, key) => return self.filter_anew(),
            _ if model.follow(&self.connection.desk()) => {}
            _ => return,
        }
        self.rearrange();
    }

    /// Returns whether `key` is one that moves.
    fn move_cursor(&mut self, key: Key) -> bool {
        let before = self.cursor.selected;
        if !self.cursor.steer(key, self.model.rows.len()) {
            return false;
        }
        let row = self.cursor.selected;
        if let PickerRow::Heading(_) = self.model.rows[row] {
            self.cursor.selected = if row < before { row - 1 } else { row + 1 };
        }
        self.selection = self.selected_id().map_or(Selection::New, Selection::Session);
        true
    }

    fn selected_id(&self) -> Option<String> {
        self.model.session_at(self.cursor.selected).map(|session| session.id.clone())
    }

    async fn act(&mut self, key: Key, screen: &mut FullScreen) -> Result<()> {
        let Some(id) = self.selected_id() else { return Ok(()) };
        let result = if key == Key::Ctrl('f') {
            details::run_in(self.connection, &id, Command::Library(LibraryCommand::Favorite)).await
        } else {
            details::show(self.connection, &id, screen).await
        };
        self.note = result.unwrap_or_else(|error| format!("{error:#}"));
        self.selection = Selection::Session(id);
        self.load().await
    }

    async fn choice(&mut self) -> Result<Input> {
        // Enter means the match that the filter is about to show.
        while let (Selection::FirstMatch, Some(search)) = (&self.selection, self.search.as_mut()) {
            let (search, ids) = search.await;
            self.take_found(search, ids);
        }
        if let Some(id) = self.selected_id() {
            return Ok(Input::Command(Command::Library(LibraryCommand::Resume { wanted: Some(id), fork: false })));
        }
        let wanted = match self.model.filter.trim() {
            "" if !self.connection.current().is_used => return Ok(Input::Nothing),
            "" => "chat".into(),
            typed => typed.into(),
        };
        match self.connection.request(Request::FreeName { wanted }).await? {
            Response::Name(name) => Ok(Input::Command(Command::Desk(Desk::New {
                name: Some(name),
                model: None,
                agent: None,
                worktree: false,
            }))),
            other => bail!(other.unexpected()),
        }
    }
}
