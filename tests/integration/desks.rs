//! Desks that outlive their terminals, and that several clients share.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::protocol::pausing;
use crate::support::*;
use crate::tools::{call, is_running};

const DESK: [&str; 2] = ["--desk", "work"];
/// An MCP server that offers nothing, and outlives its input.
pub const LEAST_SERVER: &str = r#"echo $$ > server-id
while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"least","version":"1"}}' ;;
    *) reply='"error":{"code":-32601,"message":"no such method"}' ;;
    esac
    [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$reply}"
done
sleep 300"#;

pub fn writing(path: &str) -> String {
    call("write_file", json!({"path": path, "content": "x"})).trim().into()
}

fn desks(home: &Home) -> Vec<(String, bool, u64)> {
    let listed = home.cli(&["desk", "list", "--json"]).json();
    list(&listed)
        .iter()
        .map(|desk| (text(&desk["name"]), desk["running"] == true, desk["sessions"].as_u64().unwrap()))
        .collect()
}

fn wait_until_idle(home: &Home) {
    eventually("an idle desk", || !home.cli(&["desk", "list"]).ok().contains("(running)"));
}

#[test]
fn a_turn_and_its_queue_outlive_the_terminal_and_the_next_one_is_shown_the_reply_so_far() {
    let home = pausing("The first half, ".into(), "and the second.");
    let first = home.repl(&DESK);
    first.shows("At desk work").enter("go").shows("The first half,").enter("then this").shows("queued: then this");
    drop(first);

    let second = home.repl(&DESK);
    second.shows("> go").shows("The first half,").shows("queued: then this");
    home.server.release();
    second.shows("The first half, and the second.");
    home.server.await_requests(2);
    assert_eq!(home.server.last().last(), "then this");
    assert_eq!(second.text().matches("> go").count(), 1);
}

#[test]
fn what_ended_while_nobody_was_there_is_shown_even_after_the_process_has_gone() {
    let home = Home::configured("[limits]\nidle_seconds = 1");
    let mut repl = home.repl(&DESK);
    repl.enter("seen").shows("re: seen").enter("hold on").shows("streaming");
    repl.enter("second").shows("queued: second").enter("fail now").shows("queued: fail now").enter("/quit");
    assert_eq!(repl.exit_code(), Some(0));
    repl.shows("Left desk work, where the work goes on. `digress --desk work` comes back.");
    home.server.release();
    eventually("the idle desk's exit", || home.sockets().is_empty());
    assert_eq!(desks(&home), [("work".into(), false, 1)]);

    let back = home.repl(&DESK);
    back.shows("re: hold on").shows("re: second").shows("the model is unwell");
    assert_lacks(&back.text(), "re: seen");
    drop(back);
    assert_lacks(&home.repl(&DESK).shows("> fail now").text(), "re: second");
}

#[test]
fn side_questions_and_compared_answers_that_were_missed_are_shown_too() {
    for (line, missed) in
        [("/aside hold this", "re: hold this"), ("/compare models=[chat:a claude:a] hold this", "Meanwhile")]
    {
        let home = Home::new();
        let repl = home.repl(&DESK);
        repl.enter("first").shows("re: first").enter(line).shows("streaming");
        home.server.await_requests(if line.starts_with("/aside") { 2 } else { 3 });
        drop(repl);
        eventually("the terminal's end", || {
            DeskSocket::connect(&home).greet(VERSION, "status")["status"]["sessions"][0]["viewers"] == 0
        });
        home.server.release();
        wait_until_idle(&home);
        home.repl(&DESK).shows("outside this history").shows(missed);
    }
}

#[test]
fn a_terminal_is_told_what_another_changes_and_its_lines_stay_in_its_session() {
    let home = Home::new();
    let one = home.repl(&DESK);
    let other = home.repl(&DESK);
    one.enter("/help").enter("/push").enter("/aside why");
    other.shows("From another client").shows("Pushed a digression").shows("/aside why").shows("re: why");
    assert_lacks(&other.text(), "/help all");

    one.enter("!!until [ -e go ]; do sleep 0.02; done").enter("/fork").shows("then: /fork");
    other.enter("mine").shows("then: mine");
    home.write("go", "");
    one.prompts("main-fork:1>");
    other.shows("re: mine").prompts("main:2>");
    assert_lacks(&one.text(), "re: mine");
}

#[test]
fn an_answer_never_fits_a_question_of_the_next_process() {
    let home = Home::configured("toolsets = ['edit']");
    let ask = |path: &str| {
        let mut rpc = home.rpc(&DESK);
        rpc.ask("send", json!({"text": writing(path)}));
        let question = rpc.event("question", "write_file")["question"].clone();
        (rpc, question)
    };
    let (_, earlier) = ask("harmless");
    home.kill_desk();
    let (mut rpc, _) = ask("other");
    let id = rpc.ask("answer", json!({"question": earlier, "answer": "once"}));
    assert_eq!(rpc.response(id)["error"]["data"]["kind"], "not_found");
}

#[test]
fn a_program_is_not_kept_waiting_by_its_own_commands_question() {
    let home = Home::new();
    home.write(".env", "KEY=1");
    let _terminal = home.repl(&DESK);
    home.cli(&["run", "--desk", "work", "--name", "cron", "-f", ".env", "read it"]).fails("nobody to ask");
}

#[test]
#[cfg(target_os = "linux")]
fn a_stop_that_cannot_save_says_so_to_everyone() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let home = Home::new();
    let mut repl = home.repl(&DESK);
    repl.enter("one").shows("re: one");
    prlimit(home.desk_process(), Resource::Fsize, Rlimit { current: Some(1), maximum: None }).unwrap();
    repl.enter("two").shows("NOT SAVED");
    home.cli(&["desk", "stop", "work"]).fails("NOT SAVED");
    assert_eq!(repl.exit_code(), Some(1));
    assert_lacks(&repl.shows("something NOT SAVED").text(), "All is saved");
}

#[test]
fn a_deleted_session_leaves_its_name_on_no_desk() {
    let home = Home::new();
    home.script("one\n/session new topsecret\ntwo").ok();
    home.script("quick").ok();
    home.cli(&["session", "delete", "topsecret", "--yes"]).ok();
    assert_lacks(&home.stored(), "topsecret");
    assert_eq!(desks(&home).len(), 2);
}

#[test]
fn a_macro_goes_on_after_its_client_has_left() {
    let home = Home::configured("[macros]\ntwo = ['hold one', 'two']");
    let mut repl = home.repl(&DESK);
    repl.enter("/two").shows("re: hold one").press("\x04");
    assert_eq!(repl.exit_code(), Some(0));
    home.server.release();
    home.server.await_requests(2);
}

#[test]
fn a_question_waits_for_a_client_and_the_first_answer_wins() {
    let home = Home::configured("toolsets = ['edit']");
    home.rpc(&DESK).call("send", json!({"text": writing("a"), "wait": false}));
    eventually("a question", || home.cli(&["desk", "list"]).ok().contains("main (waiting)"));

    let late = home.repl(&DESK);
    late.shows("Allow write_file?").shows("Answer y").press("n").prompts("main:1> n");
    let mut program = home.rpc(&DESK);
    let question = program.event("question", "write_file")["question"].clone();
    program.call("answer", json!({"question": question, "answer": "once"}));
    late.shows("Another client has answered yes.").shows("done").enter("").shows("is not open");
    assert_eq!(home.read("a"), "x");
    assert_eq!(home.server.requests().len(), 2);
}

#[test]
fn a_question_that_nobody_comes_for_is_denied_after_the_stated_time() {
    let home = Home::configured("toolsets = ['edit']\n[limits]\nquestion_seconds = 1");
    let ran = home.cli(&["run", "--desk", "work", &writing("a")]);
    assert_has(&ran.err, "`digress --desk work` can answer this. If no client is there for 1 second, it is denied.");
    ran.ok();
    assert_has(&home.server.last().results()[0], "denied");
    assert!(!home.file("a").exists());
    assert_lacks(&home.cli(&["run", "--desk", "work", "another program"]).err, "Nobody came");
    home.repl(&DESK).shows("main: Nobody came within 1 second");
}

#[test]
fn each_run_prints_only_its_own_reply() {
    let home = Home::new();
    let repl = home.repl(&DESK);
    repl.enter("hold this").shows("re: hold this");
    assert_eq!(home.cli(&["run", "--desk", "work", "--name", "side", "beside it"]).ok(), "re: beside it\n");
    let queued =
        home.command(&["run", "--desk", "work", "behind it"]).stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
    repl.shows("queued: behind it");
    home.server.release();
    assert_eq!(queued.unwrap().wait_with_output().unwrap().stdout, b"re: behind it\n");
    repl.shows("re: behind it");
}

#[test]
fn ctrl_c_stops_the_turn_of_a_run_and_a_hang_up_does_not() {
    for (signal, is_running) in [(Signal::INT, false), (Signal::HUP, true)] {
        let home = Home::new();
        let mut run = home.command(&["run", "--desk", "work", "hold it"]);
        let mut child = run.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        home.server.await_requests(1);
        send_signal(&child, signal);
        exit_code(&mut child);
        let mut rpc = home.rpc(&DESK);
        eventually("its state", || (rpc.call("list", json!({}))[0]["state"] == "streaming") == is_running);
    }
}

#[test]
fn a_file_of_the_command_line_is_found_from_the_clients_own_folder() {
    let home = Home::new();
    home.write("notes", "outer");
    home.write("inner/notes", "inner");
    home.run(&DESK, "").ok();
    finish(home.command(&["run", "--desk", "work", "-f", "notes", "read it"]).current_dir(home.file("inner")), "").ok();
    assert_has(&home.server.last().last(), "\ninner\n");
}

#[test]
fn commands_give_the_same_through_a_socket() {
    let script = "/system Be brief.\none\n/attach a.txt\nthink two\n/push side\n/stack\n/pop all\n/digressions\n/history\n/tree\n\
                  /show 2\n/usage\n/context\n/compare chat:a claude:a which\n/pick 1\n/aside why\n/tools\n/permissions\n/undo\n\
                  /title T\n/space s\n/space\n/session new b\n/sessions\n/goto main\n/help\n/model\n/queue\n/copy\n/nonsense";
    let printed = |arguments: &[&str]| {
        let home = Home::configured("toolsets = ['read']");
        home.write("a.txt", "text");
        let ran = home.run(&[arguments, &["--keep-going"]].concat(), script);
        assert_has(&ran.err, "line 30");
        // A desk knows that no person has seen a script's replies.
        ran.out.replace("  done\n", "  idle\n").replace(home.outside("").to_str().unwrap(), "")
    };
    assert_eq!(printed(&DESK), printed(&[]));
}

#[test]
fn a_stop_keeps_the_partial_reply_and_sends_the_clients_away() {
    let home = pausing("The first half, ".into(), "and the second.");
    let mut repl = home.repl(&DESK);
    let mut program = home.rpc(&DESK);
    program.call("list", json!({}));
    repl.enter("go").shows("The first half,");
    assert_eq!(desks(&home), [("work".into(), true, 1)]);
    assert_eq!(home.cli(&["desk", "stop", "work"]).ok(), "Stopped desk work.\n");
    assert_eq!(desks(&home), [("work".into(), false, 1)]);
    assert_has(&home.resume("/history").ok(), "The first half,");
    assert_eq!([repl.exit_code(), exit_code(&mut program.child)], [Some(0), Some(1)]);
    repl.shows("The desk has been stopped.");

    assert_eq!(home.cli(&["desk", "stop", "work"]).ok(), "Desk work was not running.\n");
    home.cli(&["desk", "stop", "wrok"]).fails("did you mean `work`");
    home.cli(&["desk", "stop", "work", "--forget"]).ok();
    assert!(desks(&home).iter().all(|(name, ..)| name != "work"));
    assert_eq!(home.journals().len(), 1);
}

#[test]
fn a_quick_chat_does_not_hide_yesterdays_desk() {
    let home = Home::new();
    home.script("one\n/session new b\ntwo\n/session new c").ok();
    home.script("quick").ok();
    home.resume("more").ok();
    let listed = desks(&home);
    assert_eq!(
        Vec::from_iter(listed.iter().map(|(_, running, sessions)| (*running, *sessions))),
        [(false, 1), (false, 3)]
    );
    assert_eq!(home.run(&["--desk", &listed[1].0], "/sessions").ok().lines().count(), 3);
    assert_eq!(desks(&home), [(listed[1].0.clone(), true, 3), listed[0].clone()]);

    let terminal = home.repl(&["-c"]);
    terminal.enter("again").shows("re: again");
    assert_has(&home.cli(&["desk", "list"]).ok(), "in a terminal");
    home.run(&["--desk", &listed[0].0], "").fails("started without --desk");
}

#[test]
fn the_desk_file_of_format_1_opens_and_is_kept() {
    let home = Home::new();
    home.script("one\n/session new b\ntwo").ok();
    let path = home.data("desks").read_dir().unwrap().next().unwrap().unwrap().path();
    let stored: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let old = json!({"current": stored["current"], "sessions": stored["sessions"], "used": stored["used"]});
    std::fs::write(&path, old.to_string()).unwrap();
    assert_eq!(home.run(&["-c", "--no-save"], "/sessions").ok().matches("depth 1").count(), 2);
    home.script("quick").ok();
    assert_eq!(desks(&home)[1], (text(&stored["current"])[..8].into(), false, 2));
}

#[test]
fn others_see_who_is_where_and_can_join() {
    let home = Home::new();
    let at_desk = home.repl(&DESK);
    at_desk.enter("/name long").enter("hold it").shows("re: hold it");
    let twin = home.repl(&DESK);
    at_desk.shows("1 other terminal here");
    twin.enter("/session new own").prompts("own:1>").enter("/sessions").shows("streaming, viewed in 1 other terminal");
    at_desk.loses("1 other terminal here").prompts("long:1>");
    home.cli(&["run", "--session", "long", "mine"]).fails("`digress --desk work --session");

    let plain = home.repl(&[]);
    plain.enter("/sessions").shows("On other desks").shows("running, viewed in 1 terminal");
    plain
        .enter("/resume")
        .shows("Filter:")
        .shows("desk work")
        .shows("running")
        .press("hold")
        .shows("Filter: hold")
        .has_shown("1 session ·")
        .press("\r");
    plain.shows("That session is open on desk work.").shows("Answer y or n").enter("y");
    plain.shows("At desk work").shows("re: hold it").prompts("long:1>");
    at_desk.shows("1 other terminal here");
}

#[test]
fn a_killed_desk_is_started_again_by_a_person_and_reported_to_a_program() {
    let home = Home::new();
    let repl = home.repl(&DESK);
    let mut program = home.rpc(&DESK);
    repl.enter("hold it").shows("re: hold it").enter("behind").shows("queued: behind");
    program.call("list", json!({}));
    home.kill_desk();
    assert_eq!(exit_code(&mut program.child), Some(1));
    repl.shows("the process of desk work has ended").shows("Reconnected.").shows("holds 1 queued message");
    repl.enter("next").shows("holds 2 queued messages").enter("/queue send").shows("re: behind");
    assert_has(&home.server.last().body, "behind");
}

#[test]
fn a_desk_is_started_again_after_the_binary_was_replaced() {
    let home = Home::new();
    let installed = home.outside("user/digress");
    // In another process, or a test that forks meanwhile would hold the file open for writing.
    let install = || finish(home.program("install").arg(BINARY).arg(&installed), "").ok();
    install();
    let mut command = home.program(&installed);
    command.args(DESK);
    let repl = Pty::spawn(command, 80, 24);
    repl.prompts("main:1>").enter("first").shows("5 out");
    std::fs::remove_file(&installed).unwrap();
    install();
    home.kill_desk();
    repl.shows("Reconnected.").enter("next").shows("re: next");
}

#[test]
fn starts_at_once_share_one_process_in_a_folder_of_any_length() {
    let mut home = Home::new();
    let deep = home.outside(&"deep/".repeat(30));
    std::fs::create_dir_all(&deep).unwrap();
    std::fs::copy(home.data("config.toml"), deep.join("config.toml")).unwrap();
    home.variables.push(("DIGRESS_HOME", deep.display().to_string()));
    let name = "-a/../b $(c) é";
    std::thread::scope(|scope| {
        for number in 0..8 {
            let home = &home;
            scope.spawn(move || home.cli(&["run", &format!("--desk={name}"), &format!("number {number}")]).ok());
        }
    });
    let listed = desks(&home);
    home.cli(&["desk", "stop", "--", name]).ok();
    assert_eq!(listed, [(name.into(), true, 1)]);
    assert_eq!(home.server.last().said().len(), 15);
}

#[test]
fn what_keeps_a_desk_from_starting_or_differs_from_it_is_said() {
    let home = Home::new();
    home.run(&["--desk", "work", "-m", "nowhere:x"], "").fails("nowhere");
    home.run(&["--desk", " "], "").fails("visible characters");
    assert_eq!(home.cli(&["--no-save", "rpc", "--desk", "work"]).code, Some(2));
    home.run(&["--desk", "work", "--allow", "read"], "one").ok();
    home.run(&["--desk", "work", "--allow", "edit"], "").fails("was started without --allow edit");
    home.run(&["--desk", "work", "--allow", "read", "-m", "claude:a"], "two").ok();
    assert!(home.server.last().path.ends_with("/messages"));
}

#[test]
fn a_desk_of_another_version_is_replaced_only_when_it_is_idle() {
    let home = Home::new();
    home.run(&DESK, "one").ok();
    let socket = home.sockets().pop().unwrap();
    home.cli(&["desk", "stop", "work"]).ok();
    let lock = std::fs::File::create(socket.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    let old_desk = std::thread::spawn(move || {
        for refusal in [json!("other"), json!("it has work"), json!("other"), Value::Null] {
            let mut stream = listener.accept().unwrap().0;
            BufReader::new(&stream).read_line(&mut String::new()).unwrap();
            writeln!(stream, "{}", json!({"version": "0.0.1/1", "refusal": refusal, "new_field": 1})).unwrap();
        }
        drop(lock);
    });
    home.run(&DESK, "").fails("it runs digress 0.0.1/1").fails("digress desk stop work");
    assert_has(&home.run(&DESK, "/history").ok(), "re: one");
    old_desk.join().unwrap();
}

#[test]
fn an_idle_desk_exits_with_its_children_but_not_while_a_job_runs() {
    let home = Home::configured(&format!(
        "toolsets = ['shell']\n[sandbox]\nenabled = false\n[limits]\nidle_seconds = 1\n\
         [mcp.least]\ncommand = 'sh'\nargs = {}\ncwd = '.'\nautoconnect = true",
        json!(["-c", LEAST_SERVER])
    ));
    let job = call("shell", json!({"command": "until [ -e go ]; do sleep 0.05; done; touch done", "background": true}));
    home.run(&["--desk", "work", "--allow", "shell"], job).ok();
    let process = home.desk_process().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert!(is_running(&home.read("server-id")));
    home.write("go", "");
    eventually("the idle desk's exit", || !is_running(&process.as_raw_pid().to_string()));
    eventually("the end of its server", || !is_running(&home.read("server-id")));
    assert!(home.file("done").exists() && home.sockets().is_empty());
    home.repl(&DESK).shows("Job 1 has ended");
}

#[test]
fn a_desk_keeps_no_file_of_its_starter_open() {
    let home = Home::new();
    // The pipe would never end.
    assert_eq!(finish(&mut home.shell("digress run --desk work 'hi there' 7>&1 | cat"), "").ok(), "re: hi there\n");
}

#[test]
fn a_terminal_that_was_stopped_for_long_catches_up() {
    let home = Home::answering(|request| match request.last().as_str() {
        "long" => Response::of(&Reply::in_pieces(&"word ".repeat(2_000_000), 50_000), request),
        _ => parrot(request),
    });
    let repl = home.repl(&DESK);
    repl.enter("mine").shows("re: mine");
    let process = rustix::process::Pid::from_child(&repl.child);
    kill_process(process, Signal::STOP).unwrap();
    home.cli(&["run", "--desk", "work", "--name", "other", "long"]).ok();
    home.cli(&["run", "--desk", "work", "--name", "main", "meanwhile"]).ok();
    wait_until_idle(&home);
    kill_process(process, Signal::CONT).unwrap();
    repl.shows("fell behind").shows("re: meanwhile").enter("after").shows("re: after");
}

#[test]
#[ignore = "needs bubblewrap and python3"]
fn no_sandboxed_command_gets_into_a_desk() {
    const KNOCK: &str = "import socket, sys\ns = socket.socket(socket.AF_UNIX)\ns.connect(sys.argv[1])\n\
                         s.sendall(b'{\"version\": \"\", \"wish\": \"status\"}\\n')\nprint(s.recv(9999))";
    for network in [false, true] {
        for data in ["data", "project", "project/inside"] {
            let mut home =
                crate::sandbox::home(&format!("[sandbox]\nnetwork = {network}\n[limits]\nquestion_seconds = 0"));
            home.write("knock.py", KNOCK);
            let config = std::fs::read(home.data("config.toml")).unwrap();
            std::fs::create_dir_all(home.outside(data)).unwrap();
            std::fs::write(home.outside(data).join("config.toml"), config).unwrap();
            home.variables.push(("DIGRESS_HOME", home.outside(data).display().to_string()));
            home.run(&["--desk", "work", "--allow", "shell"], "").ok();
            let mut files = home.outside(data).join("desks").read_dir().unwrap().map(|file| file.unwrap().path());
            let socket = files.find(|path| path.extension().is_some_and(|ending| ending == "sock")).unwrap();
            let knock = format!(
                "cd {} && python3 {} {}",
                socket.parent().unwrap().display(),
                home.file("knock.py").display(),
                socket.file_name().unwrap().display()
            );
            let outside = finish(&mut home.shell(&knock), "").ok();

            home.run(&DESK, call("shell", json!({"command": knock}))).ok();
            let from_own = home.server.last().results().pop().unwrap();
            // Another digress does not know to hide this one's folder.
            let own_home = home.variables.pop().unwrap();
            let from_other = crate::sandbox::shell(&home, &knock);
            home.variables.push(own_home);
            home.cli(&["desk", "stop", "work"]).ok();

            assert_has(&outside, r#""name":"work""#);
            assert_lacks(&(from_own + &from_other), r#""name":"work""#);
            if data != "data" {
                assert_has(&from_other, "cannot be reached into or out of a sandbox");
            }
        }
    }
}
