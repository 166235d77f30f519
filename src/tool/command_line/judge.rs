//! What the rules say of a shell line.

use std::collections::BTreeSet;

use super::{line, prefix};
use crate::preferences::permission_mode::Access;
use crate::tool::permission::{CommandSubject, Judgement, Rule, Rules, Subject, Verdict};

/// At the end of a line they need no rule of their own, as in `npm test | tail`. None has an option that writes or runs anything.
const FILTERS: [&str; 6] = ["head", "tail", "wc", "grep", "echo", "true"];

pub struct LineJudge<'a> {
    pub access: Access,
    /// The highest level that an `allow` rule for `shell` covers.
    pub of_shell_rules: Access,
    pub rules: &'a Rules,
    /// The user has allowed the commands that start so, for the session and up to that level.
    pub prefixes: &'a BTreeSet<(Access, String)>,
}

pub struct Assessment {
    pub judgement: Judgement,
    /// If it asks, allowing the commands that start so would let it run. Empty if nothing of the kind would.
    pub prefixes: Vec<String>,
}

impl LineJudge<'_> {
    /// Each command of the line is judged by itself. One that no rule speaks of asks.
    pub fn assess(&self, text: &str) -> Assessment {
        let commands = line::commands(text);
        let judgement = commands.iter().map(|command| self.judge(command)).reduce(Judgement::stricter);
        let judgement = judgement.unwrap_or(Judgement::by_default(Verdict::Ask));
        if !judgement.asks_by_default() {
            return Assessment { judgement, prefixes: Vec::new() };
        }
        let open: Vec<&CommandSubject> =
            self.without_trimmings(&commands).iter().filter(|one| !self.is_allowed(one)).collect();
        let prefixes: Option<BTreeSet<String>> = open.iter().copied().map(prefix::of).collect();
        Assessment {
            judgement: if open.is_empty() { Judgement::by_default(Verdict::Allow) } else { judgement },
            prefixes: Vec::from_iter(prefixes.unwrap_or_default()),
        }
    }

    fn judge(&self, command: &CommandSubject) -> Judgement {
        self.rules.judge_by(|rule| self.applies(rule), &Subject::Command(command.clone()))
    }

    fn applies(&self, rule: &Rule) -> bool {
        match (rule.verdict, rule.access()) {
            (Verdict::Allow, Some(level)) => self.access <= level,
            (Verdict::Allow, None) => rule.covers("shell") && self.access <= self.of_shell_rules,
            (_, Some(level)) => self.access >= level,
            (_, None) => rule.covers("shell"),
        }
    }

    fn is_allowed(&self, command: &CommandSubject) -> bool {
        let covers = |(level, start): &(Access, String)| self.access <= *level && prefix::covers(start, command);
        self.judge(command).verdict == Verdict::Allow || self.prefixes.iter().any(covers)
    }

    /// Leaves out a `cd` at the start and filters at the end. Outside the sandbox, these could read any file.
    fn without_trimmings<'c>(&self, commands: &'c [CommandSubject]) -> &'c [CommandSubject] {
        let runs = |command: &CommandSubject, programs: &[&str]| {
            command.is_plain && command.words.first().is_some_and(|program| programs.contains(&program.as_str()))
        };
        let start = commands.iter().position(|command| !runs(command, &["cd"]));
        let end = commands.iter().rposition(|command| !runs(command, &FILTERS));
        let middle = start.zip(end).filter(|(start, end)| start <= end && self.access < Access::Outside);
        middle.map_or(commands, |(start, end)| &commands[start..=end])
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn verdict_on(permissions: &str, line: &str) -> Verdict {
        verdict_at(Access::Write, permissions, line)
    }

    fn verdict_at(access: Access, permissions: &str, line: &str) -> Verdict {
        let rules = &Rules::for_test(permissions).unwrap();
        LineJudge { access, of_shell_rules: Access::Write, rules, prefixes: &BTreeSet::new() }
            .assess(line)
            .judgement
            .verdict
    }

    #[test]
    fn a_rule_allows_its_level_and_those_below_and_guards_those_above() {
        use Verdict::*;
        let cases = [
            ("allow = ['shell(make*)']", [Allow, Allow, Ask, Ask]),
            ("allow = ['*']", [Allow, Allow, Ask, Ask]),
            ("allow = ['network(make*)']", [Allow, Allow, Allow, Ask]),
            ("allow = ['outside']", [Allow, Allow, Allow, Allow]),
            ("allow = ['outside']\ndeny = ['shell(make*)']", [Deny, Deny, Deny, Deny]),
            ("allow = ['outside']\nask = ['shell']", [Ask, Ask, Ask, Ask]),
            ("allow = ['shell']\ndeny = ['network']", [Allow, Allow, Deny, Deny]),
        ];
        for (permissions, expected) in cases {
            assert_eq!(
                Access::ALL.map(|access| verdict_at(access, permissions, "make all")),
                expected,
                "{permissions}"
            );
        }
        let trimmed = Access::ALL.map(|access| verdict_at(access, "allow = ['outside(make)']", "cd a && make | tail"));
        assert_eq!(trimmed, [Allow, Allow, Allow, Ask]);
    }

    #[track_caller]
    fn check(permissions: &str, verdict: Verdict, lines: &[&str]) {
        let wrong: Vec<_> =
            lines.iter().map(|line| (line, verdict_on(permissions, line))).filter(|(_, got)| *got != verdict).collect();
        assert!(wrong.is_empty(), "not {verdict:?}: {wrong:#?}");
    }

    const ECHO: &str = "allow = ['shell(echo *)']";
    const NO_PUSH: &str = "allow = ['shell']\ndeny = ['shell(git push*)']";

    #[test]
    fn a_pattern_allows_only_what_is_in_plain_sight() {
        let plain = [
            "echo a 2>&1",
            "echo a 2>/dev/null >&2",
            "echo 'a > b; $(c)' \"d;e\" \\> f",
            "echo *.rs ~ {}",
            "(echo a) && { echo b; } | echo c",
            "echo a # > b",
            "echo a \\\n b",
            "if echo a; then echo b; fi",
            "echo \"$(cat <<'E'\nIt's (not) $(run) `here`\nE\n)\" && echo b",
        ];
        check(ECHO, Verdict::Allow, &plain);
        let doubtful = [
            r"echo a\ 2>&1x",
            "echo a 2>&1x",
            "echo a >&b",
            "echo a &>b",
            "echo a >/dev/null/../../b",
            "echo a >>b",
            "echo a <>b",
            "echo a >|b",
            "{ echo a; } >b",
            "echo a#b; touch c",
            "echo $x",
            "echo $'a'",
            "echo ${x:=a}",
            "echo $((1))",
            "echo <(touch b)",
            "echo {a,b}",
            "echo a <<E\n$(touch b)\nE",
            "echo \"$(cat <<E\n$(touch b)\nE\n)\"",
            "echo \"$(cat <<'E'\na\nE\ntouch b\nE\n)\"",
            "echo \"$(cat <<'E'\nE\ntouch b\nE\n)\"",
            "echo \"$(cat <<'E'\na\nE)$(touch b\nE\n)\"",
            "PATH=. echo a",
            "PATH=.; echo a",
            "for PATH in .; do echo a; done",
            "echo() { touch b; }; echo a",
            "'echo a'",
            "echo 'a",
            "echo a; fi",
            "echo a; {}",
            "echo a\r\ntouch b",
            "# nothing",
        ];
        check(ECHO, Verdict::Ask, &doubtful);
    }

    #[test]
    fn a_deny_rule_stops_its_command_and_no_other() {
        let unrelated = [
            "ls 2>/dev/null",
            "ls >& out.txt",
            "[ -n \"$(date)\" ] && echo ${a[0]} $(date)",
            "echo $HOME > out.txt",
            "for f in *.rs; do wc -l \"$f\"; done",
            "cat <<'E' > notes\ngit push\n$(git push)\nE",
            "git commit -m \"$(cat message)\"",
            "git commit -m 'git push is denied'",
            "grep -r 'git push' docs",
            "git log --grep push && git stash push",
            "cargo test $FILTER 2>&1 | tail -n ${N:-5}",
            "[ -f a ] && [[ -n $a ]] && sh test.sh",
            "find . -name '*.rs' | xargs wc -l",
            "find . -name \"$x\" -exec wc -l {} +",
            "python3 -c 'print(1)'",
            "((n += 1))",
            "timeout 5 ls *.py; env A=1 wc -l *.py; time ls \"$HOME\"",
            "command -v \"$SHELL\"",
            "python3 - <<E\nprint(1)\nE",
            "cd a &&\\\n  make",
            "git commit -m \"$(cat <<'E'\nFix (it)\nE\n)\"",
            "bash -c 'ls; echo $x'",
            "x=$(date); case $x in a) ls;; esac",
        ];
        check(NO_PUSH, Verdict::Allow, &unrelated);
        let plainly = [
            "git push",
            "ls; 'git'  pu\\sh origin",
            "A=1 /usr/bin/git push 2>/dev/null",
            "echo $(git push) `ls`",
            "echo \"`git push`\"",
            "cat <<E\n$(git push)\nE",
            "cat <(git push)",
            "f() { git push; }",
            "echo ${x:-$(git push)}",
            "[[ $(git push) ]]",
            "( (git push) )",
            "echo $( (git push) )",
            "while true; do ! git push; done",
        ];
        check(NO_PUSH, Verdict::Deny, &plainly);
        check(&NO_PUSH.replace("push*", "push:*"), Verdict::Deny, &plainly);
        let perhaps = [
            "git $x",
            "$x",
            "git pus?",
            "git {push,}",
            "git $'push'",
            "git pu\\\nsh",
            "git 2>/dev/null push",
            "cat <<E\n`git push`\nE",
            "ls 'unclosed",
            "((git push); ls)",
            "((git push) )",
            "cat <<''\r",
        ];
        check(NO_PUSH, Verdict::Ask, &perhaps);
    }

    #[test]
    fn deep_nesting_is_judged_without_a_crash() {
        let nested = |open: &str, close: &str, depth| format!("{}git push{}", open.repeat(depth), close.repeat(depth));
        for line in [nested("{ ", "; }", 25_000), nested("$(", ")", 40_000), nested("(", "", 100_000)] {
            assert_ne!(verdict_on(NO_PUSH, &line), Verdict::Allow);
        }
    }

    /// Runs random lines in the real shell, if the rules allow them. `after` checks the folder that they ran in.
    fn run_allowed_lines(permissions: &str, start: &str, pieces: &[&str], after: impl Fn(&Path, &str)) {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut allowed = 0;
        for _ in 0..std::env::var("DIGRESS_TEST_FUZZ").map_or(1500, |count| count.parse().unwrap()) {
            let line =
                start.to_owned() + &(0..random.u8(1..9)).map(|_| *random.choice(pieces).unwrap()).collect::<String>();
            if verdict_on(permissions, &line) != Verdict::Allow {
                continue;
            }
            allowed += 1;
            let mut bash = std::process::Command::new("/bin/bash");
            bash.env_clear().env("PATH", "/nowhere").current_dir(&folder);
            let script = format!("command_not_found_handle() {{ : > \"ran-$1\"; }}\n{line}");
            bash.args(["-c", &script]).output().unwrap();
            after(folder.path(), &line);
        }
        assert!(allowed > 100);
    }

    const SYNTAX: [&str; 35] = [
        " ", " ", " ", "a", "1", "2", "-", ">", "<", "&", "2>&1", ">&", "|", ";", "\n", "\r", "\t", "\\", "\\", "'",
        "\"", "`", "$", "(", ")", "{", "}", "#", "!", "=", "*", "[", "]", "\u{a0}", "<<",
    ];

    #[test]
    fn what_a_pattern_allows_makes_no_file_and_runs_nothing_else_in_bash() {
        let pieces = [&SYNTAX[..], &["echo ", "echo ", "/dev/null", "mark "]].concat();
        run_allowed_lines(ECHO, "echo ", &pieces, |folder, line| {
            assert_eq!(folder.read_dir().unwrap().count(), 0, "{line:?}")
        });
    }

    #[test]
    fn what_a_deny_rule_lets_pass_does_not_run_its_command_in_bash() {
        // Without slashes, since these lines may write files.
        let more = [
            "echo ", "mark", "mark", "mark", "$(mark)", "(mark)", "`mark`", "$(", "${a:-", "<<a\n", "\na\n", "''",
            "\\\n",
        ];
        let pieces = [&SYNTAX[..], &more].concat();
        run_allowed_lines("allow = ['shell']\ndeny = ['shell(mark*)']", "", &pieces, |folder, line| {
            assert!(!folder.join("ran-mark").exists(), "{line:?}");
        });
    }
}
