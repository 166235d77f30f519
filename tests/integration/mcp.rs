//! MCP, against servers that we did not write.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;
use crate::tools::{call, is_running};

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
