//! What to say of files after an undo, a pop or a pick. Each sentence starts with a space, and is empty if there is nothing to say.

use std::collections::BTreeMap;
use std::path::Path;

use crate::session::Unrecorded;

const MOST_NAMED: usize = 100;

pub fn names(paths: &[String]) -> String {
    let named = paths[..paths.len().min(MOST_NAMED)].join(", ");
    if paths.len() > MOST_NAMED { format!("{named} and {} more", paths.len() - MOST_NAMED) } else { named }
}

/// Such as ` Restored a, b.`
pub fn listing(start: &str, paths: &[String]) -> String {
    if paths.is_empty() { String::new() } else { format!(" {start} {}.", names(paths)) }
}

pub fn edits_stay(paths: &[String]) -> String {
    if paths.is_empty() {
        String::new()
    } else {
        format!(" Its edits to {} stay, and the model is told.", names(paths))
    }
}

pub fn saved_in(folder: Option<&Path>) -> String {
    folder.map_or(String::new(), |folder| format!(" What that replaced is saved in {}.", folder.display()))
}

/// `verb` is what has not been done to them, such as `restored`.
pub fn unrecorded(all: &BTreeMap<String, Unrecorded>, verb: &str) -> String {
    let (mut paths, mut sentences) = (Vec::new(), String::new());
    for (name, why) in all {
        match why {
            Unrecorded::Ignored => paths.push(format!("{name} (ignored)")),
            Unrecorded::Secret => paths.push(format!("{name} (secret)")),
            Unrecorded::TooLarge => paths.push(format!("{name} (too large)")),
            Unrecorded::Unreadable => paths.push(format!("{name} (unreadable)")),
            Unrecorded::MovedHead => sentences += &format!(" `{name}` moved git's HEAD, so what it did is not {verb}."),
            Unrecorded::CutOff => {
                sentences += &format!(" digress stopped during `{name}`, so what it did is not {verb}.")
            }
            Unrecorded::NoCheckpoint => {
                sentences += &format!(" A command had no checkpoint ({name}), so what it did is not {verb}.");
            }
        }
    }
    listing(&format!("Not {verb}, since no checkpoint covers them:"), &paths) + &sentences
}
