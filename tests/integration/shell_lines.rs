//! How the rules judge a shell line.

use digress::config::Config;
use digress::paths::Paths;
use digress::tool::{Action, Rules, Verdict, Workspace};
use serde_json::json;

use crate::support::*;
use crate::tools::result;

fn judge(permissions: &str, line: &str) -> Verdict {
    let rules = Rules::new(&Config::parse(&format!("[permissions]\n{permissions}")).unwrap(), &[]).unwrap();
    let workspace = Workspace::new(&Paths::under("/nowhere".as_ref(), "/nowhere/project".into()), None);
    let action = Action::Shell(line.into());
    digress::engine::runtime().unwrap().block_on(action.judge("shell", &workspace, &rules)).verdict
}

#[track_caller]
fn check(permissions: &str, verdict: Verdict, lines: &[&str]) {
    let wrong: Vec<_> =
        lines.iter().map(|line| (line, judge(permissions, line))).filter(|(_, got)| *got != verdict).collect();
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
        "PATH=. echo a",
        "PATH=.; echo a",
        "for PATH in .; do echo a; done",
        "echo() { touch b; }; echo a",
        "'echo a'",
        "echo 'a",
        "echo a; fi",
        "echo a\r\ntouch b",
        "# nothing",
    ];
    check(ECHO, Verdict::Ask, &doubtful);
}

#[test]
fn a_deny_rule_stops_its_command_and_no_other() {
    let unrelated = [
        "ls 2>/dev/null",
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
        "((git push); ls)",
        "( (git push) )",
        "((git push) )",
        "echo $( (git push) )",
        "while true; do time git push; done",
        "git pu\\\nsh",
    ];
    check(NO_PUSH, Verdict::Deny, &plainly);
    let perhaps = [
        "git $x",
        "$x",
        "git pus?",
        "git {push,}",
        "git $'push'",
        "git -C . push",
        "sudo git push",
        "env A=1 $x",
        "bash -lc 'cd a && git  \"push\"'",
        "eval \"$x\"",
        "echo 'git push' | sh",
        "echo push | xargs git",
        "ssh host 'cd a; git push'",
        "trap 'git  push' EXIT",
        "echo ${x:-$(git push)}",
        "[[ $(git push) ]]",
        "(( $(git push) ))",
        "ls 'unclosed",
    ];
    check(NO_PUSH, Verdict::Ask, &perhaps);
}

#[test]
fn deep_nesting_is_judged_without_a_crash() {
    let nested = |open: &str, close: &str, depth| format!("{}git push{}", open.repeat(depth), close.repeat(depth));
    for line in
        [nested("{ ", "; }", 25_000), nested("$(", ")", 40_000), nested("(", "", 100_000), nested("eval ", "", 20_000)]
    {
        assert_ne!(judge(NO_PUSH, &line), Verdict::Allow);
    }
}

/// Whatever `shell(echo *)` allows must, in the real shell, make no file and run no other program.
#[test]
fn bash_agrees_with_the_parser() {
    const PIECES: [&str; 40] = [
        " ",
        " ",
        " ",
        "echo ",
        "echo ",
        "a",
        "1",
        "2",
        "-",
        ">",
        "<",
        "&",
        "2>&1",
        ">&",
        "/dev/null",
        "|",
        ";",
        "\n",
        "\r",
        "\t",
        "\\",
        "\\",
        "'",
        "\"",
        "`",
        "$",
        "(",
        ")",
        "{",
        "}",
        "#",
        "!",
        "=",
        "*",
        "[",
        "]",
        "mark ",
        "\u{a0}",
        "\x0b",
        "<<",
    ];
    let folder = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut allowed = 0;
    for _ in 0..std::env::var("DIGRESS_TEST_FUZZ").map_or(1500, |count| count.parse().unwrap()) {
        let line = format!("echo {}", (0..random.u8(1..8)).map(|_| random.choice(PIECES).unwrap()).collect::<String>());
        if judge(ECHO, &line) != Verdict::Allow {
            continue;
        }
        allowed += 1;
        let mut bash = std::process::Command::new("/bin/bash");
        bash.env_clear().env("PATH", "/nowhere").current_dir(&folder);
        let output = bash.args(["-c", &format!("command_not_found_handle() {{ : > ran; }}\n{line}")]).output().unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{line:?}: {output:?}");
    }
    assert!(allowed > 100);
}

#[test]
fn a_refusal_names_what_stands_in_the_way() {
    let home = Home::configured(
        "toolsets = ['shell']\n[sandbox]\nenabled = false\n[permissions]\ndeny = ['shell(git push*)']",
    );
    let shell = |allowed, command: &str| result(&home, allowed, "shell", json!({"command": command}));
    assert_eq!(shell("shell", "echo ran 2>/dev/null"), "ran\n");
    let refusal = shell("shell", "git $x");
    assert!(refusal.contains("`shell(git push*)`") && !refusal.contains("--allow"), "{refusal}");
    assert_has(&shell("shell(echo *)", r"echo a\ 2>&1x"), "--allow shell");
    assert!(!home.file("1x").exists());
}
