//! Kills, hang-ups, full disks and second processes, at seeded moments of a random workload.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::formats;
use crate::support::*;

/// Between them, these show what `/undo` restores.
const QUERIES: [&str; 4] = ["/history", "/session stack", "/digressions", "/session info"];

/// Each line's `mark-` goes into a message, where it must stay once the line is acknowledged.
fn workload(random: &mut Rng, round: u64) -> Vec<String> {
    let line = |step| {
        let mark = format!("mark-{round}-{step}.");
        match random.u8(..17) {
            0 | 1 => "/push".into(),
            2 => format!("/pop retain={}", random.choice(["none", "session", "last_full", "summary"]).unwrap()),
            3 => random.choice(["/undo", "/redo", "/retry", "/compact"]).unwrap().into(),
            4 => format!("/system system-{round}-{step}"),
            5 => format!("/title title-{round}-{step}"),
            6 => format!("/aside {mark}"),
            7 => format!("/edit 1 {mark}"),
            8 => format!("/model {}", random.choice(MODELS).unwrap()),
            9 => format!("call nothing {{\"a\": \"{mark}\"}}"),
            10 => format!("{mark} {}", "long ".repeat(random.usize(..20_000))),
            11 => format!("call write_file {{\"content\": \"{mark}\", \"path\": \"written\"}}"),
            12 => format!("/push {mark}"),
            13 => random.choice(["/push back=1", "/reopen", "/reopen 1"]).unwrap().into(),
            _ => mark,
        }
    };
    (0..60).map(line).collect()
}

/// The reply to a prompt with this in it takes a while, and the client does not wait for it.
const SLOW: &str = "slowly";
/// What a `/push TEXT` is followed by when the parent must get TEXT.
const KEEPING_POP: &str = "/pop all";

/// Turns in several frames at once.
fn overlapping_workload(random: &mut Rng, round: u64) -> Vec<String> {
    let lines = |step| {
        let mark = format!("mark-{round}-{step}.");
        match random.u8(..10) {
            0 | 1 => vec![format!("{mark} {SLOW}")],
            2 => vec![format!("call write_file {{\"content\": \"{mark} {SLOW}\", \"path\": \"written\"}}")],
            3 => vec![format!("/push {mark} {SLOW}")],
            4 => vec![format!("/aside {mark} {SLOW}")],
            5 | 6 => vec![format!("/push {mark}"), KEEPING_POP.into()],
            7 => vec!["/reopen".into()],
            _ => vec![format!("/pop retain={}", random.choice(["none", "last_full", "summary"]).unwrap())],
        }
    };
    (0..50).flat_map(lines).collect()
}

fn mark_in(text: &str) -> Option<String> {
    Some(text[text.find("mark-")?..].split_inclusive('.').next()?.into())
}

/// A client that expects its server to die.
pub struct Client {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Client {
    pub fn start(home: &Home, arguments: &[&str]) -> (Child, Self) {
        let mut command = home.command(&[&["rpc", "--allow", "edit"], arguments].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let input = child.stdin.take().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        (child, Self { input, output })
    }

    pub fn command(&mut self, line: &str) -> Option<Value> {
        let params = json!({"line": line, "wait": !line.contains(SLOW)});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "command", "params": params});
        self.input.write_all(format!("{request}\n").as_bytes()).ok()?;
        let mut messages = self.output.by_ref().map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        messages.find(|message| message["id"] == 1)
    }

    fn output_of(&mut self, line: &str) -> Option<String> {
        Some(self.command(line)?["result"]["output"].as_str()?.into())
    }

    fn state(&mut self) -> Option<String> {
        let [history, stack, digressions, info] = QUERIES.map(|line| self.output_of(line));
        let title = info?.lines().find(|line| line.contains("title-")).map(str::to_owned);
        Some(format!("{}{}{}{title:?}", history?, stack?, digressions?))
    }
}

/// What digress has told its client.
#[derive(Default)]
struct Promised {
    marks: Vec<String>,
    session: Option<String>,
    /// How the session stood when all of it was last known to be saved.
    state: Option<String>,
    /// The lines that were sent since.
    unsettled: Vec<String>,
    /// The mark of the last line, if that line succeeded.
    last_mark: Option<String>,
    /// The marks that a pop has promised to a parent.
    retained: Vec<String>,
}

impl Promised {
    /// Returns false once digress has gone.
    fn send(&mut self, client: &mut Client, line: &str) -> bool {
        self.unsettled.push(line.into());
        let Some(response) = client.command(line) else { return false };
        let error = text(&response["error"]["message"]);
        assert_lacks(&error, "strict:");
        let mark = mark_in(line).filter(|_| response.get("result").is_some());
        // After a failed write, only a line that has surely written says that all is saved again.
        let is_all_saved = mark.is_some() || self.unsettled.len() == 1 && !error.contains("NOT SAVED");
        if mark.is_some() {
            self.session = Some(text(&response["result"]["session"]));
        }
        let pushed = std::mem::replace(&mut self.last_mark, mark.clone());
        self.retained.extend(pushed.filter(|_| line == KEEPING_POP && response.get("result").is_some()));
        self.marks.extend(mark);
        if is_all_saved {
            let Some(state) = client.state() else { return false };
            self.state = Some(state);
            self.unsettled.clear();
        }
        true
    }

    /// A line that was under way may have taken effect. If so, taking it back must lead to the promised state.
    fn assert_state_is_kept(&self, home: &Home, seed: u64) {
        let (Some(session), Some(promised), ..=1) = (&self.session, &self.state, self.unsettled.len()) else { return };
        let (mut child, mut client) = Client::start(home, &["--no-save", "--session", session]);
        let mut state = client.state().expect("the session opens");
        if let Some(line) = self.unsettled.first().filter(|_| state != *promised) {
            client.command(if line == "/undo" { "/redo" } else { "/undo" });
            state = client.state().unwrap();
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(state, *promised, "seed {seed}");
    }
}

/// The trees and queues of all stored sessions, as digress shows them on opening.
fn trees(home: &Home) -> String {
    let tree = |path: &std::path::PathBuf| {
        home.run(&["--session", path.file_stem().unwrap().to_str().unwrap()], "/tree\n/queue").ok()
    };
    home.journals().iter().map(tree).collect()
}

/// Returns the journal, as it stands in this project.
fn start_from_fixture(home: &Home, format: u32) -> String {
    let fixture = formats::fixture(format, "journal.jsonl");
    let (header, records) = fixture.split_once('\n').unwrap();
    let mut header: Value = serde_json::from_str(header).unwrap();
    header["project"] = home.file("").canonicalize().unwrap().to_str().into();
    let journal = format!("{header}\n{records}");
    formats::store(home, "fixture", &journal);
    home.run(&["--session", "fixture"], "/model chat:a").ok();
    journal
}

/// Feeds a workload to `digress rpc`, and does `harm` after a random number of answers.
fn survives(seed: u64, harm: impl Fn(&Child, &mut Rng, &Home) + Sync) {
    let home = Home::answering(|request| {
        let mut response = parrot(request);
        // `/retry` may repeat a fixture's prompt that begins with "hold".
        response.steps.retain(|step| !matches!(step, Step::Hold));
        if request.last().contains(SLOW) {
            response.before_end(Step::Sleep(Duration::from_millis(30)))
        } else {
            response
        }
    });
    home.configure("toolsets = ['edit']");
    let mut random = Rng::with_seed(seed);
    // Two seeds in three go on from a journal of format 1 or 2.
    let format = (seed % 3) as u32;
    let start = (format > 0).then(|| start_from_fixture(&home, format));
    let mut marks = Vec::new();
    for round in 0..4 {
        let overlaps = round == seed % 4;
        let lines = if overlaps { overlapping_workload(&mut random, round) } else { workload(&mut random, round) };
        let moment = random.usize(..40);
        let mut promised = Promised::default();
        let (mut child, mut client) = Client::start(&home, &["-c"]);
        std::thread::scope(|scope| {
            for (number, line) in lines.iter().enumerate() {
                if number == moment {
                    let (mut random, harm, child, home) = (random.fork(), &harm, &child, &home);
                    scope.spawn(move || {
                        std::thread::sleep(Duration::from_micros(random.u64(..8000)));
                        harm(child, &mut random, home);
                    });
                }
                if !promised.send(&mut client, line) {
                    break;
                }
            }
        });
        child.kill().and_then(|()| child.wait()).unwrap();
        // A turn that nobody waits for changes the state by itself.
        if !overlaps {
            promised.assert_state_is_kept(&home, seed);
        }

        marks.append(&mut promised.marks);
        // A request that has left counts as an acknowledgement of its prompt.
        let prompts: Vec<String> = home.server.requests().iter().map(|request| request.last()).collect();
        marks.extend(prompts.iter().filter(|prompt| prompt.starts_with("mark-")).filter_map(|prompt| mark_in(prompt)));
        let trees = trees(&home);
        for mark in &marks {
            assert!(trees.contains(mark), "seed {seed} lost {mark}:\n{trees}");
        }
        for mark in &promised.retained {
            assert!(
                trees.matches(&format!("user: {mark}")).count() >= 2,
                "seed {seed} never gave {mark} to the parent:\n{trees}"
            );
        }
    }
    if let Some(start) = start {
        assert!(
            std::fs::read_to_string(home.data("sessions/fixture.jsonl")).unwrap().starts_with(&start),
            "seed {seed}"
        );
    }
    assert!(!marks.is_empty(), "seed {seed} was promised nothing");
}

/// `DIGRESS_TEST_HARMS` sets how many times each harm is done.
pub fn harm_count() -> u64 {
    std::env::var("DIGRESS_TEST_HARMS").map_or(12, |count| count.parse().unwrap())
}

fn harness(harm: impl Fn(&Child, &mut Rng, &Home) + Sync) {
    for seed in 0..harm_count().div_ceil(4) {
        survives(seed, &harm);
    }
}

#[test]
fn kills() {
    harness(|child, _, _| send_signal(child, Signal::KILL));
}

#[test]
fn hang_ups() {
    harness(|child, _, _| send_signal(child, Signal::HUP));
}

#[test]
fn full_disks() {
    harness(|child, random, home| {
        let sizes = home.journals().into_iter().filter_map(|path| path.metadata().ok()).map(|file| file.len());
        limit_file_size(child, Some(sizes.max().unwrap_or(0) + random.u64(..2000)));
        if random.bool() {
            std::thread::sleep(Duration::from_millis(random.u64(..20)));
            limit_file_size(child, None);
        }
    });
}

#[test]
fn second_processes() {
    harness(|_, _, home| {
        let ran = home.cli(&["run", "-c", "intruder"]);
        assert!(ran.code == Some(0) || ran.err.contains("open elsewhere"), "{}", ran.err);
    });
}
