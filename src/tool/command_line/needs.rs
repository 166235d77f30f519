//! What a command is known to need beyond the usual sandbox.

use crate::tool::permission::CommandSubject;

/// Programs, and their subcommands that fetch packages.
const INSTALLERS: [(&str, &[&str]); 10] = [
    ("cargo", &["add", "fetch", "update", "search", "info", "generate-lockfile", "vendor"]),
    ("npm", &["install", "i", "ci", "add", "update", "view"]),
    ("pnpm", &["install", "i", "add", "update"]),
    ("yarn", &["install", "add", "upgrade"]),
    ("bun", &["install", "add"]),
    ("pip", &["install", "download"]),
    ("uv", &["add", "sync", "lock"]),
    ("poetry", &["install", "add", "lock"]),
    ("go", &["get"]),
    ("bundle", &["install", "add"]),
];
const STAY_OFFLINE: [&str; 4] = ["--offline", "--no-index", "--frozen", "--help"];
/// Those whose whole effect is on objects, refs, the index and the files of the checkout.
const WRITE_TO_GIT: [&str; 14] = [
    "add",
    "commit",
    "rm",
    "mv",
    "restore",
    "reset",
    "stash",
    "branch",
    "switch",
    "checkout",
    "tag",
    "merge",
    "cherry-pick",
    "revert",
];

pub fn network(command: &CommandSubject) -> bool {
    if command.words.iter().any(|word| STAY_OFFLINE.contains(&word.as_str())) {
        return false;
    }
    let words: Vec<&str> = command.words.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
    // The installer may come second, as in `python -m pip install` and `uv pip install`.
    words.windows(2).take(2).any(|pair| {
        let program =
            pair[0].rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        INSTALLERS.iter().any(|(installer, subcommands)| *installer == program && subcommands.contains(&pair[1]))
    })
}

pub fn git_folder(command: &CommandSubject) -> bool {
    command.may_run.iter().any(|guess| {
        let mut words = guess.known.split(' ');
        words.next() == Some("git") && words.next().is_some_and(|subcommand| WRITE_TO_GIT.contains(&subcommand))
    })
}

#[cfg(test)]
mod tests {
    use super::super::line::commands;
    use super::*;

    #[test]
    fn installers_and_writes_to_git_are_known_by_their_words() {
        let cases = [
            ("cargo add serde", true, false),
            ("cd web && npm --silent ci", true, false),
            (".venv/bin/python3 -m pip install -q x", true, false),
            ("pip3.12 install --no-index x", false, false),
            ("cargo test add", false, false),
            ("git -c a=b commit -m \"$(cat m)\"", false, true),
            ("GIT_AUTHOR_NAME=a /usr/bin/git add .", false, true),
            ("git log --grep commit", false, false),
        ];
        for (line, needs_network, writes_git) in cases {
            let commands = commands(line);
            assert_eq!(
                (commands.iter().any(network), commands.iter().any(git_folder)),
                (needs_network, writes_git),
                "{line}"
            );
        }
    }
}
