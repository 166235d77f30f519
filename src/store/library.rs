//! The stored sessions: list, search, find and delete.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::desk::StoredDesk;
use super::index::{Entry, Index, journals};
use super::search::Hit;
use super::spending::{Grouping, SpendingGroup};
use super::{journal, unfinished};
use crate::command::input_history;
use crate::format::query::Query;
use crate::format::words;
use crate::os::paths::Paths;
use crate::protocol::StoredSession;

/// What a session is looked up for. The more harm the wrong one would take, the less is guessed.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    Write,
    /// A name must be of this project, and of one session only.
    Delete,
}

impl Purpose {
    /// Short names such as `c`, `add` or `2027` are also the starts of ids.
    fn shortest_start_of_id(self) -> usize {
        match self {
            Purpose::Read => 1,
            Purpose::Write => 5,
            Purpose::Delete => 8,
        }
    }
}

#[derive(Clone)]
pub struct Library {
    paths: Paths,
    may_write: bool,
}

impl Library {
    pub fn new(paths: &Paths, may_write: bool) -> Self {
        Self { paths: paths.clone(), may_write }
    }

    fn index_file(&self) -> PathBuf {
        self.paths.cache.join("index.sqlite")
    }

    /// Runs `job` on the index. One that fails is rebuilt, in memory if the disk will not have it.
    fn with_index<T>(&self, mut job: impl FnMut(&mut Index) -> Result<T>) -> Result<T> {
        let mut attempt = |file: Option<PathBuf>| job(&mut Index::open(file.as_deref(), self.paths.sessions())?);
        if !self.may_write || !self.paths.sessions().exists() {
            return attempt(None);
        }
        attempt(Some(self.index_file()))
            .or_else(|_| {
                std::fs::remove_file(self.index_file())?;
                attempt(Some(self.index_file()))
            })
            .or_else(|_| attempt(None))
    }

    fn scoped(&self, mut entries: Vec<Entry>, all_projects: bool) -> Vec<Entry> {
        let project = self.paths.project_name();
        entries.retain(|entry| all_projects || entry.project == project);
        entries
    }

    /// Last used first.
    pub fn sessions(&self, all_projects: bool) -> Result<Vec<StoredSession>> {
        Ok(self.list(all_projects)?.into_iter().map(Entry::into_listed).collect())
    }

    fn list(&self, all_projects: bool) -> Result<Vec<Entry>> {
        Ok(self.scoped(self.with_index(|index| index.refresh(false, &|_, _| {}))?, all_projects))
    }

    /// If there is much to take into the index first, `progress` gets the bytes read and the bytes to read.
    pub fn search(
        &self,
        text: &str,
        all_projects: bool,
        progress: &dyn Fn(usize, usize),
    ) -> Result<Vec<StoredSession>> {
        let query = Query::new(text);
        let project = self.paths.project_name();
        let is_wanted = |entry: &Entry| all_projects || entry.project == project;
        let hits = self.with_index(|index| index.search(&query, is_wanted, progress))?;
        let listed = |hit: Hit| StoredSession {
            snippet: Some(hit.snippet),
            is_snippet_in_digression: hit.is_in_digression,
            ..hit.entry.into_listed()
        };
        Ok(hits.into_iter().map(listed).collect())
    }

    /// Of every project, in the last `days` or ever.
    pub fn spending(&self, days: Option<u32>, by: Grouping) -> Result<Vec<SpendingGroup>> {
        self.with_index(|index| index.spending(days, by))
    }

    /// The ids of all sessions that a search finds, without the cost of its snippets.
    pub fn matching_ids(&self, text: &str) -> Result<HashSet<String>> {
        let query = Query::new(text);
        self.with_index(|index| {
            let entries = index.refresh(true, &|_, _| {})?;
            Ok(index.matching(&query, &entries)?.into_iter().map(|(entry, _)| entry.id.clone()).collect())
        })
    }

    /// This project's sessions, and those of folders that have gone and may be this one under another name.
    pub fn sessions_now_and_before(&self) -> Result<(Vec<StoredSession>, Vec<StoredSession>)> {
        let project = self.paths.project_name();
        let (here, mut before): (Vec<_>, Vec<_>) =
            self.list(true)?.into_iter().partition(|entry| entry.project == project);
        let first_use_here = here.last().map(|entry| entry.updated);
        let mut verdicts = HashMap::new();
        before.retain(|entry| {
            // A folder's first entry is its last used.
            let judge = || self.may_have_been_here(Path::new(&entry.project), entry.updated, first_use_here);
            *verdicts.entry(entry.project.clone()).or_insert_with(judge)
        });
        let listed = |entries: Vec<Entry>| entries.into_iter().map(Entry::into_listed).collect();
        Ok((listed(here), listed(before)))
    }

    fn may_have_been_here(&self, folder: &Path, last_use: u64, first_use_here: Option<u64>) -> bool {
        let here = &self.paths.project;
        let is_alike = folder.parent() == here.parent() || folder.file_name() == here.file_name();
        let is_plausible = first_use_here.is_none_or(|first_use| is_alike && last_use <= first_use);
        is_plausible && folder.is_absolute() && !folder.exists()
    }

    /// The ids of the sessions that some process is writing.
    pub fn held_ids(&self) -> HashSet<String> {
        journals(&self.paths.sessions())
            .map(|(id, _)| id)
            .filter(|id| journal::is_held(&self.paths.journal(id)))
            .collect()
    }

    /// This project's last used session. It reads headers only, and leaves the index alone.
    pub fn last_used(&self) -> Option<String> {
        let mut files: Vec<_> = journals(&self.paths.sessions()).map(|(id, file)| (file.modified().ok(), id)).collect();
        files.sort_unstable();
        let project = self.paths.project_name();
        let is_here = |id: &String| {
            journal::read_header(&self.paths.journal(id))
                .is_ok_and(|header| header.project == project && header.parent.is_none())
        };
        files.into_iter().rev().map(|(_, id)| id).find(is_here)
    }

    /// The id of the session that an id, a unique start of one, a name or a title stands for.
    pub fn find(&self, wanted: &str, purpose: Purpose) -> Result<String> {
        if !wanted.contains('/') && self.paths.journal(wanted).is_file() {
            return Ok(wanted.into());
        }
        let entries = self.list(true)?;
        let project = self.paths.project_name();
        let mut named: Vec<&Entry> = entries.iter().filter(|entry| entry.name == wanted).collect();
        if named.is_empty() {
            let title = wanted.trim().to_lowercase();
            named = entries.iter().filter(|entry| !title.is_empty() && entry.title().to_lowercase() == title).collect();
        }
        if purpose == Purpose::Delete || named.iter().any(|entry| entry.project == project) {
            named.retain(|entry| entry.project == project);
        }
        match named[..] {
            [] => find_by_start_of_id(wanted, &entries, purpose),
            [_, _, ..] if purpose == Purpose::Delete => bail!(ambiguous(wanted, &named)),
            [last_used, ..] => Ok(last_used.id.clone()),
        }
    }

    pub fn ensure_writable(&self) -> Result<()> {
        anyhow::ensure!(self.may_write, "--no-save is on, so nothing on disk is changed");
        Ok(())
    }

    /// Erases a session and those it delegated to: journal, index rows, recall history and places on desks.
    pub fn delete(&self, id: &str) -> Result<()> {
        self.ensure_writable()?;
        let path = self.paths.journal(id);
        if path.exists() {
            let file = File::open(&path)?;
            journal::lock(&file).with_context(|| format!("session {id} cannot be deleted"))?;
            std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        if path.with_extension("torn").exists() {
            std::fs::remove_file(path.with_extension("torn"))?;
        }
        unfinished::remove(&path)?;
        input_history::forget(&self.paths, id).context("cannot clear the recall history")?;
        StoredDesk::forget_session(&self.paths, id).context("cannot take it off its desks")?;
        let is_its_child = |entry: &Entry| {
            entry.is_child
                && journal::read_header(&self.paths.journal(&entry.id))
                    .is_ok_and(|header| header.parent.as_deref() == Some(id))
        };
        // Listing also drops the rows of the journal that has gone.
        for child in self.list(true)?.into_iter().filter(is_its_child) {
            self.delete(&child.id)?;
        }
        Ok(())
    }
}

fn find_by_start_of_id(wanted: &str, entries: &[Entry], purpose: Purpose) -> Result<String> {
    let found: Vec<&Entry> = entries.iter().filter(|entry| entry.id.starts_with(wanted)).collect();
    let shortest = purpose.shortest_start_of_id();
    let unknown = format!("no stored session has the id, name or title `{wanted}`");
    match found[..] {
        [] => bail!("{unknown}; `digress session list --all` shows them, and `digress session search` finds words"),
        _ if wanted.len() < shortest => bail!(
            "{unknown}. The start of an id needs at least {shortest} characters here; \
             `digress session list --all` shows the ids"
        ),
        [only] => Ok(only.id.clone()),
        _ => bail!(ambiguous(wanted, &found)),
    }
}

fn ambiguous(wanted: &str, found: &[&Entry]) -> String {
    let rows = found.iter().map(|entry| [format!("  {}", entry.id), words::age(entry.updated), entry.title().into()]);
    format!("`{wanted}` is ambiguous; use one of these ids:\n{}", words::columns(rows))
}
