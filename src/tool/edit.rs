//! The writes of one call of an editing tool, and what must hold before they are made.

use super::action::{Action, Effect, Running};
use super::context::CallContext;
use super::git_settings;
use super::host::{Approval, ApprovalTopic, Offers, Preview};
use super::mask;
use super::output::ToolOutput;
use super::permission::{AllowedBy, FileSubject, Judgement, Rule, Subject, Verdict};
use super::refusal::Refusal;
use super::seen::{self, Seen};
use super::workspace::Place;
use crate::protocol::Notice;
use crate::provider::KEY_REMOVED;
use crate::session::{FileEdit, FileWrite, Outcome};

pub const TOOLSET: &str = "edit";

pub struct Edit {
    writes: Vec<FileWrite>,
    /// Each way in which the call named a file. A link's name can be what makes it a secret.
    named: Vec<Place>,
    /// The files that have changed since the model saw them.
    out_of_date: Vec<String>,
    /// The files whose present text must stay out of the journal.
    confidential: Vec<String>,
}

fn is_target_of(place: &Place, write: &FileWrite) -> bool {
    place.inside.as_ref().is_some_and(|inside| *inside == *write.path)
}

impl Edit {
    /// `replaced` are the files that are written whole or deleted, so that whatever else they hold is lost.
    pub fn new(
        writes: Vec<FileWrite>,
        named: Vec<Place>,
        replaced: &[Place],
        context: &CallContext,
    ) -> Result<Self, Refusal> {
        context.workspace.check_encodings(&writes)?;
        context.workspace.check_makes_no_repository(&writes)?;
        let out_of_date = find_out_of_date(&writes, replaced, context)?;
        let confidential = find_confidential(&writes, &named, context)?;
        Ok(Self { writes, named, out_of_date, confidential })
    }

    /// A move carries one file's text into another, so one confidential file keeps all the writes out of the journal.
    fn can_be_undone(&self) -> bool {
        self.confidential.is_empty()
    }

    /// What the model knows of the files afterwards. A patch does not tell it of changes elsewhere in a file.
    fn seen(&self) -> Seen {
        let mut seen = Seen::default();
        for write in self.writes.iter().filter(|write| !self.out_of_date.contains(&write.path)) {
            if let Some(after) = &write.after {
                seen.add(&write.path, after.as_bytes());
            }
        }
        seen
    }

    fn report(&self) -> String {
        let line = |write: &FileWrite| {
            let verb = if write.after.is_some() { "Wrote" } else { "Deleted" };
            format!("{verb} {}", write.path)
        };
        self.writes.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Action for Edit {
    /// What cannot be taken back is allowed only by a rule that names the file.
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        let mut subjects = Vec::new();
        for place in &self.named {
            let Some(write) = self.writes.iter().find(|write| is_target_of(place, write)) else { continue };
            let is_confidential = self.confidential.contains(&write.path);
            let allowed_by = if is_confidential {
                AllowedBy::ItsName
            } else if git_settings::is_obeyed(&place.absolute, &context.workspace) {
                AllowedBy::ItsPath
            } else {
                AllowedBy::AnyRule
            };
            subjects.push(Subject::File(FileSubject {
                default: Verdict::Ask,
                allowed_by,
                ..context.workspace.subject(place)
            }));
        }
        // What guards a file against one way of changing it holds for `edit_file`, which is like both the others.
        let guards_it = |rule: &Rule| rule.covers("apply_patch") || rule.covers("write_file") && rule.has_pattern();
        let counts =
            |rule: &Rule| rule.covers(tool) || tool == "edit_file" && rule.verdict != Verdict::Allow && guards_it(rule);
        let judgements = subjects.iter().map(|subject| context.rules.judge_by(counts, subject));
        judgements.reduce(Judgement::stricter).unwrap_or(Judgement::by_default(Verdict::Ask))
    }

    fn preview(&self) -> Preview {
        Preview { text: self.writes.iter().map(diff).collect(), language: "diff" }
    }

    fn writes(&self) -> &[FileWrite] {
        if self.can_be_undone() { &self.writes } else { &[] }
    }

    fn approval_topic(&self) -> ApprovalTopic {
        if self.can_be_undone() { ApprovalTopic::Call } else { ApprovalTopic::CallWithoutUndo }
    }

    fn effect(&self, context: &CallContext) -> Effect {
        if context.workspace.is_home { Effect::Anything } else { Effect::Project }
    }

    fn offers(&self, tool: &str, judgement: &Judgement, context: &CallContext) -> Offers {
        if !self.can_be_undone() || !judgement.asks_by_default() || self.effect(context) != Effect::Project {
            let paths: Vec<&str> = self.writes.iter().map(|write| write.path.as_str()).collect();
            return Offers::only(tool, paths.join(" "));
        }
        let root = context.workspace.shown_root().to_string_lossy();
        let rule = (!root.contains('*')).then(|| format!("{TOOLSET}({root}/*)"));
        Offers { rules: Vec::from_iter(rule), ..Offers::every_call(TOOLSET) }
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            context.watching_hooks(context.host.write_files(&self.writes, self.can_be_undone())).await?;
            if !self.can_be_undone() {
                context.host.notify(Notice::WriteCannotBeUndone);
            }
            let changed_files = self.writes.iter().map(|write| write.path.clone()).collect();
            Ok(ToolOutput::ok(self.report()).showing(self.seen()).with_changed_files(changed_files))
        })
    }
}

/// Whether an edit fits tells the model what a file holds, so it needs permission to read it.
pub async fn approve_reading(tool: &str, file: &Place, context: &CallContext<'_>) -> Result<(), Refusal> {
    // A file outside is refused without a look.
    if file.inside.is_none() {
        return Ok(());
    }
    let judgement = context.workspace.may_read(file, context.rules).judgement;
    let approval = Approval::of_reading(file, judgement, ApprovalTopic::ReadFor(tool.into()));
    context.host.approve(approval).await.map_err(|Refusal { outcome, reason }| {
        let path = context.workspace.named(&file.absolute).display();
        Refusal::new(outcome, format!("{tool} would read {path}, which may not be read unasked: {reason}"))
    })
}

/// Refuses to replace a file that has changed since the model saw it on this branch.
fn find_out_of_date(writes: &[FileWrite], replaced: &[Place], context: &CallContext) -> Result<Vec<String>, Refusal> {
    let history = context.host.history();
    let mut paths = Vec::new();
    for write in writes.iter().filter(|write| seen::is_out_of_date(&history, write, &context.workspace)) {
        if replaced.iter().any(|place| is_target_of(place, write)) {
            let reason = format!(
                "{} has changed since you last saw it, and that change would be lost. \
                 Read all of it again with read_file first, or change only some lines with edit_file",
                write.path
            );
            return Err(Refusal::new(Outcome::Error, reason));
        }
        paths.push(write.path.clone());
    }
    Ok(paths)
}

/// Finds the files that are confidential, or whose record would hold a secret. It refuses to write a mask.
fn find_confidential(writes: &[FileWrite], named: &[Place], context: &CallContext) -> Result<Vec<String>, Refusal> {
    let is_confidential = |place: &Place| context.workspace.may_read(place, context.rules).is_confidential;
    let mut paths = Vec::new();
    for write in writes {
        let [before, after] = [&write.before, &write.after].map(|text| text.as_deref().unwrap_or_default());
        if after.matches(KEY_REMOVED).count() > before.matches(KEY_REMOVED).count() {
            mask::refuse_placeholder(after)?;
        }
        let secrets = context.mask.find(before);
        let changes_secret = !secrets.is_empty() && FileEdit::between(write).holds_any_of(&secrets);
        let is_whole_secret =
            write.before.is_some() && named.iter().filter(|place| is_target_of(place, write)).any(is_confidential);
        if changes_secret || is_whole_secret {
            paths.push(write.path.clone());
        }
    }
    Ok(paths)
}

fn diff(write: &FileWrite) -> String {
    let name = |side: &str, text: &Option<String>| match text {
        Some(_) => format!("{side}/{}", write.path),
        None => "/dev/null".into(),
    };
    let mut options = diffy::DiffOptions::new();
    options.set_original_filename(name("a", &write.before));
    options.set_modified_filename(name("b", &write.after));
    let before = write.before.as_deref().unwrap_or_default();
    let after = write.after.as_deref().unwrap_or_default();
    options.create_patch(before, after).to_string()
}
