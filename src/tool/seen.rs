//! Which version of each file the model has seen, so that it cannot write over a change that it knows nothing of.
//!
//! A tool's result carries a digest of what it read or wrote. So the knowledge follows the branch
//! through pops, undos, forks and restarts, just as the model's own does.

use std::collections::BTreeMap;

use serde_json::json;

use crate::files;
use crate::session::{Node, Part, Role};

const KEY: &str = "files_seen";

/// Digests, by path from the project's root.
#[derive(Clone, Debug, Default)]
pub struct Seen(BTreeMap<String, String>);

impl Seen {
    pub fn add(&mut self, path: &str, content: &[u8]) {
        self.0.insert(path.into(), files::digest([content]));
    }

    /// The part that goes before a result.
    pub fn into_part(self) -> Option<Part> {
        (!self.0.is_empty()).then(|| Part::State(Box::new(json!({KEY: self.0}))))
    }
}

/// Whether the file has changed since the model last saw it. `branch` is the history, newest first.
pub fn is_out_of_date<'a>(branch: impl Iterator<Item = &'a Node>, path: &str, content: &str) -> bool {
    let digest_in = |part: &'a Part| match part {
        Part::State(state) => state[KEY][path].as_str(),
        _ => None,
    };
    let results = branch.filter(|node| node.message.role == Role::Tool);
    let last_seen = results.flat_map(|node| &node.message.parts).find_map(digest_in);
    last_seen.is_some_and(|digest| digest != files::digest([content]))
}
