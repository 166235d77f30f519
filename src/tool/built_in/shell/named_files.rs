//! The project's files that a line names, which it may show.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::tool::seen::Seen;
use crate::tool::workspace::{LARGEST_EDIT, Place, Workspace};

/// Each costs a look at the disk.
const MOST_WORDS: usize = 2000;

/// Most words name none.
pub struct NamedFiles(BTreeMap<PathBuf, Place>);

impl NamedFiles {
    pub fn in_line(line: &str, workdir: &Path, workspace: &Workspace) -> Self {
        let is_separator = |c: char| c.is_whitespace() || "\"'`:;,=()<>|&".contains(c);
        let words = line.split(is_separator).filter(|word| !word.is_empty()).take(MOST_WORDS);
        let places = words.filter_map(|word| workspace.locate(&workdir.join(word).to_string_lossy()).ok());
        let wanted = places.filter(|place| !place.is_secret && place.inside.is_some());
        Self(wanted.map(|place| (place.absolute.clone(), place)).collect())
    }

    pub fn existing(&self) -> Vec<Place> {
        self.0.values().filter(|place| place.absolute.is_file()).cloned().collect()
    }

    pub fn seen(&self, workspace: &Workspace) -> Seen {
        let mut seen = Seen::default();
        for file in self.existing() {
            if let Ok(content) = workspace.read(&file, LARGEST_EDIT) {
                seen.add_partly(&workspace.named(&file.absolute).to_string_lossy(), &content);
            }
        }
        seen
    }
}
