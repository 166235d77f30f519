//! The writes of one `write_file` or `apply_patch` call, and what must hold before they are made.

use anyhow::Result;

use super::seen::{self, Seen};
use super::subject::{AllowedBy, FileSubject, Subject};
use super::{Refusal, Rules, Verdict, Workspace, line_ends};
use crate::provider::KEY_REMOVED;
use crate::session::{FileWrite, Outcome, Session};

pub struct Edit {
    pub writes: Vec<FileWrite>,
    /// The model gave each file's whole text, so whatever else the file holds is lost.
    replaces_whole_files: bool,
    /// The files that have changed since the model saw them.
    out_of_date: Vec<String>,
    /// The files whose present text must stay out of the journal.
    confidential: Vec<String>,
}

impl Edit {
    pub fn of_patch(writes: Vec<FileWrite>) -> Self {
        Self { writes, replaces_whole_files: false, out_of_date: Vec::new(), confidential: Vec::new() }
    }

    pub fn of_whole_file(path: &str, content: &str, workspace: &Workspace) -> Result<Self> {
        let mut write = workspace.unchanged(path)?;
        write.after = Some(line_ends::like(write.before.as_deref().unwrap_or_default(), content));
        Ok(Self { replaces_whole_files: true, ..Self::of_patch(vec![write]) })
    }

    /// Refuses to replace a file that has changed since the model saw it on this branch.
    pub fn check_against(&mut self, session: &Session) -> Result<(), Refusal> {
        for write in &self.writes {
            let Some(before) = &write.before else { continue };
            if seen::is_out_of_date(session.tree.ancestry(session.head()), &write.path, before) {
                self.out_of_date.push(write.path.clone());
            }
        }
        match self.out_of_date.first() {
            Some(path) if self.replaces_whole_files => Err(Refusal::new(
                Outcome::Error,
                format!(
                    "{path} has changed since you last read or wrote it, and that change would be lost. \
                     Read it again with read_file first, or use apply_patch"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Finds the files whose text is confidential, or holds a provider's key.
    pub fn protect_secrets(
        &mut self,
        workspace: &Workspace,
        rules: &Rules,
        holds_key: impl Fn(&str) -> bool,
    ) -> Result<(), Refusal> {
        for write in &self.writes {
            let Some(before) = &write.before else { continue };
            let has_key = holds_key(before);
            let marks = |text: &str| text.matches(KEY_REMOVED).count();
            if has_key && write.after.as_deref().is_some_and(|after| marks(after) > marks(before)) {
                let reason = format!(
                    "`{KEY_REMOVED}` stands for a key in {}, which this would destroy. Use apply_patch on the other lines",
                    write.path
                );
                return Err(Refusal::new(Outcome::Error, reason));
            }
            if has_key || workspace.may_read(&workspace.place_of(write), rules).is_confidential {
                self.confidential.push(write.path.clone());
            }
        }
        Ok(())
    }

    /// A move carries one file's text into another, so one confidential file keeps all the writes out of the journal.
    pub fn can_be_undone(&self) -> bool {
        self.confidential.is_empty()
    }

    /// What cannot be taken back is allowed only by a rule that names the file.
    pub fn subjects(&self, workspace: &Workspace) -> Vec<Subject> {
        let subject = |write: &FileWrite| {
            let is_confidential = self.confidential.contains(&write.path);
            Subject::File(FileSubject {
                default: Verdict::Ask,
                allowed_by: if is_confidential { AllowedBy::ItsName } else { AllowedBy::AnyRule },
                ..workspace.subject(&workspace.place_of(write))
            })
        };
        self.writes.iter().map(subject).collect()
    }

    /// What the model knows of the files afterwards. A patch does not tell it of changes elsewhere in a file.
    pub fn seen(&self) -> Seen {
        let mut seen = Seen::default();
        for write in self.writes.iter().filter(|write| !self.out_of_date.contains(&write.path)) {
            if let Some(after) = &write.after {
                seen.add(&write.path, after.as_bytes());
            }
        }
        seen
    }

    pub fn report(&self) -> String {
        let line =
            |write: &FileWrite| format!("{} {}", if write.after.is_some() { "Wrote" } else { "Deleted" }, write.path);
        self.writes.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
