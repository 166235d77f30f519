//! Nothing is lost: kills, torn files, full disks and second processes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use digress::store::journal;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_kill_during_a_turn_keeps_the_desk_and_the_prompt() {
    let home = Home::new();
    let mut pty = home.repl(&[]);
    pty.enter("/session new side model=gem:b")
        .enter("/session new unused")
        .enter("/goto main")
        .enter("one")
        .shows("re: one")
        .loses("streaming");
    pty.enter("/push").enter("/push model=claude:c").enter("hold on").shows("re: hold on");
    pty.child.kill().unwrap();
    pty.exit_code();
    home.configure("model = 'responses:new'");
    let ran = home.resume("/session ls\n/pop\n/pop\nnext");
    assert_has(&ran.err, "went unanswered");
    let out = ran.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(
        &out,
        "> hold on * main claude:c depth 3 2 exchanges idle side gem:b depth 1 0 exchanges idle unused chat:a",
    );
    assert_eq!(
        (home.server.last().model(), home.server.last().said()),
        ("a", vec!["one".into(), "re: one".into(), "next".into()])
    );
}

#[test]
fn a_prompt_is_in_a_private_journal_before_its_request_leaves() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.ask("send", json!({"text": "hold this"}));
    home.server.await_requests(1);
    assert_has(&home.journal(), "hold this");
    assert_eq!(home.journals()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn only_a_torn_record_is_set_aside() {
    let home = Home::new();
    home.script("a\nb").ok();
    let (path, whole) = (home.journals().remove(0), home.journal());
    std::fs::write(&path, &whole[..whole.len() - 10]).unwrap();
    assert_has(&home.resume("c").err, "torn");
    home.resume("d").ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b\n\nc", "re: c", "d"]);
    assert_has(&std::fs::read_to_string(path.with_extension("torn")).unwrap(), "re: b");
}

#[test]
fn a_broken_line_is_named_and_the_rest_can_be_salvaged() {
    let home = Home::new();
    home.script("a\nb\nc").ok();
    let (path, whole) = (home.journals().remove(0), home.journal());
    let number = whole.lines().position(|line| line.contains("re: b")).unwrap() + 1;
    let broken = whole.replace("\"re: b\"", "\"re: b");
    std::fs::write(&path, &broken).unwrap();
    home.resume("").fails(&format!("line {number}")).fails("salvage=yes");
    home.run(&["--keep-going"], format!("mine\n/session load {}\nnext", path.display()))
        .fails(&format!("line {number}"));
    assert_eq!(home.server.last().said(), ["mine", "re: mine", "next"]);
    assert_eq!(
        home.sent(&format!("/session load {} salvage=yes\nd", path.display())),
        ["a", "re: a", "b\n\nc", "re: c", "d"]
    );
    assert_eq!(std::fs::read_to_string(path).unwrap(), broken);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let home = Home::new();
    home.script("a\n/session save s.jsonl").ok();
    home.write("s.jsonl", home.read("s.jsonl").replace("\"digress\":1", "\"digress\":2"));
    home.script("/session load s.jsonl").fails("format 2");
    let (path, text) = (home.journals().remove(0), home.journal());
    std::fs::write(&path, text.replace("\"digress\":1", "\"digress\":2")).unwrap();
    home.resume("").fails("format 2");
}

#[test]
fn a_full_disk_is_said_at_once_and_the_text_stays_in_memory() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    rpc.command("/push");
    (0..20).for_each(|number| drop(rpc.command(&format!("turn {number}"))));
    let limit = |pid, bytes| prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    limit(Pid::from_child(&rpc.child), Some(home.journal().len() as u64 + 20));
    assert_has(&rpc.refusal("precious"), "NOT SAVED");
    assert_eq!(home.server.requests().len(), 20);
    rpc.command("/session save rescue.jsonl stack=yes");
    assert_has(&home.read("rescue.jsonl"), "precious");
    limit(Pid::from_child(&rpc.child), None);
    rpc.command("/retry");
    drop(rpc);
    assert_has(&home.resume("").ok(), "> precious\nre: precious");
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_request() {
    let home = Home::new();
    // A file in the folder's place refuses even root.
    std::fs::write(home.data("sessions"), "").unwrap();
    home.run(&["--keep-going"], "precious\n/session save rescue.jsonl").fails("NOT SAVED");
    assert!(home.server.requests().is_empty());
    assert_has(&home.read("rescue.jsonl"), "precious");
}

#[test]
fn a_second_process_is_offered_a_fork() {
    let home = Home::new();
    let mut first = home.rpc(&[]);
    let id = first.call("send", json!({"text": "a"}))["session"].as_str().unwrap().to_owned();
    let before = home.journal();
    home.run(&["--session", &id], "b").fails("open elsewhere").fails("fork=yes");
    home.cli(&["session", "delete", &id, "--yes"]).fails("open elsewhere");
    assert_eq!(home.journal(), before);
    assert_eq!(home.sent(&format!("/resume {id} fork=yes\nb")), ["a", "re: a", "b"]);
}

#[test]
fn a_hang_up_keeps_the_partial_reply() {
    let home = Home::new();
    let (mut child, mut terminal) = spawn_in_pty(home.command(&[]), 80, 24);
    let wait_for = |terminal: &std::fs::File, text: &str| {
        BufReader::new(terminal).lines().any(|line| line.unwrap().contains(text))
    };
    assert!(wait_for(&terminal, "context"));
    terminal.write_all(b"hold\r").unwrap();
    assert!(wait_for(&terminal, "re: hold"));
    drop(terminal);
    child.wait().unwrap();
    assert_has(&home.resume("/history").ok(), "re: hold [interrupted]");
}

#[test]
fn format_1_files_open_whole() {
    let home = Home::new();
    let fixture = |name: &str| format!("{}/tests/fixtures/format-1/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::create_dir(home.data("sessions")).unwrap();
    std::fs::copy(fixture("journal.jsonl"), home.data("sessions/fixture.jsonl")).unwrap();
    let shown = home.run(&["--session", "fixture"], "/tree\n/session stack\n/queue\n/usage\n/undo\n/redo").ok();
    assert_eq!(shown, std::fs::read_to_string(fixture("journal.txt")).unwrap());
    let shown = home.script(&format!("/session load {} tail=0\n/history\n/session stack", fixture("saved.jsonl"))).ok();
    assert_eq!(shown, std::fs::read_to_string(fixture("saved.txt")).unwrap());
}

/// A workload in which each line's mark must survive once the line is acknowledged.
fn workload(random: &mut fastrand::Rng, round: u64) -> Vec<String> {
    let line = |step| {
        let mark = format!("mark-{round}-{step}.");
        match random.u8(..14) {
            0 | 1 => "/push".into(),
            2 => format!("/pop retain={}", random.choice(["none", "session", "last_full", "summary"]).unwrap()),
            3 => random.choice(["/undo", "/redo", "/retry", "/compact"]).unwrap().into(),
            4 => format!("/system {mark}"),
            5 => format!("/title {mark}"),
            6 => format!("/aside {mark}"),
            7 => format!("/edit 1 {mark}"),
            8 => format!("/model {}", random.choice(MODELS).unwrap()),
            9 => format!("call nothing {{\"a\": \"{mark}\"}}"),
            10 => format!("{mark} {}", "long ".repeat(random.usize(..20_000))),
            _ => mark,
        }
    };
    (0..60).map(line).collect()
}

/// Feeds a workload to `digress rpc`, and does `harm` after a random number of answers.
fn survives(seed: u64, harm: impl Fn(Pid, &mut fastrand::Rng, &Home) + Sync) {
    let (home, mut random) = (Home::new(), fastrand::Rng::with_seed(seed));
    let mut acknowledged = Vec::<String>::new();
    for round in 0..4 {
        let lines = workload(&mut random, round);
        let mut child = home.command(&["rpc", "-c"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, mut output, pid) = (
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()).lines(),
            Pid::from_child(&child),
        );
        let (moment, mut harms_random) = (random.usize(..40), random.fork());
        std::thread::scope(|scope| {
            for (id, line) in lines.iter().enumerate() {
                if id == moment {
                    let (mut random, harm, home) = (harms_random.fork(), &harm, &home);
                    scope.spawn(move || {
                        std::thread::sleep(Duration::from_micros(random.u64(..8000)));
                        harm(pid, &mut random, home);
                    });
                }
                writeln!(
                    input,
                    "{}",
                    json!({"jsonrpc": "2.0", "id": id, "method": "command", "params": {"line": line}})
                )
                .ok();
                let mut messages = output.by_ref().map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
                let Some(response) = messages.find(|message| message["id"] == id) else { break };
                assert_lacks(&response.to_string(), "strict:");
                let mark = line.find("mark-").filter(|_| response.get("result").is_some());
                acknowledged.extend(mark.map(|start| line[start..].split_inclusive('.').next().unwrap().to_owned()));
            }
        });
        child.kill().and_then(|()| child.wait()).unwrap();
        // A request that has left counts as an acknowledgement of its prompt.
        let asked = home
            .server
            .requests()
            .into_iter()
            .map(|request| request.last())
            .filter(|prompt| prompt.starts_with("mark-"));
        let asked: Vec<_> = asked.map(|prompt| prompt.split_inclusive('.').next().unwrap().to_owned()).collect();
        let ran = home.resume("/history");
        assert_eq!(ran.code, Some(0), "seed {seed}: {}", ran.err);
        let opened = home
            .journals()
            .into_iter()
            .filter(|path| path.metadata().unwrap().len() > 0)
            .map(|path| format!("{:?}", journal::read(&path).unwrap()));
        let replayed: String = opened
            .chain([home.journals().iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()])
            .collect();
        acknowledged.iter().chain(&asked).for_each(|mark| assert!(replayed.contains(mark), "seed {seed} lost {mark}"));
    }
}

/// `DIGRESS_TEST_HARMS` sets how many times each harm is done.
fn harness(harm: impl Fn(Pid, &mut fastrand::Rng, &Home) + Sync) {
    let count: u64 = std::env::var("DIGRESS_TEST_HARMS").map_or(12, |count| count.parse().unwrap());
    (0..count.div_ceil(4)).for_each(|seed| survives(seed, &harm));
}

#[test]
fn harness_kills() {
    harness(|pid, _, _| kill_process(pid, Signal::KILL).unwrap());
}

#[test]
fn harness_hang_ups() {
    harness(|pid, _, _| kill_process(pid, Signal::HUP).unwrap());
}

#[test]
fn harness_full_disks() {
    harness(|pid, random, home| {
        let size = home.journals().iter().map(|path| path.metadata().unwrap().len()).max().unwrap_or(0);
        let limit = |bytes| prlimit(Some(pid), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
        limit(Some(size + random.u64(..2000)));
        if random.bool() {
            std::thread::sleep(Duration::from_millis(random.u64(..20)));
            limit(None);
        }
    });
}

#[test]
fn harness_second_processes() {
    harness(|_, _, home| {
        let ran = home.cli(&["run", "-c", "intruder"]);
        assert!(ran.code == Some(0) || ran.err.contains("open elsewhere"), "{}", ran.err);
    });
}

#[test]
fn half_an_emoji_in_a_journal_is_mended() {
    let home = Home::new();
    home.script("a").ok();
    std::fs::write(&home.journals()[0], home.journal().replace("re: a", r"half \ud83d, \\ud83d, \ud83d\ude42"))
        .unwrap();
    home.resume("/export a.jsonl\nb").ok();
    assert_eq!(home.server.last().said()[1], "half \u{fffd}, \\ud83d, 🙂");
}
