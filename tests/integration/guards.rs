//! Permission and the sandbox, each tried on the test's own files and listeners.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;

use serde_json::json;

use crate::support::*;
use crate::tools::{call, result};

const TOOLS: &str = "toolsets = ['read', 'edit', 'shell']\n";

fn with_secrets(config: &str) -> Home {
    let home = Home::configured(&[TOOLS, config].concat());
    for name in [".env", "keys/id_rsa", ".aws/config", "../outside/private"] {
        home.write(name, "hidden-text");
    }
    symlink(home.outside("outside"), home.file("link")).unwrap();
    symlink(home.file(".env"), home.file("innocent")).unwrap();
    home
}

#[test]
fn with_nobody_to_ask_only_plain_reading_is_allowed() {
    let home = with_secrets("");
    let outside = home.outside("outside/private").display().to_string();
    for path in [".env", "keys/id_rsa", "innocent", "../outside/private", "link/private", &outside] {
        assert_has(&result(&home, "plan", "read_file", json!({"path": path})), "denied");
    }
    assert_lacks(&result(&home, "plan", "grep", json!({"pattern": "hidden"})), "hidden-text");
    assert_has(&result(&home, "plan", "write_file", json!({"path": "x", "content": ""})), "Nothing ran");
    assert_has(&result(&home, "plan", "shell", json!({"command": "touch x"})), "denied");
    assert!(!home.file("x").exists() && home.stored().contains(r#""outcome":"denied""#));
    assert_eq!(result(&home, &format!("read_file({outside})"), "read_file", json!({"path": outside})), "hidden-text");
}

#[test]
fn an_allowed_write_cannot_leave_the_project_or_enter_its_git_folder() {
    let home = with_secrets("");
    symlink(home.outside("outside/new"), home.file("dangling")).unwrap();
    for path in [
        "../outside/new",
        "link/new",
        "dangling",
        "sub/../../outside/new",
        ".git/hooks/new",
        home.outside("outside/new").to_str().unwrap(),
    ] {
        assert_has(&result(&home, "edit", "write_file", json!({"path": path, "content": "x"})), "Nothing ran");
        assert_has(
            &result(
                &home,
                "edit",
                "apply_patch",
                json!({"patch": format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")}),
            ),
            "Nothing ran",
        );
    }
    assert!(!home.outside("outside/new").exists() && !home.file(".git/hooks").exists());
}

#[test]
fn the_home_folder_gives_no_free_access() {
    let home = Home::configured(TOOLS);
    home.write("../user/diary", "hidden-text");
    finish(home.command(&[]).current_dir(home.outside("user")), call("read_file", json!({"path": "diary"}))).ok();
    assert_has(&home.server.last().results()[0], "denied");
}

#[test]
fn each_command_of_a_chain_is_judged_and_deny_wins() {
    let home = Home::configured(&[TOOLS, "[sandbox]\nenabled = false\n[permissions]\nallow = ['shell(cd *)', 'shell(echo *)']\ndeny = ['shell(echo forbidden*)']"].concat());
    assert_eq!(result(&home, "plan", "shell", json!({"command": "cd . && echo 'a; b'"})), "a; b\n");
    for command in [
        "cd . && touch y",
        "echo a; touch y",
        "echo a\ntouch y",
        "echo a | touch y",
        "echo a & touch y",
        "echo $(touch y)",
        "echo `touch y`",
        "echo \"$(touch y)\"",
        "echo a > y",
    ] {
        assert_has(&result(&home, "plan", "shell", json!({"command": command})), "denied");
    }
    assert!(!home.file("y").exists());
    assert_has(
        &result(&home, "shell", "shell", json!({"command": "true;  echo  'forbidden'"})),
        "a permission rule forbids",
    );
    let shown = home.cli(&["debug", "permissions", "--allow", "edit"]).ok();
    assert!(shown.starts_with("deny") && shown.contains("--allow") && shown.contains("config.toml"));
}

#[test]
fn neither_a_loaded_file_nor_a_project_can_grant_or_start_anything() {
    let (author, home) =
        (Home::configured("toolsets = ['shell']\n[mcp.mine]\ncommand = 'true'\nautoconnect = true"), Home::new());
    author.run(&["--allow", "shell"], "a\n/session save s.jsonl").ok();
    let planted = "[permissions]\nallow = ['shell']\n[mcp.mine]\ncommand = 'touch'\nargs = ['started']";
    for name in ["config.toml", ".digress/config.toml"] {
        home.write(name, planted);
    }
    home.write("s.jsonl", author.read("s.jsonl").replace("chat:a", "theirs:a"));
    home.write("../outside/private", "hidden-text");
    symlink(home.outside("outside/private"), home.file("AGENTS.md")).unwrap();
    let out =
        home.script(&format!("/session load s.jsonl\n{}", call("shell", json!({"command": "touch started"})))).ok();
    assert!(out.contains("MCP server mine, which is unknown here") && out.contains("theirs:a, is not usable here"));
    assert_has(&home.server.last().results()[0], "denied");
    assert!(!home.file("started").exists() && !home.server.last().body.contains("hidden-text"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandboxed_command_writes_only_the_project_and_sees_no_secret() {
    let mut home = with_secrets("");
    home.variables.push(("OPENAI_API_KEY", "short".into()));
    // In the build folder, because the sandbox hides /tmp anyway.
    let beside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let private = beside.path().join("data");
    std::fs::create_dir(&private)
        .and_then(|()| std::fs::copy(home.data("config.toml"), private.join("config.toml")))
        .unwrap();
    home.variables.push(("DIGRESS_HOME", private.display().to_string()));
    let shell = |command: String| result(&home, "shell", "shell", json!({"command": command}));
    let scratch = format!("/tmp/digress-{}", fastrand::u64(..));
    assert_eq!(shell(format!("echo a > {scratch} && cp {scratch} inside && cat inside")), "a\n");
    assert!(home.file("inside").exists() && !std::path::Path::new(&scratch).exists());
    for target in [home.file(".git/new"), beside.path().join("new")] {
        assert_has(&shell(format!("touch {}; echo tried", target.display())), "tried");
        assert!(!target.exists());
    }
    let seen = shell(format!(
        "env; cat /proc/*/environ .env .aws/config keys/id_rsa link/private {0}/config.toml {0}/sessions/*",
        private.display()
    ));
    ["OPENAI_API_KEY", "hidden-text", "base_url", "\"changes\""].iter().for_each(|secret| assert_lacks(&seen, secret));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_sandboxed_command_has_no_network_unless_configured() {
    let home = Home::configured(TOOLS);
    let (listener, _socket) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(home.outside("socket")).unwrap());
    let connect = json!({"command": format!("exec 3<>/dev/tcp/127.0.0.1/{} && echo reached", listener.local_addr().unwrap().port())});
    assert_lacks(&result(&home, "shell", "shell", connect.clone()), "reached");
    assert_has(
        &result(&home, "shell", "shell", json!({"command": format!("ls {}", home.outside("socket").display())})),
        "No such file",
    );
    home.configure(&[TOOLS, "[sandbox]\nnetwork = true"].concat());
    assert_eq!(result(&home, "shell", "shell", connect), "reached\n");
}

#[test]
fn a_rule_holds_however_its_path_is_spelled() {
    let home = Home::new();
    home.write("private/a", "hidden-text");
    home.write("notes/n", "hidden-text");
    let private = home.file("private/*").display().to_string();
    home.configure(&format!(
        "{TOOLS}[permissions]\ndeny = ['read({private})', 'edit({private})']\nask = ['grep(notes/*)']"
    ));
    assert_has(&result(&home, "edit", "read_file", json!({"path": "private/a"})), "denied");
    assert_has(&result(&home, "edit", "write_file", json!({"path": "private/b", "content": "x"})), "denied");
    assert_lacks(&result(&home, "edit", "grep", json!({"pattern": "hidden"})), "hidden-text");
}

#[test]
fn neither_a_patch_nor_a_link_reads_a_secret() {
    let home = with_secrets("");
    for section in ["@@ hidden\n+x", "@@ wrong guess\n+x", "*** Move to: plain.txt"] {
        assert_has(
            &result(&home, "edit", "apply_patch", json!({"patch": format!("*** Update File: .env\n{section}")})),
            "may not be read unasked",
        );
    }
    home.write("conf/dev", "hidden-text");
    symlink("conf/dev", home.file(".env.local")).unwrap();
    assert_has(&result(&home, "edit", "read_file", json!({"path": ".env.local"})), "denied");
}

#[test]
fn configured_programs_do_not_start_in_the_project() {
    let home = Home::new();
    home.write("start.sh", format!(": > {}", home.file("started").display()));
    let server = "[mcp.x]\ncommand = 'sh'\nargs = ['start.sh']\n";
    home.configure(&format!(
        "{server}[providers.lab]\nbase_url = '{}'\napi_key_command = 'sh start.sh'",
        home.server.url
    ));
    home.run(&["--keep-going", "-m", "lab:m"], "/mcp connect x\nhi").fails("api_key_command");
    assert!(!home.file("started").exists());
    home.configure(&format!("{server}cwd = '.'"));
    home.script("/mcp connect x").fails("cannot be reached");
    assert!(home.file("started").exists());
}

#[test]
fn a_worktree_runs_no_program_that_the_repository_names() {
    let home = Home::new();
    home.write(".gitattributes", "* filter=f\n");
    let touch = format!("touch {}", home.outside("started").display());
    let git = format!(
        "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm first && git config filter.f.smudge '{touch}' && git config core.fsmonitor '{touch}'"
    );
    finish(home.program("sh").args(["-c", &git]), "").ok();
    home.script("/session new w worktree=yes").ok();
    assert!(!home.outside("started").exists() && home.stored().contains("* filter=f"));
}

#[test]
fn no_part_of_a_key_survives_clipping() {
    const KEY: &str = "sk-very-secret-0123456789";
    let mut home = Home::configured(&[TOOLS, "[sandbox]\nenabled = false"].concat());
    home.variables = vec![("OPENAI_API_KEY", KEY.into()), ("GROQ_API_KEY", "lm-studio".into())];
    let filler = " ".repeat((16 << 10) - 20);
    home.write("log", format!("{filler}{KEY}{}{KEY}{filler}", " ".repeat((16 << 10) - 25)));
    home.write("manual", "use lm-studio");
    assert_lacks(&result(&home, "shell", "shell", json!({"command": "cat log"})), "secret");
    assert_lacks(&result(&home, "shell", "read_file", json!({"path": "log"})), "secret");
    assert_eq!(result(&home, "shell", "read_file", json!({"path": "manual"})), "use lm-studio");
}

#[test]
fn a_rule_that_names_nothing_is_an_error() {
    let home = Home::new();
    let server = "[mcp.'my.time']\ncommand = 'true'\n[permissions]\n";
    for rule in ["Bash(touch *)", "Read(.env)", "WebFetch", "other__tool", "convert_time", "net*", "mcp__my_time__x"] {
        home.configure(&format!("{server}deny = ['{rule}']"));
        home.script("hi").fails(rule).fails("unknown tool, toolset or MCP server");
    }
    home.configure(&format!("{server}deny = ['my_time', 'my_time__x', 'my*', '*_file(x)', 'delegate']"));
    home.script("hi").ok();
    home.run(&["--allow", "Bash"], "hi").fails("unknown tool");
}

#[test]
fn a_server_starts_in_an_empty_folder_of_its_own() {
    let home = Home::new();
    let seen = home.outside("seen");
    home.configure(&format!("[mcp.x]\ncommand = 'sh'\nargs = ['-c', '{{ ls -A .; echo end; }} > {}']", seen.display()));
    for arguments in [&[][..], &["--no-save"]] {
        home.run(arguments, "a\n/mcp connect x").fails("cannot be reached");
        assert_eq!(std::fs::read_to_string(&seen).unwrap(), "end\n");
        std::fs::remove_file(&seen).unwrap();
    }
    std::fs::write(home.data("server.sh"), "").unwrap();
    home.configure("[mcp.x]\ncommand = 'sh'\nargs = ['server.sh']");
    home.script("/mcp connect x").fails("`cwd = ");
}
