//! What a step did to the project's files. The contents are in the checkpoint store, by their digests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FileEdit, FrameId, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    /// Without a mode, the umask decided it.
    File {
        digest: String,
        mode: Option<u32>,
    },
    Link {
        digest: String,
    },
    Folder,
}

/// `None` is a path at which nothing exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileDelta {
    /// From the project's root.
    pub path: String,
    pub before: Option<FileState>,
    pub after: Option<FileState>,
}

/// Why a change cannot be taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unrecorded {
    Ignored,
    Secret,
    TooLarge,
    Unreadable,
    /// This and the rest are about a whole call, and not a path.
    MovedHead,
    CutOff,
    NoCheckpoint,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileRecord {
    /// The project, or the session's git worktree.
    pub root: String,
    /// The frame in whose private copy of that it happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: Option<FrameId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deltas: Vec<FileDelta>,
    /// By path, or else by what was run or what went wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unrecorded: BTreeMap<String, Unrecorded>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverts: Option<Reverted>,
    /// Formats 1 and 2 hold an edit's lines in place of deltas.
    #[serde(skip)]
    pub edit: Option<Arc<FileEdit>>,
}

/// What a record has taken back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reverted {
    /// By its place among the undo steps, from 0.
    Step(usize),
    /// By its first frame id.
    Digression(FrameId),
}

/// A record, as its undo step holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct StepFiles {
    pub record: Arc<FileRecord>,
    /// Turns of different frames run at once, so the order of steps is not that of their changes.
    pub(super) order: usize,
    /// The first ids of the frame that made it, and of those below that.
    pub(super) owners: Vec<FrameId>,
}

pub type FileRecords = Vec<Arc<FileRecord>>;

impl FileState {
    pub fn digest(&self) -> Option<&str> {
        match self {
            Self::File { digest, .. } | Self::Link { digest } => Some(digest),
            Self::Folder => None,
        }
    }

    /// An unknown mode equals any.
    pub fn is_same(one: &Option<Self>, other: &Option<Self>) -> bool {
        match (one, other) {
            (Some(Self::File { digest, mode }), Some(Self::File { digest: other_digest, mode: other_mode })) => {
                digest == other_digest && mode.zip(*other_mode).is_none_or(|(mode, other)| mode == other)
            }
            _ => one == other,
        }
    }
}

impl Unrecorded {
    pub fn is_of_path(self) -> bool {
        self < Self::MovedHead
    }
}

impl FileDelta {
    pub fn is_of_file(&self) -> bool {
        [&self.before, &self.after].into_iter().flatten().any(|state| *state != FileState::Folder)
    }
}

impl FileRecord {
    pub fn is_empty(&self) -> bool {
        self.deltas.is_empty() && self.unrecorded.is_empty() && self.edit.is_none()
    }

    /// The record of taking this one back.
    pub fn reversed(&self) -> Self {
        let reversed = |delta: &FileDelta| FileDelta {
            path: delta.path.clone(),
            before: delta.after.clone(),
            after: delta.before.clone(),
        };
        Self {
            deltas: self.deltas.iter().rev().map(reversed).collect(),
            edit: self.edit.as_ref().map(|edit| edit.reversed().into()),
            ..self.clone()
        }
    }

    pub fn all_reversed(records: &[Arc<Self>]) -> FileRecords {
        records.iter().rev().map(|record| record.reversed().into()).collect()
    }

    pub fn all_unrecorded(records: &[Arc<Self>]) -> BTreeMap<String, Unrecorded> {
        records.iter().flat_map(|record| record.unrecorded.clone()).collect()
    }

    /// For each path, its deltas in order. Those that follow on from each other are one, and none leaves it as it was.
    pub fn net_deltas(records: &[Arc<Self>]) -> BTreeMap<&str, Vec<FileDelta>> {
        let mut by_path = BTreeMap::<&str, Vec<FileDelta>>::new();
        for delta in records.iter().flat_map(|record| &record.deltas) {
            let chain = by_path.entry(&delta.path).or_default();
            let earlier = chain.pop_if(|earlier| FileState::is_same(&earlier.after, &delta.before));
            let before = earlier.map_or_else(|| delta.before.clone(), |earlier| earlier.before);
            if !FileState::is_same(&before, &delta.after) {
                chain.push(FileDelta { before, ..delta.clone() });
            }
        }
        by_path
    }

    /// The files that differ after all of them, in order of name.
    pub fn changed_files(records: &[Arc<Self>]) -> Vec<String> {
        let net = Self::net_deltas(records);
        let of_deltas = net.values().flatten().filter(|delta| delta.is_of_file()).map(|delta| &delta.path);
        let of_edits = records.iter().filter_map(|record| Some(&record.edit.as_ref()?.path));
        Vec::from_iter(BTreeSet::from_iter(of_deltas.chain(of_edits).cloned()))
    }
}
