//! No refusal leaves a session stuck: digress asks in another way, or names the message and the way past it.

use serde_json::json;

use crate::fitting::offer_tools;
use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\nrest";

/// It refuses with `words` each request whose body holds `mark`.
fn refusing(mark: &'static str, status: u16, words: &'static str) -> Home {
    let answer = move |request: &Request| {
        let is_refused = request.model() != "other" && request.body.contains(mark);
        if is_refused { Response::error(status, words) } else { parrot(request) }
    };
    Home::with(Server::lenient(answer))
}

#[test]
fn a_refusal_that_names_its_cause_is_mended_once() {
    let cases = [
        ("stream_options", 400, "Unrecognized request argument supplied: stream_options", ""),
        ("stream_options", 422, "body.stream_options: Extra inputs are not permitted", ""),
        ("\"max_tokens", 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", ""),
        (
            "50000",
            400,
            "max_tokens is too large: 50000. This model supports at most 4096 completion tokens",
            "at most 4096",
        ),
        (
            "temperature",
            400,
            "Unsupported value: 'temperature' does not support 0.5 with this model",
            "without a temperature",
        ),
        ("reasoning_effort", 400, "\"small\" does not support thinking", "without a thinking level"),
        ("\"tools\"", 400, "library/small:latest does not support tools", "without tools"),
        ("\"tools\"", 500, "tools param requires --jinja flag", "without tools"),
        ("image_url", 500, "image input is not supported - hint: provide the mmproj", "without images"),
        ("\"role\":\"system\"", 400, "System role not supported", ""),
        ("\"content\":null", 400, "Invalid value for 'content': expected a string, got null.", ""),
    ];
    for (mark, status, words, notice) in cases {
        let home = refusing(mark, status, words);
        home.configure(
            "toolsets = ['read']\n[models.'chat:a']\ntemperature = 0.5\nmax_output = 50000\nreasoning = 'low'",
        );
        home.write("a.png", PNG);
        let ran = home.script("/system Be brief.\n/attach a.png\ncall nothing {}\nb");
        assert_has(&ran.err, notice);
        assert_eq!(ran.err.contains("Asking"), !notice.is_empty(), "{words}: {}", ran.err);
        assert_eq!(ran.ok().lines().last(), Some("re: b"), "{words}");
        assert_eq!(home.server.requests().iter().filter(|request| request.body.contains(mark)).count(), 1, "{words}");
        assert_has(&home.server.last().body, "Be brief.");
    }
}

#[test]
fn a_server_under_another_name_teaches_its_rules_for_a_history() {
    let home = Home::with(Server::lenient(|request| {
        let messages = request.messages();
        if messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user") {
            Response::error(400, "Unexpected role 'user' after role 'tool'")
        } else if request.body.contains("too_long_an_id") {
            Response::error(400, "Tool call id was too_long_an_id but must be a-z, A-Z, 0-9, with a length of 9.")
        } else if messages
            .iter()
            .any(|message| message["tool_calls"].is_array() && message["reasoning_content"].is_null())
        {
            Response::error(400, "Missing `reasoning_content` field in the assistant message at message index 1")
        } else {
            let events = parrots_reply(request).events(request);
            Response::stream(events.iter().map(|event| event.replace("functions.nothing:0", "too_long_an_id")))
        }
    }));
    home.configure("[limits]\nsteps = 1");
    home.script("call nothing {}").fails("step limit");
    assert_has(&home.resume("next").ok(), "re: next");
}

#[test]
fn one_refused_tool_leaves_the_others() {
    for words in [
        "Invalid schema for function 's__bad': 'x' is not valid",
        "tools.0.custom.input_schema: JSON schema is invalid",
    ] {
        let home = refusing("s__bad", 400, words);
        let tools = ["bad", "good"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
        home.configure(&offer_tools(&home, "s", json!(tools)));
        let ran = home.script("a\nb");
        assert_has(&ran.err, "without the tool s__bad");
        assert_eq!(
            (home.server.last().tools(), home.server.requests().len()),
            (vec!["s__good".into(), "recall".into()], 3)
        );
    }
}

#[test]
fn a_remedy_that_did_not_help_is_not_kept() {
    let home = refusing("poison", 400, "invalid request; check the temperature and the rest");
    home.configure("[models.'chat:a']\ntemperature = 0.5");
    home.run(&["--keep-going"], "poison\n/delete 1\nb");
    assert_eq!(home.server.last().json()["temperature"], 0.5);
}

#[test]
fn a_refused_message_is_named_with_the_command_that_gets_past_it() {
    let cases = [
        ("claude:a", "messages.2.content.0: this cannot be processed"),
        ("chat:a", "Invalid 'messages[3].content': string too long"),
        ("responses:a", "Invalid 'input[3].content'"),
        ("gem:a", "* GenerateContentRequest.contents[2].parts: is not valid"),
    ];
    for (model, words) in cases {
        let home = refusing("\"poison\"", 400, words);
        let lines = format!("/system S\na\npoison\nc\n/model {model}\nd");
        home.run(&["-m", "chat:other"], lines).fails("refuses message 3, “poison”. /delete 3");
        assert_eq!(home.resume("/delete 3\ne").ok().lines().last(), Some("re: e"), "{model}");
    }
}

#[test]
fn a_refusal_without_a_place_points_to_the_image_or_to_what_was_never_accepted() {
    let home = refusing("image_url", 400, "Could not process image");
    home.write("a.png", PNG);
    home.run(&["-m", "chat:other"], "a\n/attach a.png\nb\nc\n/model chat:a\nd").fails("refuses message 3");
    let home = refusing("poison", 400, "content is against the rules");
    let ran = home.run(&["--keep-going"], "a\npoison\nc");
    assert_eq!(ran.err.matches("/delete 3 takes it out").count(), 2, "{}", ran.err);
}

#[test]
fn a_lesson_goes_no_further_than_the_refusal() {
    let home = refusing(
        "\"role\":\"system\"",
        400,
        "Invalid request to k2-thinking: System role not supported; temperature 1",
    );
    home.configure("[models.'chat:k2-thinking']\ntemperature = 0.5");
    home.run(&["-m", "chat:k2-thinking"], "/system S\n/think high\na\nb").ok();
    assert!(home.server.requests().iter().all(|request| request.think_level() == "high"));
    assert_eq!(home.server.last().json()["temperature"], 0.5);

    let home = refusing("\"max\"", 400, "invalid reasoning_effort");
    let ran = home.script("/think max\na\n/think low\nb");
    assert_eq!((ran.err.contains("· think max"), &*home.server.last().think_level()), (false, "low"));
}

#[test]
fn an_output_limit_that_fills_the_window_is_lowered() {
    let words =
        "'max_tokens' is too large: 8192. This model's maximum context length is 8192 tokens and your request has 9";
    let home = refusing(":8192", 400, words);
    home.configure("[models.'chat:a']\nmax_output = 8192");
    assert_has(&home.script("hi").err, "Asking for at most 2048 tokens");
    assert_eq!(home.server.last().json()["max_tokens"], 2048);
}

#[test]
fn no_innocent_message_is_blamed() {
    refusing("poison", 400, "messages[0]: not allowed").script("/system poison\na").fails("/system changes it");
    assert_lacks(&refusing("a", 400, "Your credit balance is too low").script("a").fails("/retry").err, "/delete");
    let home = refusing("poison", 400, "Content Exists Risk");
    home.run(&["-m", "chat:other"], "poison\n/model chat:a\nb").fails("may refuse an earlier message");
}
