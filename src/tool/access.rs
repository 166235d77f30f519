//! Whether a file may be read. Every tool, patch, attachment, undo record and sandbox asks here.

use std::path::{Path, PathBuf};

use super::permission::{AllowedBy, FileSubject, Judgement, Rule, Rules, Subject, Verdict};
use super::workspace::{Place, Workspace};

#[derive(Clone, Debug, PartialEq)]
pub struct ReadAccess {
    /// For the model, whichever tool it uses.
    pub judgement: Judgement,
    /// The file itself is singled out, as a secret or by a rule's pattern. Its text then goes
    /// nowhere unasked: not into the sandbox, the journal or a message.
    pub is_confidential: bool,
}

/// A pattern is about files, so it holds for each tool that reads them. Without one, a rule that
/// guards `grep` is about that tool alone.
fn is_about_reading(rule: &Rule) -> bool {
    rule.covers("read_file") || rule.covers("grep") && (rule.has_pattern() || rule.verdict == Verdict::Allow)
}

fn singles_out_files(rule: &Rule) -> bool {
    rule.has_pattern() && is_about_reading(rule)
}

impl Rules {
    /// If not, only a secret can be confidential.
    pub(super) fn guard_any_file(&self) -> bool {
        self.0.iter().any(|rule| rule.verdict != Verdict::Allow && singles_out_files(rule))
    }

    /// The same text for two sets of rules that make the same files confidential.
    pub(super) fn about_single_files(&self) -> String {
        format!("{:?}", self.0.iter().filter(|rule| singles_out_files(rule)).collect::<Vec<_>>())
    }

    /// Where the files are that absolute patterns guard.
    pub(super) fn guarded_places(&self) -> Vec<PathBuf> {
        let guards = self.0.iter().filter(|rule| rule.verdict != Verdict::Allow && singles_out_files(rule));
        guards.filter_map(Rule::fixed_start).collect()
    }
}

impl Workspace {
    pub fn may_read(&self, place: &Place, rules: &Rules) -> ReadAccess {
        let subject = self.subject(place);
        let own_default = if place.is_secret { Verdict::Ask } else { Verdict::Allow };
        let by_itself = Subject::File(FileSubject { default: own_default, ..subject.clone() });
        ReadAccess {
            judgement: rules.judge_by(is_about_reading, &Subject::File(subject)),
            is_confidential: rules.judge_by(singles_out_files, &by_itself).verdict != Verdict::Allow,
        }
    }

    /// Whether an `ask` or `deny` rule singles it out.
    pub(super) fn is_guarded(&self, place: &Place, rules: &Rules) -> bool {
        let subject = Subject::File(FileSubject { default: Verdict::Allow, ..self.subject(place) });
        rules.judge_by(singles_out_files, &subject).verdict != Verdict::Allow
    }

    /// A tool that shows a file's text needs permission to read it, and may have rules of its own.
    pub(super) fn judge_reading(&self, tool: &str, place: &Place, rules: &Rules) -> Judgement {
        let subject = FileSubject { default: Verdict::Allow, ..self.subject(place) };
        let of_tool = rules.judge(tool, &[Subject::File(subject)]);
        self.may_read(place, rules).judgement.stricter(of_tool)
    }

    /// A look at `place`, for the rules.
    pub fn subject(&self, place: &Place) -> FileSubject {
        let is_for_model = self.is_of_shell(&place.absolute) || self.is_of_skill(&place.absolute);
        let is_in_reach = place.inside.is_some() || is_for_model;
        let allowed_by = match (place.is_secret, is_in_reach) {
            (true, _) => AllowedBy::ItsName,
            (false, true) => AllowedBy::AnyRule,
            (false, false) => AllowedBy::AbsolutePattern,
        };
        let is_open_to_read = allowed_by == AllowedBy::AnyRule && (is_for_model || !self.is_home);
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut aliases = Vec::new();
        if let Some(link) = &place.link {
            aliases.push(text(link));
            aliases.extend(link.strip_prefix(&self.root).map(text));
        }
        // A worktree holds the project's files under another root.
        if self.project != self.root
            && let Some(inside) = &place.inside
        {
            aliases.push(text(&self.project.join(inside)));
        }
        let relative = place.inside.as_deref().map(|path| if path == "" { ".".into() } else { text(path) });
        FileSubject {
            relative,
            absolute: text(&place.absolute),
            aliases,
            is_folder: place.is_folder,
            default: if is_open_to_read { Verdict::Allow } else { Verdict::Ask },
            allowed_by,
        }
    }
}
