//! MCP, against servers that we did not write.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;
use crate::tools::{call, is_running, result};

const TIME: &str = "[mcp.time]\ncommand = 'mcp-server-time'\n";

#[test]
fn a_server_that_never_answers_is_reported_and_its_whole_group_ends() {
    let home = Home::configured(
        "[limits]\nmcp_start_seconds = 1\n[mcp.mute]\ncommand = 'sh'\nargs = ['-c', 'sleep 300 & echo $! >> id; wait']\ncwd = '.'\nautoconnect = true\n[mcp.gone]\ncommand = 'no-such-program'",
    );
    home.script("/mcp ls").ok();
    assert!(!home.file("id").exists());
    let ran = home.script("hello\nagain");
    assert_has(&ran.err, "did not answer within 1 s");
    assert_eq!(ran.ok(), "re: hello\nre: again\n");
    assert_eq!(home.read("id").lines().count(), 1);
    eventually("the end of its child", || !is_running(&home.read("id")));
    home.script("/mcp connect gone").fails("cannot run no-such-program");
}

#[test]
#[ignore = "needs mcp-server-time"]
fn a_servers_tools_belong_to_a_frame_and_need_leave() {
    let home = Home::configured(TIME);
    let convert =
        call("time__convert_time", json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}));
    home.run(&["--allow", "time"], format!("/mcp connect time\n/push keep_tools=no\nbare\n/pop\n{convert}")).ok();
    assert!(home.server.requests()[0].tools().is_empty());
    assert_has(&home.server.last().results()[0], "21:00");
    home.resume(&convert).ok();
    assert_has(&home.server.last().results()[1], "denied");
    home.resume("/session reset\nbare").ok();
    assert!(home.server.last().tools().is_empty());
}

#[test]
#[ignore = "needs mcp-server-time"]
fn a_rule_for_a_tool_that_the_server_lacks_is_an_error() {
    let home = Home::configured(&format!("{TIME}[permissions]\nallow = ['time']\ndeny = ['time__convert']"));
    home.script("/mcp connect time").fails("did you mean `time__convert_time`");
}

fn uses_everything(home: &Home) {
    let script =
        format!("/mcp connect all\n/prompt use args-prompt city=Porto\n{}", call("all__echo", json!({"message": "é"})));
    home.run(&["--allow", "all__echo"], script).ok();
    assert_has(&home.server.requests()[0].last(), "Porto");
    assert_eq!(home.server.last().results(), ["Echo: é"]);
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn tools_and_prompts_over_stdio() {
    uses_everything(&Home::configured("[mcp.all]\ncommand = 'mcp-server-everything'"));
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn tools_and_prompts_over_http() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let home = Home::configured(&format!("[mcp.all]\nurl = 'http://{address}/mcp'"));
    let mut command = home.program("mcp-server-everything");
    let mut server = command
        .arg("streamableHttp")
        .env("PORT", address.port().to_string())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the server", || TcpStream::connect(address).is_ok());
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| uses_everything(&home)));
    server.kill().and_then(|()| server.wait()).unwrap();
    outcome.unwrap();
}

fn with_quirk(quirk: &str, more: &str) -> Home {
    let server = source("tests/fixtures/mcp_server.py");
    Home::configured(&format!(
        "[mcp.own]\ncommand = '/usr/bin/python3'\nargs = [{server:?}, '{quirk}']\ncwd = '.'\nautoconnect = true\n{more}"
    ))
}

#[test]
#[ignore = "needs python3"]
fn a_server_connects_whichever_handshake_it_wants_and_its_instructions_are_used() {
    for quirk in ["strict", "modern"] {
        let home = with_quirk(quirk, "");
        assert_eq!(result(&home, "own", "own__variable", json!({})), "(no output)");
        assert_has(&home.server.last().system(), "Grow first.");
        assert_has(&result(&home, "own", "own__grow", json!({"x": 1})), "there is no argument `x`");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_new_tool_is_offered_in_the_same_turn_and_the_project_is_the_root() {
    let home = with_quirk("strict", "");
    result(&home, "own", "own__grow", json!({}));
    let offered = home.server.requests().into_iter().map(|request| request.tools().contains(&"own__grown".into()));
    assert_eq!(Vec::from_iter(offered), [false, true]);
    assert_eq!(result(&home, "own", "own__roots", json!({})), format!("file://{}", home.outside("project").display()));
}

#[test]
#[ignore = "needs python3"]
fn a_call_that_gets_no_answer_may_have_run() {
    let home = with_quirk("strict", "[limits]\ntool_seconds = 1");
    home.run(&["--allow", "own"], ["own__crash", "own__hang", "own__grow"].map(|tool| call(tool, json!({}))).concat())
        .ok();
    let [crashed, hung, next] = &home.server.last().results()[..] else { panic!() };
    assert!(crashed.contains("may have run") && crashed.contains("ValueError: no luck\nat the end"), "{crashed}");
    assert!(hung.contains("may have run") && next == "grow", "{hung}");
    assert_has(&home.read("notes"), "cancelled");
}

#[test]
#[ignore = "needs python3"]
fn a_server_has_its_input_closed_then_gets_sigterm_and_then_sigkill() {
    for (quirk, later) in [("strict", ""), ("stubborn", "SIGTERM\n")] {
        let home = with_quirk(quirk, "");
        home.script("hi").ok();
        let notes = home.read("notes");
        let (id, rest) = notes.strip_prefix("flushed ").unwrap().split_once('\n').unwrap();
        assert_eq!(rest, later);
        eventually("its end", || !is_running(id));
    }
}

#[test]
#[ignore = "needs python3"]
fn variables_and_the_home_folder_are_filled_in_and_a_token_stays_secret() {
    let mut home = Home::new();
    std::os::unix::fs::symlink("/usr/bin/python3", home.outside("user/python")).unwrap();
    std::fs::copy(source("tests/fixtures/mcp_server.py"), home.outside("user/server.py")).unwrap();
    home.configure("[mcp.own]\ncommand = '~/python'\nargs = ['~/server.py', 'strict']\nenv.GIVEN = '${PLAIN}, ${UNSET:-b}, ${MY_TOKEN}'\nautoconnect = true");
    home.script("/mcp connect own").fails("PLAIN is not set");
    home.variables.extend([("PLAIN", "a".into()), ("MY_TOKEN", "hidden-0123456789-text".into())]);
    let given = result(&home, "own", "own__variable", json!({}));
    assert!(given.starts_with("a, b, [") && !given.contains("hidden"), "{given}");
}

#[test]
#[ignore = "needs mcp-server-everything"]
fn images_resources_and_structured_content_reach_the_model() {
    let home = Home::configured(
        "[models.'chat:a']\nvision = true\n[mcp.all]\ncommand = 'mcp-server-everything'\nautoconnect = true",
    );
    result(&home, "all", "all__get-tiny-image", json!({}));
    assert!(home.server.last().has_image() && home.server.last().system().contains("The MCP server all says"));
    assert_eq!(
        result(&home, "all", "all__get-structured-content", json!({"location": "Chicago"})).matches("humidity").count(),
        1
    );
    let listed = result(&home, "all", "all__read_resource", json!({}));
    let address = listed.split(' ').next().unwrap();
    assert!(result(&home, "all", "all__read_resource", json!({"uri": address})).starts_with('#'), "{listed}");
}

#[test]
#[ignore = "needs mcp-server-filesystem"]
fn the_project_is_a_root_only_for_a_server_that_is_given_no_folder() {
    let home = Home::new();
    home.write("a", "in the project");
    home.write("../docs/a", "in the docs");
    for (arguments, readable) in [("", "project/a"), ("'../../../docs'", "docs/a"), ("'.'", "")] {
        home.configure(&format!(
            "[mcp.files]\ncommand = 'mcp-server-filesystem'\nargs = [{arguments}]\nautoconnect = true"
        ));
        let mut rpc = home.rpc(&["--allow", "files"]);
        let mut can_read = |name: &str| {
            rpc.command(&call("files__read_text_file", json!({"path": home.outside(name)})));
            home.server.last().results().pop().unwrap().starts_with("in the")
        };
        eventually("its roots", || readable.is_empty() || can_read(readable));
        for name in ["project/a", "docs/a"] {
            assert_eq!(can_read(name), name == readable, "{arguments}: {name}");
        }
    }
}

/// Fixes the test step by step, going by the last result.
fn programmer(request: &Request) -> Response {
    let test = Reply::call("shell", json!({"command": "sh test.sh"}));
    let reply = match request.results().pop().filter(|_| request.ends_with_result()).as_deref() {
        None if request.last() == "Fix the test." => Reply::call("grep", json!({"pattern": "add\\(\\)"})),
        Some(found) if found.starts_with("lib.sh:1:") => Reply::call("read_file", json!({"path": "lib.sh"})),
        Some(text) if text.contains("$1 - $2") => test,
        Some(output) if output.contains("FAILED") => Reply::call(
            "apply_patch",
            json!({"patch": "*** Begin Patch\n*** Update File: lib.sh\n@@\n-  echo $(($1 - $2))\n+  echo $(($1 + $2))\n*** End Patch"}),
        ),
        Some("Wrote lib.sh") => test,
        Some("PASSED\n") => Reply::text("Fixed."),
        _ => return parrot(request),
    };
    Response::of(&reply, request)
}

#[test]
#[ignore = "needs bubblewrap and mcp-server-time"]
fn a_fix_is_pushed_popped_saved_loaded_and_undone() {
    const BROKEN: &str = "add() {\n  echo $(($1 - $2))\n}\n";
    for (model, retain, results) in [("claude:a", "last_full", 5), ("responses:a", "last_outline", 0)] {
        let home = Home::answering(programmer);
        home.configure(&format!("{TIME}[permissions]\nallow = ['edit', 'shell(sh test.sh)', 'time']"));
        home.write("lib.sh", BROKEN);
        home.write("test.sh", ". ./lib.sh; if [ $(add 2 2) = 4 ]; then echo PASSED; else echo FAILED; exit 1; fi");
        let tools = "/mcp connect time\n/push\n/toolset load read\n/toolset load edit\n/toolset load shell";
        assert_has(&home.run(&["-m", model], format!("/name work\n{tools}\nFix the test.\n/pop retain={retain}\n/session save s.jsonl\n/export s.html digressions=yes")).ok(), "Fixed.");
        assert_has(&home.read("lib.sh"), "$1 + $2");
        assert_has(&home.read("s.html"), "+  echo");

        home.script(&format!("/session load s.jsonl\n{}", call("time__get_current_time", json!({"timezone": "UTC"}))))
            .ok();
        let request = home.server.last();
        assert_eq!(
            (&request.said()[..2], request.results().len(), request.tools().len()),
            (&["Fix the test.".to_owned(), "Fixed.".into()][..], results + 1, 3)
        );
        assert_has(&request.results()[results], "datetime");

        assert_has(&home.run(&["--session", "work"], "/undo\n/undo").ok(), "Restored lib.sh");
        assert_eq!(home.read("lib.sh"), BROKEN);
    }
}
