//! The files that a digression has edited. They stay changed when it is popped, so its parent's model must be told.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Change, Frame, Message, Part, Returned, Session};

const KEY: &str = "files_changed";
const NOTE_NAME: &str = "files changed in a digression";
const NOTE_LEAD: &str = "A side conversation that you cannot see has edited these files, and they stay so. Read one again before you rely on it.";

impl Part {
    /// It goes before a tool's result.
    pub fn changed_files(paths: &[String]) -> Self {
        Part::State(Box::new(json!({KEY: paths})))
    }

    pub fn is_note_of_changed_files(&self) -> bool {
        self.attachment() == Some(NOTE_NAME)
    }
}

/// By a tool's result, or by a note that an earlier pop has left.
fn named_in<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Vec<String> {
    let mut paths = Vec::new();
    for part in parts {
        match part {
            Part::State(state) => {
                paths.extend(
                    state[KEY].as_array().into_iter().flatten().filter_map(|path| path.as_str()).map(Into::into),
                );
            }
            Part::File(note) if part.is_note_of_changed_files() => {
                paths.extend(note.text.get().lines().skip(1).map(Into::into))
            }
            _ => {}
        }
    }
    paths
}

fn named_by<'a>(messages: impl Iterator<Item = &'a Message>) -> BTreeSet<String> {
    messages.flat_map(|message| named_in(&message.parts)).collect()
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
        let mut paths = BTreeSet::from_iter(named_in(self.attached().map(|part| &**part)));
        paths.extend(changed.iter().cloned());
        let note = vec![Part::file(NOTE_NAME, &format!("{NOTE_LEAD}\n{}", Vec::from_iter(paths).join("\n")))];
        self.detach_older_versions(&note).into_iter().chain([Change::Attach(note)]).collect()
    }
}
