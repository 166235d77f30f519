//! Commands that only read the project. The sandbox keeps them from writing; this keeps them from running other
//! programs, and from reading what `read_file` would have to ask for.

use std::path::{Path, PathBuf};

use crate::paths;
use crate::tool::permission::{CommandSubject, Rules, Verdict};
use crate::tool::secrets;
use crate::tool::workspace::Workspace;

/// They have no option that writes.
pub const FILTERS: [&str; 6] = ["head", "tail", "wc", "grep", "echo", "true"];
/// None has an option that runs a program.
const OTHERS: [&str; 27] = [
    "cat", "ls", "pwd", "egrep", "fgrep", "nl", "cut", "tr", "uniq", "diff", "cmp", "comm", "stat", "du", "tree",
    "tac", "basename", "dirname", "realpath", "readlink", "which", "uname", "whoami", "date", "sleep", "false", "jq",
];
/// The starts of the options by which these write, or run a program.
const REFUSED_OPTIONS: [(&str, &[&str]); 3] = [
    ("find", &["-exec", "-ok", "-delete", "-fprint", "-fls"]),
    ("rg", &["--pre", "--hostname-bin", "--search-zip"]),
    ("sort", &["--co"]),
];
/// git's subcommands that show only names, and those that also show the text of files.
const GIT_SHOWS_NAMES: [&str; 6] = ["status", "ls-files", "rev-parse", "describe", "shortlog", "merge-base"];
const GIT_SHOWS_TEXT: [&str; 4] = ["diff", "log", "show", "blame"];
const GIT_LISTS: [&str; 7] =
    ["stash list", "remote", "remote -v", "reflog", "tag", "config user.name", "config user.email"];
const GIT_LISTS_BRANCHES: [&str; 7] = ["-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"];
/// None of these prints a file that counts as binary, as secrets do, or tells what one holds.
const GIT_OPTIONS: &str = "-- -s -b -sb -u -uall -uno -p -n -w -z -M --short --branch --porcelain --untracked-files --cached \
    --staged --stat --shortstat --numstat --summary --name-only --name-status --oneline --graph --decorate --all --patch --no-patch \
    --format --pretty --max-count --since --until --author --grep --date --follow --reverse --no-merges --first-parent --color \
    --no-color --unified --check --diff-filter --abbrev-ref --abbrev-commit --show-toplevel --is-inside-work-tree --tags --others \
    --exclude-standard --no-ext-diff";
/// Each `cd` may or may not have taken effect, which doubles the folders that a path may start from.
const MOST_FOLDERS: usize = 16;

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub workspace: &'a Workspace,
    pub rules: &'a Rules,
    /// Where the line starts.
    pub folder: &'a Path,
}

impl Reading<'_> {
    /// For each command, whether it only reads what may be read unasked.
    pub(super) fn judge_each(&self, commands: &[CommandSubject]) -> Vec<bool> {
        let mut folders = vec![self.folder.to_owned()];
        let mut is_known_where = self.may_read(self.folder);
        let mut verdicts = Vec::new();
        for command in commands {
            if command.words.first().is_some_and(|program| program == "cd") {
                is_known_where &= self.follow_cd(command, &mut folders);
                verdicts.push(is_known_where);
            } else {
                verdicts.push(is_known_where && self.is_reader(command) && self.stays_inside(command, &folders));
            }
        }
        verdicts
    }

    /// Returns whether it surely stays in the project.
    fn follow_cd(&self, command: &CommandSubject, folders: &mut Vec<PathBuf>) -> bool {
        let [_, target] = &command.words[..] else { return false };
        if !command.is_plain
            || !command.patterns.is_empty()
            || target.starts_with(['-', '~'])
            || folders.len() >= MOST_FOLDERS
        {
            return false;
        }
        let reached: Vec<PathBuf> =
            folders.iter().filter_map(|folder| folder.join(target).canonicalize().ok()).collect();
        let is_inside = reached.iter().all(|folder| folder.starts_with(&self.workspace.root) && self.may_read(folder));
        folders.extend(reached);
        is_inside
    }

    fn is_reader(&self, command: &CommandSubject) -> bool {
        let Some((program, arguments)) = command.words.split_first().filter(|_| command.is_plain) else { return false };
        let program = program.as_str();
        if let Some((_, refused)) = REFUSED_OPTIONS.iter().find(|(name, _)| *name == program) {
            let unpacks = |word: &String| program == "rg" && is_short_option(word) && word.contains('z');
            let is_refused = |word: &String| refused.iter().any(|start| word.starts_with(start)) || unpacks(word);
            // A file's name could be an option.
            let may_become_option = command.patterns.iter().any(|pattern| pattern.starts_with(['*', '?', '[', '-']));
            return !arguments.iter().any(is_refused) && !may_become_option;
        }
        match program {
            "git" => command.patterns.is_empty() && self.is_git_reader(arguments),
            "sed" => command.patterns.is_empty() && only_prints_lines(arguments),
            _ => FILTERS.contains(&program) || OTHERS.contains(&program),
        }
    }

    /// The history holds files that are hidden now, so git is held to what names no stored file, and to known options.
    fn is_git_reader(&self, arguments: &[String]) -> bool {
        let words = arguments.iter().map(String::as_str).skip_while(|word| *word == "--no-pager");
        let mut words = words.peekable();
        if words.next_if_eq(&"-C").is_some() {
            words.next();
        }
        if GIT_LISTS.contains(&words.clone().collect::<Vec<_>>().join(" ").as_str()) {
            return true;
        }
        let Some(subcommand) = words.next() else { return false };
        if subcommand == "branch" {
            return words.all(|word| GIT_LISTS_BRANCHES.contains(&word));
        }
        let is_known = GIT_SHOWS_NAMES.contains(&subcommand) || GIT_SHOWS_TEXT.contains(&subcommand);
        let rest: Vec<&str> = words.collect();
        let shows_text = GIT_SHOWS_TEXT.contains(&subcommand)
            && (subcommand != "log" || rest.iter().any(|word| asks_for_patch(word)));
        let is_allowed = |word: &&str| match word.strip_prefix('-') {
            Some(option) => {
                let is_count = option.trim_start_matches(['n', 'U']).parse::<u32>().is_ok();
                is_count || GIT_OPTIONS.split(' ').any(|known| word.split('=').next() == Some(known))
            }
            None => {
                // It may be gone from the checkout.
                let names_secret =
                    secrets::has_secret_name(word.as_ref()) || secrets::is_in_secret_folder(word.as_ref());
                !names_secret && !word.contains(':') && (subcommand == "log" || !may_be_object_id(word))
            }
        };
        is_known && !(shows_text && self.rules.guard_any_file()) && rest.iter().all(is_allowed)
    }

    fn stays_inside(&self, command: &CommandSubject, folders: &[PathBuf]) -> bool {
        let may_leave = |pattern: &String| {
            pattern.starts_with(['/', '~', '.']) && !pattern.starts_with("./") || pattern.contains("..")
        };
        let is_own = |pattern: &String| {
            pattern.starts_with(&format!("{}/", self.workspace.root.display())) && !pattern.contains("..")
        };
        if command.patterns.iter().any(|pattern| may_leave(pattern) && !is_own(pattern)) {
            return false;
        }
        let fixed_folder = |pattern: &String| {
            pattern.split(['*', '?', '[']).next()?.rsplit_once('/').map(|(folder, _)| folder.to_owned())
        };
        let fixed_folders: Vec<String> = command.patterns.iter().filter_map(fixed_folder).collect();
        command.words[1..].iter().chain(&fixed_folders).all(|word| {
            let value = match word.split_once('=') {
                Some((_, value)) if word.starts_with("--") => value,
                _ if word.starts_with('-') => return !word.contains(['/', '~']),
                _ => word,
            };
            let is_of_other_user = value.starts_with('~') && !Path::new(value).starts_with("~");
            !is_of_other_user && folders.iter().all(|folder| self.may_read(&paths::resolve(folder, value)))
        })
    }

    /// Most words are no path at all.
    fn may_read(&self, path: &Path) -> bool {
        // In the sandbox, /tmp is the session's own.
        let is_of_session = path == Path::new("/tmp") || self.workspace.in_shells_tmp(path).is_some();
        if !path.exists() || is_of_session || path == Path::new("/dev/null") {
            return true;
        }
        let is_open = |place| self.workspace.may_read(&place, self.rules).judgement.verdict == Verdict::Allow;
        self.workspace.follow(path).is_ok_and(is_open)
    }
}

fn is_short_option(word: &str) -> bool {
    word.starts_with('-') && !word.starts_with("--")
}

fn asks_for_patch(word: &str) -> bool {
    ["-p", "-u", "-U", "--patch", "--unified", "--check"].iter().any(|start| word.starts_with(start))
}

/// An id may be that of a stored file, which git would print whole.
fn may_be_object_id(word: &str) -> bool {
    const SHORTEST_ID: usize = 4;
    word.split(['.', '^', '~', '-']).any(|part| {
        // `v1-2-gabcd` is an id too.
        let digits = part.strip_prefix('g').unwrap_or(part);
        digits.len() >= SHORTEST_ID && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// As in `sed -n '5,20p' FILE`. Other scripts can write files and run programs.
fn only_prints_lines(arguments: &[String]) -> bool {
    let [option, script, files @ ..] = arguments else { return false };
    let is_range = script.ends_with('p') && script.chars().all(|c| c.is_ascii_digit() || ",$;p".contains(c));
    option == "-n" && is_range && files.iter().all(|file| !file.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::super::line::commands;
    use super::*;
    use crate::environment::Environment;
    use crate::paths::Paths;

    #[track_caller]
    fn check(permissions: &str, expected: bool, lines: &[&str]) {
        let outer = tempfile::tempdir().unwrap();
        let project = outer.path().join("project");
        for name in ["project/.git/HEAD", "project/.env", "project/src/a.rs", "project/notes/n", "other/file"] {
            std::fs::create_dir_all(outer.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(outer.path().join(name), "").unwrap();
        }
        std::os::unix::fs::symlink("../other", project.join("link")).unwrap();
        let workspace =
            Workspace::new(&Paths::under(&outer.path().join("data"), project), &Environment::default(), None);
        let reading =
            Reading { workspace: &workspace, rules: &Rules::for_test(permissions).unwrap(), folder: &workspace.cwd };
        let wrong: Vec<_> = lines
            .iter()
            .filter(|line| reading.judge_each(&commands(line)).iter().all(|reads| *reads) != expected)
            .collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn looking_around_only_reads() {
        let lines = [
            "pwd && ls -la; cat src/a.rs | head -n 5",
            "grep -rn 'fn main' --include=*.rs . 2>/dev/null | wc -l",
            "find . -name '*.rs' -not -path './target/*' | sort",
            "cd src && sed -n '1,20p' a.rs && ls ../src *.rs",
            "git status --short; git --no-pager diff HEAD~1 -U5 -- src; git log --oneline -5; git branch -a",
            "git -C src status && git stash list && git remote -v",
            "rg -n TODO src/*.rs",
            "tail /tmp/no-such-log-outside",
        ];
        check("", true, &lines);
    }

    #[test]
    fn what_may_run_a_program_or_leave_the_project_does_not() {
        let lines = [
            "ls > out",
            "cat $(ls)",
            "./ls",
            "PATH=. ls",
            "ls; make",
            "find . -exec sh {} +",
            "find *",
            "rg --pre=sh x",
            "rg -nz x",
            "sort --compress-program=sh src/a.rs",
            "sed -n '1e date' src/a.rs",
            "sed -n 1p -e 'e date'",
            "cat .env",
            "cat /etc/passwd",
            "cat ../other/file",
            "cat link/file",
            "cat ../*/file",
            "cat link/fil?",
            "git blame HEAD~1 -- gone/.en'v'",
            "git -C ../other status",
            "git stash drop",
            "ls ~",
            "ls ~root",
            "grep -f/etc/passwd x",
            "grep --file=/etc/passwd x",
            "cd; ls",
            "cd link; ls",
            "cd src; cat ../../other/file",
            "git -c core.pager=sh log",
            "git diff --text",
            "git log -Spassword",
            "git show HEAD:src/a.rs",
            "git show 4b825dc",
            "git cat-file -p HEAD",
            "git branch new",
        ];
        check("", false, &lines);
    }

    #[test]
    fn the_users_rules_for_reading_hold() {
        check("ask = ['read(notes/*)']", false, &["cat notes/n", "ls notes", "git diff", "git log -p"]);
        check("ask = ['read(notes/*)']", true, &["cat src/a.rs", "git status", "git log"]);
        check("deny = ['read_file']", false, &["ls", "grep -r x"]);
    }
}
