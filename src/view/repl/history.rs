//! The earlier lines, for the arrow keys. rustyline forgets what is typed over one of them, so this remembers it.

use std::path::Path;
use std::sync::Arc;

use rustyline::Result;
use rustyline::history::{History, MemHistory, SearchDirection, SearchResult};

use super::shared::SharedState;

pub struct EditableHistory {
    pub lines: MemHistory,
    pub shared: Arc<SharedState>,
}

impl History for EditableHistory {
    fn get(&self, index: usize, direction: SearchDirection) -> Result<Option<SearchResult<'_>>> {
        match self.shared.lock().history_edits.get(&index) {
            Some(edited) => Ok(Some(SearchResult { entry: edited.clone().into(), idx: index, pos: 0 })),
            None => self.lines.get(index, direction),
        }
    }

    fn add(&mut self, line: &str) -> Result<bool> {
        self.lines.add(line)
    }

    fn add_owned(&mut self, line: String) -> Result<bool> {
        self.lines.add_owned(line)
    }

    fn len(&self) -> usize {
        self.lines.len()
    }

    fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    fn set_max_len(&mut self, length: usize) -> Result<()> {
        self.lines.set_max_len(length)
    }

    fn ignore_dups(&mut self, ignores: bool) -> Result<()> {
        self.lines.ignore_dups(ignores)
    }

    fn ignore_space(&mut self, ignores: bool) {
        self.lines.ignore_space(ignores)
    }

    fn save(&mut self, path: &Path) -> Result<()> {
        self.lines.save(path)
    }

    fn append(&mut self, path: &Path) -> Result<()> {
        self.lines.append(path)
    }

    fn load(&mut self, path: &Path) -> Result<()> {
        self.lines.load(path)
    }

    fn clear(&mut self) -> Result<()> {
        self.lines.clear()
    }

    fn search(&self, term: &str, start: usize, direction: SearchDirection) -> Result<Option<SearchResult<'_>>> {
        self.lines.search(term, start, direction)
    }

    fn starts_with(&self, term: &str, start: usize, direction: SearchDirection) -> Result<Option<SearchResult<'_>>> {
        self.lines.starts_with(term, start, direction)
    }
}
