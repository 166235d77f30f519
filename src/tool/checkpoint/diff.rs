//! What records add up to, as a unified diff.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use diffy::{DiffOptions, Line};

use super::recorder::Recorder;
use super::replay::Replay;
use crate::format::words::{self, count};
use crate::session::{FileDelta, FileRecord, FileRecords};
use crate::tool::encoding;
use crate::tool::transaction::{FileChange, Version};

/// In lines that only one side has. The time of a diff grows with their square.
const MOST_COMPARED_LINES: usize = 10_000;

/// In order of path.
pub struct Diff(Vec<FileDiff>);

struct FileDiff {
    /// Both names, for a file that was renamed.
    name: String,
    /// Such as `new` or `binary`.
    remarks: Vec<String>,
    added: usize,
    removed: usize,
    patch: String,
}

impl Recorder {
    /// It leaves out what others have changed in between. `context` is in lines.
    pub async fn diff(&self, records: FileRecords, context: usize) -> Result<Diff> {
        self.in_background(move |recorder| {
            let taken_back = recorder.checkpoints.with_store(|open| {
                let last_version = |path: &str, delta: Option<&FileDelta>| match delta {
                    Some(delta) => open.store.get(&delta.before),
                    None => Version::read(&recorder.workspace.open_root()?, Path::new(path)),
                };
                Replay::of(&FileRecord::all_reversed(&records), &open.store, last_version)
            })?;
            let forward =
                |change: FileChange| FileChange { path: change.path, before: change.after, after: change.before };
            Ok(Diff::of(&Vec::from_iter(taken_back.changes.into_iter().map(forward)), context))
        })
        .await
    }
}

impl Diff {
    fn of(changes: &[FileChange], context: usize) -> Self {
        let deleted = changes.iter().filter(|change| change.after.is_none());
        let mut by_content = HashMap::<&[u8], &Path>::from_iter(
            deleted.filter_map(|change| Some((&*change.before.as_ref()?.bytes, &*change.path))),
        );
        let mut renames = HashMap::new();
        for change in changes.iter().filter(|change| change.before.is_none()) {
            let old = change.after.as_ref().and_then(|version| by_content.remove(&*version.bytes));
            renames.extend(old.into_iter().flat_map(|old| [(old, None), (&*change.path, Some(old))]));
        }
        let diff = |change: &FileChange| match renames.get(&*change.path) {
            None => Some(FileDiff::of(change, context)),
            Some(old) => {
                old.map(|old| FileDiff::without_lines(format!("{} → {}", old.display(), change.path.display())))
            }
        };
        Self(changes.iter().filter_map(diff).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Such as `2 files, +10 -3`.
    pub fn total(&self) -> String {
        let sum = |lines: fn(&FileDiff) -> usize| self.0.iter().map(lines).sum::<usize>();
        format!("{}, +{} -{}", count(self.0.len(), "file"), sum(|file| file.added), sum(|file| file.removed))
    }

    /// It ends with a summary by file.
    pub fn whole(&self) -> String {
        let patches: String = self.0.iter().map(|file| &*file.patch).collect();
        let summary = words::columns(self.0.iter().map(|file| [format!(" {}", file.name), file.summary()]));
        format!("{patches}\n{summary}\n {}\n", self.total()).trim_start_matches('\n').into()
    }

    /// Each file's summary and changed lines, up to `most_lines` in all.
    pub fn short(&self, most_lines: usize) -> String {
        let mut lines = Vec::new();
        let share = (most_lines / self.0.len().max(1)).max(1);
        let mut is_cut = self.0.len() > most_lines;
        for file in self.0.iter().take(most_lines) {
            lines.push(format!("{}  {}", file.name, file.summary()));
            let mut changed = file.patch.lines().skip(2).filter(|line| line.starts_with(['+', '-']));
            // One line alone would show a replacement as a deletion.
            lines.extend(changed.by_ref().take(if share > 2 { share - 1 } else { 0 }).map(String::from));
            is_cut |= changed.next().is_some();
        }
        lines.extend(is_cut.then(|| format!("… {} in all; /diff last shows them", self.total())));
        lines.join("\n") + "\n"
    }
}

impl FileDiff {
    fn without_lines(name: String) -> Self {
        Self { name, remarks: vec!["renamed".into()], added: 0, removed: 0, patch: String::new() }
    }

    fn of(change: &FileChange, context: usize) -> Self {
        let name = change.path.display().to_string();
        let mut diff = Self { remarks: remarks_on(change), ..Self::without_lines(name.clone()) };
        let text_of = |version: &Option<Version>| match version {
            Some(version) => encoding::text_of(&version.bytes).filter(|text| !text.contains('\0')).map(String::from),
            None => Some(String::new()),
        };
        let (Some(before), Some(after)) = (text_of(&change.before), text_of(&change.after)) else {
            diff.remarks.push("binary".into());
            return diff;
        };
        let mut surplus = HashMap::<&str, isize>::new();
        before.lines().for_each(|line| *surplus.entry(line).or_default() -= 1);
        after.lines().for_each(|line| *surplus.entry(line).or_default() += 1);
        diff.added = surplus.values().filter(|count| **count > 0).sum::<isize>().unsigned_abs();
        diff.removed = surplus.values().filter(|count| **count < 0).sum::<isize>().unsigned_abs();
        if diff.added.min(diff.removed) > 0 && diff.added + diff.removed > MOST_COMPARED_LINES {
            diff.remarks.push("too many to show".into());
        } else if before != after {
            let side = |side: &str, version: &Option<Version>| {
                version.as_ref().map_or("/dev/null".into(), |_| format!("{side}/{name}"))
            };
            let mut options = DiffOptions::new();
            options.set_original_filename(side("a", &change.before)).set_modified_filename(side("b", &change.after));
            let patch = options.set_context_len(context).create_patch(&before, &after);
            let lines = || patch.hunks().iter().flat_map(|hunk| hunk.lines());
            diff.added = lines().filter(|line| matches!(line, Line::Insert(_))).count();
            diff.removed = lines().filter(|line| matches!(line, Line::Delete(_))).count();
            diff.patch = patch.to_string();
        }
        diff
    }

    fn summary(&self) -> String {
        let lines = (self.added + self.removed > 0).then(|| format!("+{} -{}", self.added, self.removed));
        Vec::from_iter(lines.into_iter().chain(self.remarks.iter().cloned())).join(", ")
    }
}

fn remarks_on(FileChange { before, after, .. }: &FileChange) -> Vec<String> {
    let modes = before.as_ref().and_then(|version| version.mode).zip(after.as_ref().and_then(|version| version.mode));
    let remarks = [
        before.is_none().then(|| "new".into()),
        after.is_none().then(|| "deleted".into()),
        [before, after].into_iter().flatten().any(|version| version.is_link).then(|| "link".into()),
        modes.filter(|(old, new)| old != new).map(|(old, new)| format!("mode {old:o} → {new:o}")),
    ];
    remarks.into_iter().flatten().collect()
}
