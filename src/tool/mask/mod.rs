//! The one filter that takes secrets out of tool results and attachments, before they are journalled or sent.

mod formats;
mod values;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::AhoCorasick;
use anyhow::Result;

use super::permission::Rules;
use super::refusal::Refusal;
use super::sandbox::{self, ScanDepth};
use super::secrets;
use super::workspace::Workspace;
use crate::os::files::Stamp;
use crate::provider::{KEY_REMOVED, Redactor};

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Mask {
    keys: Redactor,
    /// Without it, only providers' keys are masked.
    known: Option<Arc<Known>>,
}

struct Known {
    /// Of all that it was made from.
    fingerprint: u64,
    values: AhoCorasick,
    /// The texts of the secret files that the user has allowed. Nothing in them is masked.
    allowed: Vec<String>,
}

impl Mask {
    pub async fn load(keys: Redactor, workspace: &Workspace, rules: &Arc<Rules>, search: ScanDepth) -> Result<Self> {
        let workspace = workspace.clone();
        let rules = rules.clone();
        tokio::task::spawn_blocking(move || Self::new(keys, &workspace, &rules, search)).await?
    }

    fn new(keys: Redactor, workspace: &Workspace, rules: &Rules, search: ScanDepth) -> Result<Self> {
        static LATEST: Mutex<Option<Arc<Known>>> = Mutex::new(None);
        let mut files = sandbox::secret_files(workspace, rules, search);
        // In a private copy they are empty.
        files.extend(workspace.original().iter().flat_map(|original| sandbox::secret_files(original, rules, search)));
        let mut values = values::in_environment(&workspace.environment);
        values.extend_from_slice(keys.keys());
        let mut hasher = DefaultHasher::new();
        (&values, &files, Vec::from_iter(files.keys().map(|file| Stamp::of(file)))).hash(&mut hasher);
        let fingerprint = hasher.finish();

        let mut latest = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.as_ref().is_none_or(|known| known.fingerprint != fingerprint) {
            let mut allowed = Vec::new();
            for (file, is_confidential) in files {
                match secrets::read(&file) {
                    Some(text) if is_confidential => values.extend(values::in_secret_file(&text)),
                    text => allowed.extend(text),
                }
            }
            let values = AhoCorasick::builder().match_kind(aho_corasick::MatchKind::LeftmostLongest).build(values)?;
            *latest = Some(Arc::new(Known { fingerprint, values, allowed }));
        }
        Ok(Self { keys, known: latest.clone() })
    }

    pub fn keys(&self) -> Redactor {
        self.keys.clone()
    }

    /// For what the user has typed or has explicitly allowed.
    pub fn only_keys(&self) -> Self {
        Self { keys: self.keys(), known: None }
    }

    /// For a file that may be read. If it is a secret, the user has allowed that.
    pub fn for_file(&self, is_secret: bool) -> Self {
        if is_secret { self.only_keys() } else { self.clone() }
    }

    /// In order, and apart from each other.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let Some(known) = &self.known else { return Vec::new() };
        let mut found: Vec<Range<usize>> = known.values.find_iter(text).map(|value| value.range()).collect();
        found.extend(formats::find(text));
        found.retain(|secret| !known.allowed.iter().any(|allowed| allowed.contains(&text[secret.clone()])));
        found.sort_by_key(|secret| secret.start);
        found.dedup_by(|next, earlier| {
            let overlaps = next.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(next.end);
            }
            overlaps
        });
        found
    }

    /// The lines stay as many as they were.
    pub fn apply(&self, text: String) -> String {
        let secrets = self.find(&text);
        self.keys.redact(if secrets.is_empty() { text } else { masked(&text, 0..text.len(), secrets) })
    }

    /// That part of the text, in which a secret is masked even if it begins or ends outside.
    pub fn apply_within(&self, text: &str, part: Range<usize>) -> String {
        self.keys.redact(masked(text, part, self.find(text)))
    }
}

fn masked(text: &str, part: Range<usize>, secrets: Vec<Range<usize>>) -> String {
    let mut shown = String::with_capacity(part.len());
    let mut end = part.start;
    for secret in secrets.into_iter().filter(|secret| secret.start < part.end && secret.end > part.start) {
        shown.extend([&text[end..secret.start.max(end)], KEY_REMOVED]);
        end = secret.end.min(part.end);
    }
    shown + &text[end..part.end]
}

/// So that no secret is overwritten with its placeholder.
pub fn refuse_placeholder(text: &str) -> Result<(), Refusal> {
    if !text.contains(KEY_REMOVED) {
        return Ok(());
    }
    Err(Refusal::invalid_arguments(format!(
        "`{KEY_REMOVED}` stands for a secret that you cannot see, and writing it would destroy that. Change only the text around it"
    )))
}

#[cfg(test)]
mod tests;
