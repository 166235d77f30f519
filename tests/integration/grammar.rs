//! grammar/ and the generated docs say what the code does.

use std::collections::{BTreeSet, HashMap};

use clap::CommandFactory;
use digress::internals::command::{self, Input};
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until, take_while1};
use nom::character::complete::{char, multispace1};
use nom::combinator::all_consuming;
use nom::multi::{many0, many1, separated_list1};
use nom::sequence::{delimited, preceded, separated_pair, terminated};
use nom::{IResult, Parser};
use serde_json::{Value, json};

use crate::support::*;

enum Rule<'a> {
    Literal(&'a str),
    Name(&'a str),
    Prose,
    Choice(Vec<Vec<Rule<'a>>>),
    Repeat(Box<Rule<'a>>, usize),
}

fn gap(input: &str) -> IResult<&str, Vec<&str>> {
    many0(alt((multispace1, delimited(tag("(*"), take_until("*)"), tag("*)"))))).parse(input)
}

fn name(input: &str) -> IResult<&str, &str> {
    delimited(gap, take_while1(|c: char| c.is_alphanumeric() || c == '_'), gap).parse(input)
}

fn choice(input: &str) -> IResult<&str, Rule<'_>> {
    let between = |mark| delimited(tag(mark), take_until(mark), tag(mark));
    let repeat = |open, close, most| {
        delimited(char(open), choice, char(close)).map(move |rule| Rule::Repeat(Box::new(rule), most))
    };
    let simple = alt((
        alt((between("\""), between("'"))).map(Rule::Literal),
        between("?").map(|_| Rule::Prose),
        name.map(Rule::Name),
    ));
    let term = delimited(
        gap,
        alt((simple, delimited(char('('), choice, char(')')), repeat('[', ']', 1), repeat('{', '}', 3))),
        gap,
    );
    separated_list1(char('|'), separated_list1(char(','), term)).map(Rule::Choice).parse(input)
}

fn generate(rule: &Rule, rules: &HashMap<&str, Rule>, random: &mut fastrand::Rng) -> String {
    let mut one_of = |characters: &str| random.choice(characters.chars().collect::<Vec<_>>()).unwrap().to_string();
    match rule {
        Rule::Literal(text) => (*text).into(),
        Rule::Name("digit") => one_of("0123456789"),
        Rule::Name("letter") => one_of("abXYé日"),
        Rule::Name("unquoted") => one_of("a =#]$日"),
        Rule::Name("character") => one_of("an '\"\\=#[日"),
        Rule::Name("macro") => "handoff".into(),
        Rule::Name(name) => generate(&rules[name], rules, random),
        Rule::Prose => panic!("a rule in prose needs a generator"),
        Rule::Choice(choices) => {
            random.choice(choices).unwrap().iter().map(|rule| generate(rule, rules, random)).collect()
        }
        Rule::Repeat(rule, most) => (0..random.usize(..=*most)).map(|_| generate(rule, rules, random)).collect(),
    }
}

/// Random sentences of commands.ebnf, from the rule `start`.
pub fn sentences(start: &str, count: usize) -> Vec<String> {
    let text = std::fs::read_to_string(source("grammar/commands.ebnf")).unwrap();
    let rules = many1(terminated(separated_pair(name, char('='), choice), preceded(char(';'), gap)));
    let (rules, mut random) =
        (all_consuming(rules).parse(&text).unwrap().1.into_iter().collect(), fastrand::Rng::with_seed(3));
    (0..count).map(|_| generate(&Rule::Name(start), &rules, &mut random)).collect()
}

#[test]
fn every_sentence_parses_and_every_command_has_sentences() {
    let commands: Vec<_> = sentences("command", 30_000).iter().map(|command| format!("/{command}")).collect();
    for line in sentences("line", 5000).iter().chain(&commands) {
        command::parse(line, [&"handoff".to_owned()]).unwrap_or_else(|error| panic!("{line}: {error}"));
    }
    let (reference, keys) = (command::reference(), regex::Regex::new("[a-z_]+=").unwrap());
    for usage in reference.lines().filter_map(|row| row.strip_prefix("|`")?.split('`').next()) {
        let name: Vec<_> = usage
            .split(' ')
            .take_while(|word| word.chars().all(|c| c.is_ascii_lowercase() || "/_".contains(c)))
            .collect();
        let own: Vec<_> =
            commands.iter().filter(|line| line.split_whitespace().take(name.len()).eq(name.iter().copied())).collect();
        assert!(
            !own.is_empty() && keys.find_iter(usage).all(|key| own.iter().any(|line| line.contains(key.as_str()))),
            "the grammar lacks some of {usage}"
        );
    }
}

#[test]
fn case_and_key_order_do_not_matter() {
    let parse = |line| command::parse(line, []).unwrap();
    assert_eq!(parse("/SESSION Pop Replace=TRUE retain=Last_Full"), parse("/pop retain=last_full replace=y"));
    assert_eq!(parse("/# note"), Input::Nothing);
}

#[test]
fn all_that_is_written_fits_the_schema_and_all_of_the_schema_is_written() {
    let home = Home::configured(
        "toolsets = ['edit', 'plan', 'delegate']\n[prompts]\np = 'x'\n[models.fast]\nid = 'claude:a'\ntemperature = 0.5\nprice = { input = 1, output = 1 }",
    );
    home.write("a.png", b"\x89PNG\r\n\x1a\n");
    home.write("a.txt", "text");
    let mut rpc = home.rpc(&["--allow", "edit"]);
    for text in ["hold", "queued"] {
        rpc.call("send", json!({"text": text, "wait": false}));
    }
    home.server.await_requests(1);
    home.server.release();
    let lines = r#"/wait|/model fast|/system S|/think low|/attach a.png a.txt|think a|/push keep_prompts=no|/toolset load read select=[grep]
        |call write_file {"path": "a.txt", "content": "b"} ;; update_plan {"plan": [{"step": "s", "status": "pending"}]} ;; delegate {"task": "t"}
        |/pop retain=last_full|/aside b|/compare models=[gem:a responses:a] think c|/compact|/undo|/redo|/title T|/favorite|/space s|/session save s.jsonl"#;
    lines.split('|').for_each(|line| drop(rpc.command(line.trim())));
    rpc.call("send", json!({"text": "hold again", "wait": false}));
    for line in ["/push side", "/pop last", "/reopen", "/pop"] {
        rpc.command(line);
    }
    rpc.call("cancel", json!({}));
    rpc.command("/reopen");
    rpc.command("/save stack.jsonl stack=yes");
    rpc.command("/load stack.jsonl");
    rpc.command("/toolset load read");
    for _ in 0..12 {
        rpc.command(&format!("call nothing {}", json!({"text": "long ".repeat(2000)})));
    }
    rpc.command("/model chat:other");
    rpc.command("trimmed");
    home.configure("[agents.a]");
    home.write("a.pdf", crate::attaching::pdf("words"));
    home.write("schema.json", "{}");
    home.script("/agent a\n/attach a.pdf\n/attach drop=1").ok();
    home.cli(&["run", "-m", "claude:a", "-f", "a.pdf", "--schema", "schema.json", "q"]).fails("not JSON");

    let schema: Value = serde_json::from_slice(&std::fs::read(source("grammar/journal.schema.json")).unwrap()).unwrap();
    let (validator, mut written) = (jsonschema::validator_for(&schema).unwrap(), BTreeSet::new());
    let files: String = home
        .journals()
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .chain([home.read("s.jsonl")])
        .chain([1, 2].map(|format| crate::formats::fixture(format, "journal.jsonl")))
        .collect();
    for line in files.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert!(validator.is_valid(&line), "{line}");
        written.extend(
            list(&line["changes"])
                .iter()
                .map(|change| change.as_object().map_or(text(change), |fields| fields.keys().cloned().collect())),
        );
    }
    let described = schema["$defs"]["change"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .chain(list(&schema["$defs"]["bare_change"]["enum"]).iter().map(text));
    assert_eq!(written, described.collect());
    assert!(!validator.is_valid(&json!({"at": 1, "changes": [{"head": "one"}]})));
}

/// With `DIGRESS_TEST_REWRITE` set, the file is brought up to date instead.
fn assert_current(name: &str, wanted: impl FnOnce(&str) -> String) {
    let present = std::fs::read_to_string(source(name)).unwrap_or_default();
    let wanted = wanted(&present);
    match std::env::var_os("DIGRESS_TEST_REWRITE") {
        Some(_) => std::fs::write(source(name), wanted).unwrap(),
        None => assert!(present == wanted, "{name} is out of date; run the tests with DIGRESS_TEST_REWRITE=1"),
    }
}

#[test]
fn the_command_reference_is_current() {
    assert_current("docs/commands.md", |present| {
        present.split("\n## Basics\n").next().unwrap().to_owned() + &command::reference()
    });
}

#[test]
fn the_man_page_is_current() {
    let (page, mut text) = (clap_mangen::Man::new(digress::internals::Cli::command()), Vec::new());
    [
        clap_mangen::Man::render_title,
        clap_mangen::Man::render_name_section,
        clap_mangen::Man::render_synopsis_section,
        clap_mangen::Man::render_description_section,
        clap_mangen::Man::render_options_section,
    ]
    .iter()
    .for_each(|section| section(&page, &mut text).unwrap());
    let start = String::from_utf8(text).unwrap();
    assert_current("docs/digress.1", |present| start + &present[present.find(".SH COMMANDS").unwrap()..]);
}
