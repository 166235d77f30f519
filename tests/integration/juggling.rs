//! Queues, steering, and sessions side by side.

use serde_json::json;

use crate::support::*;

fn busy(home: &Home) -> Rpc {
    let mut rpc = home.rpc(&[]);
    rpc.call("send", json!({"text": "hold", "wait": false}));
    rpc.event("text", "re: hold");
    rpc
}

#[test]
fn a_queued_message_goes_to_the_frame_that_it_was_typed_in() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.command("/push");
    for text in ["hold", "one", "two", "three"] {
        rpc.call("send", json!({"text": text, "wait": false}));
    }
    rpc.command("/queue drop 1");
    assert_eq!(rpc.command("/queue edit 2 the user's third"), "1  two\n2  the user's third\n");
    let pop = rpc.ask("pop", json!({}));
    home.server.await_requests(1);
    home.server.release();
    assert_eq!(rpc.response(pop)["result"]["depth"], 1);
    assert_eq!(home.server.last().said(), ["hold", "re: hold", "two", "re: two", "the user's third"]);
    rpc.command("parent");
    assert_eq!(home.server.last().said(), ["parent"]);
}

#[test]
fn a_pop_goes_ahead_after_a_stop_and_what_was_queued_stays_held() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.command("/push");
    for text in ["hold", "one"] {
        rpc.call("send", json!({"text": text, "wait": false}));
    }
    let pop = rpc.ask("pop", json!({}));
    rpc.call("cancel", json!({}));
    assert_eq!(rpc.response(pop)["result"]["depth"], 1);
    assert_eq!(rpc.command("/queue"), "1  one  (held)\n");
}

#[test]
fn a_queue_survives_a_kill_and_is_offered_not_sent() {
    let home = Home::new();
    let mut rpc = busy(&home);
    rpc.ask("send", json!({"text": "later"}));
    rpc.event("queued", "later");
    drop(rpc);
    assert_has(&home.resume("").err, "1 queued message");
    assert_eq!(home.server.requests().len(), 1);
    assert!(home.resume("/queue send").ok().ends_with("re: later\n"));
}

#[test]
fn steering_wakes_a_stream_and_goes_on() {
    let home = Home::new();
    let mut rpc = busy(&home);
    assert_eq!(rpc.call("command", json!({"line": "/steer that's enough"}))["text"], "re: that's enough");
    assert_eq!(home.server.last().said(), ["hold", "re: hold", "that's enough"]);
}

#[test]
fn steering_lets_a_running_tool_finish() {
    let home = Home::configured("[sandbox]\nenabled = false");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    rpc.command("/toolset load shell");
    rpc.ask("send", json!({"text": r#"call shell {"command": "touch began; until [ -e go ]; do sleep 0.01; done; echo finished"}"#}));
    eventually("the command", || home.file("began").exists());
    rpc.call("command", json!({"line": "/steer now this", "wait": false}));
    home.write("go", "");
    rpc.call("wait", json!({}));
    assert_eq!(
        (home.server.last().results(), home.server.last().last()),
        (vec!["finished\n".into()], "now this".into())
    );
}

#[test]
fn sessions_stream_at_once_and_a_script_waits_for_them() {
    let home = Home::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            home.server.await_requests(3);
            home.server.release();
        });
        let out = home.script("/session new b\n/session new c\n/tell main hold 1\n/tell b hold 2\n/tell c hold 3").ok();
        (1..=3).for_each(|number| assert_has(&out, &format!("re: hold {number}\n")));
    });
    home.script("/session new d\n/goto main\n/tell d fail").fails("unwell").fails("line 3");
}

#[test]
fn pull_brings_an_exchange_and_an_aside_leaves_none() {
    let home = Home::new();
    assert_eq!(
        home.sent(
            "/session new b model=gem:b\n/goto main\na\n/tell b think far\n/wait b\n/pull b\n/aside by the way\nc"
        ),
        ["a", "re: a", "think far", "re: think far", "c"]
    );
    assert_eq!(home.server.requests()[2].said(), ["a", "re: a", "think far", "re: think far", "by the way"]);
    assert_has(&home.resume("/tree").ok(), "(aside 1) user: by the way");
}

#[test]
fn compare_asks_all_at_once_and_survives_a_failure() {
    let home = Home::answering(|request| match request.model() {
        "bad" => Response::error(400, "no such luck"),
        model if request.last() == "which?" => {
            Response::of(&Reply::text(&format!("I am {model}")), request).before_end(Step::Hold)
        }
        _ => parrot(request),
    });
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            home.server.await_requests(4);
            home.server.release();
        });
        home.script("a\n/compare models=[chat:bad claude:x gem:y] which?\nb\n/pick 3\nc")
    });
    assert_has(&ran.err, "no such luck");
    let shown = ran.ok();
    assert_has(&shown, "── 2. claude:x ──\nI am x\n");
    assert_has(&shown, "── 3. gem:y ──\nI am y\n");
    assert_eq!(home.server.requests()[4].said(), ["a", "re: a", "which?", "I am x", "b"]);
    assert_eq!(home.server.last().said(), ["a", "re: a", "which?", "I am y", "c"]);
    home.resume("/pick 1").fails("failed");
}

#[test]
fn a_macro_stays_in_its_own_session_and_stops_if_that_is_closed() {
    let home = Home::configured("[macros]\nlater = ['/wait main', 'after']");
    let mut rpc = busy(&home);
    let [kept, closed] = ["kept", "closed"].map(|name| {
        rpc.call("open", json!({"name": name}));
        rpc.ask("command", json!({"line": "/later"}))
    });
    rpc.command("/session close");
    rpc.command("/session new bystander");
    home.server.release();
    assert_eq!(
        (&rpc.response(kept)["result"]["name"], &rpc.call("list", json!({}))[2]["exchanges"]),
        (&json!("kept"), &json!(0))
    );
    assert_has(&rpc.response(closed).to_string(), "has been closed");
    assert_eq!(home.server.requests().len(), 2);
}

#[test]
fn advice_and_reports_say_what_really_happened() {
    let home = Home::new();
    assert_lacks(&home.script("a\n/aside fail").fails("unwell").err, "/retry");
    assert_has(&home.script("/compare models=[chat:a gem:a] x\ny\n/pick 2").ok(), "/undo returns there");
    assert_has(&home.run(&["--keep-going"], "/push\nfail\n/pop retain=last_outline").out, "there was no reply");
}
