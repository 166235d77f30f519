//! Every message of a file is loaded, or is counted and named as left out.

use digress::internals::store::import::{self, Imported, Options};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

fn file(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn load(records: &[Value]) -> Imported {
    import::parse(file(records).as_bytes(), Options::default()).unwrap()
}

#[track_caller]
fn assert_loads(records: &[Value], texts: &[&str], left_out: &str) {
    let loaded = load(records);
    assert_eq!(loaded.snapshot.messages().map(|message| message.transcript()).collect::<Vec<_>>(), texts);
    assert_eq!(digress::internals::counts(&loaded.left_out), left_out);
}

fn claude(role: &str, id: &str, parent: impl Into<Value>, content: impl Into<Value>) -> Value {
    json!({"type": role, "uuid": id, "parentUuid": parent.into(), "message": {"role": role, "content": content.into()}})
}

/// Lines that each name the one before.
fn claude_chain(messages: &[(&str, &str)]) -> Vec<Value> {
    let line = |(index, (role, text)): (usize, &(&str, &str))| {
        claude(role, &index.to_string(), index.checked_sub(1).map(|parent| parent.to_string()), *text)
    };
    messages.iter().enumerate().map(line).collect()
}

fn codex(kind: &str, payload: Value) -> Value {
    json!({"type": kind, "payload": payload})
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Plain,
    FineTuning,
    ShareGpt,
    Enkaidu,
    Pi,
    E,
    ClaudeCode,
    Codex,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Text,
    TextPart,
    ValuePart,
    Untyped,
    Empty,
    OnlyReasoning,
    UnknownPart,
    UnknownRole,
    UnknownRecord,
    StrayResult,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    Previous,
    NeverWritten,
    Omitted,
    RepeatedId,
    Fork,
    Null,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    is_user: bool,
    shape: Shape,
    link: Link,
}

fn marker(index: usize) -> String {
    format!("message {index}.")
}

fn message(index: usize, entry: Entry) -> Value {
    let text = marker(index);
    let role = if entry.is_user { "user" } else { "assistant" };
    match entry.shape {
        Shape::Text | Shape::Untyped => json!({"role": role, "content": text}),
        Shape::TextPart => json!({"role": role, "content": [{"type": "text", "text": text}]}),
        Shape::ValuePart => json!({"role": role, "content": [{"type": "text", "value": text}]}),
        Shape::Empty => json!({"role": role, "content": " "}),
        Shape::OnlyReasoning => json!({"role": "assistant", "content": [{"type": "thinking", "thinking": text}]}),
        Shape::UnknownPart => json!({"role": role, "content": [{"type": "hologram", "data": text}]}),
        Shape::UnknownRole => json!({"role": "critic", "content": text}),
        Shape::UnknownRecord => json!({"novelty": text}),
        Shape::StrayResult => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "none", "content": text}]})
        }
    }
}

/// The messages in records that have an id and a parent under these keys.
fn linked(entries: &[Entry], id_key: &str, parent_key: &str, kind: impl Fn(&Value) -> Value) -> Vec<Value> {
    let mut records: Vec<Value> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let id_before = |steps| index.checked_sub(steps).map_or(Value::Null, |at: usize| records[at][id_key].clone());
        let message = message(index, *entry);
        let mut record = json!({id_key: index.to_string(), parent_key: id_before(1)});
        match entry.link {
            Link::Previous => {}
            Link::NeverWritten => record[parent_key] = "nowhere".into(),
            Link::Omitted => drop(record.as_object_mut().unwrap().remove(parent_key)),
            Link::RepeatedId => record[id_key] = id_before(1),
            Link::Fork => record[parent_key] = id_before(2),
            Link::Null => record[parent_key] = Value::Null,
        }
        match entry.shape {
            Shape::Untyped => {}
            Shape::UnknownRecord => record["type"] = "novelty".into(),
            _ => record["type"] = kind(&message),
        }
        record["message"] = message;
        records.push(record);
    }
    records
}

fn transcript(format: Format, entries: &[Entry]) -> Vec<Value> {
    let messages = entries.iter().enumerate().map(|(index, entry)| message(index, *entry));
    let after = |header: Value, records: Vec<Value>| [vec![header], records].concat();
    match format {
        Format::Plain => messages.collect(),
        Format::FineTuning => vec![json!({"messages": messages.collect::<Vec<_>>()})],
        Format::ShareGpt => {
            let turns = messages.map(|message| json!({"from": message["role"], "value": message["content"]}));
            vec![json!({"conversations": turns.collect::<Vec<_>>()})]
        }
        Format::Enkaidu => {
            let wrapped: Vec<_> = messages.map(|message| json!({"message": message})).collect();
            vec![json!({"app": "Enkaidu"}), json!({"messages": wrapped})]
        }
        Format::Pi => after(json!({"type": "session"}), linked(entries, "id", "parentId", |_| "message".into())),
        Format::E => {
            after(json!({"type": "session", "created": 1}), linked(entries, "id", "parent", |_| "message".into()))
        }
        Format::ClaudeCode => linked(entries, "uuid", "parentUuid", |message| message["role"].clone()),
        Format::Codex => {
            let item = |(mut message, entry): (Value, &Entry)| {
                if entry.shape != Shape::Untyped {
                    message["type"] = "message".into();
                }
                codex(if entry.shape == Shape::UnknownRecord { "novelty" } else { "response_item" }, message)
            };
            after(codex("session_meta", json!({})), messages.zip(entries).map(item).collect())
        }
    }
}

fn formats() -> impl Strategy<Value = Format> {
    use Format::*;
    select(&[Plain, FineTuning, ShareGpt, Enkaidu, Pi, E, ClaudeCode, Codex][..])
}

/// The first is an ordinary prompt, from which the format is recognised.
fn entries(links: &'static [Link]) -> impl Strategy<Value = Vec<Entry>> {
    use Shape::*;
    let shapes: &[_] = &[
        Text,
        TextPart,
        ValuePart,
        Untyped,
        Empty,
        OnlyReasoning,
        UnknownPart,
        UnknownRole,
        UnknownRecord,
        StrayResult,
    ];
    let entry = (any::<bool>(), select(shapes), select(links)).prop_map(|(is_user, shape, link)| Entry {
        is_user,
        shape,
        link,
    });
    let first = Entry { is_user: true, shape: Text, link: Link::Previous };
    prop::collection::vec(entry, 0..10).prop_map(move |rest| [vec![first], rest].concat())
}

fn salvage(records: &[Value]) -> anyhow::Result<Imported> {
    import::parse(file(records).as_bytes(), Options { salvage: true, ..Options::default() })
}

/// The sum of the counts in a list of what was left out, apart from those that are not of messages.
fn messages_in(counts: &str) -> usize {
    let of_messages = counts.split(", ").filter(|count| !count.contains(" part ×") && !count.starts_with("parent "));
    of_messages.filter_map(|count| count.rsplit_once('×')).map(|(_, number)| number.parse::<usize>().unwrap()).sum()
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_loaded_and_the_counted_add_up_to_the_file(
        format in formats(),
        entries in entries(&[Link::Previous, Link::NeverWritten, Link::Omitted, Link::RepeatedId, Link::Fork, Link::Null]),
    ) {
        let accounted = match salvage(&transcript(format, &entries)) {
            Ok(file) => file.snapshot.messages().len() + messages_in(&digress::internals::counts(&file.left_out)),
            Err(error) => messages_in(&error.to_string()),
        };
        prop_assert_eq!(accounted, entries.len());
    }

    #[test]
    fn without_a_fork_all_that_is_readable_loads_in_order(
        format in formats(),
        entries in entries(&[Link::Previous, Link::NeverWritten, Link::Omitted, Link::RepeatedId]),
    ) {
        let is_readable = |index: &usize| {
            matches!(entries[*index].shape, Shape::Text | Shape::TextPart | Shape::ValuePart | Shape::Untyped)
        };
        let file = salvage(&transcript(format, &entries)).unwrap();
        let loaded: Vec<_> = file.snapshot.messages().map(|message| message.transcript()).collect();
        prop_assert_eq!(loaded, (0..entries.len()).filter(is_readable).map(marker).collect::<Vec<_>>());
    }
}

#[test]
fn a_parent_that_was_never_written_costs_no_history() {
    let mut lines = claude_chain(&[("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]);
    lines[2]["parentUuid"] = "nowhere".into();
    let home = Home::new();
    home.write("t.jsonl", file(&lines));
    assert_has(&home.script("/session load t.jsonl").ok(), "parent that was never written");
    assert_eq!(home.sent("/session load t.jsonl\ne"), ["a", "b", "c", "d", "e"]);

    lines[2]["isCompactSummary"] = true.into();
    assert_loads(&lines, &["c", "d"], "message on another branch or behind a summary ×2");
}

#[test]
fn a_progress_line_does_not_cut_the_history() {
    let progress = |parent: Value| json!({"type": "progress", "uuid": "p", "parentUuid": parent});
    for parent in ["1".into(), Value::Null] {
        let mut lines = claude_chain(&[("user", "a"), ("assistant", "b"), ("assistant", "c")]);
        lines.insert(2, progress(parent));
        lines.push(claude("user", "3", "p", "d"));
        assert_loads(&lines, &["a", "b", "c", "d"], "");
    }
}

#[test]
fn a_slash_command_is_a_prompt_unless_it_was_local() {
    let audit = "<command-name>/audit</command-name><command-args>x</command-args>";
    assert_loads(&claude_chain(&[("user", audit)]), &["/audit x"], "");
    let lines = claude_chain(&[
        ("user", "<command-name>/clear</command-name>\n  <command-message>clear</command-message>"),
        ("user", audit),
        ("assistant", "a"),
        ("user", "<command-message>plan is running…</command-message>\n<command-name>/plan</command-name>"),
        ("assistant", "b"),
        ("user", "<command-name>/model</command-name><command-args>small</command-args>"),
        ("user", "<local-command-stdout>Set</local-command-stdout>"),
    ]);
    let left_out = "/clear command without a reply ×1, /model command without a reply ×1, injected note ×1";
    assert_loads(&lines, &["/audit x", "a", "/plan", "b"], left_out);
}

#[test]
fn words_beside_a_note_are_kept() {
    let lines = claude_chain(&[
        ("user", "<ide_selection>n</ide_selection>\na\n<system-reminder>n</system-reminder>"),
        ("user", "[Request interrupted by user] b"),
        ("user", "<system-reminder> is what?"),
        ("user", "<command-line>ls</command-line>"),
    ]);
    assert_loads(
        &lines,
        &["a", "b", "<system-reminder> is what?", "<command-line>ls</command-line>"],
        "injected note ×3",
    );
    let prompt = json!({"role": "user", "content": "<environment_context>n</environment_context>\n\na"});
    assert_loads(&[codex("response_item", prompt)], &["a"], "injected note ×1");
}

#[test]
fn repeated_lines_and_reply_ids_neither_double_nor_move_a_reply() {
    let mut lines = claude_chain(&[("user", "a"), ("assistant", "b"), ("user", "c"), ("assistant", "d")]);
    lines[1]["message"]["id"] = "same".into();
    lines[3]["message"]["id"] = "same".into();
    lines.push(lines[1].clone());
    assert_loads(&lines, &["a", "b", "c", "d"], "repeated message ×1");
}

#[test]
fn two_records_on_one_line_both_load() {
    let text = file(&claude_chain(&[("user", "a"), ("assistant", "b"), ("user", "c")])).replacen('\n', "", 1);
    assert_eq!(import::parse(text.as_bytes(), Options::default()).unwrap().snapshot.messages().len(), 3);
}

#[test]
fn a_codex_event_that_repeats_no_item_is_loaded_or_counted() {
    let event = |kind: &str, text: &str| codex("event_msg", json!({"type": kind, "message": text}));
    let lines = [
        event("user_message", "a"),
        codex("response_item", json!({"role": "assistant", "content": "b"})),
        event("agent_message", "b"),
        event("agent_message", "c"),
        codex("response_item", json!({"type": "web_search_call"})),
    ];
    assert_loads(&lines, &["a", "b"], "message that only an event holds ×1, web_search_call item ×1");
}

#[test]
fn a_rollback_that_cannot_be_read_is_named() {
    let lines = [
        codex("response_item", json!({"role": "user", "content": "a"})),
        codex("event_msg", json!({"type": "thread_rolled_back", "num_turns": "some"})),
    ];
    assert_loads(&lines, &["a"], "unreadable rollback (its turns are kept) ×1");
}

#[test]
fn a_file_that_gives_no_message_says_why() {
    let lines = [json!({"role": "user", "content": [{"type": "input_audio"}]})];
    let error = import::parse(file(&lines).as_bytes(), Options::default()).unwrap_err();
    assert_has(&error.to_string(), "no messages that can be loaded. Left out: input_audio part ×1");
}

#[test]
fn a_journal_counts_what_its_frames_do_not_hold() {
    let home = Home::new();
    home.script("a\n/push\nb\n/pop\nc\n/edit 1 d").ok();
    let loaded = import::read(&home.journals()[0], Options::default()).unwrap();
    assert_eq!(loaded.snapshot.messages().len(), 4);
    assert_eq!(loaded.snapshot.messages_of_digressions().count(), 2);
    assert_eq!(digress::internals::counts(&loaded.left_out), "message on another branch ×1");

    let damaged = home.journal().replacen(r#""say":{"id":1,"parent":null"#, r#""say":{"id":1,"parent":99"#, 1);
    let salvaged = import::parse(damaged.as_bytes(), Options { salvage: true, ..Options::default() }).unwrap();
    assert_eq!(salvaged.left_out["damaged message"], 1);
}

#[test]
fn a_result_under_an_unknown_key_is_counted() {
    let prompt = json!({"role": "user", "content": "q"});
    let call = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]});
    let in_block = json!([{"type": "tool_result", "tool_use_id": "1", "payload": "lost"}]);
    let mut beside_call = call.clone();
    beside_call["outputs"] = json!(["lost"]);
    let files = [
        vec![prompt.clone(), call.clone(), json!({"role": "tool", "tool_call_id": "1", "payload": "lost"})],
        vec![prompt.clone(), beside_call],
        vec![
            claude("user", "a", (), "q"),
            claude("assistant", "b", "a", call["content"].clone()),
            claude("user", "c", "b", in_block),
        ],
        vec![
            codex("response_item", prompt),
            codex("response_item", json!({"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"})),
            codex("response_item", json!({"type": "function_call_output", "call_id": "1", "payload": "lost"})),
        ],
    ];
    for records in files {
        let loaded = load(&records);
        assert_eq!(digress::internals::counts(&loaded.left_out), "missing or unreadable result ×1");
        assert_has(&loaded.snapshot.messages().last().unwrap().transcript(), "outcome unknown");
    }
}
