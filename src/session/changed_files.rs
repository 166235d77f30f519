//! Telling the model of files that have changed where it could not see.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Change, Frame, Message, Part, Returned, Session};

const KEY: &str = "files_changed";
const MOST_NAMED: usize = 200;

/// It goes with the next message, as an attachment.
#[derive(Clone, Copy, PartialEq)]
pub enum FileNote {
    Changed,
    Restored,
}

impl FileNote {
    fn name(self) -> &'static str {
        match self {
            Self::Changed => "files changed in a digression",
            Self::Restored => "files restored by the user",
        }
    }

    fn lead(self) -> &'static str {
        match self {
            Self::Changed => {
                "A side conversation that you cannot see has edited these files, and they stay so. Read one again before you rely on it."
            }
            Self::Restored => {
                "The user has taken back the latest changes to these files. Read one again before you rely on it."
            }
        }
    }
}

impl Part {
    /// It goes before a tool's result.
    pub fn changed_files(paths: &[String]) -> Self {
        Part::State(Box::new(json!({KEY: paths})))
    }

    pub fn is_note_of_changed_files(&self) -> bool {
        [FileNote::Changed, FileNote::Restored].iter().any(|note| self.attachment() == Some(note.name()))
    }
}

/// By a tool's result, or by a note that an earlier pop has left.
fn named_in<'a>(parts: impl IntoIterator<Item = &'a Part>, kind: FileNote) -> Vec<String> {
    let mut paths = Vec::new();
    for part in parts {
        match part {
            Part::State(state) => {
                paths.extend(
                    state[KEY].as_array().into_iter().flatten().filter_map(|path| path.as_str()).map(Into::into),
                );
            }
            Part::File(note) if note.name == kind.name() => {
                paths.extend(note.text.get().lines().skip(1).map(Into::into))
            }
            _ => {}
        }
    }
    paths
}

fn named_by<'a>(messages: impl Iterator<Item = &'a Message>) -> BTreeSet<String> {
    messages.flat_map(|message| named_in(&message.parts, FileNote::Changed)).collect()
}

impl Session {
    /// Since the frame was last pushed, in order of name.
    pub fn files_changed_in(&self, frame: &Frame) -> Vec<String> {
        let new = self.tree.own(frame).take_while(|node| node.frame >= frame.id);
        named_by(new.map(|node| &*node.message)).into_iter().collect()
    }

    /// Attaches a note to the next message, unless what is `returned` tells of all these files.
    pub fn note_changed_files(&self, changed: &[String], returned: &[Returned]) -> Vec<Change> {
        let told = named_by(returned.iter().map(Returned::message));
        if changed.iter().all(|path| told.contains(path)) {
            return Vec::new();
        }
        self.note_files(FileNote::Changed, changed)
    }

    pub fn note_files(&self, kind: FileNote, paths: &[String]) -> Vec<Change> {
        if paths.is_empty() {
            return Vec::new();
        }
        let waiting = named_in(self.attached().map(|part| &**part), kind);
        let all = BTreeSet::from_iter(waiting.iter().chain(paths).map(String::as_str));
        let mut lines = Vec::from_iter(all.iter().copied().take(MOST_NAMED));
        lines.extend((all.len() > MOST_NAMED).then_some("… and more"));
        let note = vec![Part::file(kind.name(), &format!("{}\n{}", kind.lead(), lines.join("\n")))];
        self.detach_older_versions(&note).into_iter().chain([Change::Attach(note)]).collect()
    }
}
