//! The names of the files under a folder, for Tab after `@`. Another thread gathers them, so that no key waits.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::folder::walk;

/// After this long, files may have come and gone.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// So that a start in the root folder does not fill the memory.
const MOST_NAMES: usize = 1_000_000;
/// Often enough for Tab to find something during the first walk.
const NAMES_PER_BATCH: usize = 2000;

#[derive(Clone, Default)]
pub struct FileNames(Arc<Mutex<Names>>);

#[derive(Default)]
struct Names {
    /// Each followed by a line feed, and a folder's by a slash first.
    text: String,
    /// The same in ASCII lower case, so that places in the two agree.
    lower: String,
    gathered: Option<Instant>,
    is_gathering: bool,
}

impl Names {
    fn add(&mut self, more: &str) {
        self.text += more;
        self.lower += &more.to_ascii_lowercase();
    }
}

impl FileNames {
    fn lock(&self) -> MutexGuard<'_, Names> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts to gather them, unless they are fresh.
    pub fn refresh(&self, folder: &Path) {
        let mut names = self.lock();
        if names.is_gathering || names.gathered.is_some_and(|time| time.elapsed() < FRESH_FOR) {
            return;
        }
        names.is_gathering = true;
        let is_first = names.gathered.is_none();
        let shared = self.clone();
        let folder = folder.to_owned();
        std::thread::spawn(move || shared.gather(&folder, is_first));
    }

    pub fn is_gathering(&self) -> bool {
        self.lock().is_gathering
    }

    /// Later walks leave the earlier names in place until they end.
    fn gather(&self, folder: &Path, is_first: bool) {
        let mut pending = String::new();
        for (count, entry) in walk(folder).min_depth(Some(1)).build().flatten().take(MOST_NAMES).enumerate() {
            let name = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
            let Some(name) = name.filter(|name| !name.contains('\n')) else { continue };
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            pending.extend([name, if is_folder { "/\n" } else { "\n" }]);
            if is_first && count % NAMES_PER_BATCH == 0 {
                self.lock().add(&std::mem::take(&mut pending));
            }
        }
        let mut names = self.lock();
        if !is_first {
            *names = Names::default();
        }
        names.add(&pending);
        names.gathered = Some(Instant::now());
        names.is_gathering = false;
    }

    /// Up to `most` in whose own name `typed` ends, in either case. Those where it starts a name come first.
    pub fn find(&self, typed: &str, most: usize) -> Vec<String> {
        if typed.is_empty() {
            return Vec::new();
        }
        let names = self.lock();
        let mut starting = Vec::new();
        let mut holding = Vec::new();
        for place in memchr::memmem::find_iter(names.lower.as_bytes(), typed.to_ascii_lowercase().as_bytes()) {
            let (before, after) = (&names.text[..place], &names.text[place + typed.len()..]);
            let Some((end_of_name, _)) = after.split_once('\n') else { continue };
            if end_of_name.trim_end_matches('/').contains('/') {
                continue;
            }
            let start = before.rfind('\n').map_or(0, |index| index + 1);
            let name = &names.text[start..place + typed.len() + end_of_name.len()];
            let found = if place == start || before.ends_with('/') { &mut starting } else { &mut holding };
            if found.len() < most && found.last() != Some(&name) {
                found.push(name);
            }
            if starting.len() == most {
                break;
            }
        }
        let mut found = if starting.is_empty() { holding } else { starting };
        found.sort_unstable_by_key(|name| (name.len(), *name));
        found.into_iter().map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_found_by_the_start_of_its_name_or_else_by_any_part() {
        let names = FileNames::default();
        names.lock().add("src/\nsrc/main.rs\nsrc/domain.rs\nsrc/view/\nsrc/view/Main.rs\nsrc/view/é.rs\n");
        let cases: [(&str, &[&str]); 6] = [
            ("", &[]),
            ("main", &["src/main.rs", "src/view/Main.rs"]),
            ("omai", &["src/domain.rs"]),
            ("vie", &["src/view/"]),
            ("view/é", &["src/view/é.rs"]),
            ("none", &[]),
        ];
        for (typed, expected) in cases {
            assert_eq!(names.find(typed, 9), expected, "{typed}");
        }
    }
}
