//! Mutated inputs for everything that reads text. `DIGRESS_TEST_FUZZ` sets how many for each.

use std::panic::{AssertUnwindSafe, catch_unwind};

use digress::internals::command;
use digress::internals::command::ExportFormat as Format;
use digress::internals::session::{Extent, Header, Record, Role, Session};
use digress::internals::store::{import, journal};
use digress::internals::{Look, Markdown, body_of, export, outline};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::support::{cases, source};
use crate::switching::{EXPORTS, export};
use crate::{grammar, streams};

const PIECES: [&str; 36] = [
    "null",
    "0",
    "1",
    "2",
    "-1",
    "4294967295",
    "18446744073709551615",
    "[]",
    "{}",
    "\"\"",
    "\"",
    "'",
    "\\",
    "\\ud83d",
    "\n",
    "\r",
    "\t",
    " ",
    "\0",
    "\x1b[",
    "é",
    "日",
    "🙂",
    "İ",
    "\u{301}",
    "|",
    "`",
    "```",
    "*",
    ">",
    "- ",
    "[",
    "](",
    "&#27;",
    "=",
    "/",
];

fn mutate(seeds: &[Vec<u8>], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = random.choice(seeds).unwrap().clone();
    for _ in 0..random.u8(1..5) {
        let start = random.usize(..=bytes.len());
        let end = (start + random.usize(..12)).min(bytes.len());
        let piece = random.choice(PIECES).unwrap().bytes();
        let digit = (start..bytes.len()).find(|index| bytes[*index].is_ascii_digit());
        let mut lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
        match (random.u8(..8), digit) {
            (0, _) if !lines.is_empty() => {
                lines.insert(random.usize(..lines.len()), lines[random.usize(..lines.len())]);
                lines.remove(random.usize(..lines.len()));
                bytes = lines.concat();
            }
            (1, _) => drop(bytes.splice(start..end, [random.u8(..)])),
            (2, _) => drop(bytes.splice(start..end, piece)),
            (3 | 4, Some(digit)) => bytes[digit] = random.u8(b'0'..=b'9'),
            (5, Some(digit)) => drop(bytes.splice(digit..=digit, piece)),
            _ => drop(bytes.splice(start..start, piece)),
        }
    }
    bytes
}

/// `target` must not panic. It returns whether it took the input, and it must take some.
fn fuzz(seeds: Vec<Vec<u8>>, target: impl Fn(&[u8], &mut fastrand::Rng) -> bool) {
    let survives = |seed: &u64| {
        let mut random = fastrand::Rng::with_seed(*seed);
        let input = mutate(&seeds, &mut random);
        catch_unwind(AssertUnwindSafe(|| target(&input, &mut random)))
            .unwrap_or_else(|_| panic!("seed {seed}: {:.600?}", String::from_utf8_lossy(&input)))
    };
    assert!(
        (0..std::env::var("DIGRESS_TEST_FUZZ").map_or(1500, |count| count.parse().unwrap())).filter(survives).count()
            > 20
    );
}

fn files(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    cases(&source(folder), ending).iter().map(|(path, _)| std::fs::read(path).unwrap()).collect()
}

/// The file of that name in each format.
fn fixtures(name: &str) -> Vec<Vec<u8>> {
    [1, 2].map(|format| crate::formats::fixture(format, name).into_bytes()).into()
}

/// A session that opened must also bear being used.
fn exercise(session: &Session) {
    let rows = session.tree_rows();
    assert_eq!(outline::tree(&rows).lines().count(), rows.len());
    assert_eq!(std::collections::HashSet::<_>::from_iter(rows.iter().map(|row| row.id)).len(), rows.len());
    // A copy may stand for its original, and a note needs no row.
    let shown: Vec<_> = rows.iter().map(|row| session.tree.node(row.id).origin).collect();
    for node in session.tree.nodes().iter().filter(|node| node.message.role != Role::Note) {
        assert!(shown.contains(&node.origin), "m{} has no row", node.id);
    }
    let branch: Vec<_> = session.path().iter().map(|node| node.message.clone()).collect();
    assert_eq!(outline::history(&branch).is_empty(), branch.is_empty());
    for format in [Format::Md, Format::Html] {
        assert!(!export::content(session, format, true).unwrap().is_empty());
    }
    let is_json = |format| serde_json::from_str::<IgnoredAny>(&export::content(session, format, true).unwrap()).is_ok();
    assert!(is_json(Format::Json));
    if session.path().iter().any(|node| node.message.role != Role::Summary) {
        assert!(is_json(Format::Messages));
    } else {
        assert!(export::content(session, Format::Messages, true).is_err());
    }
    let mut copy = Session::new(Header::default());
    copy.replay(Record::new(0, copy.graft(&session.snapshot(Extent { whole_stack: true, ..session.extent() }))))
        .unwrap();
    session.gauge(session.head(), session.top().trim, "", 0);
    session.tree.next_batch(session.top(), 1);
    session.recallable(session.top());
    for (setup, request) in &session.requests {
        serde_json::from_slice::<IgnoredAny>(&body_of(session, setup, request).payload.to_vec()).unwrap();
    }
}

#[test]
fn the_command_parser() {
    fuzz(grammar::sentences("line", 2000).into_iter().map(String::into_bytes).collect(), |input, _| {
        let line = String::from_utf8_lossy(input);
        assert!(line.is_char_boundary(command::complete(&line, |_, typed| vec![format!("{typed}İ x")]).start));
        command::hint(&line, |_, _| Vec::new());
        command::parse(&line, []).is_ok()
    });
}

#[test]
fn the_journal_reader() {
    let folder = tempfile::tempdir().unwrap();
    fuzz(fixtures("journal.jsonl"), |input, _| {
        std::fs::write(folder.path().join("j.jsonl"), input).unwrap();
        journal::read(&folder.path().join("j.jsonl")).inspect(exercise).is_ok()
    });
}

#[test]
fn the_importers() {
    fuzz(
        [files("tests/fixtures/transcripts", "jsonl"), fixtures("saved.jsonl"), fixtures("journal.jsonl")].concat(),
        |input, random| {
            let Ok(file) = import::parse(input, import::Options { conversation: None, salvage: random.bool() }) else {
                return false;
            };
            exercise_imported(&file);
            true
        },
    );
}

fn exercise_imported(file: &import::Imported) {
    let mut session = Session::new(Header::default());
    session.replay(Record::new(0, session.graft(&file.snapshot))).unwrap();
    exercise(&session);
}

/// Puts other values in a few places, where changed bytes would mostly break the syntax.
fn reshape(value: &mut Value, random: &mut fastrand::Rng) {
    let others =
        [json!(null), json!(""), json!([]), json!({}), json!(-1e300), json!(true), json!("ask"), json!("tool")];
    match value {
        _ if random.u8(..40) == 0 => *value = random.choice(others).unwrap(),
        Value::Array(items) => items.iter_mut().for_each(|item| reshape(item, random)),
        Value::Object(fields) => fields.values_mut().for_each(|field| reshape(field, random)),
        _ => {}
    }
}

#[test]
fn the_readers_of_exports() {
    fuzz(EXPORTS.map(|name| export(name).into_bytes()).into(), |input, random| {
        let values = serde_json::Deserializer::from_slice(input).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
        let reshaped = values.map(|mut values| {
            values.iter_mut().for_each(|value| reshape(value, random));
            values.iter().map(|value| format!("{value}\n")).collect::<String>()
        });
        let conversation = Some(random.choice(["1", "1", "2", "tide"]).unwrap().into());
        let options = import::Options { conversation, salvage: random.bool() };
        import::parse(reshaped.as_ref().map_or(input, String::as_bytes), options).inspect(exercise_imported).is_ok()
    });
}

#[test]
fn the_stream_decoders() {
    let apis: Vec<_> =
        cases(&source("tests/fixtures/streams"), "sse").iter().map(|(path, _)| streams::api_of(path)).collect();
    fuzz(files("tests/fixtures/streams", "sse"), |input, random| {
        streams::decode(*random.choice(&apis).unwrap(), input, || random.usize(1..60))["error"].is_null()
    });
}

#[test]
fn the_markdown_renderer_is_inert_and_blind_to_chunking() {
    let seeds = [
        "# T\n**b** *i* `c` [l](u) ~~s~~\n\n> q\n> - a\n\n1. one\n   - two 日本語の長い行\n\n---\n",
        "|a|b|\n|:-:|-:|\n|`x\\|y`|日本|\n\ntext | more\n",
        "  ```sh\n  echo \"a\n  ```\n~~~\n```\n~~~\n",
    ];
    let style = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    fuzz(seeds.map(Into::into).into(), |input, random| {
        let (text, look) = (String::from_utf8_lossy(input), Look { width: random.usize(1..60), has_colour: true });
        let render = |size: usize| {
            let (mut markdown, mut out) = (Markdown::default(), String::new());
            for piece in text.chars().collect::<Vec<_>>().chunks(size) {
                markdown.push(&String::from_iter(piece), look, &mut out);
                assert!(markdown.preview(look, 4).len() <= 4);
            }
            markdown.finish(look, &mut out);
            out
        };
        let whole = render(usize::MAX);
        assert_eq!(render(random.usize(1..9)), whole);
        assert!(!style.replace_all(&whole, "").contains(|c: char| c.is_control() && !"\n\t".contains(c)));
        true
    });
}
