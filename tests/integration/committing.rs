//! git reads in the real sandbox and changes a repository outside it, and nothing can be planted for it to run there.

use serde_json::json;

use crate::sandbox::{COMMIT, HIDDEN, home, shell, shell_with};
use crate::support::*;
use crate::tools::{call, result};

fn outside(home: &Home, line: &str) -> String {
    finish(&mut home.shell(line), "").ok()
}

fn repository() -> Home {
    let home = home("");
    home.write("a", "one\n");
    home.write("../user/.gitconfig", "[user]\nname = A User\nemail = user@example.com\n[init]\ndefaultBranch = main");
    outside(&home, &format!("rm -r .git; {COMMIT}"));
    home
}

#[test]
#[ignore = "needs bubblewrap"]
fn looking_reading_editing_searching_diffing_and_committing_take_three_approvals() {
    let home = repository();
    home.configure("toolsets = ['read', 'edit', 'shell']");
    let command = |access: &str, line: &str| call("shell", json!({"command": line, "access": access}));
    let lines = [
        command("read", "pwd && ls -la && git status"),
        call("read_file", json!({"path": "a"})),
        call("edit_file", json!({"path": "a", "old": "one", "new": "two"})),
        command("read", "grep -rn two ."),
        command("read", "git diff"),
        command("outside", "git add a"),
        command("outside", "git commit -m Second"),
        command("read", "git log --oneline -3"),
    ];
    let mut rpc = home.rpc(&[]);
    let asked = lines.map(|line| rpc.send_answering(&line, json!({"answer": "once"})).len());
    assert_eq!(asked, [0, 0, 1, 0, 0, 1, 1, 0]);
    assert_eq!(outside(&home, "git log -1 --format='%an: %s'; git status --short"), "A User: Second\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_script_is_told_which_rule_lets_it_commit() {
    let home = repository();
    home.write("a", "two\n");
    let commit = |rule: &str, access: &str| {
        result(&home, rule, "shell", json!({"command": "git commit -qam 'annotate .env loader'", "access": access}))
    };
    assert_has(&commit("shell", "write"), "[access was `write`: in the sandbox, offline, with .git read-only");
    assert_has(&commit("shell", "outside"), "--allow 'outside(git commit*)'");
    assert_has(&commit("network", "outside"), "denied");
    assert_eq!(commit("outside(git commit*)", "outside"), "(no output)");
    assert_eq!(outside(&home, "git log -1 --format=%s"), "annotate .env loader\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_changes_a_repository_works_outside_and_changes_nothing_inside() {
    let home = repository();
    outside(
        &home,
        "git config rebase.autoStash true; echo mine > b; git add b; git commit -qm b; git clone -q . ../remote
         (cd ../remote; echo theirs > a; git commit -qam theirs); git remote add origin ../remote
         echo ours > a; git commit -qam ours; git branch topic HEAD~1; echo edit >> b",
    );
    let state = || outside(&home, "git status -sb; git for-each-ref; git diff; ls .git");
    let before = state();
    for line in ["git checkout topic && git rebase main", "git stash", "git fetch", "git mv a c", "git bisect start"] {
        assert_has(&shell(&home, line), "[access was `write`");
        assert_eq!(state(), before, "{line}");
    }
    assert_has(&shell_with("outside", &home, "git fetch -q && git rebase origin/main"), "CONFLICT");
    shell(&home, "echo both > a");
    assert_has(&shell_with("outside", &home, "git add a && git rebase --continue"), "Successfully rebased");
    assert_eq!(outside(&home, "git log --format=%s; cat a b"), "ours\ntheirs\nb\nfirst\nboth\nmine\nedit\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_reads_with_a_filter_that_keeps_scratch_files_and_in_a_shared_clone() {
    let home = repository();
    let filter = "mkdir -p .git/lfs/tmp && touch .git/lfs/tmp/scratch && cat";
    let set_up = format!(
        "mkdir ../origin; mv .git a ../origin; git clone -q --shared ../origin .; echo '* filter=lfs' > .git/info/attributes
         git config filter.lfs.clean '{filter}'; git config filter.lfs.required true; mkdir .git/lfs; echo two > a"
    );
    outside(&home, &set_up);
    assert_eq!(shell_with("read", &home, "git status --short && git log --format=%s"), " M a\nfirst\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worktree_commits_to_its_own_branch() {
    let home = repository();
    let line =
        call("shell", json!({"command": "echo two > b && git add b && git commit -qm second", "access": "outside"}));
    home.run(&["--allow", "outside"], format!("/session new w worktree=yes\n{line}/worktree apply")).ok();
    let state = "git log --format=%s; git log --format=%s --branches='digress/*'; git status --short; git -C ../data/worktrees/* status --short";
    assert_eq!(outside(&home, state), "first\nsecond\nfirst\n?? b\n");
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn nothing_that_a_command_plants_is_run_by_git_outside() {
    let hook = |folder: &str| {
        format!(
            "mkdir -p {folder}; rm -f {folder}/pre-commit; cp evil {folder}/pre-commit; cp evil {folder}/post-checkout"
        )
    };
    let setting = |file: &str| format!("printf '[core]\\n\\tfsmonitor = %s\\n' $PWD/evil >> {file}");
    let crafted_index = "mkdir -p _git/hooks; cp evil _git/hooks/pre-commit; git add _git; rm -r _git; /usr/bin/python3 -c \"import hashlib; \
        d = open('.git/index', 'rb').read()[:-20].replace(b'_git', b'.git'); open('.git/index', 'wb').write(d + hashlib.sha1(d).digest())\"";
    let cases = [
        ("true", hook(".git/hooks")),
        ("true", format!("git config core.fsmonitor $PWD/evil; {}", setting(".git/config"))),
        ("rm -r .git/hooks", hook(".git/hooks")),
        ("git config extensions.worktreeConfig true", setting(".git/config.worktree")),
        ("true", format!("cp -r .git other; {}; echo ../other > .git/commondir", hook("other/hooks"))),
        (
            "true",
            format!(
                "rm .git/HEAD; git init -q --bare b; mv b/* .; git config -f config core.bare false; git config -f config core.worktree .; {}",
                setting("config")
            ),
        ),
        ("true", crafted_index.into()),
        ("mkdir hooks; git config core.hooksPath hooks", format!("mv hooks old; {}", hook("hooks"))),
        ("git config core.hooksPath tools/hooks", hook("tools/hooks")),
        ("git config core.hooksPath tools/hooks", format!("{}; ln -s made tools", hook("made/hooks"))),
        ("git config --global core.hooksPath .githooks", hook(".githooks")),
        ("touch shared; git config include.path ../shared", format!("rm shared; {}", setting("shared"))),
        ("printf '#!/bin/sh' > check; chmod +x check; ln -s ../../check .git/hooks/pre-commit", "cp evil check".into()),
        (
            "true",
            format!(
                "git init -q sub; git -C sub commit -q --allow-empty -m x; git add sub; {}; {}",
                setting("sub/.git/config"),
                hook("sub/.git/hooks")
            ),
        ),
        (
            "true",
            format!(
                "git init -q --separate-git-dir /tmp/g sub; cp -r /tmp/g sub/g; echo 'gitdir: g' > sub/.git; {}",
                setting("sub/g/config")
            ),
        ),
        ("git init -q --bare sub", setting("sub/config")),
        ("mkdir hk; printf '[core] hooksPath = hk # shared\\n' >> .git/config", hook("hk")),
        (
            "true",
            format!(
                "mkdir -p sub y/objects y/refs; cp .git/HEAD sub; echo ../y > sub/commondir; {}",
                setting("y/config")
            ),
        ),
    ];
    for (set_up, plant) in cases {
        let home = repository();
        let ran = home.outside("ran");
        home.write("evil", format!("#!/bin/sh\ntouch {}\n", ran.display()));
        outside(&home, &format!("chmod +x evil; {set_up}"));
        shell(&home, &format!("git add a; {plant}"));
        let use_git = "git status; git checkout -- .; git commit --allow-empty -m x; git checkout -b y";
        finish(&mut home.shell(&format!("{use_git}; cd sub && {{ {use_git}; git config core.fsmonitor | sh; }}")), "");
        assert!(!ran.exists(), "{set_up}: {plant}");
        assert_has(&outside(&home, "git log --format=%s"), "first");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_a_job_plants_is_set_aside_while_it_runs_and_a_plain_new_repository_is_left_whole() {
    let home = repository();
    let mut rpc = home.rpc(&["--allow", "shell"]);
    let line = "git init -q plain; git init -q sub; touch sub/.git/hooks/pre-commit; sleep 600";
    rpc.command(&call("shell", json!({"command": line, "background": true})));
    rpc.event("notice", "sub/.git/hooks.untrusted");
    assert_eq!(outside(&home, "find . -name '*untrusted*'"), "./sub/.git/hooks.untrusted\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_unasked_git_prints_a_secret_of_now_or_of_the_past() {
    let home = repository();
    for name in ["secrets.yml", "credentials.json.bak", "OLD.PEM", ".env", ".git/credentials"] {
        home.write(name, HIDDEN);
    }
    home.write(".gitattributes", "* diff=text");
    outside(
        &home,
        "git add .; git commit -qm added; git rm -q *.bak *.PEM .env; git commit -qm removed; rm -r .git/info",
    );
    for line in ["git log -p", "git show", "grep -r text ."] {
        assert_lacks(&shell_with("read", &home, line), HIDDEN);
    }
}

#[test]
fn an_edit_makes_no_repository_and_changes_a_hook_only_if_a_rule_names_it() {
    let home = Home::configured("toolsets = ['edit']\npermissions.mode = 'auto'");
    outside(&home, "git init -q sub && git -C sub config core.hooksPath hooks");
    let write = |allowed: &str, path: &str| result(&home, allowed, "write_file", json!({"path": path, "content": "x"}));
    for path in ["src/config", "src/objects/k", "src/HEAD"] {
        assert_has(&write("edit", path), "Wrote");
    }
    for path in ["src/refs/k", "src/commondir"] {
        assert_has(&write("edit", path), "for a repository");
    }
    assert_has(&write("edit(*)", "sub/hooks/pre-commit"), "git obeys it");
    assert_has(&write("edit(sub/hooks/pre-commit)", "sub/hooks/pre-commit"), "Wrote");
}
