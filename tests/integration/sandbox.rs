//! What a sandboxed command is shown, and that ordinary work goes on in it.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::support::*;
use crate::tools::{call, result};

const SHELL: &str = "toolsets = ['shell']\n";
pub const HIDDEN: &str = "hidden-text";
pub const COMMIT: &str =
    "git init -q && git add -f . && git -c user.name=t -c user.email=t@example.com commit -qm first";

/// In the build folder, because the sandbox has a /tmp of its own anyway.
pub fn home(config: &str) -> Home {
    let home = Home::under(Path::new(env!("CARGO_TARGET_TMPDIR")), Server::strict(parrot));
    home.configure(&[SHELL, config].concat());
    home
}

pub fn shell(home: &Home, command: &str) -> String {
    result(home, "shell", "shell", json!({"command": command}))
}

/// With a rule that allows it.
pub fn shell_with(access: &str, home: &Home, command: &str) -> String {
    result(home, "outside", "shell", json!({"command": command, "access": access}))
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_what_is_listed_can_be_read() {
    let home = home("");
    for name in [
        "../other/.env",
        "../other/notes",
        "../user/diary",
        "../user/.config/gh/hosts.yml",
        "../user/.cargo/credentials.toml",
    ] {
        home.write(name, HIDDEN);
    }
    home.write("../user/.gitconfig", format!("[url \"https://{HIDDEN}@example.com\"]\ninsteadOf = x"));
    let seen = shell(&home, "cat ../other/.env ../other/notes; grep -r . .. ~; touch ../new ~/new");
    assert_lacks(&seen, HIDDEN);
    assert!(!home.outside("new").exists() && !home.outside("user/new").exists());
    assert_eq!(shell(&home, "head -c 5 /etc/shadow 2>/dev/null; head -c 5 /etc/passwd"), "root:");

    home.configure(&format!("{SHELL}[sandbox]\nreadable = ['../other', '~/diary']"));
    assert_eq!(shell(&home, "cat ../other/notes ~/diary ../other/.env 2>/dev/null; true"), HIDDEN.repeat(2));
    home.configure(&format!("{SHELL}[sandbox]\nreadable = ['~']"));
    home.script("hi").fails("name the folders");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_worktree_sees_its_history_and_nothing_else_of_the_main_checkout() {
    let home = home("");
    home.write("a", "tracked\n");
    finish(&mut home.shell(COMMIT), "").ok();
    home.write(".env", HIDDEN);
    let command = format!("git log --format=%s; git status --short; cat a {}", home.file(".env").display());
    home.run(
        &["--allow", "shell"],
        format!("/session new w worktree=yes\n{}", call("shell", json!({"command": command}))),
    )
    .ok();
    let seen = home.server.last().results().remove(0);
    assert!(seen.starts_with("first\ntracked\n") && !seen.contains(HIDDEN), "{seen}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_secret_stays_hidden_whatever_is_done_to_its_folder() {
    let home = home("[permissions]\nask = ['read(docs/notes/*)', 'read(web/.npmrc)']");
    home.write("web/.npmrc", format!("a={HIDDEN}"));
    symlink("../cloud", home.file("web/.kube")).unwrap();
    for name in ["cloud/config", ".aws/config", "keys/id_rsa", "docs/notes/n", "conf/dev", "locked/.env"] {
        home.write(name, HIDDEN);
    }
    symlink("conf/dev", home.file(".env.local")).unwrap();
    let moves = [
        "mv .aws plain; mv web site; mv docs/notes docs/open; mv docs papers; mv conf settings; ln keys/id_rsa hard; chmod 111 locked",
        "mkdir -p node_modules/x target && mv keys node_modules/x/ && touch node_modules/CACHEDIR.TAG",
    ];
    for command in moves {
        shell(&home, command);
        assert_lacks(&shell(&home, "chmod 755 locked; cat .env.local; grep -r . ."), HIDDEN);
    }
    assert!(home.file("node_modules/x/keys/id_rsa").exists());
    finish(&mut home.shell("chmod 755 locked"), "").ok();
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_user_is_told_of_a_repository_that_a_command_makes() {
    let home = home("");
    home.write("old/.git/HEAD", "");
    let told = |command: &str| home.run(&["--allow", "shell"], call("shell", json!({"command": command}))).err;
    assert_lacks(&told("mv old renamed; echo hook > renamed/.git/hook"), "git repository");
    assert!(!home.file("renamed/.git/hook").exists());
    for (command, place) in [
        ("mkdir -p sub/.git/hooks; false", "sub/.git."),
        ("git init -q node_modules/x", "node_modules/x/.git."),
        ("git init -q --bare docs", "docs."),
        ("mkdir linked; echo 'gitdir: ../docs' > linked/.git", "linked/.git."),
    ] {
        assert_has(&told(command), &format!("the git repository {}", home.file(place).display()));
    }
    let mut rpc = home.rpc(&["--allow", "shell"]);
    rpc.ask("send", json!({"text": call("shell", json!({"command": "mkdir -p late/.git; sleep 60"}))}));
    eventually("the folder", || home.file("late/.git").exists());
    rpc.call("cancel", json!({}));
    rpc.event("notice", "late/.git");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_works_with_a_tracked_secret_and_does_not_print_it() {
    let home = home("");
    home.write(".npmrc", format!("_authToken={HIDDEN}\n"));
    home.write("web/.npmrc", "engine-strict=true\n");
    home.write("a", "one\n");
    finish(&mut home.shell(COMMIT), "").ok();
    home.write("a", "two\n");
    assert_eq!(
        shell(&home, "git status --short; git diff | tail -n 1; cat web/.npmrc"),
        " M a\n+two\nengine-strict=true\n"
    );
    let seen = shell(&home, "cat .npmrc; git log -p; git show --word-diff --color; git grep -n Token HEAD");
    assert!(!seen.contains(HIDDEN) && seen.contains("+one"), "{seen}");
    for command in ["git show HEAD:.npmrc", "git blame HEAD -- .npmrc"] {
        assert_has(&shell(&home, command), "_authToken=[key removed]");
    }
    assert_has(&shell(&home, "git config a.b c"), "Read-only file system");
}

#[test]
#[ignore = "needs bubblewrap"]
fn git_prints_no_past_secret_and_no_login_and_other_files_whole() {
    let home = home("[permissions]\ndeny = ['read(my notes/*)']");
    for name in [".env", "my notes/é"] {
        home.write(name, format!("MODE=testing\n{HIDDEN}\n"));
    }
    home.write(".env.example", "MODE=testing\n");
    home.write("../user/.gitconfig", "[include]\npath = more\n[core]\nexcludesfile = ~/ignored");
    home.write("../user/more", "[alias]\nurl = remote get-url o");
    home.write("../user/ignored", ".env");
    let setup = format!("{COMMIT} && git rm -q --cached .env && git remote add o https://me:{HIDDEN}@example.com/a");
    finish(&mut home.shell(&setup), "").ok();
    let seen = shell(&home, "git diff --cached; git log -p; cat .git/config");
    assert!(!seen.contains(HIDDEN) && seen.matches("+MODE=testing").count() == 1, "{seen}");
    assert_eq!(shell(&home, "git url; git status --short"), "https://example.com/a\nD  .env\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_cannot_widen_the_next_ones_sandbox() {
    let mut home = home("[sandbox]\nreadable = ['data']");
    for name in ["../other/lib/notes", "../other/bin/notes", "../library/web/.env"] {
        home.write(name, HIDDEN);
    }
    finish(&mut home.shell(&format!("cd ../other && {COMMIT}")), "").ok();
    home.variables.push(("PATH", format!("{}:/usr/bin:/bin", home.file(".venv/bin").display())));
    home.variables.push(("PYTHONPATH", home.outside("library").display().to_string()));
    shell(&home, "ln -s ../other .venv; ln -s ../other data; echo 'gitdir: ../other/.git' > .git");
    let seen = shell(&home, "ls ../library; git show; grep -r . ../other ../library");
    assert!(seen.starts_with("web\n") && !seen.contains(HIDDEN), "{seen}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_git_folder_under_another_name_is_not_written() {
    let home = home("");
    finish(&mut home.shell("git init -q --separate-git-dir .bare"), "").ok();
    assert_has(&shell(&home, "touch .bare/hooks/pre-commit"), "Read-only");
    home.configure("toolsets = ['edit']");
    let write = json!({"path": ".bare/hooks/pre-commit", "content": ""});
    assert_has(&result(&home, "edit", "write_file", write), "belongs to git");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_secret_that_appears_in_a_folder_that_was_looked_through_is_hidden() {
    let mut home = home("");
    home.write("old/deep/a", "");
    // A folder that has just changed is not remembered.
    Clock::of(&mut home).set_ahead(5);
    let commands =
        [format!("echo {HIDDEN} | tr h H > old/deep/.env; touch -r old old/deep"), "cat old/deep/.env".into()];
    let script: String = commands.iter().map(|command| call("shell", json!({"command": command}))).collect();
    home.run(&["--allow", "shell"], script).ok();
    assert_has(&home.server.last().results()[1], "Permission denied");
}

#[test]
#[ignore = "needs bubblewrap"]
fn certificates_can_be_read_and_thousands_of_keys_do_not_stop_a_command() {
    let certificate = "-----BEGIN CERTIFICATE-----\n";
    for name in ["keys/N.pem", "N/key.pem"] {
        let home = home("");
        home.write("env/lib/site-packages/certifi/cacert.pem", certificate);
        home.write("keys/README", "about keys\n");
        for number in 0..3100 {
            home.write(&name.replace('N', &number.to_string()), HIDDEN);
        }
        let seen = shell(
            &home,
            "cat env/lib/*/certifi/cacert.pem keys/README; grep -rl hidden . 2>/dev/null; echo made > new",
        );
        assert_eq!((seen, home.read("new")), (format!("{certificate}about keys\n"), "made\n".into()));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_toolchain_under_the_home_folder_is_found_by_the_path() {
    let mut home = home("");
    let script = "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"\n";
    for tool in ["direct", "linked"] {
        home.write(&format!("../user/tools/{tool}/bin/{tool}"), script);
        home.write(&format!("../user/tools/{tool}/lib/data"), tool);
        home.write(&format!("../user/tools/{tool}/notes"), HIDDEN);
        home.write(&format!("../user/tools/{tool}/bin/.env"), HIDDEN);
    }
    finish(
        &mut home
            .shell("cd ~; chmod +x tools/*/bin/*; mkdir -p .local/bin; ln -s ~/tools/linked/bin/linked .local/bin"),
        "",
    )
    .ok();
    let folders =
        ["user/tools/direct/bin", "user/.local/bin", "user"].map(|name| home.outside(name).display().to_string());
    home.variables.push(("PATH", format!("{}:/usr/bin:/bin", folders.join(":"))));
    assert_eq!(shell(&home, "direct; linked; grep -Rs hidden ~; true"), "directlinked");
}

#[test]
#[ignore = "needs bubblewrap, npm and python3"]
fn ordinary_commands_work_with_the_machines_own_toolchains() {
    let mut home = home("");
    let users = std::env::home_dir().unwrap();
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo"), ("PYENV_ROOT", ".pyenv")] {
        home.variables.push((variable, std::env::var(variable).unwrap_or(users.join(folder).display().to_string())));
    }
    home.write("Cargo.toml", "[package]\nname = 'x'\nedition = '2021'\n[dependencies]\nitoa = '1'\n[workspace]");
    home.write("src/main.rs", r#"fn main() { println!("cargo {}", itoa::Buffer::new().format(1)) }"#);
    home.write("package.json", r#"{"name": "x", "version": "1.0.0", "scripts": {"test": "node -p \"'npm ' + 2\""}}"#);
    home.write("../user/.npm/_cacache/tmp/a", "");
    finish(&mut home.shell(COMMIT), "").ok();
    let python = "python3 -m venv .venv && .venv/bin/pip --version >/dev/null && .venv/bin/python -c 'import ssl; print(\"python\", 3)'";
    let seen = shell(
        &home,
        &format!(
            "cargo run -q --offline && npm test --silent && npm pack --silent >/dev/null && {python} && git log --format=%s"
        ),
    );
    assert_eq!(seen, "cargo 1\nnpm 2\npython 3\nfirst\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_private_home_lasts_serves_outside_too_and_is_not_changed_by_a_reader() {
    let home = home("");
    shell(&home, "mkdir ~/.tool && echo state > ~/.tool/state && ln -s ~/.tool/state link");
    assert_eq!(shell(&home, "cat ~/.tool/state"), "state\n");
    assert_eq!(home.read("link"), "state\n");
    assert!(!home.outside("user/.tool").exists());
    assert_has(&shell_with("read", &home, "cat ~/.tool/state; touch ~/.tool/state"), "Read-only file system");
    let report = home.cli(&["debug", "config"]).ok();
    assert_has(report.lines().find(|line| line.contains("homes/")).unwrap(), "0.0 MB; to clear it");

    let line = call("shell", json!({"command": "test ! -e ~/.tool && touch ~/other && echo fresh"}));
    home.run(&["--no-save", "--allow", "shell"], line).ok();
    assert_eq!(home.server.last().results(), ["fresh\n"]);
    assert_has(&shell(&home, "ls ~/other"), "No such file");
    assert_eq!(home.outside("temporary").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_build_gets_its_variables_and_the_files_that_they_name() {
    let mut home = home("");
    home.write_program("../user/.local/go/bin/go", "cat \"$(dirname \"$0\")/../src/fmt\"");
    home.write("../user/.local/go/VERSION", "");
    home.write("../user/.local/go/src/fmt", "go\n");
    home.write_program("../user/compiler/bin/cc", "echo cc");
    home.write("../user/libraries/one", "library\n");
    let path = |name: &str| home.outside(name).display().to_string();
    home.variables = vec![
        ("PATH", format!("{}:/usr/bin:/bin", path("user/.local/go/bin"))),
        ("CC", path("user/compiler/bin/cc")),
        ("LD_LIBRARY_PATH", path("user/libraries")),
        ("CMAKE_UPLOAD_TOKEN", HIDDEN.into()),
        ("UNLISTED", HIDDEN.into()),
    ];
    let line = "go; $CC; cat $LD_LIBRARY_PATH/one; echo [$CMAKE_UPLOAD_TOKEN$UNLISTED]";
    assert_eq!(shell(&home, line), "go\ncc\nlibrary\n[]\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn templates_of_secret_files_can_be_read_and_copied() {
    let home = home("");
    home.write("app/.env.dist", "KEY=\n");
    home.write("app/chart/templates/secrets.yaml", "key: {{ .Values.key }}\n");
    assert_eq!(
        shell(&home, "cp -r app copy && cat copy/.env.dist copy/chart/templates/*"),
        "KEY=\nkey: {{ .Values.key }}\n"
    );
}

#[test]
fn without_a_sandbox_every_command_asks_and_the_cure_is_named_once() {
    let failing = "echo 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted' >&2; exit 1";
    for (bubblewrap, cure) in [(None, "To get one, install"), (Some(failing), "AppArmor blocks it")] {
        let mut home = home("");
        bubblewrap.inspect(|script| home.write_program("../bin/bwrap", script));
        // One in the project is never taken.
        home.write_program("bin/bwrap", ": > escaped");
        home.variables.push(("PATH", format!("{}:{}", home.file("bin").display(), home.outside("bin").display())));
        let line = call("shell", json!({"command": "echo ran", "access": "read"}));
        let ran = home.run(&["--allow", "shell"], line.repeat(2));
        assert_eq!(ran.err.matches(cure).count(), 1, "{}", ran.err);
        assert_has(&home.server.last().results()[1], "--allow 'outside(");

        let questions = home.rpc(&[]).send_answering(&line, json!({"answer": "once"}));
        assert_has(questions[0]["text"].as_str().unwrap(), "outside");
        assert_eq!(home.server.last().results(), ["ran\n"]);
        for lines in ["/permissions mode read-only", "/agent plan"] {
            home.run(&["--allow", "outside"], format!("{lines}\n{line}")).ok();
            assert_has(&home.server.last().results()[0], "denied");
        }
        assert!(!home.file("escaped").exists());
    }
}
