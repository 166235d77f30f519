//! Every command, through each interface, at one size and at ten times that size.

use std::io::Write;

use digress::internals::session::{Session, Setup};
use digress::internals::store::journal;
use serde_json::json;

use crate::material;
use crate::probe::{Probe, median, milliseconds};
use crate::support::{Home, Reply, Response, Server};

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    Repl,
    Script,
    Rpc,
}

/// A command that costs nothing, whose output shows that the lines before it are done.
const MARKER_COMMAND: &str = "/system_prompt ls";
const MARKER_OUTPUT: &str = "[system_prompts].";

/// In an order in which each succeeds, and the history stays long.
const COMMANDS: [&str; 53] = [
    "/help",
    "/session ls",
    "/session info",
    "/session usage",
    "/session stack",
    "/usage",
    "/context",
    "/model chat:b",
    "/system Be brief.",
    "/think low",
    "/name big",
    "/title T",
    "/favorite",
    "/space s",
    "/toolset load read",
    "/tool ls",
    "/permissions",
    "/queue",
    "/attach note.txt",
    "a turn",
    "/retry",
    "/copy",
    "/show 1",
    "/config",
    "/config reload",
    "/agent none",
    "/aside why",
    "/compare models=[claude:a gem:a responses:a] which",
    "/pick 2",
    "/push",
    "/pop retain=session",
    "/push back=1",
    "/pop last",
    "/digressions",
    "/stack",
    "/history",
    "/edit 2 changed",
    "/delete 1",
    "/undo",
    "/redo",
    "/export a.md",
    "/export a.json",
    "/export a.html",
    "/session save a.jsonl",
    "/session load a.jsonl",
    "/search needle",
    "/search again",
    "/fork",
    "/tell big hello",
    "/pull big",
    "/goto big",
    "/compact",
    "/session reset",
];

struct Driver {
    interface: Interface,
    probe: Probe,
}

impl Driver {
    fn open(home: &Home, interface: Interface) -> Self {
        let mut probe = match interface {
            Interface::Repl => Probe::terminal(home.command(&["--session", "big"])),
            Interface::Script => Probe::piped(home.command(&["--session", "big"])),
            Interface::Rpc => Probe::piped(home.command(&["rpc", "--session", "big"])),
        };
        if interface == Interface::Repl {
            probe.until("big:1> ");
        }
        let mut driver = Self { interface, probe };
        driver.time("/wait");
        driver
    }

    fn time(&mut self, line: &str) -> f64 {
        let encode = |line: &str| match self.interface {
            Interface::Repl => format!("\x1b[200~{line}\x1b[201~\r"),
            Interface::Script => format!("{line}\n"),
            Interface::Rpc => {
                format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "id": 1, "method": "command", "params": {"line": line, "wait": true}})
                )
            }
        };
        let mut output = String::new();
        let took = milliseconds(|| match self.interface {
            Interface::Rpc => output = self.probe.send(&encode(line)).until("\"id\":1,") + &self.probe.until("\n"),
            _ => output = self.probe.send(&[line, "/wait", MARKER_COMMAND].map(encode).concat()).until(MARKER_OUTPUT),
        });
        assert!(!output.contains("error: ") && !output.contains("\"error\":"), "{line:.40}: {output:.300}");
        took
    }
}

fn home_with_session(messages: usize, bytes: usize) -> Home {
    let home = Home::with(Server::lenient(|request| {
        let rows = request
            .body
            .rsplit_once("table of ")
            .and_then(|(_, rest)| rest.split('!').next()?.parse().ok())
            .unwrap_or(0);
        let table: String = (0..rows).map(|row| format!("|{row}|some **text**|日本|\n")).collect();
        Response::of(&Reply::in_pieces(&format!("|a|b|c|\n|-|-|-|\n{table}"), 40), request)
    }));
    home.write("note.txt", "text");
    material::store(&home, "big", &material::messages(messages, bytes, 2));
    // Or the first command would pay for syncing it all.
    std::fs::File::open(&home.journals()[0]).and_then(|file| file.sync_all()).unwrap();
    home
}

fn measure(interface: Interface, scale: usize) -> Vec<(String, f64)> {
    let long = home_with_session(10_000 * scale, 200);
    let mut driver = Driver::open(&long, interface);
    let mut rows: Vec<_> = COMMANDS.iter().map(|line| (format!("`{line}`"), driver.time(line))).collect();
    let short = home_with_session(2, 200);
    let mut driver = Driver::open(&short, interface);
    rows.push(("a stack 100 / 1,000 deep".into(), (0..100 * scale).map(|_| driver.time("/push")).sum()));
    rows.push(("`/session stack` there".into(), driver.time("/session stack")));
    rows.push(("`/session save` there".into(), driver.time("/session save b.jsonl stack=yes")));
    rows.push(("a line of 100 kB / 1 MB".into(), driver.time(&"word ".repeat(20_000 * scale))));
    rows.push(("a table of 1,000 / 10,000 rows".into(), driver.time(&format!("table of {}!", 1000 * scale))));
    rows
}

pub fn run() {
    // First, while this process is small and starts others quickly.
    long_sessions();
    planning_a_request();
    every_command();
}

/// A turn in a history of tool calls, beside the part of it that decides what to trim and where to mark the cache.
fn planning_a_request() {
    const MESSAGES: usize = 100_000;
    println!("\n|At 100,000 messages, half of them tool traffic|A turn, ms|Planning its request, ms|\n|-|-|-|");
    let step = |number: usize| {
        let call = json!({"call": {"id": format!("c{number}"), "name": "read_file", "arguments": "{\"path\":\"a\"}"}});
        let result = json!({"result": {"call": format!("c{number}"), "name": "read_file", "outcome": "ok", "text": "x".repeat(600)}});
        [
            ("user", json!({"text": "go on"})),
            ("assistant", call),
            ("tool", result),
            ("assistant", json!({"text": "done"})),
        ]
        .map(|(role, part)| json!({"role": role, "parts": [part]}))
    };
    let home = Home::with(Server::lenient(|request| Response::of(&Reply::text("ok"), request)));
    material::store_messages(&home, "big", (0..MESSAGES / 4).flat_map(step));
    let mut driver = Driver::open(&home, Interface::Script);
    driver.time("/model claude:a");
    driver.time("/toolset load read");
    for name in ["The first, which trims it all", "A later one"] {
        let session = journal::read(&home.journals()[0]).unwrap();
        let planning = median((0..5).map(|_| milliseconds(|| plan(&session))));
        println!("|{name}|{:.1}|{planning:.3}|", driver.time("a turn"));
    }
}

/// What the engine asks of a session before each request.
fn plan(session: &Session) {
    const KEEP: usize = 10;
    let (tree, top) = (&session.tree, session.top());
    let before_next_trim = tree.before_next_trim(top.head, top.trim.length);
    std::hint::black_box((
        tree.trim_limit(top.head, KEEP),
        tree.next_batch(top, KEEP),
        tree.cache_marks(top.head, before_next_trim),
        session.gauge(top.head, top.trim, "", 0),
        session.has_cache_expired(&Setup::default(), 0, 0),
        session.pauses_with_request(0),
    ));
}

fn every_command() {
    let columns: Vec<_> = [Interface::Repl, Interface::Script, Interface::Rpc]
        .into_iter()
        .map(|interface| [1, 10].map(|scale| measure(interface, scale)))
        .collect();
    println!("\n|ms, at 10,000 / 100,000 messages|REPL|Script|RPC|\n|-|-|-|-|");
    for (row, (name, _)) in columns[0][0].iter().enumerate() {
        println!(
            "|{name}|{}",
            columns
                .iter()
                .map(|[small, large]| format!("{:.1} / {:.1}|", small[row].1, large[row].1))
                .collect::<String>()
        );
    }
}

fn long_sessions() {
    const ROUND: [&str; 8] =
        ["/goto big", "/push", "/pop", "/push back=2", "/pop", "/reopen", "/pop all", "/goto other"];
    println!("|Messages of 1 kB|To the prompt, ms|MB|goto|push|pop|back|reopen|pop all|A bare sync, ms|");
    println!("|-|-|-|-|-|-|-|-|-|-|");
    for messages in [4, 1000, 100_000] {
        let home = home_with_session(messages, 1000);
        let mut repl = None;
        let opening = milliseconds(|| repl = Some(Driver::open(&home, Interface::Repl)));
        let peak = repl.unwrap().probe.peak_megabytes();
        let mut driver = Driver::open(&home, Interface::Script);
        driver.time("/session new other");
        let samples: Vec<_> = (0..100).map(|_| ROUND.map(|line| driver.time(line))).collect();
        let times: String = [0, 1, 2, 3, 5, 6]
            .map(|column| format!("{:.2}|", median(samples.iter().map(|sample| sample[column]))))
            .concat();
        let mut file = std::fs::File::create(home.data("sync")).unwrap();
        let sync = median(
            (0..100).map(|_| milliseconds(|| file.write_all(b"line\n").and_then(|()| file.sync_data()).unwrap())),
        );
        println!("|{messages}|{opening:.0}|{peak:.0}|{times}{sync:.2}|");
    }
}
