//! Shell commands at work in the real sandbox: levels of access, jobs and long output.

use serde_json::{Value, json};

use crate::sandbox::{COMMIT, HIDDEN, home, shell, shell_with};
use crate::support::*;
use crate::tools::{call, result};

fn command(line: &str) -> String {
    call("shell", json!({"command": line}))
}

fn command_with(access: &str, line: &str) -> String {
    call("shell", json!({"command": line, "access": access}))
}

fn last_result(home: &Home) -> String {
    home.server.last().results().pop().unwrap()
}

fn once() -> Value {
    json!({"answer": "once"})
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_reader_runs_unasked_and_cannot_write_or_read_what_is_guarded() {
    let mut home = home("[sandbox]\npass_env = ['PASSED']\n[permissions]\nask = ['read(notes/*)']");
    home.variables.push(("PASSED", HIDDEN.into()));
    for name in [".env", "notes/n"] {
        home.write(name, HIDDEN);
    }
    home.write("a", "one\none\n");
    std::os::unix::fs::symlink("/proc/self/environ", home.file("variables")).unwrap();
    let unasked = |line: &str| result(&home, "plan", "shell", json!({"command": line, "access": "read"}));
    assert_eq!(unasked("cat a | wc -l"), "2\n");
    for line in ["grep -r hidden .", "cat no*/*", "cat var*", "sh -c 'cat notes/n'"] {
        let seen = unasked(line);
        assert!(!seen.starts_with("denied") && !seen.contains(HIDDEN), "{line}: {seen}");
    }
    assert_has(&unasked("uniq a b"), "[access was `read`");
    assert!(!home.file("b").exists());
    assert_eq!(home.rpc(&[]).send_answering(&command("uniq a b"), once()).len(), 1);
    assert_eq!(home.read("b"), "one\n");
    for permissions in ["ask = ['shell']", "deny = ['shell(cat *)']"] {
        home.configure(&format!("toolsets = ['shell']\npermissions.{permissions}"));
        assert_has(&unasked("cat a"), "denied");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_rule_covers_its_level_and_those_below_and_a_ban_covers_all() {
    let home = home("");
    let levels = ["read", "write", "network", "outside"];
    let runs = |rule: &str| {
        levels.map(|access| result(&home, rule, "shell", json!({"command": "echo ran", "access": access})) == "ran\n")
    };
    assert_eq!(runs("shell(other)"), [true, false, false, false]);
    assert_eq!(runs("shell(echo *)"), [true, true, false, false]);
    assert_eq!(runs("network(echo *)"), [true, true, true, false]);
    assert_eq!(runs("outside(echo *)"), [true; 4]);
    for (config, expected) in [("permissions.deny = ['shell(echo *)']", false), ("sandbox.enabled = false", true)] {
        home.configure(&format!("toolsets = ['shell']\n{config}"));
        assert_eq!(runs(if expected { "shell" } else { "outside" }), [expected; 4]);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_lasting_answer_covers_its_level_and_those_below_and_none_is_offered_outside() {
    let home = home("");
    let mut rpc = home.rpc(&[]);
    let mut asked = |access, answer| rpc.send_answering(&command_with(access, "touch a"), json!({"answer": answer}));
    assert_eq!(asked("write", "session").len(), 1);
    assert_eq!(asked("network", "session").len(), 1);
    assert!(asked("network", "once").is_empty() && asked("write", "once").is_empty());
    let question = asked("outside", "once").remove(0).to_string();
    assert!(question.contains("outside the sandbox") && !question.contains("\"session\","), "{question}");
    assert_eq!(asked("outside", "once").len(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn auto_runs_what_stays_in_the_sandbox_and_read_only_lets_nothing_change() {
    let home = home("");
    home.script(&format!("/permissions mode auto\n{}", command("touch a"))).ok();
    for (access, refusal) in [("read", "'b': Read-only file system"), ("write", "denied")] {
        let line = command_with(access, "touch /tmp/t && touch b");
        home.run(&["--allow", "shell"], format!("/permissions mode read-only\n{line}")).ok();
        assert_has(&last_result(&home), refusal);
    }
    home.script(&format!("/permissions mode auto\n{}", command_with("network", "touch b"))).ok();
    assert!(home.file("a").exists() && !home.file("b").exists());
}

#[test]
#[ignore = "needs bubblewrap"]
fn workdir_and_timeout_hold_and_tmp_lasts_for_one_session() {
    let home = home("");
    home.write("sub/a", "");
    let run = |arguments| result(&home, "shell", "shell", arguments);
    assert_eq!(run(json!({"command": "ls", "workdir": "sub"})), "a\n");
    assert_has(&run(json!({"command": "ls", "workdir": "/etc"})), "no folder of the project");
    let late = run(json!({"command": "echo begun; sleep 60", "timeout": "1", "description": "Waits"}));
    assert!(late.starts_with("begun\n[stopped at the time limit of 1 s]"), "{late}");
    assert_has(&run(json!({"command": "ls", "timeout": 120_000})), "timeout is in seconds");
    let script = [command("echo kept > /tmp/note"), command("cat /tmp/note")].concat();
    home.run(&["--allow", "shell"], format!("{script}/new\n{}", command("cat /tmp/note"))).ok();
    assert_eq!(home.server.requests()[home.server.requests().len() - 3].results()[1], "kept\n");
    assert_has(&last_result(&home), "No such file");
    assert_eq!(home.outside("temporary").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn read_file_finds_what_a_command_wrote_to_tmp_and_follows_no_link_there() {
    let home = home("");
    home.write("../other", HIDDEN);
    let write = command(&format!(
        "printf '\\033[1mbold\\033[0m'; echo kept > /tmp/note; ln -s {} /tmp/digress-link",
        home.outside("other").display()
    ));
    let reads = ["/tmp/note", "/tmp/digress-link"].map(|path| call("read_file", json!({"path": path})));
    home.run(&["--allow", "shell"], format!("/toolset load read\n{write}{}", reads.concat())).ok();
    let results = home.server.last().results();
    assert!(results[..2] == ["bold", "kept\n"] && results[2].starts_with("denied"), "{results:?}");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_user_sees_how_a_command_ended_and_a_pop_names_the_files_that_it_changed() {
    let home = home("");
    home.write("a", "one");
    home.write("b", "one");
    let ran = home.run(
        &["--allow", "shell"],
        format!("/push\n{}/pop", command("sed -i s/one/two/ a; cat b > c; seq 30; exit 3")),
    );
    assert_has(&ran.err, "  30\n  [exit status: 3]");
    assert_has(&ran.out, "Its edits to a, c stay");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_link_left_in_tmp_does_not_lead_the_next_commands_mounts_astray() {
    let home = Home::under("/tmp".as_ref(), Server::strict(parrot));
    home.configure("toolsets = ['shell']");
    let top = home.outside("");
    let plant = format!(
        "mv {0} /tmp/moved; rm -rf /tmp/moved; ln -sT /oldroot{0}user {1}",
        top.display(),
        top.to_str().unwrap().trim_end_matches('/')
    );
    home.run(&["--allow", "shell"], [command(&plant), command("touch made")].concat()).ok();
    assert!(home.file("made").exists() && home.outside("user").read_dir().unwrap().count() == 0);
}

#[test]
#[ignore = "needs bubblewrap"]
fn output_shows_as_it_comes_and_the_middle_of_a_long_one_can_be_read() {
    let home = home("");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    rpc.command("/toolset load read");
    let turn = rpc.ask("send", json!({"text": command("seq 50000; until [ -e go ]; do sleep 0.02; done")}));
    assert_eq!(rpc.event("progress", "50000")["text"], "  49997\n  49998\n  49999\n  50000");
    home.write("go", "");
    rpc.response(turn);
    let clipped = last_result(&home);
    assert!(clipped.starts_with("1\n2\n") && clipped.ends_with("\n50000\n") && !clipped.contains("\n25000\n"));
    let path = clipped.split("all of it is in ").nth(1).unwrap().split(']').next().unwrap();
    for line in [
        call("read_file", json!({"path": path, "offset": 25_000, "limit": 1})),
        command_with("read", &format!("sed -n 25000p {path}")),
    ] {
        assert!(rpc.send_answering(&line, once()).is_empty());
        assert_eq!(last_result(&home), "25000\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_job_is_read_and_stopped_and_ends_with_digress() {
    const TICKS: &str = "echo begun; while true; do date +%N >> ticks; sleep 0.02; done";
    let home = home("");
    let is_ticking = || {
        let before = home.read("ticks");
        std::thread::sleep(std::time::Duration::from_millis(300));
        home.read("ticks") != before
    };
    let start = |line: &str| call("shell", json!({"command": line, "background": true}));
    let mut rpc = home.rpc(&["--allow", "shell"]);
    let mut answer = |line: String| {
        rpc.command(&line);
        last_result(&home)
    };
    assert_has(&answer(start("until [ -e go ]; do sleep 0.02; done; echo late; exit 3")), "[job 1 is running]");
    assert_has(&answer(start(TICKS)), "start it with access `outside`");
    home.write("go", "");
    let mut told = String::new();
    eventually("its end", || {
        told += &answer(call("job", json!({"id": 1})));
        told.contains("has ended, exit status: 3")
    });
    assert_eq!(told.matches("late").count(), 1);
    assert_has(&answer(call("job", json!({"id": 9}))), "running: 2 (echo begun");
    assert_has(&answer(call("job", json!({"id": "2", "stop": true}))), "[job 2 is stopped]");
    assert!(!is_ticking());
    answer(start(&format!("({TICKS}) &")));
    eventually("the job", is_ticking);
    assert_has(&rpc.command("/jobs"), "while true");
    assert_has(&rpc.command("/jobs show 3"), "begun");
    rpc.command("/jobs stop 3");
    assert!(!is_ticking());
    assert_has(&rpc.refusal("/jobs stop 9"), "9");
    rpc.command(&start(TICKS));
    drop(rpc);
    eventually("its end", || !is_ticking());
    home.run(&["--allow", "shell"], start(TICKS)).ok();
    assert!(!is_ticking());
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn only_a_command_that_declares_the_network_has_it_and_none_runs_twice() {
    let home = home("");
    let site = Server::lenient(|_| Response::json(200, &json!("reached")));
    let get = format!("/usr/bin/python3 -c \"import urllib.request as u; print(u.urlopen('{}').read())\"", site.url);
    let line = format!("echo ran >> log; {get}");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    assert!(rpc.send_answering(&command(&line), once()).is_empty());
    assert_has(&last_result(&home), "[access was `write`: in the sandbox, offline");
    assert_eq!(home.read("log"), "ran\n");
    let questions = rpc.send_answering(&command_with("network", &line), once());
    assert_has(questions[0]["text"].as_str().unwrap(), "with the network");
    assert_has(&last_result(&home), "reached");
    rpc.send_answering(&command_with("network", &line), json!({"answer": "deny", "reason": "not now"}));
    assert_has(&last_result(&home), "said: not now");
    assert_eq!((site.requests().len(), home.read("log")), (1, "ran\nran\n".into()));

    home.configure("toolsets = ['shell']\nsandbox.network = true");
    assert_has(&shell(&home, &get), "reached");
    assert_lacks(&shell_with("read", &home, &get), "reached");
}

#[test]
#[ignore = "needs bubblewrap"]
fn cargo_fetches_into_a_registry_of_the_projects_own() {
    let mut home = home("");
    home.write("../dep-1.0.0/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'");
    home.write("../dep-1.0.0/src/lib.rs", "pub const WORD: &str = \"fetched\";");
    let checksum =
        finish(&mut home.shell("cd ..; tar czf dep.crate dep-1.0.0; sha256sum dep.crate | head -c 64"), "").ok();
    let package = std::fs::read(home.outside("dep.crate")).unwrap();
    let registry = Server::lenient(move |request| match request.path.as_str() {
        "/config.json" => Response::json(200, &json!({"dl": format!("http://{}/get", request.headers["host"])})),
        "/3/d/dep" => {
            Response::json(200, &json!({"name": "dep", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}))
        }
        _ => Response { status: 200, headers: Vec::new(), steps: vec![Step::Send(package.clone())] },
    });
    let source = format!("source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+{}/'", registry.url);
    home.write("../user/.cargo/config.toml", source);
    home.write("../user/.cargo/registry/index/other/config.json", "");
    let rustup = std::env::home_dir().unwrap().join(".rustup").display().to_string();
    home.variables.push(("RUSTUP_HOME", std::env::var("RUSTUP_HOME").unwrap_or(rustup)));
    home.write("Cargo.toml", "[package]\nname = 'x'\nedition = '2021'\n[workspace]");
    home.write("src/main.rs", "fn main() { println!(\"{}\", dep::WORD) }");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    assert_eq!(rpc.send_answering(&command_with("network", "cargo add -q dep && cargo fetch -q"), once()).len(), 1);
    assert_eq!(shell(&home, "cargo run -q"), "fetched\n");
    assert_eq!(home.outside("user/.cargo/registry").read_dir().unwrap().count(), 1);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_folder_beside_the_project_is_written_only_if_the_config_lists_it() {
    let home = home("");
    home.write("../other/notes", "notes\n");
    home.write("../other/.env", HIDDEN);
    assert_has(&shell(&home, "cat ../other/notes"), "No such file");
    home.configure("toolsets = ['shell']\nsandbox.writable = ['../other']");
    assert_lacks(&shell(&home, "echo more >> ../other/notes; cat ../other/.env"), HIDDEN);
    assert_eq!(home.read("../other/notes"), "notes\nmore\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_secret_is_hidden_however_it_appears_between_two_commands() {
    let changes = [
        "echo SECRET > old/deep/.env",
        "mkdir -p new/er/still && echo SECRET > new/er/still/id_rsa",
        "mkdir -p ../made/in && echo SECRET > ../made/in/.env && mv ../made old/",
        "mv old/deep old/moved && echo SECRET > old/moved/.env.local",
        "mkdir old/plain && echo SECRET > old/plain/config && mv old/plain old/.aws",
        "echo SECRET > old/.aws/more",
        "printf -- '-----BEGIN PRIVATE KEY-----\\nSECRET' > certs/site.pem",
        "echo SECRET > old/target && ln -s ../old/target certs/.env",
        "mkdir flood && cd flood && seq 20000 | xargs touch && echo SECRET > ../old/moved/late.key",
    ];
    for (config, guarded) in [("", "true"), ("permissions.deny = ['read(*/diary*)']", "echo SECRET > old/moved/diary")]
    {
        let home = home(config);
        home.write("old/deep/a", "visible");
        home.write("certs/site.pem", "-----BEGIN CERTIFICATE-----\n");
        let mut rpc = home.rpc(&[]);
        for change in ["true"].into_iter().chain(changes).chain([guarded]) {
            finish(&mut home.shell(change), "").ok();
            rpc.command(&command_with("read", "grep -rsh -e SECRET -e visible . || true"));
            assert_eq!(last_result(&home), "visible\n", "{change}");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_users_skill_runs_its_own_script() {
    let home = home("");
    home.write("../data/skills/own/SKILL.md", "");
    home.write("../data/skills/own/run.sh", "echo own");
    home.write("../kept/SKILL.md", "");
    home.write("../kept/run.sh", "echo linked");
    std::os::unix::fs::symlink(home.outside("kept"), home.data("skills/linked")).unwrap();
    let line = format!(
        "cd {}; sh own/run.sh; sh linked/run.sh; ls ../sessions ../config.toml 2>/dev/null; true",
        home.data("skills").display()
    );
    assert_eq!(shell(&home, &line), "own\nlinked\n");
}

/// Goes by what the last result says, as a model would.
fn programmer(request: &Request) -> Response {
    let shell = |access: &str, line: &str| Reply::call("shell", json!({"command": line, "access": access}));
    let edit =
        |path: &str, old: &str, new: &str| Reply::call("edit_file", json!({"path": path, "old": old, "new": new}));
    let test = "sh test.sh 2>&1 | tail -n 3";
    let results = request.results();
    let last = results.last().map_or("", String::as_str);
    let reply = match results.len() {
        0 => shell("read", "ls && git log --oneline"),
        1 if last.contains("test.sh") => Reply::call(
            "shell",
            json!({"command": "/usr/bin/python3 -m http.server -b 127.0.0.1 -d site 8123", "background": true}),
        ),
        2 if last.contains("is running") => shell("write", test),
        3 if last.contains("FAILED: Helo, word") => Reply::call("grep", json!({"pattern": "Helo|word"})),
        4 if last.contains("site/a:1:") => edit("site/a", "Helo", "Hello"),
        5 if last == "Wrote site/a" => edit("site/b", "word", "world"),
        6 if last == "Wrote site/b" => shell("write", test),
        7 if last == "PASSED\n" => shell("read", "git diff"),
        8 if last.contains("+Hello") => shell("outside", "git add site && git commit -qm 'Mend the greeting'"),
        9 => Reply::call("job", json!({"id": 1, "stop": true})),
        10 if last.contains("GET /b") => Reply::text("Fixed."),
        _ => Reply::text(&format!("Stuck on: {last}")),
    };
    Response::of(&reply, request)
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn a_model_finds_a_failing_test_queries_its_server_edits_two_files_and_commits() {
    let home = Home::answering(programmer);
    home.configure("toolsets = ['read', 'edit', 'shell']");
    home.write("site/a", "Helo\n");
    home.write("site/b", "word\n");
    let get = "get() { /usr/bin/python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/$1').read().decode())\"; }";
    let wait = "for try in $(seq 200); do get a >/dev/null 2>&1 && break; sleep 0.1; done";
    home.write("test.sh", format!("{get}\n{wait}\nsaid=\"$(get a), $(get b)\"\n[ \"$said\" = 'Hello, world' ] && echo PASSED || echo \"FAILED: $said\""));
    finish(&mut home.shell(COMMIT), "").ok();
    home.write(".env", HIDDEN);
    home.write("../user/.gitconfig", "[user]\nname = A User\nemail = user@example.com\n[github]\ntoken = hidden-text");
    let mut rpc = home.rpc(&["--allow", "outside(git *)"]);
    let questions = rpc.send_answering("Fix the test.", json!({"answer": "session"}));
    assert_eq!(rpc.event("ended", "")["text"], "Fixed.");
    let asked: Vec<&str> = questions.iter().map(|question| question["text"].as_str().unwrap()).collect();
    assert_eq!(asked, ["Allow shell?", "Allow shell?", "Allow edit_file?"]);
    let log =
        finish(&mut home.shell("git log -1 --format='%an %ae %s' --name-only; git status --short; git fsck"), "").ok();
    assert_eq!(log, "A User user@example.com Mend the greeting\n\nsite/a\nsite/b\n?? .env\n");
}
