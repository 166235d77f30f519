//! Side questions while a reply is under way.

use std::time::Duration;

use serde_json::json;

use crate::support::*;
use crate::tools::call;

/// Obeys a prompt as the parrot does, but holds the reply that follows a tool's result.
fn slow_after_tools(request: &Request) -> Response {
    if request.ends_with_result() { parrot(request).before_end(Step::Hold) } else { parrot(request) }
}

fn start(rpc: &mut Rpc, prompt: &str, awaited_text: &str) {
    rpc.call("send", json!({"text": prompt.trim_end(), "wait": false}));
    rpc.event("text", awaited_text);
}

fn finish_all(home: &Home, rpc: &mut Rpc) {
    home.server.release();
    rpc.call("wait", json!({}));
}

/// What the next request holds.
fn next_history(home: &Home, rpc: &mut Rpc) -> Vec<String> {
    rpc.command("next");
    home.server.last().said()
}

fn write_call() -> String {
    call("write_file", json!({"path": "new", "content": "text"})).trim_end().into()
}

#[test]
fn the_parents_whole_turn_comes_before_the_summary_and_the_thread_outlives_a_kill() {
    let home = Home::answering(slow_after_tools);
    home.configure("toolsets = ['read']");
    home.write("a.txt", "content");
    let pty = home.repl(&[]);
    pty.enter(r#"call read_file {"path": "a.txt"}"#).shows("done");
    pty.enter("/push model=claude:b side").shows("re: side").shows("main:1 working");
    pty.enter("follow").shows("re: follow").loses("streaming");
    pty.enter("/pop summary").shows("to join after this turn").shows("2 messages to join").prompts("main:1>");
    pty.enter("next").shows("queued: next");
    home.server.release();
    pty.shows("re: next");
    assert_eq!(home.server.last().said()[1..], ["done", "side", "summary 4", "next"]);
    assert_eq!(home.server.last().results(), ["content"]);
    assert_eq!(pty.text().matches("\ndone\n").count(), 1);

    drop(pty);
    let pty = home.repl(&["-c"]);
    pty.enter("/reopen").shows("Reopened digression 1").prompts("main:2>").enter("more").shows("re: more");
    let request = home.server.last();
    assert_eq!(request.model(), "b");
    assert_eq!(request.said()[2..], ["side", "re: side", "follow", "re: follow", "more"]);
}

#[test]
fn a_child_shares_the_parents_request_byte_for_byte_on_every_api() {
    for model in MODELS {
        for prompt in ["hold on", "think call nothing {}"] {
            for line in ["/push side", "/aside side"] {
                let home = Home::answering(slow_after_tools);
                let mut rpc = home.rpc(&["-m", model]);
                rpc.command("first");
                start(&mut rpc, prompt, if prompt == "hold on" { "re: hold on" } else { "done" });
                let parents = home.server.last();
                rpc.command(line);
                let childs = home.server.last();
                let last = parents.messages().last().unwrap().to_string();
                let shared = parents.body.rfind(&last).unwrap() + last.len();
                assert_eq!(childs.body[..shared], parents.body[..shared], "{model}");
                assert_eq!(childs.messages().len(), parents.messages().len() + 2);
                assert_has(&childs.said()[childs.said().len() - 2], "answered elsewhere");
                assert_eq!(childs.last(), "side");
            }
        }
    }
}

#[test]
fn an_open_call_is_hidden_from_the_child_and_its_question_names_the_frame() {
    let home = Home::configured("toolsets = ['edit']");
    let pty = home.repl(&[]);
    pty.enter(&write_call()).shows("Allow write_file?");
    pty.enter("/push side").shows("re: side").shows("main:1 waiting for approval");
    pty.shows("main:1 asks: Allow write_file? new");
    assert!(home.server.last().turns().iter().all(|turn| matches!(turn.items[..], [Item::Text(_)])));
    pty.enter("yes").shows("re: yes").enter("no idea, which one?").shows("re: no idea, which one?");
    pty.enter("/answer maybe").shows("Type /answer and y (once)").shows("main:1 waiting for approval");
    assert!(!home.file("new").exists());
    pty.enter("/answer y").shows("main:1 done");
    assert_eq!(home.read("new"), "text");
    assert_lacks(&pty.text(), "Wrote new");
    pty.enter("/pop").shows("meanwhile, in main:1").shows("Wrote new").loses("main:1 done");

    let mut rpc = home.rpc(&[]);
    start(&mut rpc, "hold on", "re: hold on");
    rpc.call("aside", json!({"text": call("write_file", json!({"path": "b", "content": "c"})), "wait": false}));
    let question = rpc.event("question", "From the aside in main:1: Allow write_file?");
    rpc.call("answer", json!({"question": question["question"], "answer": "once"}));
    rpc.event("ended", "done");
    assert_eq!(home.read("b"), "c");
    rpc.command("/undo");
    assert!(!home.file("b").exists());
}

#[test]
fn a_parent_that_fails_says_so_and_a_retry_finishes_its_turn_before_what_was_retained() {
    for pops_first in [true, false] {
        let home = Home::answering(|request| match request.number {
            0 => {
                let mut response = parrot(request).before_end(Step::Hold);
                *response.steps.last_mut().unwrap() = Step::Reset;
                response
            }
            _ => parrot(request),
        });
        let mut rpc = home.rpc(&[]);
        start(&mut rpc, "main", "re: main");
        rpc.command("/push side");
        if !pops_first {
            finish_all(&home, &mut rpc);
            assert_eq!(
                rpc.call("list", json!({}))[0]["out_of_view"],
                json!([{"depth": 1, "aside": false, "state": "failed"}])
            );
        }
        rpc.command("/pop last");
        finish_all(&home, &mut rpc);
        rpc.command("/retry");
        assert_eq!(home.server.last().said(), ["main"]);
        assert_eq!(next_history(&home, &mut rpc), ["main", "re: main", "side", "re: side", "next"]);
    }
}

#[test]
fn what_waits_survives_a_kill_as_do_the_replies_of_every_frame() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    start(&mut rpc, "hold main", "re: hold main");
    rpc.command("/push side");
    rpc.command("/pop summary");
    start(&mut rpc, "queued", "re: hold main");
    rpc.call("push", json!({"text": "hold child", "wait": false}));
    rpc.call("aside", json!({"text": "hold aside", "wait": false}));
    let is_written = |reply: &&str| home.stored().contains(&format!("re: hold {reply}"));
    eventually("three replies on disk", || ["main", "child", "aside"].iter().all(is_written));
    drop(rpc);

    let expected = ["hold main", "re: hold main", "side", "summary 2", "queued"];
    let journal = home.journals()[0].display().to_string();
    assert_eq!(home.run(&["--no-save"], format!("/load {journal}\n/pop\nx")).code, Some(0));
    assert_eq!(home.server.last().said(), ["hold main\n\nside", "summary 2", "x"]);
    let shown = home.resume("/history\n/pop\n/queue send\n/reopen 2\n/history").ok();
    assert_has(&shown, "re: hold child [cut off]");
    assert_has(&shown, "re: hold aside [cut off]");
    assert_eq!(home.server.last().said(), expected);
}

#[test]
fn a_call_that_a_kill_cuts_short_in_the_parent_is_closed_there() {
    let home = Home::configured("toolsets = ['edit']");
    let mut rpc = home.rpc(&[]);
    rpc.call("send", json!({"text": write_call(), "wait": false}));
    rpc.event("question", "write_file");
    rpc.command("/push side");
    drop(rpc);
    assert_has(&home.resume("/pop all\nnext").err, "1 tool call did not finish");
    assert_has(&home.server.last().results()[0], "outcome unknown");
}

#[test]
fn esc_stops_only_the_frame_in_view_and_a_waiting_pop_then_goes_ahead() {
    let home = Home::new();
    let pty = home.repl(&[]);
    pty.enter("hold main").shows("re: hold main");
    pty.enter("/aside hold aside").shows("re: hold aside").press("\x1b").shows("End of the aside");
    pty.enter("/push hold one").shows("re: hold one").press("\x1b").loses("streaming").shows("main:1 working");
    pty.press("draft").prompts("main:2> draft").press("\x03").prompts("main:2>");
    pty.enter("hold two").shows("re: hold two").enter("/pop").shows("/pop waits for the reply");
    pty.press("\x1b").prompts("main:1>");
    home.server.release();
    pty.loses("streaming").enter("next").shows("re: next");
    assert_eq!(home.server.last().said(), ["hold main", "re: hold main", "next"]);
    drop(pty);
    let tree = home.resume("/tree").ok();
    assert_has(&tree, "re: hold two [interrupted]");
    assert_has(&tree, "re: hold main\n");
}

#[test]
fn lines_typed_in_one_burst_go_where_their_order_says() {
    let cases: [(&str, &[&str]); 3] =
        [("/pop", &[]), ("/pop last", &["side", "re: side"]), ("/pop summary", &["side", "summary 2"])];
    for (pop, retained) in cases {
        let home = Home::answering(|request| {
            let mut response = parrot(request);
            // As with a real model, the lines come before the answer's first word.
            response.steps.insert(0, Step::Sleep(Duration::from_millis(100)));
            response
        });
        let pty = home.repl(&[]);
        pty.enter("hold main").shows("re: hold main");
        pty.press(&format!("/push\rside\r{pop}\rq\r")).shows("queued: q");
        home.server.release();
        pty.shows("re: q");
        assert_eq!(home.server.requests()[1].last(), "side");
        assert_eq!(home.server.last().said(), [&["hold main", "re: hold main"], retained, &["q"]].concat());
    }
}

#[test]
fn requests_sent_in_one_burst_do_too() {
    for retain in ["none", "summary"] {
        let home = Home::new();
        let mut rpc = home.rpc(&[]);
        rpc.ask("push", json!({}));
        rpc.ask("send", json!({"text": "side"}));
        rpc.ask("pop", json!({"retain": retain}));
        assert_eq!(rpc.call("send", json!({"text": "q"}))["depth"], 1);
        assert_eq!(home.server.requests()[0].said(), ["side"]);
        assert_eq!(home.server.last().said().len(), if retain == "none" { 1 } else { 3 });
    }
}

#[test]
fn lines_after_a_summary_that_fails_stay_in_the_child() {
    let home = Home::answering(|request| match request.last().contains("Write a summary") {
        true => Response::error(400, "no summary").before_end(Step::Hold),
        false => parrot(request),
    });
    let pty = home.repl(&[]);
    pty.enter("/push side").shows("re: side").loses("streaming");
    pty.press("/pop summary\rq\r").shows("then: q");
    home.server.await_requests(2);
    home.server.release();
    pty.shows("no summary").shows("queued: q").prompts("main:2>");
    assert_eq!(home.server.requests().len(), 2);
    pty.enter("/pop last").prompts("main:1>").enter("/queue send").shows("re: q");
    assert_eq!(home.server.last().said(), ["side", "re: side", "q"]);
}

#[test]
fn typed_text_answers_the_frame_in_view_though_another_asked_first() {
    let home = Home::configured("toolsets = ['edit']");
    let pty = home.repl(&[]);
    pty.enter(&write_call()).shows("Allow write_file?");
    pty.enter(&format!("/push {}", call("write_file", json!({"path": "second", "content": "x"})).trim_end()));
    pty.shows("From main:2: Allow write_file?").until("the answers", |pty| pty.text().contains("answers.\nAnswer y"));
    pty.enter("y").shows("Wrote second").enter("/answer n not now").shows("main:1 done");
    pty.enter("/pop").shows("said: not now").enter("/answer y").shows("no question waits");
    assert!(!home.file("new").exists() && home.file("second").exists());
}

#[test]
fn a_question_that_comes_out_of_view_rings_and_is_asked_again_on_return() {
    let home = Home::answering(|request| {
        let response = parrot(request);
        if request.last().starts_with("call") { response.before_end(Step::Hold) } else { response }
    });
    home.configure("toolsets = ['edit']");
    let pty = home.repl(&[]);
    pty.enter(&write_call());
    eventually("the request", || home.server.requests().len() == 1);
    pty.enter("/push").prompts("main:2>");
    home.server.release();
    pty.shows("main:1 asks").until("the bell", |pty| pty.raw().contains('\x07'));
    assert_lacks(&pty.text(), "Answer y");
    pty.enter("/pop").shows("+text").shows("Answer y").enter("y").shows("Wrote new");
}

#[test]
fn a_copy_made_while_a_pop_waits_holds_what_it_retained() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    start(&mut rpc, "hold main", "re: hold main");
    rpc.command("/push side");
    rpc.call("pop", json!({"retain": "last"}));
    for line in ["/save s.jsonl", "/fork", "/reopen", "/pop all"] {
        rpc.command(line);
    }
    assert_eq!(next_history(&home, &mut rpc), ["side", "re: side", "next"]);
    assert_eq!(home.sent("/load s.jsonl\nnext"), ["hold main\n\nside", "re: side", "next"]);
}

#[test]
fn the_key_and_a_steer_keep_to_the_frame_in_view() {
    let home = Home::configured("[macros]\nwhy = ['/push hold side', '/pop last']");
    let pty = home.repl(&[]);
    pty.enter("/why").shows("re: hold side").press("\x07").shows("then: /push");
    home.server.release();
    pty.shows("Kept the last answer").prompts("main:2>");

    let mut rpc = home.rpc(&[]);
    start(&mut rpc, "hold main", "re: hold main");
    rpc.call("aside", json!({"text": "hold aside", "model": "gem:b", "wait": false}));
    rpc.event("text", "re: hold aside");
    assert_eq!(home.server.last().model(), "b");
    rpc.call("command", json!({"line": "/steer now", "wait": false}));
    rpc.event("queued", "now");
}

#[test]
fn settings_changed_during_a_reply_apply_from_the_next_turn() {
    let home = Home::configured("toolsets = ['edit']");
    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": write_call()}));
    for line in ["/model chat:b", "/system S", "/think low"] {
        assert_has(&rpc.command(line), "from the next turn");
    }
    let question = rpc.event("question", "write_file");
    rpc.call("answer", json!({"question": question["question"], "answer": "once"}));
    rpc.call("wait", json!({}));
    rpc.command("next");
    let made_under: Vec<_> =
        home.server.requests().iter().map(|one| format!("{}{}", one.model(), one.own_system())).collect();
    assert_eq!(made_under, ["a", "a", "bS"]);

    // The write belongs to the turn, and not to the commands that were typed during it.
    for _ in 0..4 {
        rpc.command("/undo");
    }
    assert_has(&rpc.command("/history"), "done");
    assert_eq!(home.read("new"), "text");
    assert_has(&rpc.command("/undo"), "Restored new");
}

#[test]
fn the_parents_queue_goes_on_and_leaves_the_childs_attachment_alone() {
    let home = Home::new();
    home.write("a.txt", "attached");
    let mut rpc = home.rpc(&[]);
    start(&mut rpc, "hold main", "re: hold main");
    start(&mut rpc, "queued", "re: hold main");
    rpc.command("/push");
    rpc.command("/attach a.txt");
    finish_all(&home, &mut rpc);
    assert_eq!(home.server.last().said(), ["hold main", "re: hold main", "queued"]);
    assert_has(&next_history(&home, &mut rpc).concat(), "attached");
}

#[test]
fn a_script_and_a_macro_digress_during_a_reply() {
    let home = Home::configured("[macros]\nwhy = ['/push because', '/pop last']");
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            home.server.await_requests(3);
            home.server.release();
        });
        home.script("/tell main hold on\n/why\n/push\nside\n/wait\n/pop\nnext")
    });
    assert_eq!(ran.ok().matches("re: hold on").count(), 1);
    assert_eq!(home.server.last().said(), ["hold on", "re: hold on", "because", "re: because", "next"]);
}

#[test]
fn a_key_starts_a_side_question_and_the_draft_comes_back() {
    let mut home = Home::new();
    home.variables.push(("NO_COLOR", "1".into()));
    let pty = home.repl(&[]);
    pty.press("half a thought\x07").prompts("main:2>").enter("side").shows("re: side").loses("streaming");
    pty.press("/pop\rq\r").shows("re: q").prompts("main:1> half a thought").enter("!").shows("re: half a thought!");
    assert_eq!(home.server.last().said(), ["q", "re: q", "half a thought!"]);
    assert_has(&pty.text(), "╭─ Pushed a digression. /pop returns.\nmain:2> side\nre: side\n");
    assert_has(&pty.text(), "\n╰─ Popped. Kept nothing, left 1 exchange (~13 tokens). /reopen 1 resumes.\n");
    assert_lacks(&pty.raw(), "\x1b[35m");
}

#[test]
fn a_comparison_shows_each_answer_as_it_finishes() {
    let home = Home::answering(|request| match request.model() {
        "slow" => parrot(request).before_end(Step::Hold),
        _ => parrot(request),
    });
    let pty = home.repl(&[]);
    pty.enter("/compare models=[chat:slow chat:quick] which").shows("2. chat:quick").shows("1 of 2 answered");
    assert_lacks(&pty.text(), "1. chat:slow");
    home.server.await_requests(2);
    home.server.release();
    pty.shows("1. chat:slow").shows("Going on from answer 1");
}

#[test]
fn a_pop_gives_the_same_result_in_one_burst_and_typed_during_the_reply() {
    for is_burst in [true, false] {
        let home = Home::new();
        let pty = home.repl(&[]);
        pty.enter("/push").prompts("main:2>");
        if is_burst {
            pty.press("hold side\r/pop last\r");
        } else {
            pty.enter("hold side").shows("re: hold side").enter("/pop last");
        }
        pty.shows("/pop last waits for the reply");
        home.server.await_requests(1);
        home.server.release();
        pty.prompts("main:1>").enter("next").shows("re: next");
        assert_eq!(home.server.last().said(), ["hold side", "re: hold side", "next"]);
        assert_lacks(&home.journal(), "interrupted");
    }
}

#[test]
fn a_transform_before_the_first_word_waits_for_the_reply() {
    let home = Home::answering(|request| {
        let mut response = parrot(request);
        response.steps.splice(0..0, (request.last() == "side").then_some(Step::Hold));
        response
    });
    let pty = home.repl(&[]);
    pty.enter("/push side");
    home.server.await_requests(1);
    pty.enter("/session pop_and_transform prefix=P response=R").shows("waits for the reply");
    home.server.release();
    pty.prompts("main:1>").enter("next").shows("re: next");
    let said = home.server.last().said();
    assert_has(&said[0], "re: side");
    assert_eq!(said[1..], ["R", "next"]);
}
