//! `digress usage`, the limits on spending, and the question before a large message.

use serde_json::{Value, json};

use crate::support::*;

/// With [`priced`], a request costs a dollar, and all of it is for the reply.
const PRICE: &str = "[models.'chat:a']\nprice = { input = 0, output = 1000 }";
/// A thousand tokens of a prompt cost a dollar.
const DEAR_INPUT: &str = "[models.'chat:a']\nprice = { input = 1000, output = 0 }";
const DELEGATE: &str = r#"call delegate {"task": "work"}"#;

/// The prompt `work` takes five requests.
fn priced(settings: &str) -> Home {
    let home = Home::answering(|request| {
        let step = request.results().len();
        let is_working = request.said().first().is_some_and(|said| said.ends_with("work")) && step < 4;
        let reply = if is_working {
            Reply::call("list_files", json!({"glob": step.to_string()}))
        } else {
            parrots_reply(request)
        };
        Response::of(&Reply { usage: Some([100, 40, 1000]), ..reply }, request)
    });
    configure(&home, settings);
    home
}

fn configure(home: &Home, settings: &str) {
    home.configure(&format!("toolsets = ['read', 'delegate']\n{settings}\n{PRICE}"));
}

fn usage(home: &Home, arguments: &[&str]) -> Value {
    home.cli(&[&["usage", "--json"], arguments].concat()).json()
}

fn costs(home: &Home, arguments: &[&str]) -> Vec<f64> {
    list(&usage(home, arguments)).iter().map(|row| row["cost"].as_f64().unwrap()).collect()
}

fn journal_of_helper(home: &Home) -> std::path::PathBuf {
    let is_child = |path: &std::path::PathBuf| {
        std::fs::read_to_string(path).unwrap().lines().next().unwrap().contains("\"parent\"")
    };
    home.journals().into_iter().find(is_child).unwrap()
}

#[test]
fn money_is_counted_once_through_forks_loads_and_helpers() {
    let home = priced("");
    assert_eq!(usage(&home, &[]), json!([]));
    let check = || {
        for by in ["day", "model", "project", "session"] {
            assert_eq!(costs(&home, &["--by", by]).iter().sum::<f64>(), home.server.requests().len() as f64, "{by}");
        }
    };
    home.script("one").ok();
    let row = json!({"key": "chat:a", "input": 100, "cached": 40, "output": 1000, "cost": 1.0});
    assert_eq!(usage(&home, &["--by", "model"]), json!([row]));

    home.resume("two\n/undo\n/session save saved.jsonl\n/fork other\nthree").ok();
    let import = source("tests/fixtures/transcripts/claude-code.jsonl");
    home.script(&format!("/session load saved.jsonl\nfour\n/session load {}", import.display())).ok();
    check();

    home.script(&format!("{DELEGATE}\n{}", r#"call delegate {"task": "hi", "with_context": true}"#)).ok();
    check();
    let helper = journal_of_helper(&home);
    home.run(&["--session", helper.file_stem().unwrap().to_str().unwrap()], "go on").ok();
    check();
    std::fs::remove_file(home.data("index.sqlite")).unwrap();
    check();
}

#[test]
fn a_day_is_local_and_holds_what_was_spent_on_it() {
    let mut home = priced("");
    let header =
        json!({"digress": 1, "id": "old", "name": "old", "project": "/p", "created": 1, "model": {"id": "a:b"}});
    let spend = |time: &str, paid: u64| {
        let spend = json!({"model": "a:b", "usage": null, "cost": {"paid": paid * 1_000_000_000, "saved": 0}});
        json!({"at": time.parse::<jiff::Timestamp>().unwrap().as_millisecond(), "changes": [{"spend": spend}]})
    };
    let journal = format!("{header}\n{}\n{}\n", spend("2020-05-01T18:14:59Z", 2), spend("2020-05-01T18:15:00Z", 3));
    std::fs::create_dir(home.data("sessions")).unwrap();
    std::fs::write(home.data("sessions/old.jsonl"), journal).unwrap();
    home.script("hi").ok();

    home.variables = vec![("TZ", "UTC0".into())];
    assert_eq!(costs(&home, &[]), [5.0, 1.0]);
    home.variables = vec![("TZ", "NPT-5:45".into())];
    assert_eq!(costs(&home, &[]), [2.0, 3.0, 1.0]);
    assert_eq!(usage(&home, &[])[1]["key"], "2020-05-02");
    assert_eq!(costs(&home, &["--days", "2"]), [1.0]);
    assert_eq!(costs(&home, &["--days", "4000000000", "--by", "project"]), [5.0, 1.0]);
    home.cli(&["session", "delete", "old", "--yes"]).ok();
    assert_eq!(costs(&home, &[]), [1.0]);
}

#[test]
fn journals_of_released_formats_are_counted() {
    for format in ["format-1", "format-2"] {
        let home = Home::new();
        let journal = std::fs::read_to_string(source(&format!("tests/fixtures/{format}/journal.jsonl"))).unwrap();
        std::fs::create_dir(home.data("sessions")).unwrap();
        std::fs::write(home.data("sessions/old.jsonl"), &journal).unwrap();
        let records: Vec<Value> = journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let changes = records.iter().flat_map(|record| list(&record["changes"]));
        let input: u64 = changes.filter_map(|change| change["spend"]["usage"]["input"].as_u64()).sum();
        assert_eq!(usage(&home, &["--by", "session"])[0]["input"], input);
    }
}

#[test]
fn an_unknown_price_is_never_shown_as_nothing() {
    let home = priced("limits.turn_dollars = 5");
    let ran = home.script("hi\n/model chat:b\nhi\nhi");
    assert_eq!(ran.err.matches("no spending limit counts it").count(), 1, "{}", ran.err);
    let row = &usage(&home, &["--by", "session"])[0];
    assert_eq!([&row["cost"], &row["known_cost"]], [&Value::Null, &json!(1.0)]);
    let table = home.cli(&["usage", "--by", "model"]).ok();
    assert_has(&table, "$1.0000 + unknown");
    assert_has(&table, "The cost of 2 requests is unknown");
}

#[test]
fn a_script_stops_at_a_turns_limit_and_retry_goes_on() {
    let home = priced("limits.turn_dollars = 3");
    home.script("work").fails("this turn has cost $3.0000 and turn_dollars is $3.0000").fails("/retry");
    assert_has(&home.resume("/retry").ok(), "done");
    assert_eq!(home.server.requests().len(), 5);
    configure(&home, "limits.turn_dollars = -1");
    home.script("hi").fails("turn_dollars must be 0 or more");
}

#[test]
fn a_person_is_asked_each_time_that_a_turn_has_spent_its_limit() {
    let home = priced("limits.turn_dollars = 2");
    let terminal = home.repl(&[]);
    terminal.enter("work").shows("cost $2.0000").enter("y").shows("cost $4.0000").enter("n").shows("Nothing is lost");
    assert_eq!(home.server.requests().len(), 4);
    terminal.enter("/retry").shows("done");
}

#[test]
fn helpers_and_compared_models_share_a_turns_limit() {
    let home = priced("limits.turn_dollars = 3");
    home.script(DELEGATE).fails("turn_dollars");
    assert_eq!(costs(&home, &["--by", "session"]), [3.0]);

    // Either prompt alone is within the limit.
    let home = Home::configured(&format!("limits.turn_dollars = 15\n{DEAR_INPUT}\n{}", DEAR_INPUT.replace(":a", ":b")));
    let ran = home.script(&format!("/compare models=[chat:a chat:b] {}", "word ".repeat(7000)));
    assert_has(&(ran.out + &ran.err), "turn_dollars");
    assert_eq!(home.server.requests().len(), 1);
}

#[test]
fn a_days_limit_covers_every_process_but_no_free_model() {
    let home = priced("limits.day_dollars = 2\n[models.'chat:free']\nprice = { input = 0, output = 0 }");
    home.cli(&["run", "one"]).ok();
    home.run(&["--no-save"], "two\nthree").fails("today has cost $2.0000");
    home.script("two\nthree").fails("day_dollars is $2.0000");
    let mut rpc = home.rpc(&[]);
    let sent = rpc.ask("send", json!({"text": "hi"}));
    assert_eq!(rpc.response(sent)["error"]["data"]["kind"], "spending_limit");
    assert_eq!(home.server.requests().len(), 3);
    home.cli(&["run", "-m", "chat:free", "hi"]).ok();
}

#[test]
fn a_large_message_is_confirmed_and_kept_after_a_no() {
    let home = Home::configured(&format!("limits.confirm_tokens = 1000\n{DEAR_INPUT}"));
    home.write("big.txt", "word ".repeat(1400));
    let terminal = home.repl(&[]);
    terminal.enter("/attach big.txt").shows("Attached").enter("read it").shows("will cost about $2.").enter("n");
    terminal.shows("not sent").until("the line is back", |terminal| terminal.input().ends_with("read it"));
    assert!(home.server.requests().is_empty());
    terminal.enter("").until("a second question", |terminal| terminal.text().matches("Send it?").count() == 2);
    terminal.enter("y").shows("re: read it");
    assert_has(&home.server.last().last(), "word word");

    terminal.enter("/aside see @big.txt").until("a third", |terminal| terminal.text().matches("Send it?").count() == 3);
    terminal.enter("n").until("the line is back", |terminal| terminal.input().ends_with("/aside see @big.txt"));
    home.script("/attach big.txt\nhi").ok();
    home.cli(&["run", "-f", "big.txt", "hi"]).ok();
}

#[test]
fn a_yes_to_a_days_limit_outlasts_the_turn_and_a_summary_counts_too() {
    let home = priced("limits.day_dollars = 2");
    let terminal = home.repl(&[]);
    terminal.enter("a").shows("re: a").enter("b").shows("re: b").enter("c").shows("today has cost $2.0000");
    terminal.enter("y").shows("re: c").enter("d").shows("re: d");
    drop(terminal);
    home.resume("/compact").fails("day_dollars");
}
