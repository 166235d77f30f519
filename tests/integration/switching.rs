//! Exports of ChatGPT, Gemini CLI, opencode, aichat and llm. The last two fixtures were written by those programs.

use std::io::{Cursor, Write};

use digress::internals::store::import::{self, Imported, Options};
use serde_json::{Value, json};

use crate::support::*;

pub const EXPORTS: [&str; 5] = ["chatgpt.json", "gemini-cli.jsonl", "opencode.json", "aichat.yaml", "llm.json"];

pub fn export(name: &str) -> String {
    std::fs::read_to_string(source("tests/fixtures/exports").join(name)).unwrap()
}

fn home_with_exports() -> Home {
    let home = Home::new();
    EXPORTS.iter().for_each(|name| home.write(name, export(name)));
    home
}

fn first_in(bytes: impl AsRef<[u8]>) -> Imported {
    import::parse(bytes.as_ref(), Options { conversation: Some("1".into()), salvage: false }).unwrap()
}

struct Expected {
    arguments: &'static str,
    system: &'static str,
    /// The start of each.
    said: &'static [&'static str],
    results: &'static [&'static str],
    left_out: &'static str,
}

#[test]
fn each_kind_loads_counts_what_it_leaves_out_and_goes_on_with_any_model() {
    let cases = [
        Expected {
            arguments: "chatgpt.json conversation=1",
            system: "Be brief.",
            said: &["When is high tide?", "At 14:05, señor 🌊 ([Harbour](https://example.org))"],
            results: &["Harbour times\nHigh 14:05"],
            left_out: "linked image ×1, uploaded file ×1.",
        },
        Expected {
            arguments: "gemini-cli.jsonl",
            system: "",
            said: &["When is high tide?", "At 14:05, señor 🌊", "/usr/bin/tide is missing", "Install it."],
            results: &["14:05"],
            left_out: "command without a reply ×1, info record ×1, injected note ×1, rewound message ×2.",
        },
        Expected {
            arguments: "opencode.json",
            system: "",
            said: &["The earlier part", "When is high tide?", "At 14:05, señor 🌊"],
            results: &["14:05", "cloudy"],
            left_out: "novel part ×1, text kept out of the context ×1, undone message ×1.",
        },
        Expected {
            arguments: "aichat.yaml",
            system: "Be brief.",
            said: &[
                "The earlier part",
                "What time is it?",
                "Looking.",
                "It is noon.",
                "And this?",
                "re: And",
                "yes",
                "re: yes",
            ],
            results: &[r#"{"output":"12:00\n"}"#],
            left_out: "",
        },
        Expected {
            arguments: "llm.json conversation=alpha",
            system: "Be brief.",
            said: &[
                "alpha beta\n\nfirst",
                "re: first",
                "What time is it?",
                "Looking.",
                "It is noon.",
                "And this?",
                "re: And",
            ],
            results: &["12:00"],
            left_out: "attachment that the log only names ×1.",
        },
    ];
    for Expected { arguments, system, said, results, left_out } in cases {
        let home = home_with_exports();
        for model in MODELS {
            let out = home.run(&["-m", model], format!("/session load {arguments}\nnext")).ok();
            assert_eq!(out.lines().find_map(|line| line.strip_prefix("Left out: ")).unwrap_or_default(), left_out);
        }
        home.server.assert_refused_nothing();
        let request = home.server.last();
        let sent = request.said();
        assert_eq!(sent.len(), said.len() + 1, "{arguments}: {sent:?}");
        sent.iter().zip(said).for_each(|(sent, start)| assert!(sent.starts_with(start), "{arguments}: {sent}"));
        assert_eq!(
            (&*request.system(), request.results()),
            (system, results.iter().map(|text| text.to_string()).collect())
        );
        assert_eq!(request.has_image(), arguments == "aichat.yaml");
    }
}

#[test]
fn what_a_summary_stands_for_stays_in_the_history() {
    let home = home_with_exports();
    assert_has(&home.script("/session load aichat.yaml\n/history").ok(), "Plan the trip");
    assert_has(&home.script("/session load opencode.json\n/history").ok(), "Hello");
}

#[test]
fn chatgpts_other_branches_are_in_the_tree_and_can_be_taken_up() {
    let home = home_with_exports();
    let out = home.script("/session load chatgpt.json conversation=1\n/tree\n/session info").ok();
    for wanted in ["Loaded 4 messages", "3 more messages on other branches", "A regenerated answer", "Tide tables"] {
        assert_has(&out, wanted);
    }
    let row = out.lines().find(|row| row.contains("At 08:00.")).unwrap();
    let number = row.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap();
    home.resume(&format!("/tree m{number}\nnext")).ok();
    assert_eq!(home.server.last().said(), ["When is low tide?", "At 08:00.", "next"]);
}

#[test]
fn a_broken_tree_loses_nothing_unseen() {
    let mut conversations: Value = serde_json::from_str(&export("chatgpt.json")).unwrap();
    conversations[0]["mapping"]["edited"]["parent"] = "low".into();
    conversations[0]["mapping"]["other"]["parent"] = "never written".into();
    conversations[0]["current_node"] = Value::Null;
    let file = first_in(conversations.to_string());
    assert_eq!((file.snapshot.messages().len(), file.left_out["message whose parents form a cycle"]), (5, 2));
}

#[test]
fn from_many_the_user_chooses_by_number_or_title() {
    let home = home_with_exports();
    let listed = home.script("/session load chatgpt.json\nnever sent").fails("it holds 3 conversations").err;
    assert!(listed.find("Tide pools") < listed.find("Tide tables"), "{listed}");
    assert_lacks(&home.script("/session load chatgpt.json conversation=tide").fails("2 conversations").err, "New chat");
    home.script("/session load chatgpt.json conversation=moon").fails("no conversation in it has `moon`");
    home.script("/session load chatgpt.json conversation=4").fails("the file holds 3");
    assert!(home.server.requests().is_empty());
    for choice in ["2", "'POOLS tide'"] {
        assert_eq!(home.sent(&format!("/session load chatgpt.json conversation={choice}\nb"))[1], "Anemones.");
    }
}

pub fn zipped(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn all_go_into_the_library_once_however_the_file_comes() {
    let home = home_with_exports();
    let out = home.script("my own\n/session load chatgpt.json conversation=all").ok();
    assert_has(&out, "Added 2 conversations (chatgpt)");
    assert_has(&out, "conversation without messages ×1");
    let stored = home.cli(&["session", "list", "--json"]).json();
    assert_eq!(
        Vec::from_iter(list(&stored).iter().map(|row| text(&row["title"]))),
        ["my own", "Tide pools", "Tide tables"]
    );
    assert_eq!(home.names(&["search", "regenerated"]), ["tide-tables"]);
    home.run(&["--session", "Tide pools"], "And crabs?").ok();
    assert_eq!(home.server.last().said(), ["What lives in a pool?", "Anemones.", "And crabs?"]);

    let conversations: Value = serde_json::from_str(&export("chatgpt.json")).unwrap();
    let [first, second] = [0, 1].map(|index| json!([conversations[index]]).to_string());
    let archive =
        zipped(&[("user.json", "{}"), ("conversations-001.json", &second), ("conversations-000.json", &first)]);
    let before: Vec<_> = home.journals().iter().map(|path| std::fs::read(path).unwrap()).collect();
    for variant in as_people_save(&format!("{conversations:#}")).into_iter().chain([archive]) {
        home.write("again", variant);
        assert_has(&home.script("/session load again conversation=all").ok(), "Nothing is new: the library has 2");
    }
    assert_eq!(before, Vec::from_iter(home.journals().iter().map(|path| std::fs::read(path).unwrap())));
    assert_has(&home.script("/session load llm.json conversation=ALL").ok(), "Added 2 conversations (llm)");
}

#[test]
fn an_import_that_fails_adds_nothing() {
    let home = home_with_exports();
    let mut conversations: Value = serde_json::from_str(&export("chatgpt.json")).unwrap();
    conversations[1]["mapping"] = 7.into();
    home.write("broken.json", conversations.to_string());
    home.write("photos.zip", zipped(&[("a.txt", "a")]));
    home.script("/session load broken.json conversation=all").fails("conversation 2").fails("salvage=yes");
    home.script("/session load photos.zip conversation=all").fails("without the conversations.json");
    home.run(&["--no-save"], "/session load chatgpt.json conversation=all").fails("--no-save");
    assert_lacks(&home.stored(), "high tide");
    assert_has(&home.script("/session load broken.json conversation=all salvage=yes").ok(), "broken conversation ×1");
    assert_eq!(home.journals().len(), 1);
}

#[test]
fn an_import_shows_its_progress() {
    let home = home_with_exports();
    let mut rpc = home.rpc(&[]);
    let id = rpc.ask("command", json!({"line": "/session load chatgpt.json conversation=all"}));
    rpc.event("progress", "importing, 33%");
    assert_has(&rpc.response(id).to_string(), "Added 2");
}

#[test]
fn an_export_as_windows_and_editors_save_it_loads_like_a_clean_one() {
    for name in EXPORTS {
        let text = export(name);
        let clean = first_in(&text);
        let edited = [text.trim_end().into(), format!("\n\n{text}\n\n")].map(String::into_bytes);
        for variant in as_people_save(&text).into_iter().chain(edited) {
            let file = first_in(variant);
            assert_eq!((&file.snapshot, &file.left_out), (&clean.snapshot, &clean.left_out), "{name}");
        }
    }
    let with_status = format!("Exporting session: ses_1{}", export("opencode.json"));
    assert_eq!(first_in(with_status).snapshot, first_in(export("opencode.json")).snapshot);
}

#[test]
fn a_download_that_broke_off_gives_its_whole_conversations() {
    let (home, whole) = (Home::new(), export("chatgpt.json"));
    home.write("cut.json", &whole[..whole.len() - 50]);
    home.script("/session load cut.json conversation=all").fails("salvage=yes");
    let out = home.script("/session load cut.json conversation=all salvage=yes").ok();
    ["Added 2", "broken end of the file"].iter().for_each(|wanted| assert_has(&out, wanted));
}

#[test]
fn a_title_that_the_user_chose_stays() {
    assert_has(&home_with_exports().script("/title Mine\n/load opencode.json\n/session info").ok(), "  Mine");
}

#[test]
fn yaml_aliases_cannot_fill_the_memory() {
    let yaml = format!("model: &a {}\nmessages:\n{}", "x".repeat(1000), "- *a\n".repeat(50));
    assert_has(&format!("{:#}", import::parse(yaml.as_bytes(), Options::default()).unwrap_err()), "aliases");
}

#[test]
fn gemini_results_without_ids_go_to_their_calls_in_order() {
    let result = |text| json!({"functionResponse": {"name": "f", "response": {"output": text}}});
    let messages = json!([
        {"type": "gemini", "content": vec![json!({"functionCall": {"name": "f"}}); 2]},
        {"type": "user", "content": [result("one"), result("two")]},
    ]);
    let file = first_in(json!({"sessionId": "s", "projectHash": "h", "messages": messages}).to_string());
    let results = file.snapshot.messages().flat_map(|message| message.results()).map(|result| result.text.get());
    assert_eq!(Vec::from_iter(results), ["one", "two"]);
}

#[test]
fn chatgpts_entities_uploads_and_look_alike_conversations_are_kept() {
    let mut conversations: Value = serde_json::from_str(&export("chatgpt.json")).unwrap();
    let mut first = conversations[1].take();
    first["mapping"]["q"]["message"]["content"]["parts"] = json!([{"content_type": "image_asset_pointer"}]);
    let reply = "In \u{e200}entity\u{e202}[\"city\",\"Paris\",0]\u{e201}.\u{e200}cite\u{e202}turn0\u{e201}";
    first["mapping"]["r"]["message"]["content"]["parts"] = json!([reply]);
    let mut second = first.clone();
    (second["id"], second["title"]) = ("another".into(), "2024".into());
    let home = Home::new();
    home.write("export/conversations.json", json!([first, second]).to_string());
    assert_eq!(home.sent("/load export conversation=2024\nb"), ["[an upload that was not imported]", "In Paris.", "b"]);
    let out = home.script("/load export conversation=all").ok();
    ["Added 2", "citation or widget ×2"].iter().for_each(|wanted| assert_has(&out, wanted));
}
