//! Four APIs, their failures, and their keys.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nrest";

#[test]
fn every_api_carries_reasoning_calls_and_attachments() {
    for model in MODELS {
        let home = Home::new();
        home.write("a.png", PNG);
        home.write("notes.txt", "\u{feff}from a file");
        let ran = home.run(
            &["-m", model],
            "/system Be brief.\n/think high\n/attach a.png notes.txt\nlook\nthink call nothing {}",
        );
        assert_has(&ran.err, "pondering");
        assert_has(&ran.err, "think high");
        assert_eq!(ran.ok().lines().last(), Some("done"));
        std::fs::remove_file(home.file("a.png")).unwrap();
        home.resume("again").ok();
        let request = home.server.last();
        assert!(request.has_image() && request.body.contains("high"), "{model}");
        assert_has(&request.said().concat(), "\">\nfrom a file");
        assert_has(&request.results()[0], "unavailable");
        assert_eq!(request.system(), "Be brief.");
        assert_eq!(request.has_thinking(), ["responses:a", "claude:a"].contains(&model));
    }
}

#[test]
fn built_in_providers_use_their_own_addresses_and_headers() {
    let cases = [
        ("openai:m", "OPENAI_BASE_URL", "OPENAI_API_KEY", "/chat/completions", "authorization", "Bearer key"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "/v1/messages", "x-api-key", "key"),
        ("anthropic:m", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "/v1/messages", "authorization", "Bearer key"),
        (
            "gemini:m",
            "GOOGLE_GEMINI_BASE_URL",
            "GEMINI_API_KEY",
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            "x-goog-api-key",
            "key",
        ),
        ("azure:m", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "/openai/v1/chat/completions", "api-key", "key"),
    ];
    for (model, address, key, path, header, value) in cases {
        let mut home = Home::new();
        home.variables = vec![(address, home.server.url.clone()), (key, "key".into())];
        home.cli(&["run", "-m", model, "hi"]).ok();
        assert_eq!((&*home.server.last().path, &*home.server.last().headers[header]), (path, value));
    }
}

#[test]
fn a_failure_names_its_cause_and_keeps_the_prompt() {
    let home = Home::answering(|request| match request.model() {
        "missing" => Response::error(404, "no such model"),
        "stalled" => Response { steps: vec![Step::Hold], ..Response::stream([]) },
        "page" => Response::stream(["<html>Welcome</html>".into()]),
        "rubbish" => Response::stream(["data: {]\n\n".into()]),
        "binary" => Response { steps: vec![Step::Send(b"data: \xff\xfe\0\n\n".into())], ..Response::stream([]) },
        "endless" => Response { steps: vec![Step::Forever(vec![b'x'; 1 << 16])], ..Response::stream([]) },
        _ => Response::error(401, "bad key"),
    });
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    home.configure(&format!(
        "[limits]\nsilence_seconds = 1\nretries = 0\n[providers.dead]\nbase_url = 'http://{closed}'"
    ));
    let cases = [
        ("anthropic:m", "set ANTHROPIC_API_KEY"),
        ("dead:m", "check that the server is running"),
        ("chat:missing", "check the model's name"),
        ("chat:stalled", "stalled"),
        ("chat:page", "not an event stream"),
        ("chat:rubbish", "cannot be read"),
        ("chat:binary", "cannot be read"),
        ("chat:endless", "over the limit"),
        ("chat:locked", "api_key_env"),
    ];
    for (model, cause) in cases {
        home.cli(&["run", "-m", model, "keep me"]).fails(cause);
        assert_has(&home.resume("/history").ok(), "keep me [unanswered]");
    }
}

#[test]
fn a_reply_that_never_stops_is_cut_off_at_the_limit() {
    let home = Home::answering(|request| Response {
        steps: vec![Step::Forever(Reply::text(&"word ".repeat(10_000)).events(request).remove(0).into())],
        ..Response::stream([])
    });
    home.cli(&["run", "go"]).fails("over the limit of 16 MiB").fails("partial reply is kept");
}

#[test]
fn a_stream_that_breaks_is_cut_off_and_never_said_twice() {
    for model in MODELS {
        for resets in [false, true] {
            let home = Home::answering(move |request| {
                let mut response = parrot(request);
                if request.number == 0 {
                    response.steps.pop();
                    response.steps.extend(resets.then_some(Step::Reset));
                }
                response
            });
            assert_eq!(home.run(&["-m", model], "a").fails("cut off").out, "re: a\n");
            assert_has(
                &home.resume("/history\n/retry\n/history").ok(),
                "re: a [cut off]\nre: a\n1  user       a\n2  assistant  re: a\n",
            );
        }
    }
}

#[test]
fn passing_failures_are_retried_on_one_connection_and_others_are_not() {
    let home = Home::answering(|request| match request.number {
        0 => Response::error(429, "slow down").header("retry-after-ms", "20"),
        1 => Response::error(529, "overloaded"),
        4 => Response::error(500, "broken for good").header("x-should-retry", "false"),
        5 => Response::json(429, &json!({"error": {"message": "pay up", "code": "insufficient_quota"}})),
        _ => parrot(request),
    });
    let ran = home.script("a\nb");
    assert_has(&ran.err, "retrying in");
    assert_eq!(ran.ok(), "re: a\nre: b\n");
    assert!(home.server.requests().iter().all(|request| request.connection == 0));
    home.script("c").fails("broken for good");
    home.script("d").fails("pay up");
    assert_eq!(home.server.requests().len(), 6);
}

#[test]
fn a_wait_can_be_cancelled_and_holds_after_a_restart() {
    let home = Home::answering(|_| Response::error(429, "slow down").header("retry-after", "100"));
    for _ in 0..2 {
        let mut rpc = home.rpc(&[]);
        let id = rpc.ask("send", json!({"text": "a"}));
        rpc.event("progress", "retrying in");
        rpc.call("cancel", json!({}));
        assert_eq!(rpc.response(id)["result"]["stop"], "interrupted");
    }
    assert_eq!(home.server.requests().len(), 1);
}

#[test]
fn a_key_reaches_no_file_no_error_and_no_other_host() {
    const KEY: &str = "sk-very-secret-0123456789";
    let other = Server::lenient(parrot);
    let elsewhere = other.url.clone();
    let mut home = Home::answering(move |request| match &*request.last() {
        "moved" => Response::error(307, "").header("location", &elsewhere),
        "echo" => Response::error(401, &format!("wrong key {}", request.headers["authorization"])),
        _ => parrot(request),
    });
    home.variables = vec![("OPENAI_BASE_URL", home.server.url.clone()), ("OPENAI_API_KEY", KEY.into())];
    home.write("notes.txt", format!("key: {KEY}"));
    assert_lacks(&home.cli(&["run", "-m", "openai:m", "echo"]).fails("OPENAI_API_KEY").err, KEY);
    home.cli(&["run", "-m", "openai:m", "moved"]).fails("redirect");
    home.run(&["-m", "openai:m"], "/attach notes.txt\nhi\n/export out.json").ok();
    assert!(other.requests().is_empty());
    assert_lacks(&(home.stored() + &home.read("out.json")), KEY);
}

#[test]
fn a_key_can_come_from_a_command() {
    let home = Home::new();
    home.configure(&format!(
        "[providers.lab]\nbase_url = '{}/v1'\napi_key_command = 'echo from-a-vault'",
        home.server.url
    ));
    home.cli(&["run", "-m", "lab:m", "hi"]).ok();
    assert_eq!(home.server.last().headers["authorization"], "Bearer from-a-vault");
}

#[test]
fn a_call_cut_by_the_length_limit_never_runs() {
    for model in MODELS {
        let home = Home::answering(|request| match request.number {
            0 => Response::of(
                &Reply { is_at_limit: true, ..Reply::call("write_file", json!({"path": "x", "content": "x"})) },
                request,
            ),
            _ => parrot(request),
        });
        assert_has(&home.run(&["-m", model, "--allow", "edit"], "/toolset load edit\ngo\nnext").err, "length limit");
        assert!(!home.file("x").exists() && home.server.requests().len() == 2);
    }
}

#[test]
fn a_runaway_stops_at_the_step_limit() {
    let steps = AtomicUsize::new(0);
    let home = Home::answering(move |request| {
        Response::of(&Reply::call("again", json!({"n": steps.fetch_add(1, Ordering::Relaxed)})), request)
    });
    home.configure("[limits]\nsteps = 5");
    home.script("go").fails("step limit of 5");
    assert_eq!(home.server.requests().len(), 5);
}

#[test]
fn an_empty_reply_is_not_sent_back() {
    assert_eq!(Home::new().sent("/model claude:a\nempty\nb"), ["empty", "b"]);
}

#[test]
fn the_shared_prefix_is_identical_across_push_pop_fork_and_resume() {
    for model in MODELS {
        let home = Home::configured("toolsets = ['shell', 'read']");
        home.run(
            &["-m", model],
            "/system S\nthink call nothing {}\n/push\nchild\n/pop\nparent\n/undo\n/fork\nforked\n/undo",
        )
        .ok();
        home.resume("resumed").ok();
        let prefixes: Vec<_> = home.server.requests()[2..]
            .iter()
            .map(|request| {
                request.body.replace(&request.last(), "").replace(r#","cache_control":{"type":"ephemeral"}"#, "")
            })
            .collect();
        assert_eq!(prefixes.len(), 4);
        prefixes.iter().for_each(|prefix| assert_eq!(*prefix, prefixes[0], "{model}"));
        assert_eq!(prefixes[0].contains("prompt_cache_key"), model == "responses:a");
    }
}

#[test]
fn anthropic_marks_the_push_points_and_the_tail() {
    let home = Home::new();
    home.run(&["-m", "claude:a"], "a\n/push\nb\n/push\nc\n/push\nd\n/push\ne\nf").ok();
    let request = home.server.last();
    let marked = request
        .messages()
        .iter()
        .map(|message| &message["content"][0])
        .filter(|block| block["cache_control"].is_object());
    assert_eq!(
        marked.map(|block| block["text"].as_str().unwrap()).collect::<Vec<_>>(),
        ["re: a", "re: c", "re: d", "f"]
    );
}

#[test]
fn debug_prompt_rebuilds_every_past_step_exactly() {
    let home = Home::new();
    home.write("AGENTS.md", "Private instructions.");
    home.script("think a\n/push model=claude:a\nthink call nothing {}\n/pop retain=summary\n/edit 1 changed\n/model gem:a\nb\n/model responses:a\nc").ok();
    home.write("AGENTS.md", "Changed since.");
    for request in home.server.requests() {
        let step = (request.number + 1).to_string();
        assert_eq!(home.cli(&["debug", "prompt", "--step", &step, "--show-sensitive"]).ok().trim_end(), request.body);
        assert_lacks(&home.cli(&["debug", "prompt", "--step", &step]).ok(), "Private");
    }
    std::fs::write(&home.journals()[0], home.journal().replace("changed", "forged!")).unwrap();
    home.cli(&["debug", "prompt"]).fails("digest");
}

#[test]
fn random_histories_suit_every_api() {
    for seed in 0..12 {
        let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(seed));
        let line = |step| match random.u8(..16) {
            0 | 1 => {
                format!("/model {}", random.choice(MODELS).unwrap().replace(":a", random.choice([":a", ":b"]).unwrap()))
            }
            2 | 3 => format!("/push model={}", random.choice(MODELS).unwrap()),
            4 | 5 => format!(
                "/pop retain={} replace={}",
                random.choice(["last_full", "last_outline", "session", "session_outline", "summary"]).unwrap(),
                random.u8(..5) == 0
            ),
            6 => format!("/delete {}", random.u8(1..8)),
            7 => format!("/edit {} edited {step}", random.u8(1..8)),
            8 => format!("/tree {}", random.u8(1..8)),
            9 => random
                .choice(["/compact", "/undo", "/retry", "/toolset load plan", "/system changed", "empty", "fail"])
                .unwrap()
                .into(),
            10..=12 => "think call one {} ;; two {\"a\": 1} ;; bad.name not json".into(),
            _ => format!("think {step}"),
        };
        // `run` fails on any complaint of the strict server.
        home.run(&["--keep-going"], (0..80).map(line).collect::<Vec<String>>().join("\n"));
        assert!(home.server.requests().len() > 20, "seed {seed}");
        home.server.assert_refused_nothing();
    }
}

#[test]
fn the_strict_server_does_refuse() {
    let server = Server::lenient(|_| Response::stream([]));
    let user = |content| json!({"role": "user", "content": content});
    let assistant = |block| json!({"role": "assistant", "content": [block]});
    let cases = [
        (json!([user(json!("a")), user(json!("b"))]), "alternate"),
        (
            json!([user(json!("a")), assistant(json!({"type": "tool_use", "id": "x"})), user(json!("b"))]),
            "results must come first",
        ),
        (
            json!([user(json!("a")), assistant(json!({"type": "thinking", "signature": "x"})), user(json!("b"))]),
            "bound",
        ),
    ];
    for (messages, rule) in cases {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .post(format!("{}/v1/messages", server.url))
            .body(json!({"max_tokens": 1, "messages": messages}).to_string());
        digress::engine::runtime().unwrap().block_on(async { request.send().await }).unwrap();
        assert_has(&strict::check(&server.last()).unwrap_err().to_string(), rule);
    }
}

#[test]
fn a_long_request_follows_a_redirect_within_its_host() {
    let home = Home::answering(|request| match &*request.path {
        "/moved" => Response::of(&Reply::text("here"), request),
        "/between" => Response::error(307, "").header("location", "/moved"),
        _ => Response::error(307, "").header("location", "/between"),
    });
    let prompts = ["é\"".repeat(40_000), "b".repeat(70_000)];
    assert_eq!(home.sent(&prompts.join("\n")), [&prompts[0], "here", &prompts[1]]);
}
