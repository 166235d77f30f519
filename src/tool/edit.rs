//! The writes of one `write_file` or `apply_patch` call, and what must hold before they are made.

use anyhow::{Context, Result};

use super::patch::{self, Section};
use super::seen::{self, Seen};
use super::subject::{AllowedBy, FileSubject, Subject};
use super::{Place, Refusal, Rules, Verdict, Workspace, line_ends};
use crate::provider::KEY_REMOVED;
use crate::session::{FileWrite, Outcome, Session};

#[derive(Default)]
pub struct Edit {
    pub writes: Vec<FileWrite>,
    /// Each way in which the call named a file. A link's name can be what makes it a secret.
    places: Vec<Place>,
    /// The files that are written whole or deleted, so that whatever else they hold is lost.
    replaced: Vec<Place>,
    /// The files that have changed since the model saw them.
    out_of_date: Vec<String>,
    /// The files whose present text must stay out of the journal.
    confidential: Vec<String>,
}

fn is_of(place: &Place, write: &FileWrite) -> bool {
    place.inside.as_ref().is_some_and(|inside| *inside == *write.path)
}

impl Edit {
    pub fn of_patch(sections: Vec<Section>, workspace: &Workspace) -> Result<Self> {
        let mut edit = Self::default();
        for section in &sections {
            for path in section.paths() {
                edit.places.push(workspace.locate(path)?);
            }
            if section.deletes_its_file() {
                edit.replaced.push(workspace.locate(&section.path)?);
            }
        }
        edit.writes = patch::plan(sections, workspace).context("the patch does not apply")?;
        Ok(edit)
    }

    pub fn of_whole_file(path: &str, content: &str, workspace: &Workspace) -> Result<Self> {
        let mut write = workspace.unchanged(path)?;
        write.after = Some(line_ends::like(write.before.as_deref().unwrap_or_default(), content));
        let places = vec![workspace.locate(path)?];
        Ok(Self { writes: vec![write], replaced: places.clone(), places, ..Self::default() })
    }

    /// Refuses to replace a file that has changed since the model saw it on this branch.
    pub fn check_against(&mut self, session: &Session, workspace: &Workspace) -> Result<(), Refusal> {
        for write in &self.writes {
            if !seen::is_out_of_date(session.tree.ancestry(session.head()), write, workspace) {
                continue;
            }
            if self.replaced.iter().any(|place| is_of(place, write)) {
                let reason = format!(
                    "{} has changed since you last saw it, and that change would be lost. \
                     Read all of it again with read_file first, or change only some lines with apply_patch",
                    write.path
                );
                return Err(Refusal::new(Outcome::Error, reason));
            }
            self.out_of_date.push(write.path.clone());
        }
        Ok(())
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
            let mut places = self.places.iter().filter(|place| is_of(place, write));
            if has_key || places.any(|place| workspace.may_read(place, rules).is_confidential) {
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
        let subject = |place: &Place| {
            let write = self.writes.iter().find(|write| is_of(place, write))?;
            let is_confidential = self.confidential.contains(&write.path);
            Some(Subject::File(FileSubject {
                default: Verdict::Ask,
                allowed_by: if is_confidential { AllowedBy::ItsName } else { AllowedBy::AnyRule },
                ..workspace.subject(place)
            }))
        };
        self.places.iter().filter_map(subject).collect()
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
