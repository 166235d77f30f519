//! `digress run`, and a bare prompt.

use serde_json::{Value, json};

use crate::attaching::attached;
use crate::support::*;

const PERSON: &str = r#"{"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object",
    "properties": {"age": {"type": "integer", "minimum": 0}}, "required": ["age"]}"#;

fn replying(texts: &'static [&'static str]) -> Home {
    let home = Home::answering(|request| Response::of(&Reply::text(texts[request.number % texts.len()]), request));
    home.write("s.json", PERSON);
    home
}

#[test]
fn two_or_more_words_are_a_prompt_and_a_slip_is_not() {
    let home = Home::new();
    assert_eq!(home.cli(&["what is this"]).ok(), "re: what is this\n");
    assert_eq!(home.run(&["please", "run", "-q", "this"], "piped\r\n").ok(), "re: please run this\n");
    assert_has(&home.server.last().last(), "\npiped\n\n</file>");
    for (words, hint) in [(&["hello"][..], "digress run hello"), (&["sesion", "list"], "did you mean `session`")] {
        let ran = home.cli(words);
        assert_eq!(ran.code, Some(2));
        assert_has(&ran.err, hint);
    }
    assert_eq!((home.cli(&["-s", "a", "models"]).code, home.server.requests().len()), (Some(2), 2));
}

#[test]
fn options_set_up_the_turn_and_win_over_the_agent() {
    let home = Home::configured("[agents.a]\nmodel = 'gem:b'\nsystem_prompt = 'Find flaws.'\ntools = ['read']");
    ["a", "b/c"].iter().for_each(|name| home.write(name, "text"));
    home.cli(&["run", "-a", "a", "-f", "a", "-f", "b", "q"]).ok();
    let request = home.server.last();
    assert_eq!(
        (request.model(), request.own_system(), attached(&home)),
        ("b", "Find flaws.".into(), vec!["a".into(), "b/c".into()])
    );
    home.cli(&["run", "-a", "a", "-m", "chat:c", "-s", "- Be brief.", "-t", "edit", "q"]).ok();
    let request = home.server.last();
    assert_eq!((request.model(), request.own_system()), ("c", "- Be brief.".into()));
    assert!(["grep", "write_file"].iter().all(|tool| request.tools().contains(&tool.to_string())));
    home.run(&["-a", "a", "-f", "a"], "in a script").ok();
    assert_eq!((home.server.last().own_system(), attached(&home)), ("Find flaws.".into(), vec!["a".into()]));
}

#[test]
fn a_wrong_option_costs_and_changes_nothing() {
    let home = Home::new();
    home.write("broken.json", "{\n  nope");
    home.write("invalid.json", r#"{"type": "wombat"}"#);
    home.write("remote.json", json!({"$ref": format!("{}/schema", home.server.url)}).to_string());
    let cases = [
        ["-f", "gone", "no such file"],
        ["-t", "raed", "did you mean `read`"],
        ["-a", "gone", "unknown agent"],
        ["--schema", "broken.json", "line 2"],
        ["--schema", "invalid.json", "the schema is not valid"],
        ["--schema", "remote.json", "the schema is not valid"],
    ];
    for [option, value, cause] in cases {
        assert_eq!(home.cli(&["run", "-s", "a", option, value, "q"]).fails(cause).out, "");
    }
    assert!(home.server.requests().is_empty() && home.journals().is_empty());
    home.cli(&["run", "earlier"]).ok();
    let report: Value =
        serde_json::from_str(&home.cli(&["run", "-c", "--json", "-f", "gone", "q"]).fails("gone").out).unwrap();
    assert_eq!((&report["text"], &report["stop"]), (&json!(""), &json!("error")));
}

#[test]
fn a_name_creates_its_session_once_in_each_project() {
    let home = Home::new();
    home.cli(&["run", "--name", "notes", "-s", "Be brief.", "a"]).ok();
    home.cli(&["run", "other"]).ok();
    finish(home.command(&["run", "--name", "notes", "abroad"]).current_dir(home.outside("user")), "").ok();
    assert_eq!(home.cli(&["run", "--name", "notes", "b"]).ok(), "re: b\n");
    assert_eq!(
        (home.server.last().said(), home.server.last().own_system()),
        (vec!["a".into(), "re: a".into(), "b".into()], "Be brief.".into())
    );
    assert_eq!(home.names(&["list"]), ["notes", "main"]);
}

#[test]
fn code_is_printed_alone_and_never_in_part() {
    let home = replying(&["Try:\n```sh\nls\n\n  pwd\n```\n```\nother\n```", "just text"]);
    assert_eq!(home.cli(&["run", "--code", "q"]).ok(), "ls\n\n  pwd\n");
    assert_eq!(home.cli(&["run", "--code", "q"]).ok(), "just text\n");
    let home = Home::answering(|request| {
        Response::of(&Reply { is_at_limit: true, ..Reply::text("```\nrm -r /tmp") }, request)
    });
    assert_eq!(home.cli(&["run", "-q", "--code", "q"]).fails("length limit").out, "");
}

#[test]
fn a_schema_goes_to_each_apis_own_field_however_it_was_saved() {
    let home = replying(&["{\"age\": 3}"]);
    let places = [
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
    ];
    for (model, place) in MODELS.into_iter().zip(places) {
        let mut bodies = Vec::new();
        for content in as_people_save(PERSON) {
            home.write("s.json", content);
            assert_eq!(home.cli(&["run", "-m", model, "--schema", "s.json", "q"]).ok(), "{\"age\": 3}\n");
            bodies.push(home.server.last().body.clone());
        }
        assert!(bodies.iter().all(|body| *body == bodies[0]));
        assert_eq!(home.server.last().json().pointer(place).unwrap()["required"], json!(["age"]), "{model}");
        assert_has(&home.cli(&["debug", "prompt"]).err, "the digest matches");
    }
    home.cli(&["run", "-c", "plain"]).ok();
    assert_lacks(&home.server.last().body, "responseJsonSchema");
}

#[test]
fn a_mismatch_gets_one_more_try() {
    let home = replying(&["{\"age\": -1}", "Here:\n```json\n{\"age\": 12345678901234567890}\n```"]);
    let ran = home.cli(&["run", "-q", "--schema", "s.json", "q"]);
    assert_eq!((ran.err.as_str(), ran.out.as_str()), ("", "{\"age\": 12345678901234567890}\n"));
    assert_has(&home.server.last().last(), "less than the minimum of 0 at /age");
    let home = replying(&["no", "{}"]);
    assert_eq!(home.cli(&["run", "--schema", "s.json", "q"]).fails("\"age\" is a required property").out, "");
    assert_eq!(home.server.requests().len(), 2);
}

#[test]
fn a_server_without_structured_output_is_asked_in_words() {
    let home = Home::answering(|request| match request.json().get("response_format") {
        Some(_) => Response::error(400, "unknown field"),
        None => Response::of(&Reply::text("{\"age\": 3}"), request),
    });
    home.write("s.json", PERSON);
    assert_eq!(home.cli(&["run", "--schema", "s.json", "q"]).json(), json!({"age": 3}));
    assert_has(&home.server.last().last(), "\"minimum\":0");
}

#[test]
fn quiet_leaves_only_errors_and_json_has_the_cost_of_a_failure() {
    let home = Home::answering(|request| match request.number {
        0 | 2 => Response::of(
            &Reply {
                deltas: vec!["Looking.".into()],
                usage: Some([1000, 0, 100]),
                ..Reply::call("grep", json!({"pattern": "a"}))
            },
            request,
        ),
        1 => Response::of(&Reply { reasoning: Some("hm".into()), ..Reply::text("Found.") }, request),
        _ => Response::error(400, "unwell"),
    });
    home.configure("[models.'chat:a']\nprice = {input = 1, output = 10}");
    let ran = home.cli(&["run", "-q", "-t", "read", "q"]);
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("Looking.\nFound.\n", ""));
    let report: Value =
        serde_json::from_str(&home.cli(&["run", "-q", "--json", "-t", "read", "q"]).fails("unwell").out).unwrap();
    assert_eq!((&report["cost"], &report["calls"]), (&json!(0.002), &json!([{"name": "grep", "outcome": "ok"}])));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let home = Home::answering(|request| {
        let line = Reply::text("line\n").events(request);
        let endless = line.iter().find(|event| event.contains("line")).unwrap().clone();
        Response { steps: vec![Step::Forever(endless.into())], ..Response::stream([]) }
    });
    let ran = finish(&mut home.shell("{ digress run go </dev/null; echo $? >code; } | head -n 1"), "");
    assert_eq!((ran.out.as_str(), ran.err.as_str(), home.read("code").as_str()), ("line\n", "", "0\n"));
}
