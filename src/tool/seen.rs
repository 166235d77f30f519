//! Which version of each file the model has seen, so that it cannot write over a change that it knows nothing of.
//!
//! A tool's result carries a digest of what it read or wrote. So the knowledge follows the branch
//! through pops, undos, forks and restarts, just as the model's own does.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::encoding;
use super::workspace::Workspace;
use crate::os::files::{self, BYTE_ORDER_MARK};
use crate::session::{FileWrite, Message, Part};

const WHOLE: &str = "files_seen";
const PARTLY: &str = "files_partly_seen";
const LARGEST_COMPARED: u64 = 64 * files::MIB;

/// Digests, by path from the project's root.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    whole: BTreeMap<String, String>,
    partly: BTreeMap<String, String>,
}

impl Seen {
    /// Each costs a read, and a digest in the journal.
    pub const MOST_PARTLY: usize = 50;

    pub fn add(&mut self, path: &str, content: &[u8]) {
        self.whole.insert(path.into(), digest_of(content));
    }

    /// The model may take this version for the present one, but it need not have seen a change in it.
    pub fn add_partly(&mut self, path: &str, content: &[u8]) {
        if self.partly.len() < Self::MOST_PARTLY {
            self.partly.insert(path.into(), digest_of(content));
        }
    }

    /// The part that goes before a result.
    pub fn into_part(self) -> Option<Part> {
        let kinds = [(WHOLE, self.whole), (PARTLY, self.partly)];
        let kinds: BTreeMap<_, _> = kinds.into_iter().filter(|(_, digests)| !digests.is_empty()).collect();
        (!kinds.is_empty()).then(|| Part::State(Box::new(json!(kinds))))
    }
}

/// Of the text, so that it is the same in any encoding.
fn digest_of(content: &[u8]) -> String {
    encoding::text_of(content).map_or_else(|| files::digest([content]), |text| files::digest([&*text]))
}

/// Whether the file has changed since the model last saw all of it, or else since it first saw some.
/// `history` is newest first.
pub fn is_out_of_date(history: &[Arc<Message>], write: &FileWrite, workspace: &Workspace) -> bool {
    let Some(content) = &write.before else { return false };
    let digest = files::digest([content]);
    let absolute = workspace.root.join(&write.path);
    let mut has_changed_since_first_look = false;
    for part in history.iter().flat_map(|message| message.parts.iter().rev()) {
        match part {
            Part::State(state) => {
                if let Some(seen) = state[WHOLE][&write.path].as_str() {
                    return seen != digest;
                }
                if let Some(seen) = state[PARTLY][&write.path].as_str() {
                    has_changed_since_first_look = seen != digest;
                }
            }
            Part::File(file) if workspace.locate(&file.name).is_ok_and(|place| place.absolute == absolute) => {
                return file.text.get() != files::with_line_feeds(content.trim_start_matches(BYTE_ORDER_MARK).into());
            }
            _ => {}
        }
    }
    has_changed_since_first_look
}

/// The files that this result showed, and that are different now.
pub fn changed_since(result: &Message, workspace: &Workspace) -> Vec<String> {
    let states = result.parts.iter().filter_map(|part| if let Part::State(state) = part { Some(state) } else { None });
    let seen = states.flat_map(|state| [&state[WHOLE], &state[PARTLY]]).filter_map(Value::as_object).flatten();
    let has_changed = |(path, digest): &(&String, &Value)| {
        let place = workspace.locate(&workspace.root.join(path).to_string_lossy());
        let content = place.and_then(|place| workspace.read(&place, LARGEST_COMPARED));
        !content.is_ok_and(|content| **digest == digest_of(&content))
    };
    seen.filter(has_changed).map(|(path, _)| path.clone()).collect()
}
