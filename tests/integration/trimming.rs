//! Trimming, recall, helpers that start from the history, and what a provider's cache is asked for.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::call;

pub const TOOLS: &str = "toolsets = ['read', 'edit', 'plan', 'delegate']\n";

pub fn content(number: usize) -> String {
    format!("file {number}: {}", "some words ".repeat(1000))
}

/// Turns that each think and read one file of 11 kB. The first result is m3.
pub fn reads(home: &Home, numbers: std::ops::Range<usize>) -> String {
    let turn = |number| {
        home.write(&format!("{number}.txt"), content(number));
        format!("think {}", call("read_file", json!({"path": format!("{number}.txt")})))
    };
    numbers.map(turn).collect()
}

fn keeping_two() -> Home {
    Home::configured(&format!("{TOOLS}context.trim_above = 0\ncontext.keep = 2"))
}

pub fn is_placeholder(result: &str) -> bool {
    result.starts_with("[trimmed: ")
}

fn unmarked(request: &Request) -> Vec<Value> {
    strict::without_cache_marks(request.messages())
}

#[track_caller]
fn recall(home: &Home, arguments: Value) -> String {
    home.resume(&call("recall", arguments)).ok();
    home.server.last().results().pop().unwrap()
}

#[test]
fn old_results_go_in_batches_on_every_api_and_nothing_else_changes() {
    for model in MODELS {
        let home = keeping_two();
        let ran = home.run(&["-m", model], reads(&home, 0..24) + "/history\n/export all.md\n/save s.jsonl");
        let batches = ran.err.matches("Trimmed ").count();
        let requests = home.server.requests();
        let breaks = requests.windows(2).filter(|pair| !unmarked(&pair[1]).starts_with(&unmarked(&pair[0]))).count();
        assert!((2..10).contains(&batches) && breaks == batches, "{model}: {batches} batches, {breaks} breaks");
        for request in &requests {
            assert!(!request.results().iter().rev().take(2).any(|result| is_placeholder(result)));
        }
        let last = home.server.last();
        assert_eq!(last.results()[0], "[trimmed: read_file result, 11008 bytes; recall m3]");
        assert_eq!(last.said().len(), 2 * 24 - 1);
        for whole in [ran.ok(), home.read("all.md"), home.read("s.jsonl")] {
            assert_has(&whole, "file 0: some words");
            assert_lacks(&whole, "[trimmed");
        }
        for step in ["2", "30", "48"] {
            let rebuilt = home.cli(&["debug", "prompt", "--step", step, "--show-sensitive"]).json();
            assert_eq!(&rebuilt, requests[step.parse::<usize>().unwrap() - 1].json());
        }
    }
}

#[test]
fn nothing_is_trimmed_when_told_so_or_without_tools() {
    let home = Home::configured(&format!("{TOOLS}context = {{ keep = 2, trim = false }}"));
    assert_lacks(&home.script(&reads(&home, 0..12)).err, "Trimmed");
    assert_lacks(&home.server.last().body, "[trimmed");

    let home = keeping_two();
    home.script(&(reads(&home, 0..12) + "/push keep_tools=no side\n/pop\nmain")).ok();
    let requests = home.server.requests();
    assert_lacks(&requests[24].body, "[trimmed");
    assert!(requests[24].tools().is_empty() && is_placeholder(&requests[25].results()[0]));
}

#[test]
fn bulky_arguments_go_but_not_the_plan_instructions_or_attachments() {
    for model in MODELS {
        let home = keeping_two();
        let skill = "Follow these steps. ".repeat(100);
        home.write(".agents/skills/s/SKILL.md", &skill);
        home.write("attached.txt", content(99));
        let plan = json!({"plan": [{"step": "a step ".repeat(100), "status": "pending"}]});
        let start = format!(
            "/attach attached.txt\nhello\nthink {}{}{}",
            call("write_file", json!({"path": "new", "content": "written ".repeat(100)})),
            call("update_plan", plan),
            call("read_file", json!({"path": ".agents/skills/s/SKILL.md"}))
        );
        home.run(&["-m", model, "--allow", "edit"], start + &reads(&home, 0..12)).ok();
        let last = home.server.last();
        assert_has(&last.body, "[trimmed: argument, 800 bytes; recall m4]");
        assert_has(&last.body, &content(99));
        assert_eq!(last.body.matches(&"a step ".repeat(100)).count(), 2);
        assert_eq!(last.results()[2], skill);
        assert_has(&recall(&home, json!({"id": "m4"})), &"written ".repeat(100));
    }
}

#[test]
fn a_call_that_holds_a_placeholder_is_refused() {
    let home = Home::configured("toolsets = ['edit', 'shell']\nsandbox.enabled = false");
    let placeholder = "[trimmed: argument, 800 bytes; recall m4]";
    let patch = format!("*** Begin Patch\n*** Add File: new\n+{placeholder}\n*** End Patch");
    let calls = [
        call("write_file", json!({"path": "new", "content": format!("a\n{placeholder}\n")})),
        call("apply_patch", json!({"patch": patch})),
        call("shell", json!({"command": format!("echo '{placeholder}' > new")})),
    ];
    for call in calls {
        home.run(&["--allow", "edit", "--allow", "shell"], call).ok();
        assert_has(&home.server.last().results()[0], "recall m4], which is a placeholder");
        assert!(!home.file("new").exists());
    }
}

#[test]
fn children_forks_and_restarts_keep_the_trimmed_prefix() {
    for line in ["/push next", "/aside next", "/fork\nnext", "next", "/undo\n/redo\nnext"] {
        let home = keeping_two();
        home.script(&reads(&home, 0..12)).ok();
        let before = home.server.last();
        assert!(is_placeholder(&before.results()[0]));
        home.resume(line).ok();
        assert!(unmarked(&home.server.last()).starts_with(&unmarked(&before)), "{line}");
    }
}

#[test]
fn a_result_that_is_among_the_newest_again_is_whole() {
    let home = keeping_two();
    home.script(&(reads(&home, 0..12) + "/tree 8\nnext")).ok();
    assert_eq!(home.server.last().results(), [content(0), content(1)]);
}

#[test]
fn trimming_comes_before_compaction() {
    let home = Home::configured(&format!(
        "{TOOLS}context.trim_above = 0\ncontext.keep = 2\n[models.'chat:a']\ncontext = 20000\nprice = {{ input = 1, output = 1, cache_read = 0.0001 }}"
    ));
    let ran = home.script(&reads(&home, 0..16));
    assert_has(&ran.err, "Trimmed");
    assert_lacks(&ran.err, "compacting");
    assert!(home.server.requests().iter().all(|request| request.body.len() / 4 < 20_000));
}

#[test]
fn a_thinking_budget_is_not_lost_in_the_middle_of_a_turn() {
    let home = Home::answering(|request| match request.results().len() {
        ..20 => {
            let read = Reply::call("read_file", json!({"path": "0.txt"}));
            Response::of(&Reply { reasoning: Some("hm".into()), ..read }, request)
        }
        _ => parrot(request),
    });
    home.configure(&format!("model = 'claude:claude-haiku-4-5'\n{TOOLS}context.trim_above = 0\ncontext.keep = 2"));
    home.write("0.txt", content(0));
    home.script("/think low\ngo\nnext").ok();
    assert!(home.server.requests().iter().all(|request| request.json()["thinking"]["type"] == "enabled"));
    assert!(is_placeholder(&home.server.last().results()[0]));
}

#[test]
fn recall_returns_what_was_trimmed_compacted_or_popped() {
    let home = keeping_two();
    let long = (0..9000).map(|number| format!("é{number} ")).collect::<String>();
    home.script(&format!("{}/push popped\n/pop\n{long}\nlast\n/compact", reads(&home, 0..12))).ok();
    assert_eq!(recall(&home, json!({"id": "m3"})), content(0));
    assert_has(&home.server.last().said()[0], "covers the messages m1-m52");
    assert_eq!(recall(&home, json!({"id": 50})), "re: popped");
    assert_eq!(recall(&home, json!({"id": "m49-m50"})), "m49 user: popped\nm50 assistant: re: popped");
    let first = recall(&home, json!({"id": "m51"}));
    let second = recall(&home, json!({"id": "m51", "page": 2}));
    let pages = [first.strip_suffix("\n[page 1 of 2; read on with page 2]"), second.strip_suffix("\n[page 2 of 2]")];
    assert_eq!(pages.map(Option::unwrap).concat(), long);
    assert_has(&recall(&home, json!({"id": "m51", "page": 3})), "the last is 2");
    assert_has(&recall(&home, json!({"id": "m9999"})), "Digression 1 is within m49-m50");
    assert_has(&recall(&home, json!({"id": "the file"})), "is no id");
}

#[test]
fn recall_never_returns_what_was_deleted_or_is_another_sessions() {
    let cases = [
        "secret\n/delete 2\n/delete 1",
        "fail secret\n/edit 1 public",
        "/push secret\n/pop all\n/delete 2\n/delete 1",
        "/push secret\n/delete 2\n/delete 1\n/pop",
        "secret\nb\n/compact\n/delete 2\n/delete 1",
        "/push secret\n/pop all\n/clear",
        "secret\n/push call recall {\"id\": \"m1\"}\n/pop\n/delete 2\n/delete 1",
        "a\n/delete 2\n/edit 1 call delegate {\"task\": \"secret\", \"context\": true}\n/retry\n/delete 3\n/delete 1",
        "secret\n/undo",
        "secret\n/clear",
        "secret\n/push keep_history=no",
        "secret\n/new other",
    ];
    for lines in cases {
        let home = Home::configured(TOOLS);
        let asks: String = ["m1", "m2", "m1-m99"].map(|id| call("recall", json!({"id": id}))).concat();
        home.run(&["--keep-going"], format!("{lines}\n{asks}"));
        assert_eq!(home.server.last().results().len(), 3, "{lines}");
        assert_lacks(&home.server.last().body, "secret");
    }
}

#[test]
fn a_helper_starts_from_the_same_prefix_and_can_be_reopened() {
    for model in MODELS {
        let home = keeping_two();
        let task = call("read_file", json!({"path": "0.txt"}));
        let delegation = call("delegate", json!({"task": task.trim_end(), "context": true}));
        let shown = home.run(&["-m", model], reads(&home, 0..12) + &delegation + "/digressions\n/usage").ok();
        let requests = home.server.requests();
        let (parents, helpers, next) = (&requests[24], &requests[25], &requests[27]);
        assert!(unmarked(helpers).starts_with(&unmarked(parents)) && helpers.tools() == parents.tools());
        assert_eq!(next.results()[12..], ["done"]);
        assert_has(&shown, "a helper, ~3");
        assert_has(&shown.split_whitespace().collect::<Vec<_>>().join(" "), &format!("{model} 28 "));
        home.resume("/reopen\nmore").ok();
        assert_eq!(home.server.last().results().last(), Some(&content(0)));
        assert_eq!(home.journals().len(), 1);
    }
}

#[test]
fn a_helper_cannot_delegate_or_be_reopened_at_work_and_goes_with_its_turn() {
    let home = Home::configured(TOOLS);
    let nested = call("delegate", json!({"task": "deeper", "context": true}));
    home.script(&call("delegate", json!({"task": nested.trim_end(), "context": true}))).ok();
    assert_has(&home.server.requests()[2].results()[0], "cannot delegate in turn");
    assert_has(&home.resume("/undo\n/digressions").ok(), "no digression yet");

    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": call("delegate", json!({"task": "hold on", "context": true})).trim_end()}));
    rpc.command("/push");
    eventually("the helper's request", || home.server.last().last() == "hold on");
    assert_has(&rpc.refusal("/reopen 1"), "still at work");
    assert_lacks(&rpc.command("/digressions"), "its answer");
    home.server.release();
    rpc.call("wait", json!({}));
    assert_has(&rpc.command("/digressions"), "its answer");
    rpc.command("/undo");
    rpc.command("/reopen 1");
    assert_has(&rpc.command("/history"), "re: hold on");
}

/// A Claude whose server bills as Anthropic does, and whose time the test sets.
struct Billing {
    home: Home,
    cache: Arc<Mutex<Cache>>,
    now: Arc<AtomicU64>,
    clock: Clock,
}

impl Billing {
    fn new(context: &str) -> Self {
        let (cache, now) = (Arc::new(Mutex::new(Cache::default())), Arc::new(AtomicU64::new(0)));
        let mut home = Home::answering({
            let (cache, now) = (cache.clone(), now.clone());
            move |request| {
                let billed = cache.lock().unwrap().bill(request, now.load(Ordering::SeqCst));
                Response::of(&Reply { billed: Some(billed), ..parrots_reply(request) }, request)
            }
        });
        let price = "[models.'claude:a']\nprice = { input = 10, output = 0 }";
        home.configure(&format!("model = 'claude:a'\n{TOOLS}{price}\n[context]\ntrim_above = 0\n{context}"));
        Self { clock: Clock::of(&mut home), home, cache, now }
    }

    /// Returns the bill of the last request.
    fn after(&self, seconds: u64, lines: &str) -> Billed {
        self.clock.set_ahead(self.now.fetch_add(seconds, Ordering::SeqCst) + seconds);
        self.home.resume(lines).ok();
        *self.cache.lock().unwrap().bills.last().unwrap()
    }
}

#[test]
fn a_summary_reads_the_cache() {
    for line in ["/compact", "/push side\n/pop summary"] {
        let billing = Billing::new("");
        billing.after(0, &format!("/system S\n{}", reads(&billing.home, 0..20)));
        let chat = billing.home.server.last();
        let billed = billing.after(0, line);
        let summarys = billing.home.server.last();
        assert!(unmarked(&summarys).starts_with(&unmarked(&chat)), "{line}");
        assert_eq!((summarys.system(), summarys.tools()), (chat.system(), chat.tools()));
        assert!(billed.cost() < 0.12 * billed.input() as f64, "{line}: {billed:?}");
    }
}

#[test]
fn a_title_is_short_and_writes_no_cache() {
    let billing = Billing::new("");
    let billed = billing.after(0, &(reads(&billing.home, 0..8) + "/title"));
    assert!(billed.fresh == billed.input() && billed.fresh < 1200, "{billed:?}");
}

#[test]
fn a_call_in_place_of_a_summary_is_not_run() {
    let home =
        Home::answering(|request| match request.last().contains("Write a summary") && !request.tools().is_empty() {
            true => Response::of(&Reply::call("write_file", json!({"path": "new", "content": "x"})), request),
            false => parrot(request),
        });
    home.configure(TOOLS);
    home.run(&["--allow", "edit"], "a\nb\n/compact\nc").ok();
    assert!(!home.file("new").exists());
    assert_has(&home.server.last().said()[0], "summary 4");
}

#[test]
fn a_trim_reads_what_stays_and_is_free_once_the_cache_has_expired() {
    let billing = Billing::new("keep = 2\ncache = '5m'");
    billing.after(0, &content(99));
    for number in 0..24 {
        billing.after(200, &reads(&billing.home, number..number + 1));
    }
    let bills = billing.cache.lock().unwrap().bills.clone();
    assert!(is_placeholder(&billing.home.server.last().results()[9]));
    assert!(bills[2..].iter().all(|billed| billed.read > 5000), "{bills:?}");

    let billing = Billing::new("keep = 2");
    billing.after(0, &reads(&billing.home, 0..3));
    billing.after(200, "soon");
    assert!(!is_placeholder(&billing.home.server.last().results()[0]));
    billing.after(301, "later");
    assert!(is_placeholder(&billing.home.server.last().results()[0]));
}

#[test]
fn going_back_or_returning_from_a_child_finds_a_cached_prefix() {
    let billing = Billing::new("keep = 2");
    billing.after(0, &reads(&billing.home, 0..10));
    billing.after(0, &reads(&billing.home, 10..20));
    let billed = billing.after(0, "/push back=10\n/pop\nnext");
    assert!(billed.read > billed.input() * 9 / 10, "{billed:?}");

    let billed = billing.after(4000, "/aside side\nnext");
    assert!(billed.read > billed.input() * 9 / 10, "{billed:?}");
}

#[test]
fn a_summary_that_must_follow_is_not_preceded_by_a_trim_and_pieces_are_trimmed() {
    let billing = Billing::new("keep = 2\n[models.'claude:b']\ncontext = 60000");
    let prose = format!("{}\n", content(0).repeat(4));
    billing.after(0, &format!("/model claude:b\n{}{prose}{prose}{prose}", reads(&billing.home, 0..5)));
    let requests = billing.home.server.requests();
    let summarys = requests.iter().position(|request| request.last().contains("Write a summary")).unwrap();
    let billed = billing.cache.lock().unwrap().bills[summarys];
    assert!(billed.read > billed.input() * 3 / 4, "{billed:?}");

    let billing = Billing::new("keep = 2\n[models.'claude:small']\ncontext = 6000");
    billing.after(0, &(reads(&billing.home, 0..20) + "a\nb\n/model claude:small\nnext"));
    let requests = billing.home.server.requests();
    let pieces: String =
        requests.iter().map(|request| request.last()).filter(|text| text.contains("Conversation:")).collect();
    assert_has(&pieces, "recall m3]");
    assert_lacks(&pieces, "file 0:");
}

#[test]
fn pauses_between_turns_with_tools_get_the_hour() {
    let billing = Billing::new("keep = 4");
    billing.after(0, &reads(&billing.home, 0..6));
    for number in 6..12 {
        billing.after(600, &reads(&billing.home, number..number + 1));
    }
    assert_has(&billing.home.server.last().body, r#""ttl":"1h""#);
}

#[test]
fn many_calls_in_one_step_do_not_lose_the_cache() {
    let billing = Billing::new("trim = false");
    billing.after(0, &reads(&billing.home, 0..2));
    let calls = vec![r#"list_files {}"#; 15].join(" ;; ");
    assert!(billing.after(0, &format!("call {calls}")).read > 5000);
}

#[test]
fn the_hour_is_chosen_from_the_pauses_and_every_write_is_priced() {
    let cases = [
        ("", [100, 100, 100], false),
        ("", [100, 4000, 100], false),
        ("", [100, 600, 600], true),
        ("cache = '5m'", [600, 600, 600], false),
        ("cache = '1h'", [0, 0, 0], true),
    ];
    for (context, pauses, is_for_an_hour) in cases {
        let billing = Billing::new(context);
        billing.after(0, &content(0));
        let last = pauses.map(|pause| billing.after(pause, "next"))[2];
        assert_eq!(billing.home.server.last().body.contains(r#""ttl":"1h""#), is_for_an_hour, "{context} {pauses:?}");
        assert_eq!(last.read == 0, context == "cache = '5m'");
        let dollars = billing.cache.lock().unwrap().cost() * 10.0 / 1e6;
        assert_has(&billing.home.resume("/usage").ok(), &format!(" ${dollars:.4} "));
    }
}

#[test]
fn claude_through_openrouter_gets_cache_marks() {
    let mut home = Home::new();
    home.configure(&format!("{TOOLS}context.cache = '1h'\nproviders.openrouter.base_url = '{}/v1'", home.server.url));
    home.variables.push(("OPENROUTER_API_KEY", "none-of-any-use".into()));
    let mark = json!({"type": "ephemeral", "ttl": "1h"});
    home.run(&["-m", "openrouter:anthropic/claude-fable-5.2"], reads(&home, 0..1)).ok();
    assert_eq!(home.server.requests()[0].messages()[1]["content"][0]["cache_control"], mark);
    assert_eq!(home.server.last().messages()[3]["content"][0]["cache_control"], mark);
    home.run(&["-m", "openrouter:openai/gpt-6.2-sol"], reads(&home, 0..1)).ok();
    assert_lacks(&home.server.last().body, "cache_control");
}

fn figure(row: &str, place: usize) -> f64 {
    row.split_whitespace().nth_back(place).unwrap().replace(['~', '$'], "").parse().unwrap()
}

#[test]
fn context_adds_up_to_usage_and_its_savings_are_near_the_real_ones() {
    let play = |context: &str, pop: &str| {
        let billing = Billing::new(context);
        let side = format!("/push {}\n{pop}\n", content(99));
        billing.after(0, &format!("/system S\nhello\n{side}{}", reads(&billing.home, 0..30)));
        let dollars = billing.cache.lock().unwrap().cost() * 10.0 / 1e6;
        (billing, dollars)
    };
    let (billing, paid) = play("keep = 2", "/pop");
    let [context, usage] = ["/context", "/usage"].map(|line| billing.home.rpc(&["-c"]).command(line));
    let row = |start: &str| context.lines().find(|row| row.starts_with(start)).unwrap();
    let bars: Vec<&str> =
        context.lines().filter(|row| row.contains('%')).map(|row| row.trim_end_matches('█')).collect();
    assert!(bars[0].starts_with("results of read_file") && bars.is_sorted_by_key(|row| -figure(row, 1)), "{context}");
    let last_prompt = billing.cache.lock().unwrap().bills.last().unwrap().input();
    assert_eq!(bars.iter().map(|row| figure(row, 1)).sum::<f64>(), (last_prompt + 5) as f64, "the reply has 5 tokens");
    assert_eq!(context.lines().next(), usage.lines().last());
    let spent = usage.lines().nth(1).unwrap();
    assert_eq!([figure(row("caching"), 1), figure(row("caching"), 0)], [figure(spent, 3), figure(spent, 0)]);

    for (name, without) in [("trimming", play("trim = false", "/pop").1), ("pops", play("keep = 2", "/pop all").1)] {
        let share = figure(row(name), 0) / (without - paid);
        assert!((0.8..1.2).contains(&share), "{name} is stated as {share} of what it saved:\n{context}");
    }
}
