//! What a typed name stands for.

use std::path::Path;

use anyhow::{Context, Result};
use reqwest::Url;

use super::folder::Selection;
use crate::paths::Paths;
use crate::protocol::Problem;

/// What may follow a mention in a sentence.
const PUNCTUATION: [char; 11] = ['.', ',', ';', ':', '!', '?', ')', ']', '"', '\'', '`'];
const LONGEST_EXTENSION: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Each name must stand for something.
    Named,
    /// Each followed an `@`, and is only text if it names nothing.
    Mentioned,
}

pub enum Source {
    File(String),
    Files(Selection),
    Address(Url),
    /// A mention that names nothing.
    Nothing(String),
}

pub fn find_sources(names: &[String], wanted: Wanted, paths: &Paths) -> Result<Vec<Source>> {
    let find = |name: &String| match wanted {
        Wanted::Named => named(name, paths),
        Wanted::Mentioned => Ok(mentioned(name, paths)),
    };
    names.iter().map(find).collect()
}

fn named(name: &str, paths: &Paths) -> Result<Source> {
    if let Some(source) = existing(name, paths) {
        return Ok(source);
    }
    if name.starts_with("http://") || name.starts_with("https://") {
        return Ok(Source::Address(Url::parse(name).context("that is no address")?));
    }
    match Selection::of_glob(name).with_context(|| format!("{name} is neither a file nor a glob"))? {
        Some(selection) => Ok(Source::Files(selection)),
        None => Err(Problem::NoSuchFile(name.into()).into()),
    }
}

fn mentioned(word: &str, paths: &Paths) -> Source {
    // So that `@...` or `@/` is never a whole folder.
    let is_name = |name: &&str| name.contains(char::is_alphanumeric) || [".", "./"].contains(&word);
    let bare = word.trim_end_matches(PUNCTUATION);
    let bare = bare.strip_suffix("'s").unwrap_or(bare);
    if let Some(source) = [word, bare].into_iter().filter(is_name).find_map(|name| existing(name, paths)) {
        return source;
    }
    match Selection::of_glob(bare) {
        Ok(Some(selection)) if is_name(&bare) => Source::Files(selection),
        _ => Source::Nothing(bare.into()),
    }
}

fn existing(name: &str, paths: &Paths) -> Option<Source> {
    let is_folder = paths.resolve(name).metadata().ok()?.is_dir();
    Some(if is_folder { Source::Files(Selection::of_folder(name)) } else { Source::File(name.into()) })
}

/// A mention that does so, and names nothing, is most likely mistyped.
pub fn starts_in_folder(name: &str, paths: &Paths) -> bool {
    name.split_once('/').is_some_and(|(first, _)| !first.is_empty() && paths.resolve(first).is_dir())
}

pub fn ends_as_file_name(name: &str) -> bool {
    let extension = Path::new(name).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    (1..=LONGEST_EXTENSION).contains(&extension.len())
}
