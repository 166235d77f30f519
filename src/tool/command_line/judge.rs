//! What the rules say of a shell line.

use crate::tool::permission::{CommandSubject, Judgement, Rules, Subject, Verdict};

/// Each command of the line is judged by itself.
pub fn judge(tool: &str, line: &str, commands: &[CommandSubject], rules: &Rules) -> Judgement {
    if !rules.have_pattern_for(tool) {
        return rules.judge_text(tool, line, Verdict::Ask);
    }
    rules.judge(tool, &Vec::from_iter(commands.iter().cloned().map(Subject::Command)))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::super::line::commands;
    use super::*;

    fn verdict_on(permissions: &str, line: &str) -> Verdict {
        judge("shell", line, &commands(line), &Rules::for_test(permissions).unwrap()).verdict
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
        let built_ins = "allow = ['shell(printf *)', 'shell(test *)', 'shell(let *)']";
        check(built_ins, Verdict::Allow, &["printf 'a[%s] $(b)' c", "test -n '$(b)'"]);
        let with_variables = ["printf -v PATH .", "test -v 'a[$(touch b)]'", r#"let 'a[c[0]+$'"(touch b)]""#];
        check(built_ins, Verdict::Ask, &with_variables);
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
            "git -C . push",
            "sudo git push",
            "env A=1 $x",
            "sudo -u ls $x",
            "env flock ls $x",
            "bash -lc 'cd a && git  \"push\"'",
            "eval \"$x\"",
            "echo 'git push' | sh",
            "echo push | xargs git",
            "ssh host 'cd a; git push'",
            "trap 'git  push' EXIT",
            "git pu\\\nsh",
            "time git push",
            "git 2>/dev/null push",
            "cat <<E\n`git push`\nE",
            "ls >& 'a$(git push)'",
            "ls 1>&$x",
            "[[ 'a[$(git push)]' -eq 1 ]]",
            "x='a[`git push`]'; ((x))",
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
        for line in [
            nested("{ ", "; }", 25_000),
            nested("$(", ")", 40_000),
            nested("(", "", 100_000),
            nested("eval ", "", 20_000),
        ] {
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
