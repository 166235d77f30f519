//! Bringing a worktree's work back.

use crate::sandbox::COMMIT;
use crate::support::*;

/// The project has `a`, `b` and `gone`. Returns it with the folder of a worktree, whose session `-c` opens.
fn with_worktree() -> (Home, String) {
    let home = Home::new();
    for name in ["a", "b", "gone"] {
        home.write(name, "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    }
    home.write(".gitignore", "built\n");
    finish(&mut home.shell(COMMIT), "").ok();
    let out = home.script("/session new w worktree=yes").ok();
    let folder = out.split("Its worktree is ").nth(1).unwrap().split(", on the").next().unwrap().to_owned();
    (home, folder)
}

fn run_in(home: &Home, folder: &str, line: &str) -> String {
    finish(home.shell(line).current_dir(home.file(folder)), "").ok()
}

#[test]
fn committed_uncommitted_and_new_work_comes_back_once() {
    let (home, folder) = with_worktree();
    assert_has(&home.resume("/worktree diff").ok(), "no new work");
    let commit = "git -c user.name=t -c user.email=t@example.com commit -qam more";
    run_in(
        &home,
        &folder,
        &format!("sed -i s/1/one/ a; {commit}; rm gone; printf '\\0\\377' > 'né w'; chmod +x b; touch built"),
    );
    run_in(&home, "", "sed -i s/9/nine/ a");
    let diff = home.resume("/worktree diff").ok();
    assert!(
        diff.contains("+one") && diff.contains("né w") && !diff.contains("built") && !diff.contains("nine"),
        "{diff}"
    );
    assert_has(&home.resume("/worktree apply").ok(), "a, b, gone, né w");
    assert_eq!(
        run_in(&home, "", "head -1 a; tail -1 a; wc -c < 'né w'; test -x b && ls"),
        "one\nnine\n2\na\nb\nné w\n"
    );
    assert_has(&home.resume("/worktree apply").ok(), "already");
    run_in(&home, &folder, "sed -i s/2/two/ a");
    assert_has(&home.resume("/worktree apply").ok(), "not committed: a.");
    run_in(&home, "", "git checkout -q . && git clean -qf");
    assert_has(&home.resume("/worktree apply").ok(), "a, b, gone, né w");
    assert_eq!(run_in(&home, &folder, "git diff --cached --name-only"), "");
}

#[test]
fn a_hunk_that_the_user_has_taken_out_again_stays_out() {
    let (home, folder) = with_worktree();
    run_in(&home, &folder, "sed -i 's/1/one/; s/9/nine/' a");
    home.resume("/worktree apply").ok();
    run_in(&home, "", "sed -i s/nine/9/ a");
    assert_has(&home.resume("/worktree apply").ok(), "already");
    assert_lacks(&home.read("a"), "nine");
}

#[test]
fn a_conflict_changes_nothing_and_names_the_files() {
    let (home, folder) = with_worktree();
    run_in(&home, &folder, "sed -i s/1/mine/ a b; echo mine > new; echo mine > other");
    run_in(&home, "", "sed -i s/1/theirs/ b; echo theirs > new");
    home.resume("/worktree apply").fails("nothing changed").fails("b: ").fails("new: ");
    assert_eq!(run_in(&home, "", "git status --short; cat new"), " M b\n?? new\ntheirs\n");
    home.script("/worktree apply").fails("no worktree");
}

#[test]
fn no_filter_or_hook_of_the_repository_runs() {
    let (home, folder) = with_worktree();
    let ran = home.outside("ran");
    let program = format!("'touch {}; cat'", ran.display());
    run_in(
        &home,
        "",
        &format!(
            "for key in filter.x.clean filter.x.smudge diff.x.textconv diff.external core.fsmonitor; do git config $key {program}; done"
        ),
    );
    run_in(&home, &folder, "echo '* filter=x diff=x' > .gitattributes; echo more >> a");
    home.write(".git/info/attributes", "* filter=x diff=x");
    home.resume("/worktree diff\n/worktree apply").ok();
    assert!(home.read("a").ends_with("more\n") && !ran.exists());
}

#[test]
fn a_write_that_fails_halfway_is_taken_back() {
    let (home, folder) = with_worktree();
    run_in(&home, &folder, "sed -i s/1/mine/ a gone; echo mine > added; echo mine > c");
    run_in(&home, "", "sed -i s/9/theirs/ gone; mkdir c; touch c/theirs");
    home.resume("/worktree apply").fails("nothing changed");
    assert_eq!(run_in(&home, "", "git status --short; tail -1 gone"), " M gone\n?? c/\ntheirs\n");
}
