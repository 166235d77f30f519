//! The files of a folder or a glob.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};

use crate::os::paths::Paths;

const GLOB_SIGNS: [char; 4] = ['*', '?', '[', '{'];

pub struct Selection {
    pub typed: String,
    /// As typed, with its slash.
    folder: String,
    glob: Option<GlobMatcher>,
    /// For a glob without `**`, which names files as a shell would, ignored or not.
    depth: Option<usize>,
}

/// Without what git ignores, in a repository or not, and without git's own folder.
pub fn walk(start: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(start);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    walk
}

impl Selection {
    pub fn of_folder(typed: &str) -> Self {
        let folder = format!("{}/", typed.trim_end_matches('/'));
        Self { typed: typed.into(), folder, glob: None, depth: None }
    }

    /// `None` if it is no glob.
    pub fn of_glob(typed: &str) -> Result<Option<Self>> {
        let Some(first_sign) = typed.find(GLOB_SIGNS) else { return Ok(None) };
        let (folder, pattern) = typed.split_at(typed[..first_sign].rfind('/').map_or(0, |slash| slash + 1));
        Ok(Some(Self {
            typed: typed.into(),
            folder: folder.into(),
            glob: Some(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher()),
            depth: (!pattern.contains("**")).then(|| pattern.split('/').count()),
        }))
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// In order of name, each with the name that the user would type. A folder that cannot be read is an error.
    pub fn entries(&self, paths: &Paths) -> impl Iterator<Item = Result<(String, DirEntry), ignore::Error>> {
        let start = paths.resolve(&self.folder);
        let mut walk = walk(&start);
        if self.depth.is_some() {
            walk.standard_filters(false).max_depth(self.depth);
        }
        let entries = start.is_dir().then(|| walk.sort_by_file_name(Ord::cmp).build()).into_iter().flatten();
        entries.filter_map(move |entry| {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => return error.is_io().then_some(Err(error)),
            };
            let inside = entry.path().strip_prefix(&start).ok()?;
            let is_wanted = !entry.file_type()?.is_dir() && self.matches(inside);
            let name = Path::new(&self.folder).join(inside);
            is_wanted.then(|| Ok((name.strip_prefix(".").unwrap_or(&name).display().to_string(), entry)))
        })
    }

    /// As in a shell, a hidden name matches only where the pattern has its dot too.
    fn matches(&self, inside: &Path) -> bool {
        let Some(glob) = &self.glob else { return true };
        let mut levels = inside.iter().zip(glob.glob().glob().split('/'));
        let hides =
            |(name, pattern): (&OsStr, &str)| name.as_encoded_bytes().starts_with(b".") && !pattern.starts_with('.');
        glob.is_match(inside) && (self.depth.is_none() || !levels.any(hides))
    }
}
