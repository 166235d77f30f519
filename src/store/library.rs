//! The stored sessions: list, search, find and delete.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, bail};

use super::index::{Entry, Index, journals};
use super::{Hit, Query, journal, recall};
use crate::paths::Paths;
use crate::words;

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
    pub fn list(&self, all_projects: bool) -> Result<Vec<Entry>> {
        Ok(self.scoped(self.with_index(|index| index.refresh(false))?, all_projects))
    }

    pub fn search(&self, text: &str, all_projects: bool) -> Result<Vec<Hit>> {
        let query = Query::new(text);
        self.with_index(|index| {
            let entries = self.scoped(index.refresh(true)?, all_projects);
            index.hits(&query, entries)
        })
    }

    /// Answers searches with the ids that match, until the channel closes. A search that a newer
    /// one has overtaken is skipped.
    pub fn serve_searches(&self, searches: Receiver<String>, answer: impl Fn(String, HashSet<String>)) -> Result<()> {
        let mut waiting = searches.recv().ok();
        self.with_index(|index| {
            let entries = if waiting.is_some() { index.refresh(true)? } else { Vec::new() };
            while let Some(first) = waiting.take() {
                let text = waiting.insert(searches.try_iter().last().unwrap_or(first));
                let found = index.matching(&Query::new(text), &entries)?;
                answer(text.clone(), found.into_iter().map(|(entry, _)| entry.id.clone()).collect());
                waiting = searches.recv().ok();
            }
            Ok(())
        })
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

    /// The id of the session that an id, a unique start of one, or a name stands for. Of several
    /// with one name it is the last used, unless the name `must_be_unique`: then it
    /// must also be of this project.
    pub fn find(&self, wanted: &str, must_be_unique: bool) -> Result<String> {
        if !wanted.contains('/') && self.paths.journal(wanted).is_file() {
            return Ok(wanted.into());
        }
        let (entries, project) = (self.list(true)?, self.paths.project_name());
        let those = |test: &dyn Fn(&Entry) -> bool| entries.iter().filter(|entry| test(entry)).collect::<Vec<_>>();
        let named_here = those(&|entry| entry.name == wanted && entry.project == project);
        let named =
            if named_here.is_empty() && !must_be_unique { those(&|entry| entry.name == wanted) } else { named_here };
        let is_by_name = !named.is_empty();
        let found = if is_by_name { named } else { those(&|entry| !wanted.is_empty() && entry.id.starts_with(wanted)) };
        match found[..] {
            [] => bail!("no stored session has the id or name `{wanted}`; `digress session list --all` shows them"),
            [only] => Ok(only.id.clone()),
            [last_used, ..] if is_by_name && !must_be_unique => Ok(last_used.id.clone()),
            _ => {
                let rows = found
                    .iter()
                    .map(|entry| [format!("  {}", entry.id), words::age(entry.updated), entry.title().into()]);
                bail!("`{wanted}` is ambiguous; use one of these ids:\n{}", words::columns(rows))
            }
        }
    }

    /// Erases a session and those it delegated to: journal, index rows and recall history.
    pub fn delete(&self, id: &str) -> Result<()> {
        anyhow::ensure!(self.may_write, "--no-save is on, so nothing on disk is changed");
        let path = self.paths.journal(id);
        if path.exists() {
            let file = File::open(&path)?;
            journal::lock(&file).with_context(|| format!("session {id} cannot be deleted"))?;
            std::fs::remove_file(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        if path.with_extension("torn").exists() {
            std::fs::remove_file(path.with_extension("torn"))?;
        }
        recall::forget(&self.paths, id).context("cannot clear the recall history")?;
        let is_its_child = |entry: &Entry| {
            entry.is_child
                && journal::read_header(&self.paths.journal(&entry.id))
                    .is_ok_and(|header| header.parent.as_deref() == Some(id))
        };
        // Listing also drops the rows of the journal that has gone.
        self.list(true)?.into_iter().filter(is_its_child).try_for_each(|child| self.delete(&child.id))
    }
}
