//! Other tools' transcripts.

use std::path::Path;

use digress::internals::session::{Message, Role};
use digress::internals::store::import::{self, Options};
use serde_json::Value;

use crate::support::*;

fn check(folder: &Path) {
    for (path, expected) in cases(folder, "jsonl") {
        let (file, name) = (import::read(&path, Options::default()).unwrap(), path.display());
        let spoken: Vec<_> = file.snapshot.messages().filter(|message| message.has_text()).collect();
        if let Some(visible) = expected["visible"].as_array() {
            let wanted: Vec<_> =
                visible.iter().map(|message| (text(&message["role"]), text(&message["text"]))).collect();
            assert_eq!(
                spoken.iter().map(|message| (message.role.name().into(), message.text().into())).collect::<Vec<_>>(),
                wanted,
                "{name}"
            );
        }
        for (role, key) in [(Role::User, "last_user_text"), (Role::Assistant, "last_assistant_text")] {
            let last = spoken.iter().rfind(|message| message.role == role).map(|message| message.text());
            assert!(expected[key].is_null() || last.as_deref() == expected[key].as_str(), "{name}: {key} is {last:?}");
        }
        assert!(
            expected["format"].is_null() || expected["format"] == file.format,
            "{name} is taken for {}",
            file.format
        );
        assert!(expected["conversations"].is_null() || expected["conversations"] == file.conversations, "{name}");
        for model in MODELS {
            let home = Home::new();
            home.run(&["-m", model], format!("/session load '{name}'\nnext")).ok();
            let request = home.server.last();
            assert_eq!(request.model(), "a");
            list(&expected["absent"]).iter().for_each(|absent| assert_lacks(&request.body, &text(absent)));
            list(&expected["tool_call_ids"])
                .iter()
                .for_each(|id| assert_eq!(request.body.matches(&id.to_string()).count(), 2, "{name}: {id}"));
        }
    }
}

#[test]
fn our_own_transcripts() {
    check(&source("tests/fixtures/transcripts"));
}

#[test]
#[ignore = "needs DIGRESS_TEST_CORPUS"]
fn recorded_transcripts() {
    check(&corpus("transcripts"));
}

fn messages(bytes: impl AsRef<[u8]>) -> Vec<Message> {
    import::parse(bytes.as_ref(), Options::default()).unwrap().snapshot.messages().cloned().collect()
}

#[test]
fn a_file_as_people_save_it_loads_like_a_clean_one() {
    for (path, _) in cases(&source("tests/fixtures/transcripts"), "jsonl") {
        let clean = std::fs::read_to_string(&path).unwrap();
        let values: Vec<Value> = clean.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants = [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            format!("\n{}", clean.replace('\n', "\n \n")),
            clean.trim_end().into(),
            serde_json::to_string_pretty(&values).unwrap(),
        ];
        variants
            .map(String::into_bytes)
            .into_iter()
            .chain([utf16])
            .for_each(|variant| assert_eq!(messages(variant), messages(&clean), "{}", path.display()));
    }
    assert_eq!(
        messages(r#"{"Role": "User", "content": "half \ud83d an emoji"}"#),
        [Message::user("half \u{fffd} an emoji")]
    );
}

#[test]
fn anything_else_gets_the_line_and_the_cause() {
    let good = r#"{"role": "user", "content": "a"}"#;
    let cases = [
        (format!("{good}\n\n{{\"role\": \"user\", \n{good}"), "line 3"),
        (
            format!("{good}\n{{\"role\": \"usr\", \"content\": \"b\"}}"),
            "line 2: unknown role `usr`; did you mean `user`",
        ),
        (
            format!("{good}\n{{\"role\": \"user\", \"content\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000)),
            "line 2: the JSON is nested deeper",
        ),
        (r#"{"name": "package"}"#.into(), "line 1: this is no transcript"),
        ("# Notes\nsome words".into(), "ChatGPT exports"),
        ("model: a\nmessages:\n- role: [user".into(), "not valid YAML"),
        (" \n".into(), "empty"),
    ];
    for (content, cause) in cases {
        assert_has(&format!("{:#}", import::parse(content.as_bytes(), Options::default()).unwrap_err()), cause);
    }
    let home = Home::new();
    std::fs::File::create(home.file("huge.jsonl")).unwrap().set_len(import::LARGEST_FILE + 1).unwrap();
    home.script("/session load huge.jsonl").fails("over the limit");
}

#[test]
fn a_file_of_several_conversations_says_how_to_choose() {
    let (home, path) = (Home::new(), source("tests/fixtures/transcripts/fine-tuning.jsonl"));
    assert_has(
        &home.script(&format!("/session load '{}'", path.display())).ok(),
        "conversation 1 of 2; conversation=N",
    );
    assert_eq!(
        home.sent(&format!("/session load '{}' conversation=2\nb", path.display())),
        ["And the wind?", "West.", "b"]
    );
}

#[test]
fn a_transcript_is_loaded_extended_found_forked_and_shared() {
    let (home, path) = (Home::new(), source("tests/fixtures/transcripts/claude-code.jsonl"));
    let out = home
        .script(&format!(
            "/session load '{}'\n/push model=gem:b\nIs the lagoon safe?\n/pop retain=last_outline\nthanks",
            path.display()
        ))
        .ok();
    assert_has(&out, "Left out: injected note ×1, sub-agent message ×1.");
    let id = text(&home.cli(&["session", "search", "lagoon", "--json"]).json()[0]["id"]);
    home.run(&["--session", &id], "/fork short at=3\n/export page.html").ok();
    assert_has(&home.read("page.html"), "<details");
    assert_lacks(&home.read("page.html"), "lagoon");
}

#[test]
fn two_records_on_one_line_are_both_read() {
    let clean = std::fs::read_to_string(source("tests/fixtures/transcripts/claude-code.jsonl")).unwrap();
    for place in clean.trim_end().match_indices('\n').map(|(place, _)| place) {
        assert_eq!(messages([&clean[..place], &clean[place + 1..]].concat()), messages(&clean));
    }
}
