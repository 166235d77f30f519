//! The first words of a command, by which a user can allow others like it.

use crate::tool::permission::CommandSubject;

/// What these do is all in their arguments, so a prefix would be leave for anything.
const TOO_WIDE: &str = "rm awk gawk sed dd ssh source . chmod tee sudo doas env command builtin exec eval trap nohup nice time \
                        timeout setsid stdbuf flock strace watch busybox xargs parallel find dash ksh fish";
/// Their prefix must reach to the script or module.
const INTERPRETERS: [&str; 10] = ["sh", "bash", "zsh", "python", "node", "ruby", "perl", "php", "npx", "uvx"];
/// The subcommand that follows them is the real one.
const RUNNERS: [&str; 6] = ["run", "exec", "x", "dlx", "stash", "remote"];

pub fn of(command: &CommandSubject) -> Option<String> {
    let words = &command.words;
    let program = words.first().filter(|_| command.is_plain)?.rsplit('/').next()?;
    let is_interpreter = INTERPRETERS.contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'));
    if program.contains('=') || TOO_WIDE.split(' ').any(|wide| wide == program) {
        return None;
    }
    let word = |index: usize| words.get(index).map_or("", String::as_str);
    let length = match word(1) {
        "-m" if is_interpreter => 3,
        script if is_interpreter && (script.is_empty() || script.starts_with('-')) => return None,
        _ if is_interpreter => 2,
        runner if RUNNERS.contains(&runner) && is_subcommand(word(2)) => 3,
        subcommand if is_subcommand(subcommand) => 2,
        // An option before its subcommand would make the prefix all of git.
        _ if program == "git" => return None,
        _ => 1,
    };
    let start = words.get(..length)?;
    start.iter().all(|word| !word.contains(|c: char| c.is_whitespace() || "*()=".contains(c))).then(|| start.join(" "))
}

fn is_subcommand(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-:".contains(c))
}

pub fn covers(prefix: &str, command: &CommandSubject) -> bool {
    let wanted: Vec<&str> = prefix.split(' ').collect();
    command.is_plain && command.words.get(..wanted.len()).is_some_and(|start| start == wanted)
}

/// For config.toml: each by itself, and with arguments.
pub fn rules_for(tool: &str, prefixes: &[String]) -> Vec<String> {
    prefixes.iter().flat_map(|prefix| [format!("{tool}({prefix})"), format!("{tool}({prefix} *)")]).collect()
}

#[cfg(test)]
mod tests {
    use super::super::line::commands;
    use super::*;

    #[test]
    fn a_prefix_names_what_is_run_and_is_never_leave_for_anything() {
        let cases = [
            ("cargo test --lib", Some("cargo test")),
            ("pytest -x tests/a.py", Some("pytest")),
            ("npm run build:web -- x", Some("npm run build:web")),
            ("python3.12 -m pytest -q", Some("python3.12 -m pytest")),
            ("sh test.sh one", Some("sh test.sh")),
            ("./check.sh -v", Some("./check.sh")),
            ("python3 -c 'print(1)'", None),
            ("bash -c ls", None),
            ("sudo make", None),
            ("rm -rf build", None),
            ("git -C a commit", None),
            ("A=/b make", None),
            ("make $x", None),
        ];
        for (line, expected) in cases {
            assert_eq!(of(&commands(line)[0]).as_deref(), expected, "{line}");
        }
        for (line, expected) in
            [("cargo test", true), ("cargo test -q", true), ("cargo tests", false), ("cargo test $x", false)]
        {
            assert_eq!(covers("cargo test", &commands(line)[0]), expected, "{line}");
        }
    }
}
