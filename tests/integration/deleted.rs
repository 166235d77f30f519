//! What was deleted, edited away or cleared stays away, and what a placeholder names can be recalled.

use std::collections::BTreeSet;

use fastrand::Rng;
use regex::Regex;
use serde_json::json;

use crate::support::*;

const RECALL_ALL: &str = r#"call recall {"id": "m1-m999"}"#;
const WAYS_OUT: &str = "/export e.json digressions=yes force=yes\n/save s.jsonl force=yes";

fn with_recall() -> Home {
    Home::configured("toolsets = ['read']\n[context]\nkeep = 1")
}

#[test]
fn no_request_recall_fork_save_or_export_brings_it_back() {
    let cases = [
        "a\n/push secret\n/pop all\n/delete 4\n/delete 3",
        "secret\nb\n/aside c\n/delete 2\n/delete 1\n/reopen",
        "secret\nb\n/push c\nd\n/compact\n/pop\n/delete 2\n/delete 1\n/reopen",
        "/aside secret\n/clear\nn",
        "/push\n/aside secret\n/clear\nn\n/pop",
        "secret\n/aside secret\n/clear\n/reopen\n/pop all",
        "/push a\nsecret\n/pop all\n/delete 4\n/delete 3\n/reopen\n/pop all replace=yes",
        "/push a\nfail secret\n/pop all\n/edit 3 public\n/reopen",
        "secret\n/compare models=[chat:a chat:b] which\n/delete 2\n/delete 1\n/pick 2",
        "secret\ncall recall {\"id\": \"m1\"}\n/delete 6\n/delete 2\n/delete 1",
    ];
    for lines in cases {
        let home = with_recall();
        home.run(&["--keep-going"], format!("{lines}\n/system from here"));
        let earlier = home.server.requests().len();
        home.resume(&format!("{WAYS_OUT}\n{RECALL_ALL}\n/fork\n{RECALL_ALL}")).ok();
        let sent: String = home.server.requests()[earlier..].iter().map(|request| request.body.clone()).collect();
        assert_has(&sent, "m1");
        assert!(!(sent + &home.read("e.json") + &home.read("s.jsonl")).contains("secret"), "{lines}");
    }
}

#[test]
fn a_rewritten_prompt_is_not_sent_by_an_earlier_digression() {
    let mut home = Home::new();
    home.variables.push(("EDITOR", "sed -i s/secret/public/".into()));
    let pty = home.repl(&[]);
    pty.enter("secret")
        .shows("5 out")
        .enter("/aside c")
        .shows("re: c")
        .enter("/wait")
        .enter("/edit")
        .shows("re: public");
    pty.enter("/wait").enter("/reopen").enter("q").shows("re: q");
    assert_lacks(&home.server.last().body, "secret");
}

#[test]
fn a_parent_keeps_what_its_child_has_deleted() {
    let home = with_recall();
    home.script("kept\n/push\n/delete 1\n/clear\n/pop\ncall recall {\"id\": \"m1\"}").ok();
    assert_eq!(home.server.last().results().concat(), "kept");
}

#[test]
fn a_digression_that_was_deleted_is_not_listed_until_that_is_undone() {
    let home = Home::new();
    assert_lacks(
        &home.script("/push gone\n/pop all\n/delete 2\n/delete 1\n/digressions").ok().replace("re: gone", ""),
        "gone",
    );
    home.resume("/reopen").fails("has been deleted");
    assert_has(&home.resume("/undo\n/digressions").ok(), "gone");
}

/// Every prompt has a mark of its own, which no reply repeats.
fn marks_in(text: &str) -> BTreeSet<String> {
    Regex::new(r"mark-\d+\.").unwrap().find_iter(text).map(|found| found.as_str().into()).collect()
}

fn prompts_in(history: Option<String>) -> BTreeSet<String> {
    let history = history.unwrap();
    let prompts =
        history.lines().filter(|line| line.split_whitespace().nth(1).is_some_and(|role| role.starts_with("user")));
    marks_in(&prompts.collect::<String>())
}

/// Only its summaries repeat marks.
fn quiet_model(request: &Request) -> Response {
    let last = request.last();
    if last.starts_with("call ") {
        return parrot(request);
    }
    let marks = Vec::from_iter(marks_in(&request.body).into_iter().filter(|_| last.contains("ummar")));
    Response::of(&Reply::text(&format!("ok {}", marks.join(" "))), request)
}

fn random_line(random: &mut Rng, step: usize) -> String {
    let mark = format!("mark-{step}.");
    let number = random.usize(1..8);
    match random.u8(..24) {
        0..4 => mark,
        4 | 5 => format!("/push {mark}"),
        6 | 7 => format!("/aside {mark}"),
        8..11 => random.choice(["/pop", "/pop all", "/pop last", "/pop all"]).unwrap().into(),
        11..14 => format!("/delete {number}"),
        14 => format!("/edit {number} {mark}"),
        15 | 16 => format!("/reopen {}", random.usize(1..4)),
        17 => random.choice(["/clear", "/compact", "/push back=1", "/push"]).unwrap().into(),
        18 => format!("/compare models=[chat:a chat:b] {mark}"),
        19 => random.choice(["/pick 2", "/retry", "/fork"]).unwrap().into(),
        20 => RECALL_ALL.into(),
        21 => format!("/model {}", random.choice(["chat:a", "chat:b"]).unwrap()),
        _ => format!("call read_file {}", json!({"path": "long"})),
    }
}

/// A mark is gone once it has been removed from a branch and no frame of the stack holds it.
#[test]
fn after_any_commands_removed_text_stays_away_and_placeholders_can_be_recalled() {
    let seeds = std::env::var("DIGRESS_TEST_SEEDS").map_or(12, |count| count.parse().unwrap());
    let placeholder = Regex::new(r"recall (m\d+)\]").unwrap();
    let (mut removals, mut placeholders) = (0, 0);
    for seed in 0..seeds {
        let home = Home::answering(quiet_model);
        home.configure("toolsets = ['read']\n[context]\nkeep = 1");
        home.write("long", "some text\n".repeat(100));
        let mut rpc = home.rpc(&[]);
        let mut random = Rng::with_seed(seed);
        let mut run = |line: &str| {
            let id = rpc.ask("command", json!({"line": line}));
            let response = rpc.response(id);
            response["result"]["output"].as_str().map(str::to_owned)
        };
        let mut gone = BTreeSet::new();
        let mut lines = Vec::new();
        for step in 0..50 {
            let line = random_line(&mut random, step);
            lines.push(line.clone());
            let earlier = home.server.requests().len();
            let before = prompts_in(run("/history"));
            run(&line);
            let after = prompts_in(run("/history"));
            let mut seen: String =
                home.server.requests()[earlier..].iter().map(|request| request.body.clone()).collect();
            if ["/delete", "/edit", "/clear"].iter().any(|name| line.starts_with(name)) {
                run("/save stack.jsonl stack=yes digressions=no force=yes");
                let held = marks_in(&home.read("stack.jsonl"));
                let lost = before.difference(&after).filter(|mark| !held.contains(*mark));
                gone.extend(lost.cloned().map(|mark| (mark, line.clone())));
            }
            WAYS_OUT.lines().for_each(|line| drop(run(line)));
            seen += &(home.read("e.json") + &home.read("s.jsonl"));
            let back: Vec<_> = gone.iter().filter(|(mark, _)| seen.contains(mark) || after.contains(mark)).collect();
            assert!(back.is_empty(), "seed {seed}: {back:?} came back after {lines:#?}");
        }
        removals += gone.len();
        // Another model has no cache, so all that can be is trimmed.
        for line in [r#"call read_file {"path": "long"}"#, "one", "two", "/model chat:c", "last"] {
            run(line);
        }
        for id in placeholder.captures_iter(&home.server.last().body) {
            run(&format!("call recall {}", json!({"id": &id[1]})));
            assert_lacks(home.server.last().results().last().unwrap(), "names no message");
            placeholders += 1;
        }
    }
    assert!(removals > 0 && placeholders > 0, "{removals} removals, {placeholders} placeholders");
}
