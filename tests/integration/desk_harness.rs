//! Kills of clients and of desk processes, at seeded moments while several clients work on one desk.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::hosts::{install_digress, reaching, ssh_of};
use crate::support::*;

const KILLS_A_SEED: u64 = 10;
/// Two share a session, and one has a channel.
const TARGETS: [(&str, &str); 3] = [("session", "main"), ("session", "main"), ("channel", "thread")];

#[derive(Default)]
struct Run {
    is_over: AtomicBool,
    /// Each client's process, for as long as its id cannot have been given to another.
    clients: [Mutex<Option<Pid>>; 3],
    /// The texts that a client has been told are stored.
    acknowledged: Mutex<Vec<String>>,
}

impl Run {
    /// Until the client or its desk is killed.
    fn converse(&self, home: &Home, client: usize, random: &mut Rng) {
        let mut command = home.command(&["rpc", "--desk", "d", "--allow", "edit"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        *self.clients[client].lock().unwrap() = Some(Pid::from_child(&child));
        let mut input = child.stdin.take().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut messages = lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        while !self.is_over.load(Ordering::SeqCst) {
            let mark = format!("mark-{:x}.", random.u64(..));
            let line = match random.u8(..8) {
                0 => format!("/aside {mark}"),
                1 => format!("call write_file {{\"content\": \"{mark}\", \"path\": \"written\"}}"),
                2 => format!("{mark} {}", "long ".repeat(random.usize(..5000))),
                _ => mark.clone(),
            };
            let (key, target) = TARGETS[client];
            let params = json!({key: target, "line": line, "wait": random.u8(..4) > 0});
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": "command", "params": params});
            input.write_all(format!("{request}\n").as_bytes()).ok();
            let Some(response) = messages.find(|message| message["id"] == 1) else { break };
            assert_lacks(&text(&response["error"]["message"]), "strict:");
            let mut acknowledged = self.acknowledged.lock().unwrap();
            acknowledged.extend(response.get("result").map(|_| mark.clone()));
            acknowledged.extend((response["result"]["text"] == format!("re: {mark}")).then(|| format!("re: {mark}")));
        }
        *self.clients[client].lock().unwrap() = None;
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    /// Returns whether there was such a process.
    fn kill_one(&self, home: &Home, random: &mut Rng) -> bool {
        if random.bool() {
            return home.desk_process().is_some_and(|desk| kill_process(desk, Signal::KILL).is_ok());
        }
        let client = self.clients[random.usize(..TARGETS.len())].lock().unwrap();
        client.is_some_and(|client| kill_process(client, random.choice([Signal::KILL, Signal::HUP]).unwrap()).is_ok())
    }
}

/// Returns how many texts were acknowledged.
fn survives(seed: u64) -> usize {
    let home = Home::answering(|request| parrot(request).before_end(Step::Sleep(Duration::from_millis(2))));
    home.configure("toolsets = ['edit']\n[context]\ntrim = false");
    let run = Run::default();
    let mut random = Rng::with_seed(seed);
    std::thread::scope(|scope| {
        for client in 0..TARGETS.len() {
            let (run, home, mut random) = (&run, &home, random.fork());
            scope.spawn(move || {
                while !run.is_over.load(Ordering::SeqCst) {
                    run.converse(home, client, &mut random);
                }
            });
        }
        let mut kills = 0;
        while kills < KILLS_A_SEED {
            std::thread::sleep(Duration::from_micros(random.u64(..150_000)));
            kills += u64::from(run.kill_one(&home, &mut random));
        }
        run.is_over.store(true, Ordering::SeqCst);
    });

    // Through the desk, as its users would find them.
    let mut rpc = home.rpc(&["--desk", "d"]);
    let mut found = String::new();
    for (key, target) in &TARGETS[1..] {
        rpc.call("cancel", json!({*key: target}));
        for line in ["/tree", "/queue"] {
            found += &text(&rpc.call("command", json!({*key: target, "line": line}))["output"]);
        }
    }
    let acknowledged = run.acknowledged.into_inner().unwrap();
    for promised in &acknowledged {
        assert!(found.contains(promised), "seed {seed} lost {promised}");
    }
    let requests = home.server.requests();
    let mut prompts: Vec<String> =
        requests.iter().filter(|request| !request.ends_with_result()).map(|request| request.last()).collect();
    prompts.sort();
    assert!(prompts.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed} sent a prompt twice");
    acknowledged.len()
}

/// `DIGRESS_TEST_HARMS` sets how many there are.
#[test]
fn kills_of_clients_and_desks() {
    let count: u64 = std::env::var("DIGRESS_TEST_HARMS").map_or(20, |count| count.parse().unwrap());
    let acknowledged: usize = (0..count.div_ceil(KILLS_A_SEED)).map(survives).sum();
    println!("{acknowledged} prompts and replies were acknowledged");
    assert!(acknowledged > 0);
}

/// A script on a host gives what it gives without any harm, since each broken link goes on exactly where it broke.
#[test]
fn kills_of_links() {
    let count: usize = std::env::var("DIGRESS_TEST_HARMS").map_or(20, |count| count.parse().unwrap());
    let host = Home::answering(|request| parrot(request).before_end(Step::Sleep(Duration::from_millis(2))));
    install_digress(&host);
    let here = reaching(&host, &host.file(""));
    let mut command = here.command(&["--host", "lab"]);
    let mut script = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = script.stdin.take().unwrap();
    let mut replies = BufReader::new(script.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut random = Rng::with_seed(1);
    for number in 0..count {
        writeln!(input, "/session new s{number}\nready").unwrap();
        assert_eq!(replies.nth(1).unwrap(), "re: ready");
        let ssh = ssh_of(&here).unwrap();
        writeln!(input, "line {number}").unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..12_000)));
        kill_process(ssh, Signal::KILL).unwrap();
        assert_eq!(replies.next().unwrap(), format!("re: line {number}"));
    }
    drop(input);
    assert_eq!(exit_code(&mut script), Some(0));
    assert_eq!(host.server.requests().len(), 2 * count);
}
