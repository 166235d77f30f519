//! No mount can keep a command from making a new repository. So what git would obey in one is set aside afterwards.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::os::files::{self, MIB};
use crate::tool::git::{self, Git};

/// Each can name a program, or lead to a folder that does.
const RISKY_ENTRIES: [&str; 7] =
    ["commondir", "config.worktree", "modules", "worktrees", "rebase-merge", "rebase-apply", "sequencer"];

static PLAIN_SECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\[(core|user|extensions|(remote|branch) "[\w./-]+")\]$"#).expect("a valid pattern")
});
/// What `git init` and `git clone` write.
static PLAIN_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let keys = "repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode|objectformat|refstorage\
                |name|email|url|fetch|remote|merge";
    Regex::new(&format!(r#"^(?i:{keys}) = [^\\"\p{{Cc}}]*$"#)).expect("a valid pattern")
});

/// Returns the new name.
pub fn set_aside(path: &Path) -> Option<PathBuf> {
    path.symlink_metadata().ok()?;
    open_to_owner(files::folder_of(path));
    let numbered = (1..).map(|number| if number == 1 { String::new() } else { format!("-{number}") });
    let mut names = numbered.map(|number| PathBuf::from(format!("{}.untrusted{number}", path.display())));
    let aside = names.find(|name| name.symlink_metadata().is_err())?;
    std::fs::rename(path, &aside).ok()?;
    Some(aside)
}

/// A command may have closed a folder to keep what is in it from being found or moved.
pub fn open_to_owner(folder: &Path) {
    const ALL_FOR_OWNER: u32 = 0o700;
    if let Some(metadata) = folder.symlink_metadata().ok().filter(|metadata| metadata.is_dir()) {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(metadata.permissions().mode() | ALL_FOR_OWNER)).ok();
    }
}

/// `repository` is a `.git` or a bare one. Returns what has been set aside.
pub async fn sanitize(repository: &Path, git: Option<&Git>) -> Vec<PathBuf> {
    if !repository.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Vec::from_iter(set_aside(repository));
    }
    open_to_owner(repository);
    let mut moved: Vec<PathBuf> = RISKY_ENTRIES.iter().filter_map(|name| set_aside(&repository.join(name))).collect();
    // It would have the next sandbox show another repository's objects.
    let alternates = repository.join("objects/info/alternates");
    if !crate::os::paths::takes_link_in(files::folder_of(&alternates), repository) {
        moved.extend(set_aside(&alternates));
    }
    let hooks = repository.join("hooks");
    open_to_owner(&hooks);
    let has_hook = files::entries(&hooks).any(|hook| hook.path().extension().is_none_or(|ending| ending != "sample"));
    if has_hook || hooks.is_symlink() {
        moved.extend(set_aside(&hooks));
    }
    moved.extend(keep_plain_settings(&repository.join("config")));
    let index = repository.join("index");
    if let Some(git) = git.filter(|_| index.exists())
        && let Ok(names) = git.in_folder(repository).names_in_index().await
        && names.iter().any(|name| git::leaves_checkout(name))
    {
        moved.extend(set_aside(&index));
    }
    moved
}

fn keep_plain_settings(config: &Path) -> Option<PathBuf> {
    let bytes = files::read(config, MIB).ok().filter(|_| !config.is_symlink());
    let plain = plain_settings(&String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()));
    if bytes.is_some_and(|bytes| bytes == plain.as_bytes()) || config.is_dir() && !config.is_symlink() {
        return None;
    }
    let aside = set_aside(config)?;
    let mut file = std::fs::File::create_new(config).ok();
    file.as_mut().map(|file| std::io::Write::write_all(file, plain.as_bytes()));
    Some(aside)
}

fn plain_settings(text: &str) -> String {
    let mut plain = String::new();
    let mut is_in_plain_section = false;
    for line in text.split_inclusive('\n') {
        let bare = line.trim_matches([' ', '\t', '\n']);
        if bare.starts_with('[') {
            is_in_plain_section = PLAIN_SECTION.is_match(bare);
        }
        // An address such as `ext::sh` names a program.
        let is_plain = bare.starts_with('[') || bare.is_empty() || PLAIN_SETTING.is_match(bare) && !bare.contains("::");
        if is_in_plain_section && is_plain {
            plain += line;
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_that_name_no_program_stay() {
        let plain = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://example.invalid/a\n";
        assert_eq!(plain_settings(plain), plain);
        let untrusted = [
            "\tfsmonitor = sh\n",
            "\turl = ext::sh\n",
            "[core] fsmonitor = sh\n",
            "[include]\n\tpath = a\n",
            "[diff \"a\"]\n\tname = a\n",
            "\tname = a\\\n",
            "\tname = a\rpager = sh\n",
        ];
        for more in untrusted {
            assert_eq!(plain_settings(&format!("{plain}{more}")), plain, "{more}");
        }
    }
}
