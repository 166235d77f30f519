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

fn named_by_results<'a>(messages: impl Iterator<Item = &'a Message>) -> BTreeSet<String> {
    let states = messages.flat_map(|message| &message.parts).filter_map(|part| match part {
        Part::State(state) => state[KEY].as_array(),
        _ => None,
    });
    states.flatten().filter_map(|path| path.as_str()).map(Into::into).collect()
}

fn named_by_notes<'a>(parts: impl Iterator<Item = &'a Part>, kind: FileNote) -> BTreeSet<String> {
    let notes = parts.filter_map(|part| match part {
        Part::File(note) if note.name == kind.name() => Some(note),
        _ => None,
    });
    notes.flat_map(|note| Vec::from_iter(note.text.get().lines().skip(1).map(String::from))).collect()
}

impl Session {
    fn messages_since_push<'a>(&'a self, frame: &'a Frame) -> impl Iterator<Item = &'a Message> {
        self.tree.own(frame).take_while(|node| node.frame >= frame.id).map(|node| &*node.message)
    }

    /// By its own tool calls since it was last pushed, in order of name.
    pub fn files_changed_in(&self, frame: &Frame) -> Vec<String> {
        named_by_results(self.messages_since_push(frame)).into_iter().collect()
    }

    /// Notes for the parent of a frame that ends. They name `paths`, and repeat the notes that the frame's messages have used up,
    /// which the parent has not seen. There is none for what `returned` tells already.
    pub fn notes_for_parent(
        &self,
        frame: &Frame,
        kind: FileNote,
        paths: &[String],
        returned: &[Returned],
    ) -> Vec<Change> {
        let returned = || returned.iter().map(Returned::message);
        let note = |of_kind: FileNote| {
            let mut untold =
                named_by_notes(self.messages_since_push(frame).flat_map(|message| &message.parts), of_kind);
            untold.retain(|path| !paths.contains(path));
            untold.extend(paths.iter().filter(|_| of_kind == kind).cloned());
            let mut told = named_by_notes(returned().flat_map(|message| &message.parts), of_kind);
            if of_kind == FileNote::Changed {
                told.extend(named_by_results(returned()));
            }
            if untold.is_subset(&told) { Vec::new() } else { Vec::from_iter(untold) }
        };
        self.attach_notes([FileNote::Changed, FileNote::Restored].map(|kind| (kind, note(kind))))
    }

    pub fn note_files(&self, kind: FileNote, paths: &[String]) -> Vec<Change> {
        self.attach_notes([(kind, paths.to_vec())])
    }

    fn attach_notes(&self, lists: impl IntoIterator<Item = (FileNote, Vec<String>)>) -> Vec<Change> {
        let note = |(kind, paths): (FileNote, Vec<String>)| {
            let mut all = named_by_notes(self.attached().map(|part| &**part), kind);
            all.extend(paths);
            let mut lines = Vec::from_iter(all.iter().map(String::as_str).take(MOST_NAMED));
            lines.extend((all.len() > MOST_NAMED).then_some("… and more"));
            Part::file(kind.name(), &format!("{}\n{}", kind.lead(), lines.join("\n")))
        };
        let notes = Vec::from_iter(lists.into_iter().filter(|(_, paths)| !paths.is_empty()).map(note));
        if notes.is_empty() {
            return Vec::new();
        }
        self.detach_older_versions(&notes).into_iter().chain([Change::Attach(notes)]).collect()
    }
}
