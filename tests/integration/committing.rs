//! git in the real sandbox: it can add and commit, and nothing can be planted for it to run outside.

use serde_json::json;

use crate::sandbox::{COMMIT, HIDDEN, home, shell};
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
    let command = |line: &str| call("shell", json!({"command": line}));
    let lines = [
        command("pwd && ls -la && git status"),
        call("read_file", json!({"path": "a"})),
        call("edit_file", json!({"path": "a", "old": "one", "new": "two"})),
        command("grep -rn two ."),
        command("git diff"),
        command("git add a"),
        command("git commit -m Second"),
        command("git log --oneline -3"),
    ];
    let mut rpc = home.rpc(&[]);
    let asked = lines.map(|line| rpc.send_answering(&line, json!({"answer": "once"})).len());
    assert_eq!(asked, [0, 0, 1, 0, 0, 1, 1, 0]);
    assert_eq!(outside(&home, "git log -1 --format='%an: %s'; git status --short"), "A User: Second\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn branches_stashes_and_merges_are_kept_and_the_users_hooks_run_inside() {
    let home = repository();
    outside(
        &home,
        "git pack-refs --all; git gc -q; printf '#!/bin/sh\\ntouch hooked ~/escaped; true' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
    );
    for line in [
        "git switch -qc topic && echo two > a && git commit -qam second",
        "git switch -q main && echo three > a && git stash -q",
        "git stash pop -q && git commit -qam third; git merge topic",
        "echo four > a && git commit -qa --no-edit && git branch -qd topic && git tag v1",
    ] {
        shell(&home, line);
    }
    let state = "git fsck --no-dangling; git log --format=%s --topo-order v1 | sort; git branch; git stash list; git status --short; ls -d .git/.digress* 2>/dev/null; true";
    assert_eq!(outside(&home, state), "Merge branch 'topic'\nfirst\nsecond\nthird\n* main\n?? hooked\n");
    assert!(!home.outside("user/escaped").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_leaves_a_tracked_secret_as_it_was() {
    let home = repository();
    home.write(".env", HIDDEN);
    outside(&home, "git add .env && git commit -qm secret && echo changed >> .env");
    assert_eq!(shell(&home, "echo two > a; git add . && git commit -qam second && git status --short"), "(no output)");
    assert_eq!(
        outside(&home, "git show --format= --name-only; git status --short; git ls-files -v"),
        "a\n M .env\nH .env\nH a\n"
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worktree_commits_to_its_own_branch() {
    let home = repository();
    let line = call("shell", json!({"command": "echo two > b && git add b && git commit -qm second"}));
    home.run(&["--allow", "shell"], format!("/session new w worktree=yes\n{line}/worktree apply")).ok();
    let state = "git log --format=%s; git log --format=%s --branches='digress/*'; git status --short; git -C ../data/worktrees/* status --short";
    assert_eq!(outside(&home, state), "first\nsecond\nfirst\n?? b\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_that_the_user_makes_meanwhile_is_not_lost() {
    let home = repository();
    let mut rpc = home.rpc(&["--allow", "shell"]);
    let line = "git commit -q --allow-empty -m inside; touch begun; until [ -e go ]; do sleep 0.02; done";
    let turn = rpc.ask("send", json!({"text": call("shell", json!({"command": line}))}));
    eventually("the commit", || home.file("begun").exists());
    outside(&home, "git commit -q --allow-empty -m outside; touch go");
    rpc.response(turn);
    let told = home.server.last().results().remove(0);
    let kept = told.split("kept as ").nth(1).unwrap_or_else(|| panic!("{told}")).split(':').next().unwrap();
    assert_eq!(
        outside(&home, &format!("git log --format=%s; git log -1 --format=%s {kept}; git reflog | wc -l")),
        "outside\nfirst\ninside\n2\n"
    );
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
fn ordinary_work_with_git_leaves_the_repository_as_it_would_outside() {
    let second = "git switch -qc b; for n in 1 2; do echo $n > a; echo $n > f$n; git add .; git commit -qm pick$n; done; git switch -q main";
    let conflicts = format!("{second}; echo other > a; git commit -qam other");
    let stores = "git config filter.big.clean 'mkdir -p .git/lfs/objects; read n; test -e .git/lfs/objects/$n || echo $n > .git/lfs/objects/$n; echo pointer'; echo '*.big filter=big' > .gitattributes";
    // What is set up, the lines in the sandbox, and a look from outside with what it must print.
    let cases: [(&str, &[&str], &str, &str); 7] = [
        (
            "true",
            &["git branch x/y", "git branch -D x/y", "git switch -c x"],
            "git log --format=%s x; git branch",
            "first\n  main\n* x\n",
        ),
        (
            "echo KEY=1 > .env.test; git add .; git commit -qm key; echo two > a",
            &["git stash && git stash pop && git stash && git reset --hard && git checkout -- . && git stash pop"],
            "git status --short; git ls-files -v",
            " M a\nH .env.test\nH a\n",
        ),
        (
            &conflicts,
            &["git cherry-pick b~1 b", "echo 1 > a; git add a; git cherry-pick --continue"],
            "git log --format=%s -2; git status | grep -c progress; true",
            "pick2\npick1\n0\n",
        ),
        (
            "git remote add origin /nowhere; git update-ref refs/remotes/origin/dev HEAD",
            &["git checkout dev && git branch -m dev next"],
            "git rev-parse --abbrev-ref next@{u}; git config branch.dev.merge; git config --local user.name; true",
            "origin/dev\n",
        ),
        (
            "git init -q sub; git -C sub config user.name Other",
            &["cd sub && git commit --allow-empty -m one", "git -C sub commit --allow-empty -m two"],
            "git -C sub log --format='%an %s'",
            "Other two\nOther one\n",
        ),
        (
            stores,
            &["echo 1 > x.big; git add x.big", "echo 2 > y.big; git add y.big"],
            "cat .git/lfs/objects/*",
            "1\n2\n",
        ),
        (
            "git init -q ../lib; git -C ../lib commit -q --allow-empty -m one; git -c protocol.file.allow=always submodule -q add ../lib",
            &["cd lib && git commit --allow-empty -m two && cd .. && git commit -qam both"],
            "git -C lib log --format=%s; git status --short",
            "two\none\n",
        ),
    ];
    for (set_up, lines, look, expected) in cases {
        let home = repository();
        outside(&home, set_up);
        let told: Vec<String> = lines.iter().map(|line| shell(&home, line)).collect();
        assert_eq!(outside(&home, look), expected, "{told:#?}");
        assert!(!told.last().unwrap().contains("[exit") && !told.concat().contains("thrown away"), "{told:#?}");
    }
    assert_has(
        &shell(&repository(), "git add a; git config alias.x y; mkdir .git/other"),
        "the setting alias.x, other",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_users_own_git_status_and_worktree_meanwhile_do_no_harm() {
    let home = repository();
    home.write("b", "");
    outside(&home, "git add b; git commit -qm second; echo two > a");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    let turn = rpc.ask("send", json!({"text": call("shell", json!({"command": "git stash -q; touch begun; until [ -e go ]; do sleep 0.02; done"}))}));
    eventually("the stash", || home.file("begun").exists());
    outside(&home, "touch -d yesterday b; git status; git worktree add -q beside; touch go");
    rpc.response(turn);
    assert_eq!(outside(&home, "git stash list | wc -l; git -C beside branch --show-current"), "1\nbeside\n");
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
    for line in ["git log -p", "git show", "git blame HEAD~1 -- .en'v'", "grep -r text ."] {
        assert_lacks(&result(&home, "plan", "shell", json!({"command": line})), HIDDEN);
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
