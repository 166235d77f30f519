//! Compaction, usage and cost.

use serde_json::json;

use crate::support::*;

/// A server with a window of 1,000 tokens, at 4 bytes a token.
fn narrow(request: &Request) -> Response {
    match request.body.len() {
        ..=4000 if request.last().ends_with("filler ") => Response::of(&Reply::text("noted"), request),
        ..=4000 => parrot(request),
        _ => Response::json(
            400,
            &json!({"error": {"type": "exceed_context_size_error", "message": "too long", "n_ctx": 1000}}),
        ),
    }
}

fn topics(count: usize) -> String {
    (0..count).map(|number| format!("topic {number} {}\n", "filler ".repeat(80))).collect()
}

#[test]
fn compaction_keeps_instructions_summaries_and_the_latest_exchange() {
    let home = Home::new();
    let ran = home
        .script("/system Be brief.\ntask X\nask Y\n/compact the user's names\nthird\n/compact\nlast\n/export all.md");
    assert_has(&ran.err, "summary 2");
    let requests = home.server.requests();
    assert_has(&requests[2].last(), "the user's names");
    assert_has(&requests[2].last(), "Leave out the end, from the message that starts “ask Y”");
    assert_eq!(requests[5].system(), "Be brief.");
    assert_eq!(
        requests[5].said().concat(),
        "The earlier part of this conversation was replaced by this summary:\n\nsummary 2\n\nsummary 4\n\nthirdre: thirdlast"
    );
    ["task X", "ask Y", "summary 4", "last"].iter().for_each(|text| assert_has(&home.read("all.md"), text));
}

#[test]
fn a_known_window_is_never_overrun() {
    let home = Home::answering(narrow);
    home.configure("[models.'chat:a']\ncontext = 1000");
    assert_eq!(home.script(&topics(40)).ok(), "noted\n".repeat(40));
    assert!(home.server.requests().iter().all(|request| request.body.len() <= 4000));
    assert_has(&home.journal(), "topic 0 ");
}

#[test]
fn an_overflow_is_compacted_and_the_same_turn_goes_on() {
    let home = Home::answering(narrow);
    let ran = home.script(&topics(20));
    assert_has(&ran.err, "is full; compacting");
    assert_eq!(ran.ok(), "noted\n".repeat(20));
}

#[test]
fn a_switch_to_a_small_model_is_foretold_and_summarised_in_pieces() {
    let home = Home::answering(|request| {
        if request.model() == "small" { narrow(request) } else { Response::of(&Reply::text("noted"), request) }
    });
    home.configure("[models.'chat:small']\ncontext = 1000");
    let ran = home.script(&format!("{}/model chat:small\nnext", topics(20)));
    assert_has(&ran.err, "over this model's context window");
    assert!(ran.ok().ends_with("re: next\n"));
    let pieces: Vec<_> = home
        .server
        .requests()
        .iter()
        .map(|request| request.last())
        .filter(|prompt| prompt.contains("Write a summary"))
        .collect();
    assert!(pieces.len() > 3 && pieces.concat().contains("topic 0 ") && pieces[1].contains("Summary so far"));
}

#[test]
fn a_failed_compaction_changes_nothing() {
    let home = Home::answering(|request| {
        if request.body.contains("Write a summary") { Response::error(400, "no") } else { parrot(request) }
    });
    home.run(&["--keep-going"], "a\nb\n/compact\nc").fails("nothing changed");
    assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "c"]);
}

#[test]
fn what_cannot_fit_is_named_without_a_loop() {
    let home = Home::answering(narrow);
    home.script(&format!("/system {}\nhi", "rule ".repeat(2000))).fails("system prompt");
    home.script(&"word ".repeat(2000)).fails("does not fit");
    assert_eq!(home.server.requests().len(), 2);
}

#[test]
fn ollama_is_never_sent_more_than_its_window() {
    let mut home = Home::answering(|request| match &*request.path {
        "/api/ps" => Response::json(200, &json!({"models": [{"name": "m:latest", "context_length": 1000}]})),
        _ => Response::of(&Reply::text("noted"), request),
    });
    home.variables.push(("OLLAMA_HOST", home.server.url.clone()));
    home.run(&["-m", "ollama:m"], topics(20)).ok();
    home.run(&["-m", "ollama:m"], "word ".repeat(2000)).fails("does not fit");
    assert!(home.server.requests().iter().all(|request| request.path == "/api/chat" || request.body.len() <= 4000));
}

#[test]
fn a_pop_carries_the_childs_messages_and_not_its_compaction() {
    assert_eq!(
        Home::new().sent("a\n/push\nb\nc\n/compact\n/pop retain=session\nd"),
        ["a", "re: a", "b", "re: b", "c", "re: c", "d"]
    );
}

#[test]
fn spending_counts_each_request_once() {
    let home =
        Home::answering(|request| Response::of(&Reply { usage: Some([1000, 600, 100]), ..Reply::text("ok") }, request));
    home.configure("[models.'chat:a']\ncontext = 10000\nprice = { input = 10, output = 20, cache_read = 1 }");
    let out = home.script("a\n/push model=gem:b\nb\n/pop retain=session\n/undo\n/redo\nc\n/fork\n/usage\n/goto main\n/session usage\n/usage").ok();
    let out = out.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&out, "total 0 0 0 0 $0");
    assert_has(&out, "Latest reply: 1000 in (600 cached), 100 out; context 1100/10k (11%)");
    assert_has(
        &out,
        "chat:a 2 2000 1200 200 $0.0132 $0.0108 gem:b 1 1000 600 100 unknown unknown total 3 3000 1800 300 $0.0132 + unknown",
    );
}

#[test]
fn context_use_without_a_report_is_marked_as_an_estimate() {
    let home = Home::answering(|_| {
        Response::stream([r#"data: {"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}"#.into()])
    });
    assert_has(&home.script("a\n/session usage").ok(), "no tokens reported; context ~");
}

/// Calls a tool with long arguments nine times for a prompt that starts with `task`.
fn laborious() -> Home {
    let calls_left = std::sync::atomic::AtomicI32::new(9);
    let home = Home::answering(move |request| {
        let is_summary = request.body.contains("Write a summary");
        if is_summary || calls_left.fetch_sub(1, std::sync::atomic::Ordering::SeqCst) <= 0 {
            return parrot(request);
        }
        Response::of(&Reply::call("nothing", json!({"text": "filler ".repeat(140)})), request)
    });
    home.configure(&MODELS.map(|model| format!("[models.'{model}']\ncontext = 1200\n")).concat());
    home
}

#[test]
fn a_turn_that_compacts_keeps_its_task_in_sight_once_and_only_while_it_lasts() {
    for model in MODELS {
        let home = laborious();
        let ran = home.run(&["-m", model], "task: count the wombats\nsomething new");
        assert!(ran.err.matches("compacting").count() >= 3, "{}", ran.err);
        assert_eq!(ran.ok(), "done\nre: something new\n");
        let mut turns: Vec<_> = home.server.requests();
        turns.retain(|request| !request.body.contains("Write a summary"));
        let last = turns.pop().unwrap();
        for request in turns {
            assert_eq!(request.body.matches("count the wombats").count(), 1, "{}", request.body);
        }
        assert_lacks(&last.body, "being worked on");
        assert_lacks(&last.body, "wombats");
        assert_has(&home.cli(&["debug", "prompt"]).err, "the digest matches");
    }
}

#[test]
fn steering_a_turn_that_has_compacted_keeps_its_task_in_sight() {
    let home = Home::answering(|request| match request.body.as_str() {
        body if body.contains("Write a summary") || body.contains("now this") => parrot(request),
        body if body.contains("being worked on") => {
            let command = "touch began; until [ -e go ]; do sleep 0.01; done";
            Response::of(&Reply::call("shell", json!({"command": command})), request)
        }
        _ => Response::of(&Reply::call("nothing", json!({"text": "filler ".repeat(140)})), request),
    });
    home.configure("toolsets = ['shell']\n[sandbox]\nenabled = false\n[models.'chat:a']\ncontext = 2000");
    let mut rpc = home.rpc(&["--allow", "shell"]);
    rpc.ask("send", json!({"text": "count the wombats"}));
    eventually("the command", || home.file("began").exists());
    rpc.call("command", json!({"line": "/steer now this", "wait": false}));
    home.write("go", "");
    rpc.call("wait", json!({}));
    assert_eq!(home.server.last().last(), "now this");
    assert_has(&home.server.last().body, "count the wombats");
}

#[test]
fn a_summary_does_not_outlast_a_change_to_what_it_holds() {
    let summary_of_all = |request: &Request| match request.last() {
        prompt if prompt.contains("Write a summary") => {
            Response::of(&Reply::text(&prompt.replace("Write", "")), request)
        }
        _ => Response::of(&Reply::text("ok"), request),
    };
    for (change, first) in [("/delete 1", "(The conversation begins.)"), ("/edit 1 harmless", "harmless")] {
        let home = Home::answering(summary_of_all);
        let ran = home.script(&format!("hunter2\nb\n/compact\nc\n/compact\nd\n{change}\ne"));
        assert_has(&ran.err, "/compact writes a new summary");
        assert_eq!(home.server.last().said(), [first, "ok", "b", "ok", "c", "ok", "d", "ok", "e"]);
    }
    let home = Home::new();
    assert_has(&home.sent("a\nb\n/compact\nc\n/edit 6 d\ne").concat(), "summary 2\n\nbre: bd");
    // It was asked for at the end of the history, so it has read the exchange that stays, too.
    for copy in ["", "/fork\n"] {
        let home = Home::new();
        assert_eq!(home.sent(&format!("a\nb\n/compact\n{copy}/edit 4 c\nd")), ["a", "re: a", "c", "re: b", "d"]);
    }
}

#[test]
fn a_skill_outlasts_any_number_of_summaries() {
    let home = Home::configured("toolsets = ['read']");
    for name in ["x", "y"] {
        home.write(
            &format!(".agents/skills/{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: d\n---\nrule of {name}"),
        );
    }
    let read = r#"call read_file {"path": ".agents/skills/y/SKILL.md"}"#;
    let sent = home.sent(&format!("/skill x\na\n{read}\nb\n/compact\nc\n/compact\nd")).concat();
    assert_eq!([sent.matches("rule of x").count(), sent.matches("rule of y").count()], [1, 1]);
    assert_lacks(&sent, "re: a");
}
