//! Taking from a command's copy of a git folder what is checked to name no program.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::GitCopy;
use super::state::{self, State};
use crate::files::{self, MIB};
use crate::tool::backup::{Backup, remove_empty_folders};
use crate::tool::git;
use crate::tool::sandbox::tracked;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx|rev))|lfs/objects/[0-9a-f/]+)$")
});
static HEAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(ref: refs/\S+|[0-9a-f]{40,64})\n?$"));
/// A line of any file in `sequencer`, while several commits are picked or reverted.
static SEQUENCER_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^((pick|revert) [0-9a-f]+( .*)?|[0-9a-f]+|\[options\]|\t(no-commit|edit|signoff|record-origin|allow-ff|mainline) = \w+|)$",
    )
});
/// Which branch another follows.
static UPSTREAM_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^branch\.[\w./-]+\.(remote|merge)$"));
static UPSTREAM_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\.|\w[\w./-]*)$"));

impl GitCopy {
    /// Call it once the command has ended. The refs and the index change together or not at all.
    /// Returns the names of what else the command has written there.
    pub async fn keep_changes(&self) -> Result<Vec<String>> {
        self.keep_objects()?;
        let state = state::read(self.copy.path(), &self.own)?;
        let changed = state::differences(&self.copy_at_start, &state);
        if let Err(error) = self.keep_state(&changed, &state).await {
            return Err(error.context(self.rescue_refs(&changed).await));
        }
        let mut left_out = self.keep_upstreams().await?;
        let places = state::places(&self.own);
        let is_new =
            |path: &PathBuf| !self.names_at_start.contains(path) && !places.contains(path) && !path.ends_with("lfs");
        left_out
            .extend(self.names_in(self.copy.path()).into_iter().filter(is_new).map(|path| path.display().to_string()));
        Ok(left_out)
    }

    fn keep_objects(&self) -> Result<()> {
        let under = |folder: &str| files::all_under(self.copy.path(), Path::new(folder));
        let mut objects = [under("objects"), under("lfs")].concat();
        objects.retain(|path| OBJECT.is_match(&path.to_string_lossy()) && !self.real.join(path).exists());
        // A pack's index must come after the pack.
        objects.sort_by_key(|path| path.extension().is_some_and(|ending| ending == "idx"));
        for path in objects {
            std::fs::create_dir_all(files::folder_of(&self.real.join(&path)))?;
            std::fs::rename(self.copy.path().join(&path), self.real.join(&path))?;
        }
        Ok(())
    }

    async fn keep_state(&self, changed: &[&Path], state: &State) -> Result<()> {
        let text_of = |path: &Path| files::read_text(&self.copy.path().join(path), MIB);
        let head = self.own.join("HEAD");
        ensure!(state.contains_key(&head) && HEAD.is_match(&text_of(&head)?), "the command has spoilt HEAD");
        let sequencer = self.own.join("sequencer");
        for path in changed.iter().filter(|path| path.starts_with(&sequencer) && state.contains_key(**path)) {
            ensure!(
                text_of(path)?.lines().all(|line| SEQUENCER_LINE.is_match(line)),
                "{} may name a program",
                path.display()
            );
        }
        let mut expected = self.real_at_start.clone();
        let index = self.own.join("index");
        if changed.contains(&index.as_path()) && state.contains_key(&index) {
            self.check_index(&self.copy.path().join(&index)).await?;
            expected.extend(self.index_if_only_refreshed().await.map(|digest| (index, digest)));
        }
        let mut backup = Backup::new(&self.real)?;
        for path in changed {
            if let Err(error) = self.replace(path, expected.get(*path), state.contains_key(*path), &mut backup) {
                backup.restore()?;
                return Err(error);
            }
        }
        // git takes even an empty one for work in progress.
        remove_empty_folders(&self.real.join(sequencer));
        Ok(())
    }

    async fn check_index(&self, index: &Path) -> Result<()> {
        let git = self.git.without_filters().await?.with_index(index);
        let names = git.names_in_index().await?;
        if let Some(name) = names.iter().find(|name| git::leaves_checkout(name)) {
            bail!("the index names {name}, which git would write outside the checkout's own files");
        }
        let marked: Vec<String> =
            self.marked.iter().filter(|name| names.binary_search(name).is_ok()).cloned().collect();
        if marked.is_empty() { Ok(()) } else { tracked::mark(&git, &marked, false).await }
    }

    /// Its digest. An editor's `git status` writes the index anew, with the same entries.
    async fn index_if_only_refreshed(&self) -> Option<String> {
        let index = self.own.join("index");
        let digest = state::digest_of_file(&self.real.join(&index))
            .ok()
            .filter(|digest| Some(digest) != self.real_at_start.get(&index))?;
        let entries = ["ls-files", "--stage", "-v", "-z"];
        let earlier = self.git.with_index(&self.index_at_start).run(&entries).await.ok()?;
        (self.git.run(&entries).await.ok()? == earlier).then_some(digest)
    }

    /// Under git's own lock, so that a git that runs outside meanwhile loses nothing.
    fn replace(&self, path: &Path, expected: Option<&String>, is_written: bool, backup: &mut Backup) -> Result<()> {
        let real = self.real.join(path);
        std::fs::create_dir_all(files::folder_of(&real))?;
        let lock = PathBuf::from(format!("{}.lock", real.display()));
        File::create_new(&lock).with_context(|| format!("another git holds {}", lock.display()))?;
        let held = tempfile::TempPath::try_from_path(lock)?;
        ensure!(
            state::digest_of_file(&real).ok().as_ref() == expected,
            "another program has changed {} meanwhile",
            path.display()
        );
        backup.add(path)?;
        if is_written {
            // A deleted branch `a/b` leaves a folder in the way of a branch `a`.
            remove_empty_folders(&real);
            std::fs::copy(self.copy.path().join(path), &*held)?;
            held.persist(&real)?;
        } else if !path.ends_with("logs/HEAD") {
            std::fs::remove_file(&real)?;
        }
        Ok(())
    }

    /// A stash may be the only copy of the user's edits. Returns what the model is to be told.
    async fn rescue_refs(&self, changed: &[&Path]) -> String {
        let folder = format!("refs/digress/{}", files::now());
        let mut rescued = Vec::new();
        for path in changed {
            let Ok(name) = path.strip_prefix("refs") else { continue };
            let Ok(id) = files::read_text(&self.copy.path().join(path), MIB) else { continue };
            let name = format!("{folder}/{}", name.display());
            if self.git.run(&["update-ref", "--end-of-options", &name, id.trim()]).await.is_ok() {
                rescued.push(name);
            }
        }
        if rescued.is_empty() { "try again".into() } else { format!("its work is kept as {}", rescued.join(" and ")) }
    }

    async fn settings_in(&self, config: &Path) -> BTreeMap<String, String> {
        let listed = self
            .git
            .run(&["config", "--null", "--list", "--file", &config.to_string_lossy()])
            .await
            .unwrap_or_default();
        let settings = listed.split_terminator('\0').map(|setting| setting.split_once('\n').unwrap_or((setting, "")));
        settings.map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// Returns the other settings that have changed.
    async fn keep_upstreams(&self) -> Result<Vec<String>> {
        let config = self.copy.path().join("config");
        if config.is_symlink()
            || files::read(&config, MIB).ok().is_none_or(|bytes| bytes == self.config_at_start.as_bytes())
        {
            return Ok(Vec::new());
        }
        let earlier = tempfile::NamedTempFile::new_in(self.copy.path())?;
        std::fs::write(&earlier, &self.config_at_start)?;
        let before = self.settings_in(earlier.path()).await;
        let after = self.settings_in(&config).await;
        let mut left_out = Vec::new();
        for (key, value) in after.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
            if UPSTREAM_KEY.is_match(key) && UPSTREAM_VALUE.is_match(value) {
                self.git.run(&["config", "--local", "--replace-all", key, value]).await?;
            } else {
                left_out.push(format!("the setting {key}"));
            }
        }
        for key in before.keys().filter(|key| !after.contains_key(*key) && UPSTREAM_KEY.is_match(key)) {
            self.git.run(&["config", "--local", "--unset-all", key]).await.ok();
        }
        Ok(left_out)
    }
}
