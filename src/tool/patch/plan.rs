//! From sections to writes: the only part of patching that looks at the project.

use anyhow::{Result, bail, ensure};

use super::section::{Operation, Section};
use crate::session::FileWrite;
use crate::tool::workspace::Workspace;

const NEW_EXECUTABLE: u32 = 0o755;
const OWNER_EXECUTES: u32 = 0o100;
const ALL_EXECUTE: u32 = 0o111;
const ALL_READ: u32 = 0o444;

/// Works out every file's new text, and changes nothing.
pub fn plan(sections: Vec<Section>, workspace: &Workspace) -> Result<Vec<FileWrite>> {
    let mut writes: Vec<FileWrite> = Vec::new();
    for section in sections {
        section.check(workspace)?;
        let source = index_of(&section.path, &mut writes, workspace)?;
        let text = section.new_text(writes[source].after.take())?;
        let mode = section.new_mode(writes[source].mode);
        let mut target = source;
        if let Some(path) = &section.move_to {
            target = index_of(path, &mut writes, workspace)?;
            ensure!(writes[target].after.is_none(), "{path} exists already");
        }
        writes[target].after = text;
        set_mode(&mut writes[target], mode)?;
    }
    writes.retain(|write| write.before != write.after);
    ensure!(!writes.is_empty(), "it would change nothing");
    Ok(writes)
}

/// A file has one write, however many sections name it.
fn index_of(path: &str, writes: &mut Vec<FileWrite>, workspace: &Workspace) -> Result<usize> {
    let fresh = workspace.unchanged(path)?;
    if let Some(index) = writes.iter().position(|write| write.path == fresh.path) {
        return Ok(index);
    }
    writes.push(fresh);
    Ok(writes.len() - 1)
}

/// A write records one mode, for itself and for its undo, so a file that exists keeps the one it has.
fn set_mode(write: &mut FileWrite, mode: Option<u32>) -> Result<()> {
    if write.before.is_none() {
        write.mode = mode;
    } else if mode.is_some() && mode != write.mode {
        bail!(
            "it changes the mode of {}, which /undo could not take back; leave that out, and use chmod in the shell",
            write.path
        );
    }
    Ok(())
}

impl Section {
    /// Whether applying it depends on what the file holds.
    pub fn reads_its_file(&self) -> bool {
        self.operation != Operation::Add
    }

    pub fn deletes_its_file(&self) -> bool {
        self.operation == Operation::Delete
    }

    /// Its file, and where that moves to.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        [&self.path].into_iter().chain(&self.move_to)
    }

    fn check(&self, workspace: &Workspace) -> Result<()> {
        let path = &self.path;
        let removes = self.operation == Operation::Delete || self.move_to.is_some();
        ensure!(
            !(removes && crate::os::paths::resolve(&workspace.cwd, path).is_symlink()),
            "{path} is a link, which a patch cannot move or delete"
        );
        Ok(())
    }

    pub(super) fn new_text(&self, old: Option<String>) -> Result<Option<String>> {
        let path = &self.path;
        match (self.operation, old) {
            (Operation::Add, None) => self.apply("").map(Some),
            (Operation::Add, Some(_)) => bail!("{path} exists already"),
            (_, None) => bail!("{path} does not exist"),
            (Operation::Update, Some(text)) => self.apply(&text).map(Some),
            (Operation::Delete, Some(text)) => {
                let lists_content = self.was_empty || !self.hunks.is_empty();
                let is_all_listed = self.apply(&text)?.trim_start_matches('\u{feff}').trim().is_empty();
                ensure!(!lists_content || is_all_listed, "{path} holds more than the lines that the patch deletes");
                Ok(None)
            }
        }
    }

    /// `None` leaves a new file's mode to the umask.
    fn new_mode(&self, old: Option<u32>) -> Option<u32> {
        let was_executable = old.is_some_and(|mode| mode & OWNER_EXECUTES != 0);
        match (self.is_executable, old) {
            (Some(true), None) => Some(NEW_EXECUTABLE),
            // Whoever may read it may run it.
            (Some(true), Some(mode)) if !was_executable => Some(mode | (mode & ALL_READ) >> 2),
            (Some(false), Some(mode)) if was_executable => Some(mode & !ALL_EXECUTE),
            _ => old,
        }
    }
}
