//! Which sessions the picker shows, and in what order.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use crate::format::query::Query;
use crate::protocol::{
    Activity, DeskSnapshot, DeskStatus, ProjectInfo, SessionPresence, SpaceRow, SpaceSource, StoredSession,
};
use crate::render;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PickerScope {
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
    let next = ring.iter().position(|value| value == now).map_or(0, |index| index + 1);
    ring[next % ring.len()].clone()
}

#[derive(Clone, Copy, PartialEq)]
pub enum PickerRow {
    New,
    /// Above the group that this session opens.
    Heading(usize),
    Session(usize),
    /// Of those that the space's program has printed.
    Printed(usize),
}

/// What the program of a space has given.
pub enum SpaceOutput {
    Awaited,
    Rows(Vec<SpaceRow>),
    Failed(String),
}

/// The latest search of message text that the engine has answered.
#[derive(Default)]
pub struct SearchHits {
    pub search: String,
    pub ids: HashSet<String>,
}

pub struct PickerModel {
    project: ProjectInfo,
    pub sessions: Vec<StoredSession>,
    pub rows: Vec<PickerRow>,
    pub scope: PickerScope,
    pub sort: Sort,
    pub group: Group,
    pub space: Option<String>,
    pub filter: String,
    pub found: SearchHits,
    /// The ids of the sessions that some process has open.
    pub held: HashSet<String>,
    /// By id, with the name of the desk that holds each.
    on_other_desks: HashMap<String, (String, SessionPresence)>,
    /// `Some` in a space that a program fills.
    pub printed: Option<SpaceOutput>,
    /// With whether another terminal is in it.
    open: HashMap<String, (Activity, bool)>,
    /// Indices into `sessions`, as sorted and grouped.
    order: Vec<usize>,
}

impl PickerModel {
    pub fn new(project: ProjectInfo) -> Self {
        Self {
            project,
            sessions: Vec::new(),
            rows: Vec::new(),
            scope: PickerScope::default(),
            sort: Sort::default(),
            group: Group::default(),
            space: None,
            filter: String::new(),
            found: SearchHits::default(),
            held: HashSet::new(),
            on_other_desks: HashMap::new(),
            printed: None,
            open: HashMap::new(),
            order: Vec::new(),
        }
    }

    /// Returns whether any open session's state has changed.
    pub fn follow(&mut self, desk: &DeskSnapshot) -> bool {
        let open = desk.sessions.iter().map(|open| (open.id.to_string(), (open.activity, open.other_viewers > 0)));
        std::mem::replace(&mut self.open, open.collect()) != self.open
    }

    /// The same, for the sessions of other desks.
    pub fn follow_others(&mut self, desks: Vec<DeskStatus>) -> bool {
        let mut sessions = HashMap::new();
        for desk in desks {
            sessions
                .extend(desk.sessions.into_iter().map(|session| (session.id.clone(), (desk.name.clone(), session))));
        }
        std::mem::replace(&mut self.on_other_desks, sessions) != self.on_other_desks
    }

    pub fn other_desk_of(&self, session: &StoredSession) -> Option<&str> {
        self.on_other_desks.get(&session.id).map(|(desk, _)| desk.as_str())
    }

    pub fn state(&self, session: &StoredSession) -> &'static str {
        match (self.open.get(&session.id), self.on_other_desks.get(&session.id)) {
            (Some((Activity::Idle, true)), _) => "viewed",
            (Some((Activity::Idle, false)), _) => "open",
            (Some((Activity::Waiting, _)), _) => "waiting",
            (Some((activity, _)), _) => render::status::activity(*activity),
            (None, Some((_, presence))) if !render::desks::presence(presence).is_empty() => {
                render::desks::presence(presence)
            }
            (None, Some(_)) => "elsewhere",
            (None, None) if self.held.contains(&session.id) => "elsewhere",
            (None, None) => "",
        }
    }

    pub fn heading<'a>(&self, session: &'a StoredSession) -> &'a str {
        match self.group {
            Group::None => "",
            _ if session.favorite => "favorites",
            Group::Project => &session.project,
            Group::Model => &session.model,
            Group::State if self.state(session).is_empty() => "stored",
            Group::State => self.state(session),
        }
    }

    /// Favorites come first. Groups stand in the order of their last use, as the sessions do.
    pub fn arrange(&mut self) {
        let mut group_ranks = HashMap::new();
        for session in &self.sessions {
            let next_rank = group_ranks.len();
            group_ranks.entry(self.heading(session)).or_insert(next_rank);
        }
        let mut order: Vec<usize> = (0..self.sessions.len()).collect();
        order.sort_by_cached_key(|index| {
            let session = &self.sessions[*index];
            let name = (self.sort == Sort::Name).then(|| session.name.to_lowercase());
            let size = (self.sort == Sort::Size).then_some(Reverse(session.messages));
            (!session.favorite, group_ranks[self.heading(session)], name, size)
        });
        self.order = order;
        self.apply_filter();
    }

    pub fn spaces(&self) -> Vec<Option<String>> {
        let of_sessions = self.sessions.iter().filter_map(|session| session.space.as_ref());
        let names: BTreeSet<&String> = of_sessions.chain(self.project.spaces.keys()).collect();
        [None].into_iter().chain(names.into_iter().cloned().map(Some)).collect()
    }

    /// The filter, with the words of the saved view that is in force.
    pub fn search(&self) -> String {
        let view = if let Some(SpaceSource::Search(words)) = self.source() { words.as_str() } else { "" };
        format!("{view} {}", self.filter).trim().into()
    }

    /// That of the space in force, if the config defines it.
    pub fn source(&self) -> Option<&SpaceSource> {
        self.project.spaces.get(self.space.as_ref()?)
    }

    fn is_in_scope(&self, session: &StoredSession) -> bool {
        let group = self.space.as_ref().filter(|name| !self.project.spaces.contains_key(*name));
        let is_in_space = group.is_none_or(|name| session.space.as_ref() == Some(name));
        is_in_space
            && match self.scope {
                PickerScope::Project => session.project == self.project.name || self.space.is_some(),
                PickerScope::All => true,
                PickerScope::Open => self.open.contains_key(&session.id),
            }
    }

    pub fn apply_filter(&mut self) {
        let search = self.search();
        let query = Query::new(&search);
        if self.printed.is_some() {
            let matches = |row: &SpaceRow| query.matches_labels(&row.title, row.badge.as_deref().unwrap_or_default());
            let found = self.printed_rows().iter().enumerate().filter(|(_, row)| matches(row));
            self.rows = [PickerRow::New].into_iter().chain(found.map(|(index, _)| PickerRow::Printed(index))).collect();
            return;
        }
        // Until the index has answered, what a shorter search found stands in.
        let has_found = search.starts_with(&self.found.search);
        let matches = |session: &StoredSession| {
            has_found && self.found.ids.contains(&session.id) || query.matches_labels(&session.name, &session.title)
        };
        let mut rows = vec![PickerRow::New];
        let mut last_heading = "";
        let mut order = self.order.clone();
        if self.group == Group::None && !search.is_empty() {
            order.sort_by_key(|index| self.sessions[*index].name != search);
        }
        for index in order {
            let session = &self.sessions[index];
            if !self.is_in_scope(session) || !matches(session) {
                continue;
            }
            if self.heading(session) != last_heading {
                last_heading = self.heading(session);
                rows.push(PickerRow::Heading(index));
            }
            rows.push(PickerRow::Session(index));
        }
        self.rows = rows;
    }

    pub fn printed_rows(&self) -> &[SpaceRow] {
        if let Some(SpaceOutput::Rows(rows)) = &self.printed { rows } else { &[] }
    }

    pub fn printed_at(&self, row: usize) -> Option<&SpaceRow> {
        let PickerRow::Printed(index) = self.rows.get(row)? else { return None };
        self.printed_rows().get(*index)
    }

    pub fn session_at(&self, row: usize) -> Option<&StoredSession> {
        let PickerRow::Session(index) = self.rows.get(row)? else { return None };
        Some(&self.sessions[*index])
    }
}
