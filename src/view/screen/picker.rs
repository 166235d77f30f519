//! The picker: `/resume` and `digress -r`.

use std::collections::HashSet;
use std::sync::mpsc;

use anyhow::Result;
use ratatui::crossterm::event::KeyCode;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::shelf::{Group, Row, Scope, Shelf, Sort, after};
use super::{Cursor, FullScreen, Key, details, rows, type_into};
use crate::command::{Command, Desk, Input, Library};
use crate::engine::Engine;
use crate::store::journal;
use crate::view::repl::terminal::Terminal;

/// What the threads behind the picker find out.
enum News {
    Found(String, HashSet<String>),
    Held(HashSet<String>),
    SearchFailed(anyhow::Error),
}

struct Picker<'a> {
    engine: &'a Engine,
    shelf: Shelf,
    cursor: Cursor,
    /// The session that the user moved to. Until then, the first match is selected.
    chosen: Option<String>,
    note: String,
    searches: mpsc::Sender<String>,
    is_searching: bool,
    news: UnboundedReceiver<News>,
}

pub async fn show(engine: &Engine, terminal: &Terminal) -> Result<Input> {
    let mut picker = Picker::new(engine)?;
    let mut screen = FullScreen::enter(terminal)?;
    loop {
        screen
            .draw(|frame| rows::draw(frame, &picker.shelf, &mut picker.cursor, &engine.current().id, &picker.note))?;
        let key = tokio::select! {
            key = screen.key() => key?,
            Some(news) = picker.news.recv() => {
                picker.take(news);
                continue;
            }
        };
        match key {
            Key::Plain(KeyCode::Esc) => return Ok(Input::Nothing),
            Key::Plain(KeyCode::Enter) => return Ok(picker.choice().await),
            Key::Plain(KeyCode::Right) | Key::Ctrl('f') => picker.act(key, &mut screen).await?,
            _ => picker.press(key),
        }
    }
}

impl<'a> Picker<'a> {
    fn new(engine: &'a Engine) -> Result<Self> {
        let mut shelf = Shelf::default();
        shelf.load(engine)?;
        let ((searches, wanted), (teller, news)) = (mpsc::channel(), unbounded_channel());
        let (library, paths, searcher) = (engine.library.clone(), engine.paths.clone(), teller.clone());
        std::thread::spawn(move || {
            let served = library.serve_searches(wanted, |text, ids| drop(searcher.send(News::Found(text, ids))));
            served.err().map(|error| searcher.send(News::SearchFailed(error)))
        });
        let ids: Vec<_> = shelf.entries.iter().map(|entry| entry.id.clone()).collect();
        std::thread::spawn(move || {
            teller.send(News::Held(ids.into_iter().filter(|id| journal::is_held(&paths.journal(id))).collect()))
        });
        let mut picker = Self {
            engine,
            shelf,
            cursor: Cursor::default(),
            chosen: None,
            note: String::new(),
            searches,
            is_searching: false,
            news,
        };
        picker.reselect();
        Ok(picker)
    }

    fn reselect(&mut self) {
        let find = |id: Option<&String>| {
            (0..self.shelf.rows.len())
                .find(|row| self.shelf.entry(*row).is_some_and(|entry| id.is_none_or(|id| *id == entry.id)))
        };
        let is_on_new = self.chosen.as_deref() == Some("");
        self.cursor.selected =
            if is_on_new { 0 } else { find(self.chosen.as_ref()).or_else(|| find(None)).unwrap_or(0) };
    }

    fn take(&mut self, news: News) {
        match news {
            News::Found(text, ids) => {
                self.is_searching &= text != self.shelf.search(self.engine);
                self.shelf.found = (text, ids);
                self.shelf.sift(self.engine);
            }
            News::Held(ids) => {
                self.shelf.held = ids;
                self.shelf.arrange(self.engine);
            }
            News::SearchFailed(error) => {
                (self.is_searching, self.note) = (false, format!("Message text cannot be searched: {error:#}"))
            }
        }
        self.reselect();
    }

    fn search(&mut self) {
        let search = self.shelf.search(self.engine);
        self.is_searching = !search.is_empty() && self.searches.send(search).is_ok();
        self.chosen = None;
        self.shelf.sift(self.engine);
    }

    fn press(&mut self, key: Key) {
        let (engine, before) = (self.engine, self.cursor.selected);
        if key != Key::Tick {
            self.note.clear();
        }
        if self.cursor.steer(key, self.shelf.rows.len()) {
            if let Row::Heading(_) = self.shelf.rows[self.cursor.selected] {
                self.cursor.selected =
                    if self.cursor.selected < before { self.cursor.selected - 1 } else { self.cursor.selected + 1 };
            }
            self.chosen = Some(self.shelf.entry(self.cursor.selected).map_or(String::new(), |entry| entry.id.clone()));
            return;
        }
        match key {
            Key::Plain(KeyCode::Tab) => {
                self.shelf.scope = after(&self.shelf.scope, &[Scope::Project, Scope::All, Scope::Open])
            }
            Key::Ctrl('s') => self.shelf.sort = after(&self.shelf.sort, &[Sort::Recent, Sort::Name, Sort::Size]),
            Key::Ctrl('g') => {
                self.shelf.group = after(&self.shelf.group, &[Group::None, Group::Project, Group::Model, Group::State])
            }
            Key::Ctrl('o') => self.shelf.space = after(&self.shelf.space, &self.shelf.spaces(engine)),
            _ if type_into(&mut self.shelf.filter, key) => {}
            _ if self.shelf.follow(engine) => {}
            _ => return,
        }
        match key {
            Key::Plain(KeyCode::Tab) | Key::Ctrl('s' | 'g') | Key::Tick => self.shelf.arrange(engine),
            _ => self.search(),
        }
        self.reselect();
    }

    async fn act(&mut self, key: Key, screen: &mut FullScreen) -> Result<()> {
        let Some(id) = self.shelf.entry(self.cursor.selected).map(|entry| entry.id.clone()) else { return Ok(()) };
        let result = if key == Key::Ctrl('f') {
            details::run(self.engine, &id, Command::Library(Library::Favorite)).await
        } else {
            details::show(self.engine, &id, screen).await
        };
        self.note = result.unwrap_or_else(|error| format!("{error:#}"));
        self.chosen = Some(id);
        self.shelf.load(self.engine)?;
        self.reselect();
        Ok(())
    }

    async fn choice(&mut self) -> Input {
        // Enter means the match that the filter is about to show.
        while self.is_searching
            && self.chosen.is_none()
            && let Some(news) = self.news.recv().await
        {
            self.take(news);
        }
        let name = self.shelf.filter.trim();
        Input::Command(match self.shelf.entry(self.cursor.selected) {
            Some(entry) => Command::Library(Library::Resume { wanted: Some(entry.id.clone()), fork: false }),
            None if name.is_empty() && !self.engine.current().is_used() => return Input::Nothing,
            None => Command::Desk(Desk::New {
                name: self.engine.free_name(if name.is_empty() { "chat" } else { name }, None),
                model: None,
                worktree: false,
            }),
        })
    }
}
