//! What a typed name stands for.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use reqwest::Url;

use super::folder::Selection;
use crate::os::paths::Paths;
use crate::protocol::Error;

/// What may follow a mention in a sentence.
const PUNCTUATION: &str = ".,;:!?)]>\"'`";
/// In bytes. No system takes a longer path.
const LONGEST_NAME: usize = 4096;

static LINE_RANGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?::|#L)([0-9]{1,9})[-–]L?([0-9]{1,9})").expect("a valid pattern"));
/// Up to the end of an extension.
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^.*\.[0-9]?[A-Za-z][A-Za-z0-9]{0,4}(?-u:\b)").expect("a valid pattern"));

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Each name must stand for something.
    Named,
    /// Each followed an `@`, and is only text if it names nothing.
    Mentioned,
}

pub enum Source {
    File(String),
    /// Counted from 1.
    Lines(String, RangeInclusive<usize>),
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
        None => Err(Error::not_found(format!("cannot read {name}: there is no such file or folder")).into()),
    }
}

/// The longest start of `word` that exists, and that ends where a name in a sentence could.
fn mentioned(word: &str, paths: &Paths) -> Source {
    let word = &word[..word.floor_char_boundary(LONGEST_NAME)];
    // So that `@...` or `@/` is never a whole folder.
    let is_name = |name: &str| name.contains(char::is_alphanumeric) || [".", "./"].contains(&word);
    let ends = word.char_indices().map(|(end, _)| end).chain([word.len()]).rev();
    for (name, rest) in ends.map(|end| word.split_at(end)).filter(|(name, rest)| is_name(name) && may_follow_name(rest))
    {
        match (existing(name, paths), line_range(rest)) {
            (Some(Source::File(name)), Some(lines)) => return Source::Lines(name, lines),
            // `docs/说明` is a file that is missing, and not the folder.
            (Some(Source::Files(_)), _) if name.ends_with('/') && rest.starts_with(char::is_alphanumeric) => {}
            (Some(source), _) => return source,
            (None, _) => {}
        }
    }
    // A decorator's arguments follow it in brackets.
    let ends_name = |rest: &str| may_follow_name(rest) && !rest.starts_with('(');
    let name = FILE_NAME.find(word).map(|name| name.as_str()).filter(|name| ends_name(&word[name.len()..]));
    let bare = name.unwrap_or(word.trim_end_matches(|c| PUNCTUATION.contains(c)));
    match Selection::of_glob(bare) {
        Ok(Some(selection)) if is_name(bare) => Source::Files(selection),
        _ => Source::Nothing(bare.into()),
    }
}

fn may_follow_name(rest: &str) -> bool {
    // A full stop inside a word starts an extension.
    let has_extension =
        rest.strip_prefix('.').is_some_and(|after| after.starts_with(|c: char| c.is_ascii_alphanumeric()));
    !has_extension && rest.chars().next().is_none_or(|c| !c.is_ascii() || c == '#' || PUNCTUATION.contains(c))
}

fn line_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (_, [first, last]) = LINE_RANGE.captures(text)?.extract();
    Some(first.parse().ok()?..=last.parse().ok()?)
}

fn existing(name: &str, paths: &Paths) -> Option<Source> {
    let is_folder = paths.resolve(name).metadata().ok()?.is_dir();
    Some(if is_folder { Source::Files(Selection::of_folder(name)) } else { Source::File(name.into()) })
}

/// A handle may end in a domain.
fn has_extension(name: &str) -> bool {
    let is_whole = FILE_NAME.find(name).is_some_and(|found| found.end() == name.len());
    is_whole && ![".com", ".org", ".net"].iter().any(|domain| name.ends_with(domain))
}

/// Unlike a person's handle, a decorator or a package's scope.
pub fn looks_like_file(name: &str, paths: &Paths) -> bool {
    let starts_in_folder =
        name.split_once('/').is_some_and(|(first, rest)| !rest.is_empty() && paths.resolve(first).is_dir());
    starts_in_folder || name.contains(' ') || has_extension(name) || paths.resolve(name).is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_names_the_longest_start_of_its_word_that_exists() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("docs")).unwrap();
        for name in ["a", "a.py", "说明.md", "my notes.txt"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let paths = Paths::under(folder.path(), folder.path().into());
        let cases = [
            ("a.py", "a.py"),
            ("a.py?", "a.py"),
            ("a.py's", "a.py"),
            ("a.py...", "a.py"),
            ("a.py,@b.py", "a.py"),
            ("a.py的作用", "a.py"),
            ("说明.md是什么？", "说明.md"),
            ("a.py:12", "a.py"),
            ("a.py:2-3,", "a.py 2..=3"),
            ("my notes.txt#L2-L3", "my notes.txt 2..=3"),
            ("docs里有什么", "docs files"),
            ("docs/*报告", "docs/*报告 files"),
            ("*.{py,md}", "*.{py,md} files"),
            ("*.py的作用", "*.py files"),
            ("a.py.bak", "a.py.bak?"),
            ("b.py的作用", "b.py?"),
            ("b.py:2-3", "b.py?"),
            ("docs/缺少", "docs/缺少?"),
            ("docs/Makefile", "docs/Makefile?"),
            (".env", ".env?"),
            ("bob,", "text"),
            ("types/node", "text"),
            ("v1.2", "text"),
            ("...", "text"),
        ];
        for (word, expected) in cases {
            let found = match mentioned(word, &paths) {
                Source::File(name) => name,
                Source::Lines(name, lines) => format!("{name} {lines:?}"),
                Source::Files(selection) => format!("{} files", selection.typed),
                Source::Nothing(name) if looks_like_file(&name, &paths) => format!("{name}?"),
                _ => "text".into(),
            };
            assert_eq!(found, expected, "{word}");
        }
    }
}
