//! Each request extends the one before, unless one of the events that docs/context.md lists came between.

use serde_json::json;

use crate::support::*;
use crate::tools::call;
use crate::trimming::{TOOLS, content, is_placeholder, reads};

const GPT: &str = "responses:gpt-6.2-sol";
const CLAUDE: &str = "claude:claude-sonnet-5-5";
const GEMINI: &str = "gem:gemini-3.8-flash";

#[track_caller]
fn assert_append_only(home: &Home) {
    for pair in home.server.requests().windows(2) {
        assert!(pair[1].extends(&pair[0]), "{}\n\n{}", pair[0].body, pair[1].body);
    }
    assert_eq!(strict::dropped_reasoning(&home.server.last()), 0);
    home.server.assert_refused_nothing();
}

/// Whether the model's API has no way to append what the line changes.
fn voids_cache(line: &str, model: &str) -> bool {
    match line.split(' ').next().unwrap() {
        "/system" => ![GPT, CLAUDE].contains(&model),
        "/think" | "/toolset" => model != GPT,
        command => command == "/compact",
    }
}

#[test]
fn each_request_extends_the_one_it_goes_on_from_unless_a_listed_event_came_between() {
    let read = call("read_file", json!({"path": "0.txt"}));
    let lines = [
        "/system one",
        "/system two",
        "/think low",
        "/think high",
        "/toolset load edit",
        "/toolset unload edit",
        "/toolset load plan",
        "/config reload",
        "/fork",
        "/aside side",
        "/push side\n/pop",
        "/push side\n/pop last",
        "/push side\n/pop summary",
        "/undo\n/redo",
        "/compact",
        "restart",
        read.trim_end(),
        read.trim_end(),
    ];
    for (seed, model) in (0..12).zip([GPT, CLAUDE, GEMINI, "chat:a"].into_iter().cycle()) {
        let home = Home::configured(&format!("model = '{model}'\ntoolsets = ['read']\ncontext.keep = 1"));
        home.write("0.txt", content(0));
        let mut random = fastrand::Rng::with_seed(seed);
        let chosen = Vec::from_iter((0..16).map(|_| *random.choice(&lines).unwrap()));
        let script: String = chosen.iter().enumerate().map(|(step, line)| format!("{line}\nthink {step}\n")).collect();
        home.script("think first\nthink second").ok();
        for part in script.split("restart\n") {
            home.run(&["-c", "--keep-going"], part);
        }
        home.server.assert_refused_nothing();
        let requests = home.server.requests();
        let mut last = &requests[1];
        let mut has_been_voided = false;
        let mut step = 0;
        for request in &requests[2..] {
            let is_renumbered = chosen[step] == "/fork" && last.body.contains("It covers the messages");
            let is_listed = voids_cache(chosen[step], model) || is_renumbered;
            has_been_voided |= is_listed;
            assert!(
                is_listed || request.extends(last),
                "seed {seed}, {:?}\n{}\n\n{}",
                &chosen[..=step],
                last.body,
                request.body
            );
            assert!(has_been_voided || strict::dropped_reasoning(request) == 0, "seed {seed}, step {step}");
            if request.last().ends_with(&format!("think {step}")) {
                last = request;
                step += 1;
            }
        }
        assert_eq!(step, chosen.len());
    }
}

#[test]
fn gpt_is_sent_each_change_as_an_item_and_keeps_its_reasoning() {
    let home = Home::configured("toolsets = ['read']");
    let lines = "/system one\nthink a\n/system two\n/think high\n/toolset load plan\nthink b\n/toolset unload read\n/fork\nthink c";
    home.run(&["-m", GPT], lines).ok();
    assert_append_only(&home);
    let last = home.server.last();
    assert_eq!((last.own_system(), last.think_level()), ("two".into(), "high".into()));
    assert_eq!(last.tools(), ["recall", "update_plan"]);
    assert!(last.json()["instructions"].is_null() && last.has_thinking());
    assert_eq!(last.messages()[0]["role"], "developer");
    assert_eq!(last.messages()[0]["content"][0]["prompt_cache_breakpoint"], json!({"mode": "explicit"}));
    assert_eq!(&home.cli(&["debug", "prompt", "--show-sensitive"]).json(), last.json());
    assert_lacks(&home.cli(&["debug", "prompt"]).ok(), "Working folder");

    home.resume("/think default\nd").ok();
    assert_eq!(strict::dropped_reasoning(&home.server.last()), 3, "no update can ask for the default");
}

#[test]
fn claude_has_its_tools_and_system_prompt_marked_and_keeps_its_thinking_after_a_new_one() {
    let home = Home::configured("toolsets = ['read']");
    home.run(&["-m", CLAUDE], "/system one\nthink a\n/system two\nthink b\nc").ok();
    assert_append_only(&home);
    let last = home.server.last();
    assert_eq!(last.body.matches(r#""type":"thinking""#).count(), 2);
    assert_eq!(last.own_system(), "two");
    for marked in [&last.json()["system"], &last.json()["tools"]] {
        assert!(list(marked).last().unwrap()["cache_control"].is_object());
    }
}

#[test]
fn a_server_that_refuses_breakpoints_or_updates_gets_plain_requests() {
    let home = Home::answering(|request| {
        let unknown =
            ["prompt_cache_breakpoint", "configuration_update"].into_iter().find(|name| request.body.contains(name));
        unknown.map_or_else(|| parrot(request), |name| Response::error(400, &format!("Unknown parameter: {name}")))
    });
    assert_has(&home.run(&["-m", GPT], "/system one\na\n/think high\n/push b").ok(), "re: b");
    assert_eq!(home.server.last().json()["reasoning"]["effort"], "high");
    assert_lacks(&home.server.last().body, "cache_control");
}

#[test]
fn a_costly_change_is_told_once_when_it_is_made() {
    let home =
        Home::configured(&format!("model = '{CLAUDE}'\n[models.'{CLAUDE}']\nprice = {{ input = 10, output = 0 }}"));
    assert_lacks(&home.script("short\n/think high\nnext").err, "anew");
    let ran = home.script(&format!("{}\n/system one\n/think high", content(0).repeat(4)));
    assert_has(&ran.err, "The thinking level has changed, so the next request sends up to 13k");
    assert_has(&ran.err, "for up to $0.14");
    assert_eq!(home.resume("next\n/toolset load read\nnext").err.matches("anew").count(), 2);
    assert_lacks(&home.resume("next").err, "anew");
}

#[test]
fn the_date_stays_through_midnight_until_the_cache_is_gone() {
    let mut home = Home::configured(TOOLS);
    let clock = Clock::of(&mut home);
    home.variables.push(("TZ", "UTC0".into()));
    let to_midnight = 2 * 86_400 - digress::internals::now() / 1000 % 86_400;
    for seconds in [to_midnight - 120, to_midnight + 120] {
        clock.set_ahead(seconds);
        home.resume("hi").ok();
    }
    assert_append_only(&home);
    clock.set_ahead(to_midnight + 7200);
    home.resume("hi").ok();
    assert_ne!(home.server.last().system(), home.server.requests()[0].system());
}

#[test]
fn below_the_threshold_only_a_turn_after_the_cache_has_expired_is_trimmed() {
    let mut home = Home::configured(&format!("model = '{CLAUDE}'\n{TOOLS}context.keep = 2"));
    let clock = Clock::of(&mut home);
    home.script(&reads(&home, 0..20)).ok();
    assert_append_only(&home);
    clock.set_ahead(4000);
    home.resume("later").ok();
    assert!(is_placeholder(&home.server.last().results()[17]));
}

#[test]
fn above_the_threshold_a_trim_waits_for_the_start_of_a_turn() {
    for limit in ["context.trim_above = 40000", "[models.'chat:a']\ncontext = 80000"] {
        let home = Home::configured(&format!("{TOOLS}context.keep = 2\n{limit}"));
        home.script(&reads(&home, 0..20)).ok();
        let requests = home.server.requests();
        let first = requests.iter().position(|request| request.body.contains("[trimmed")).unwrap();
        assert!(!requests[first].ends_with_result() && requests[first - 1].body.len() / 4 > 38_000, "{first}");
    }
}

#[test]
fn a_placeholder_keeps_an_exit_status_and_recall_names_a_file_that_has_changed() {
    let home = Home::configured(
        "toolsets = ['read', 'shell']\nsandbox.enabled = false\ncontext = { keep = 1, trim_above = 0 }",
    );
    let commands = ["seq 200; exit 3", "seq 200"].map(|command| call("shell", json!({"command": command}))).concat();
    home.run(&["--allow", "shell"], commands + &reads(&home, 0..8)).ok();
    let results = home.server.last().results();
    assert!(results[0].ends_with("recall m3] [exit status: 3]") && results[1].ends_with("m7]"), "{results:?}");

    home.write("1.txt", "other");
    home.resume(&["m11", "m15"].map(|id| call("recall", json!({"id": id}))).concat()).ok();
    let requests = home.server.requests();
    assert_eq!(requests[requests.len() - 3].results().pop().unwrap(), content(0));
    assert!(
        home.server.last().results().pop().unwrap().starts_with("[Changed since this result, so read again: 1.txt]\n")
    );
}

#[test]
fn a_reply_that_breaks_off_is_estimated_and_marked() {
    for model in ["chat:a", "claude:a"] {
        let home = Home::answering(|request| {
            Response::of(&Reply::text(&"word ".repeat(280)), request).before_end(Step::Reset)
        });
        home.configure(&format!("model = '{model}'\n[models.'{model}']\nprice = {{ input = 0, output = 1000 }}"));
        home.script("hi");
        let usage = home.resume("/usage").ok();
        assert_has(&usage, "~400 ");
        assert_has(&usage, "~$0.4000");
        assert_has(&home.cli(&["usage"]).ok(), "~$0.4000");
    }
}

#[test]
fn a_price_follows_its_schedule() {
    let mut home = Home::answering(|request| {
        Response::of(&Reply { usage: Some([1_000_000, 0, 1]), ..Reply::text("hi") }, request)
    });
    home.configure(&format!("providers.gemini.base_url = '{}'", home.server.url));
    home.variables.push(("GEMINI_API_KEY", "none-of-any-use".into()));
    assert_has(&home.run(&["-m", "gemini:gemini-3.8-flash"], "hi\n/usage").ok(), "$1.5000");
}

#[test]
fn gemini_gets_a_tools_image_inside_its_result() {
    let home = Home::configured(TOOLS);
    image::RgbImage::new(2, 2).save(home.file("a.png")).unwrap();
    home.run(&["-m", GEMINI], "call read_file {\"path\": \"a.png\"} ;; list_files {}\nnext").ok();
    assert_lacks(&home.server.last().body, "I stopped here");
    let results = &home.server.last().messages()[2]["parts"].clone();
    assert_eq!(results[0]["functionResponse"]["parts"][0]["inlineData"]["mimeType"], "image/png");
    assert!(list(results).len() == 2 && results[1]["functionResponse"]["parts"].is_null());
}

#[test]
fn a_fork_says_when_its_new_ids_cost_the_cache() {
    let home = Home::configured(TOOLS);
    let ran = home
        .script(&format!("/push side\n/pop\na\nb\n/compact\n{}\n/fork digressions=no\n/fork", content(0).repeat(4)));
    assert_eq!(ran.err.matches("The fork numbers its messages anew").count(), 1, "{}", ran.err);
}

#[test]
fn a_system_prompt_that_was_never_answered_or_has_expired_is_replaced() {
    let mut home = Home::configured(&format!("model = '{GPT}'"));
    let clock = Clock::of(&mut home);
    home.run(&["--keep-going"], "/system wombat\nfail\n/system good\nb");
    assert_lacks(&home.server.last().body, "wombat");
    clock.set_ahead(4000);
    home.resume("/system better\nc").ok();
    assert_lacks(&home.server.last().body, "good");
}
