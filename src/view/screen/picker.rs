//! The picker: `/resume` and `digress -r`.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use ratatui::crossterm::event::KeyCode;

use super::full_screen::{FullScreen, Key};
use super::list_keys::ListKeys;
use super::picker_model::{Group, PickerModel, PickerRow, PickerScope, SearchHits, Sort, SpaceOutput, after};
use super::widgets::{Cursor, type_into};
use super::{details, picker_rows};
use crate::command::{Command, Desk, Input, LibraryCommand};
use crate::protocol::{Connection, Error, Request, Response, SpaceRow, SpaceSource, Target};
use crate::session::one_line;
use crate::view::terminal::Terminal;

/// For a session that a row of a space starts.
const LONGEST_NAME: usize = 32;

type MatchingIds = Result<HashSet<String>, Error>;
type Awaited = Option<LocalBoxFuture<'static, Result<Response, Error>>>;

enum PickerSelection {
    /// The user has not moved.
    FirstMatch,
    New,
    Session(String),
}

struct Picker<'a> {
    connection: &'a Connection,
    model: PickerModel,
    cursor: Cursor,
    selection: PickerSelection,
    note: String,
    /// One at a time, so that what is typed meanwhile costs only one more.
    search: Option<LocalBoxFuture<'static, (String, MatchingIds)>>,
    other_desks: Awaited,
    printed: Awaited,
}

fn ask_for_ids(connection: &Connection, request: Request) -> impl Future<Output = MatchingIds> + use<> {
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
        selection: PickerSelection::FirstMatch,
        note: String::new(),
        search: None,
        other_desks: None,
        printed: None,
    };
    picker.load().await?;
    picker.ask_for_other_desks();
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
            Some(response) = OptionFuture::from(picker.other_desks.as_mut()) => picker.take_other_desks(response),
            Some(response) = OptionFuture::from(picker.printed.as_mut()) => picker.take_printed(response),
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

    fn ask_for_other_desks(&mut self) {
        self.other_desks.get_or_insert_with(|| self.connection.request(Request::OtherDesks).boxed_local());
    }

    fn take_other_desks(&mut self, response: Result<Response, Error>) {
        self.other_desks = None;
        if let Ok(Response::Desks(desks)) = response
            && self.model.follow_others(desks)
        {
            self.rearrange();
        }
    }

    fn go_to_next_space(&mut self) {
        let model = &mut self.model;
        model.space = after(&model.space, &model.spaces());
        let with_program = model.space.clone().filter(|_| matches!(model.source(), Some(SpaceSource::Program)));
        model.printed = with_program.is_some().then_some(SpaceOutput::Awaited);
        self.printed = with_program.map(|name| self.connection.request(Request::SpaceRows { name }).boxed_local());
        self.filter_anew();
    }

    fn take_printed(&mut self, response: Result<Response, Error>) {
        self.printed = None;
        self.model.printed = Some(match response {
            Ok(Response::SpaceRows(rows)) => SpaceOutput::Rows(rows),
            Ok(other) => SpaceOutput::Failed(other.unexpected().to_string()),
            Err(error) => SpaceOutput::Failed(error.to_string()),
        });
        self.filter_anew();
    }

    fn rearrange(&mut self) {
        self.model.arrange();
        self.reselect();
    }

    fn reselect(&mut self) {
        if self.model.printed.is_some() {
            let wanted = if let PickerSelection::FirstMatch = self.selection { 1 } else { self.cursor.selected };
            self.cursor.selected = wanted.min(self.model.rows.len() - 1);
            return;
        }
        let rows = || (0..self.model.rows.len()).filter_map(|row| Some((row, self.model.session_at(row)?)));
        let selected = match &self.selection {
            PickerSelection::New => None,
            PickerSelection::FirstMatch => rows().next(),
            PickerSelection::Session(id) => rows().find(|(_, session)| session.id == *id).or_else(|| rows().next()),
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

    fn take_found(&mut self, search: String, ids: MatchingIds) {
        self.search = None;
        match ids {
            Ok(ids) => {
                self.model.found = SearchHits { search, ids };
                self.model.apply_filter();
                self.reselect();
                self.start_search();
            }
            Err(error) => self.note = format!("Message text cannot be searched: {error}"),
        }
    }

    fn filter_anew(&mut self) {
        self.selection = PickerSelection::FirstMatch;
        self.start_search();
        self.model.apply_filter();
        self.reselect();
    }

    fn press(&mut self, key: Key) {
        if key != Key::Tick {
            self.note.clear();
        } else {
            self.ask_for_other_desks();
        }
        if self.move_cursor(key) {
            return;
        }
        let model = &mut self.model;
        match key {
            Key::Plain(KeyCode::Tab) => {
                model.scope = after(&model.scope, &[PickerScope::Project, PickerScope::All, PickerScope::Open])
            }
            Key::Ctrl('s') => model.sort = after(&model.sort, &[Sort::Recent, Sort::Name, Sort::Size]),
            Key::Ctrl('g') => {
                model.group = after(&model.group, &[Group::None, Group::Project, Group::Model, Group::State]);
            }
            Key::Ctrl('o') => return self.go_to_next_space(),
            _ if type_into(&mut model.filter, key) => return self.filter_anew(),
            _ if model.follow(&self.connection.desk()) => {}
            _ => return,
        }
        self.rearrange();
    }

    /// Returns whether `key` is one that moves.
    fn move_cursor(&mut self, key: Key) -> bool {
        let before = self.cursor.selected;
        if !self.cursor.navigate(key, self.model.rows.len()) {
            return false;
        }
        let row = self.cursor.selected;
        if let PickerRow::Heading(_) = self.model.rows[row] {
            self.cursor.selected = if row < before { row - 1 } else { row + 1 };
        }
        self.selection = self.selected_id().map_or(PickerSelection::New, PickerSelection::Session);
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
        self.selection = PickerSelection::Session(id);
        self.load().await
    }

    async fn choice(&mut self) -> Result<Input> {
        // Enter means the match that the filter is about to show.
        while let (PickerSelection::FirstMatch, Some(search)) = (&self.selection, self.search.as_mut()) {
            let (search, ids) = search.await;
            self.take_found(search, ids);
        }
        if let (PickerSelection::FirstMatch, Some(printed)) = (&self.selection, self.printed.as_mut()) {
            let response = printed.await;
            self.take_printed(response);
        }
        if let Some(row) = self.model.printed_at(self.cursor.selected) {
            return self.choice_of_printed(row.clone()).await;
        }
        if let Some(id) = self.selected_id() {
            return Ok(resume(id));
        }
        match self.model.filter.trim() {
            "" if !self.connection.current().is_used => Ok(Input::Nothing),
            "" => self.new_session("chat".into()).await,
            typed => self.new_session(typed.into()).await,
        }
    }

    /// A program's prompt is never read as a command.
    async fn choice_of_printed(&self, row: SpaceRow) -> Result<Input> {
        if let Some(session) = row.session {
            return Ok(resume(session));
        }
        let name = one_line(&row.title.replace(char::is_control, " "), LONGEST_NAME);
        let name = if name.is_empty() { "chat".into() } else { name };
        self.connection.execute(Target::Current, self.new_session(name).await?).await?;
        Ok(Input::Message(row.prompt.unwrap_or_default()))
    }

    async fn new_session(&self, wanted: String) -> Result<Input> {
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

fn resume(wanted: String) -> Input {
    Input::Command(Command::Library(LibraryCommand::Resume { wanted: Some(wanted), fork: false }))
}
