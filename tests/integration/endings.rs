//! A reply is whole only if the server said so, and reasoning in tags is no part of the answer.

use digress::internals::session::Api as Wire;
use serde_json::{Value, json};

use crate::streams::decode;
use crate::support::*;

const DONE: &str = "data: [DONE]\n\n";

fn data(value: Value) -> String {
    format!("data: {value}\n\n")
}

fn chat_text(text: &str) -> String {
    data(json!({"choices": [{"delta": {"content": text}}]}))
}

fn chat_end(word: &str) -> String {
    data(json!({"choices": [{"delta": {}, "finish_reason": word}]}))
}

fn anthropic_end(word: &str) -> String {
    data(json!({"type": "message_delta", "delta": {"stop_reason": word}})) + &data(json!({"type": "message_stop"}))
}

fn responses_end(kind: &str, response: Value) -> String {
    data(json!({"type": format!("response.{kind}"), "response": response}))
}

/// `reply` with `ending` in place of its own.
fn ended(reply: &Reply, request: &Request, ending: &str) -> Response {
    let mut events = reply.events(request);
    events.pop();
    events.push(ending.into());
    Response::stream(events)
}

/// A model, how its stream ends, and the words that the user must see.
fn bad_endings() -> Vec<(&'static str, String, &'static str)> {
    let error = json!({"object": "error", "message": "engine died", "code": 400});
    let choice = |choice: Value| data(json!({"choices": [choice]})) + DONE;
    let gemini = |candidate: Value| data(json!({"candidates": [candidate]}));
    let mut endings = vec![
        ("chat:a", chat_end("abort") + DONE, "abort"),
        ("chat:a", chat_end("novel_word") + DONE, "novel_word"),
        ("chat:a", chat_end("abort") + &chat_end("stop") + DONE, "abort"),
        ("chat:a", chat_end("stop") + &data(error.clone()) + DONE, "engine died"),
        ("chat:a", chat_end("stop") + &chat_text(" and"), "no end marker"),
        ("chat:a", choice(json!({"finish_reason": "stop", "error": error})), "engine died"),
        ("chat:a", choice(json!({"finish_reason": "stop", "native_finish_reason": "abort"})), "abort"),
        ("chat:a", choice(json!({"delta": {}, "native_finish_reason": "abort"})), "abort"),
        ("chat:a", choice(json!({"delta": {}, "stop_reason": "abort"})), "abort"),
        (
            "chat:a",
            data(json!({"object": "error", "message": "engine died", "choices": [{"delta": {}}]})) + DONE,
            "engine died",
        ),
        ("chat:a", data(json!({"code": 500, "msg": "engine died"})) + DONE, "engine died"),
        ("claude:a", anthropic_end("pause_turn"), "pause_turn"),
        ("claude:a", data(json!({"type": "message_stop"})), "no stop reason"),
        ("gem:a", gemini(json!({"finishReason": "CONTINUATION"})), "CONTINUATION"),
        ("gem:a", gemini(json!({"finishReason": "MALFORMED_RESPONSE", "finishMessage": "no good"})), "no good"),
        ("responses:a", responses_end("completed", json!({"status": "cancelled"})), "cancelled"),
        ("responses:a", responses_end("cancelled", json!({})), "cancelled"),
        ("responses:a", responses_end("done", json!({"status": "in_progress"})), "in_progress"),
        ("responses:a", responses_end("incomplete", json!({"incomplete_details": {"reason": "steered"}})), "steered"),
        ("responses:a", responses_end("failed", json!({})), "gave no reason"),
    ];
    let shapes = [
        data(error.clone()),
        data(json!({"error": "engine died", "error_type": "generation"})),
        data(json!({"detail": "engine died"})),
        format!("error: {error}\n\n"),
        format!("{:#}\n", json!({"error": error})),
        "event: error\ndata: engine died\n\n".into(),
    ];
    for model in MODELS {
        let marker = if model == "chat:a" { DONE } else { "" };
        endings.extend(shapes.iter().map(|shape| (model, format!("{shape}{marker}"), "engine died")));
    }
    endings
}

#[test]
fn an_unknown_ending_or_an_error_cuts_the_reply_off_and_runs_no_call() {
    for (model, ending, words) in bad_endings() {
        let reply =
            Reply { deltas: vec!["half".into()], ..Reply::call("write_file", json!({"path": "x", "content": ""})) };
        let home = Home::answering(move |request| ended(&reply, request, &ending));
        home.configure("toolsets = ['edit']");
        let ran = home.cli(&["run", "-m", model, "--allow", "edit", "go"]).fails(words).fails("marked as cut off");
        assert!(ran.out.starts_with("half") && !home.file("x").exists(), "{model}: {words}");
        assert_has(&home.journal(), r#""stop":"cut_off""#);
    }
}

#[test]
fn the_endings_of_other_servers_are_known() {
    let cases = [
        ("eos", "end"),
        ("eos_token", "end"),
        ("stop_sequence", "end"),
        ("STOP", "end"),
        ("null", "end"),
        ("model_length", "length"),
        ("sensitive", "filtered"),
    ];
    let home = Home::answering(|request| Response::stream([chat_text("a"), chat_end(&request.last()), DONE.into()]));
    for (word, stop) in cases {
        assert_eq!(home.cli(&["run", "--json", word]).json()["stop"], stop, "{word}");
    }
}

#[test]
fn a_reply_in_one_piece_is_read_once() {
    let whole = data(json!({"choices": [{"message": {"content": "all"}, "finish_reason": "stop"}]})) + DONE;
    for stream in [whole.clone(), chat_text("all") + &whole] {
        let home = Home::answering(move |_| Response::stream([stream.clone()]));
        assert_eq!(home.cli(&["run", "go"]).ok(), "all\n");
    }
}

#[test]
fn a_reply_that_is_not_whole_is_no_example_for_fine_tuning() {
    let home = Home::answering(|request| {
        Response::stream([chat_text(&request.last()), chat_end(&request.last()), DONE.into()])
    });
    home.run(&["--keep-going"], "stop\nlength\n/export out.jsonl");
    let example: Value = serde_json::from_str(&home.read("out.jsonl")).unwrap();
    let weights: Vec<&Value> =
        example["messages"].as_array().unwrap().iter().map(|message| &message["weight"]).collect();
    assert_eq!(json!(weights), json!([null, null, null, 0]));
}

#[test]
fn an_end_marker_alone_does_not_finish_half_a_call() {
    let call = json!({"index": 0, "id": "1", "function": {"name": "grep", "arguments": "{\"pat"}});
    let stream = data(json!({"choices": [{"delta": {"tool_calls": [call]}}]})) + DONE;
    assert_has(&text(&decode(Wire::OpenaiChat, stream.as_bytes(), || 1)["error"]), "no stop reason");
}

#[test]
fn a_reply_that_is_not_whole_is_never_a_summary_or_a_title() {
    let endings = [chat_end("abort"), chat_end("length"), data(json!({"object": "error", "message": "engine died"}))];
    for ending in endings {
        for config in ["", "[models.'chat:a']\ncontext = 4096"] {
            let ending = ending.clone() + DONE;
            let home = Home::answering(move |request| match request.last().contains("Write a ") {
                true => ended(&Reply::text("Half of it"), request, &ending),
                false => parrot(request),
            });
            home.configure(config);
            let ran = home.run(&["--keep-going"], "a\nb\n/compact\n/title\n/push\nc\n/pop retain=summary\nd");
            assert_eq!(ran.err.matches("error: line").count(), 3, "{}", ran.err);
            assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "c", "re: c", "d"]);
            assert_lacks(&home.stored(), "Half of it");
        }
    }
}

#[test]
fn a_small_model_that_runs_on_is_asked_for_a_shorter_summary() {
    let home = Home::answering(|request| match request.number {
        2 => Response::of(&Reply { is_at_limit: true, ..Reply::text("Half of it") }, request),
        _ => parrot(request),
    });
    home.configure("[models.'chat:a']\ncontext = 4000");
    assert_has(&home.sent("a\nb\n/compact\nc")[0], "summary 3");
    let requests = home.server.requests();
    assert_has(&requests[3].last(), "at most 100 words");
    assert_eq!([&requests[2].json()["max_tokens"], &requests[3].json()["max_tokens"]], [500, 1000]);
}

#[test]
fn a_small_model_that_never_ends_a_summary_does_not_stop_the_chat() {
    let home = Home::answering(|request| match request.last().contains("Write a summary") {
        true => Response::of(&Reply { is_at_limit: true, ..Reply::text("Half of it") }, request),
        false => Response::of(&Reply::text("noted"), request),
    });
    home.configure("[models.'chat:a']\ncontext = 2000");
    let ran = home.script(&format!("{}\n", "word ".repeat(400)).repeat(6));
    assert_has(&ran.err, "excerpts of the conversation stand in");
    assert_eq!(ran.ok(), "noted\n".repeat(6));
    assert_lacks(&home.server.last().body, "Half of it");
    home.script("a\nb\n/compact").fails("length limit");
}

#[test]
fn a_low_limit_for_replies_does_not_cut_a_summary() {
    let home = Home::configured("[models.'chat:a']\ncontext = 100000\nmax_output = 50");
    home.script("a\nb\n/compact\nc").ok();
    let limits: Vec<_> = home.server.requests().iter().map(|request| request.json()["max_tokens"].clone()).collect();
    assert_eq!(limits, [50, 50, 2000, 50]);
}

#[test]
fn reasoning_in_tags_is_set_apart_however_it_is_cut() {
    let cases = [
        ("<think>musing</think>four", "musing", "four"),
        ("\n <think>\na < b\n</think>\n\n    four", "a < b\n", "    four"),
        ("<think>\n\n</think>\n\nfour", "", "four"),
        ("<thinking>a </think></thinking> <thought>b</thought> four", "a </think>b", "four"),
        ("[THINK]musing[/THINK]four", "musing", "four"),
        ("◁think▷naïve◁/think▷four", "naïve", "four"),
        ("</think>\n\nfour", "", "four"),
        ("<think>a</think>Use <think>b</think>.", "a", "Use <think>b</think>."),
    ];
    let only_text =
        ["```\n<think>a</think>\n```", "`<think>` opens it", "a\n</think>\nb", " <thinker>", "<thin", "[T]", " "];
    for (content, reasoning, answer) in cases.into_iter().chain(only_text.map(|text| (text, "", text))) {
        let mut cuts: Vec<String> =
            content.char_indices().map(|(cut, _)| chat_text(&content[..cut]) + &chat_text(&content[cut..])).collect();
        cuts.push(content.chars().map(|c| chat_text(&c.to_string())).collect());
        for events in cuts {
            let decoded = decode(Wire::OpenaiChat, (events + &chat_end("stop")).as_bytes(), || usize::MAX);
            assert_eq!([&decoded["reasoning"], &decoded["text"]], [reasoning, answer], "{content}");
            assert_eq!(decoded["error"], Value::Null, "{content}");
        }
    }
}

#[test]
fn reasoning_in_tags_reaches_no_answer_title_summary_or_request() {
    for model in MODELS {
        let home = Home::answering(|request| Response::of(&Reply::in_pieces("<think>musing</think>four", 3), request));
        let ran = home.cli(&["run", "-m", model, "a"]);
        assert_has(&ran.err, "musing");
        assert_eq!(ran.ok(), "four\n");
        home.resume("b\n/title\n/compact\nc").ok();
        assert_has(&home.journal(), r#"{"reasoning":"musing"},{"text":"four"}"#);
        assert_has(&home.journal(), r#""title":"four""#);
        for request in home.server.requests() {
            assert_lacks(&request.body, "musing");
        }
    }
}

#[test]
fn a_block_that_never_closes_is_no_answer_unless_a_call_follows() {
    for model in MODELS {
        let home = Home::answering(|request| match &*request.last() {
            _ if request.ends_with_result() => parrot(request),
            "a" => Response::of(&Reply::text("<think>musing </thi"), request),
            "b" => Response::of(&Reply { deltas: vec!["<think>hm".into()], ..Reply::call("x", json!({})) }, request),
            _ => parrot(request),
        });
        assert_eq!(home.cli(&["run", "-m", model, "a"]).fails("inside its reasoning").out, "");
        assert_has(&home.journal(), r#"{"reasoning":"musing </thi"}"#);
        assert_eq!(home.cli(&["run", "-m", model, "b"]).ok(), "done\n");
    }
}

#[test]
fn a_title_leaves_out_what_precedes_a_lone_closing_tag() {
    for (written, title) in [("musing\n</think>\n\nFour", "Four"), ("The </think> tag", "The </think> tag")] {
        let home = Home::answering(move |request| Response::of(&Reply::text(written), request));
        home.script("a\n/title").ok();
        assert_has(&home.journal(), &format!(r#""title":"{title}""#));
    }
}

#[test]
#[cfg(feature = "local")]
#[ignore = "downloads the 135M model"]
fn excerpts_stand_in_when_the_real_model_runs_on() {
    let mut home = Home::new();
    // So small a window leaves a summary 32 tokens.
    let config = "[models.'local:smollm2-135m']\ncontext = 256\nmax_output = 8\ntemperature = 0";
    home.write_config(config);
    let models = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("models");
    std::fs::create_dir_all(&models).unwrap();
    std::os::unix::fs::symlink(models, home.data("models")).unwrap();
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "HF_ENDPOINT", "HTTPS_PROXY", "https_proxy"] {
        if let Ok(value) = std::env::var(name) {
            home.variables.push((name, value));
        }
    }
    let ports = "Ships sail to Lisbon, Porto, Cadiz, Genoa, Naples, Venice, Split, Athens, Izmir, Tunis and Oran.";
    let ran = home.script(&format!("{ports}\nSay noted.\n/compact a numbered list of all eleven ports\nGo on."));
    assert_has(&ran.err, "did not finish its summary");
    assert_has(&ran.err, "Excerpts, in place of a summary:\nuser: Ships sail to Lisbon");
    ran.ok();
}
