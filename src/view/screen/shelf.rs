//! Which sessions the picker shows, and in what order.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;

use crate::engine::{Engine, State};
use crate::store::{Entry, Query};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Project,
    All,
    Open,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sort {
    #[default]
    Recent,
    Name,
    Size,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Group {
    #[default]
    None,
    Project,
    Model,
    State,
}

/// The value after `now` in a ring.
pub fn after<T: Clone + PartialEq>(now: &T, ring: &[T]) -> T {
    ring[ring.iter().position(|value| value == now).map_or(0, |index| index + 1) % ring.len()].clone()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Row {
    New,
    /// Above the group that this entry opens.
    Heading(usize),
    Entry(usize),
}

#[derive(Default)]
pub struct Shelf {
    pub entries: Vec<Entry>,
    pub rows: Vec<Row>,
    pub scope: Scope,
    pub sort: Sort,
    pub group: Group,
    pub space: Option<String>,
    pub filter: String,
    /// The latest search of message text, and the ids that it found.
    pub found: (String, HashSet<String>),
    pub held: HashSet<String>,
    pub open: HashMap<String, State>,
    /// Indices into `entries`, as sorted and grouped.
    order: Vec<usize>,
}

impl Shelf {
    pub fn load(&mut self, engine: &Engine) -> Result<()> {
        self.entries = engine.library.list(true)?;
        self.entries.retain(|entry| !entry.is_child);
        let stored: HashSet<_> = self.entries.iter().map(|entry| entry.id.as_str()).collect();
        let seats = engine.seats();
        let unstored = seats.iter().filter(|seat| !stored.contains(&*seat.id) && (seats.len() > 1 || seat.is_used()));
        let unstored: Vec<_> = unstored.map(|seat| seat.read(Entry::of)).collect();
        self.entries.extend(unstored);
        self.follow(engine);
        self.arrange(engine);
        Ok(())
    }

    /// Returns whether any open session's state has changed.
    pub fn follow(&mut self, engine: &Engine) -> bool {
        let open = engine.seats().iter().map(|seat| (seat.id.to_string(), seat.state())).collect();
        std::mem::replace(&mut self.open, open) != self.open
    }

    pub fn state(&self, entry: &Entry) -> &'static str {
        match self.open.get(&entry.id) {
            Some(State::Idle) => "open",
            Some(State::Waiting) => "waiting",
            Some(state) => state.name(),
            None if self.held.contains(&entry.id) => "elsewhere",
            None => "",
        }
    }

    pub fn heading<'a>(&self, entry: &'a Entry) -> &'a str {
        match self.group {
            Group::None => "",
            _ if entry.favorite => "favorites",
            Group::Project => &entry.project,
            Group::Model => &entry.model,
            Group::State => Some(self.state(entry)).filter(|state| !state.is_empty()).unwrap_or("stored"),
        }
    }

    pub fn arrange(&mut self, engine: &Engine) {
        // Groups stand in the order of their last use, as the entries do.
        let mut ranks = HashMap::new();
        let key = |(index, entry): (usize, &'_ Entry)| {
            let next = ranks.len();
            let rank = *ranks.entry(self.heading(&self.entries[index])).or_insert(next);
            let name = if self.sort == Sort::Name { entry.name.to_lowercase() } else { String::new() };
            (!entry.favorite, rank, name, if self.sort == Sort::Size { !entry.messages } else { 0 }, index)
        };
        let mut keys: Vec<_> = self.entries.iter().enumerate().map(key).collect();
        keys.sort_unstable();
        self.order = keys.into_iter().map(|key| key.4).collect();
        self.sift(engine);
    }

    pub fn spaces(&self, engine: &Engine) -> Vec<Option<String>> {
        let named: BTreeSet<_> =
            self.entries.iter().filter_map(|entry| entry.space.as_ref()).chain(engine.config.spaces.keys()).collect();
        [None].into_iter().chain(named.into_iter().cloned().map(Some)).collect()
    }

    /// The filter, with the words of the saved view that is in force.
    pub fn search(&self, engine: &Engine) -> String {
        let view = self.space.as_ref().and_then(|name| engine.config.spaces.get(name));
        format!("{} {}", view.map_or("", String::as_str), self.filter).trim().into()
    }

    pub fn sift(&mut self, engine: &Engine) {
        let (search, project) = (self.search(engine), engine.paths.project_name());
        let (query, group) =
            (Query::new(&search), self.space.as_ref().filter(|name| !engine.config.spaces.contains_key(*name)));
        // Until the index has answered, what a shorter search found stands in.
        let is_found = |entry: &Entry| search.starts_with(&self.found.0) && self.found.1.contains(&entry.id);
        let is_shown = |entry: &Entry| {
            let is_in_scope = match self.scope {
                Scope::Project => entry.project == project || self.space.is_some(),
                Scope::All => true,
                Scope::Open => self.open.contains_key(&entry.id),
            };
            is_in_scope
                && group.is_none_or(|name| entry.space.as_ref() == Some(name))
                && (is_found(entry) || query.matches_labels(entry))
        };
        let (mut rows, mut heading) = (vec![Row::New], "");
        for &index in self.order.iter().filter(|index| is_shown(&self.entries[**index])) {
            let own = self.heading(&self.entries[index]);
            rows.extend((std::mem::replace(&mut heading, own) != own).then_some(Row::Heading(index)));
            rows.push(Row::Entry(index));
        }
        self.rows = rows;
    }

    pub fn entry(&self, row: usize) -> Option<&Entry> {
        if let Some(Row::Entry(index)) = self.rows.get(row) { Some(&self.entries[*index]) } else { None }
    }
}
