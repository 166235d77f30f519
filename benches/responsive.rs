//! What a user notices when the disk is slow, a reply is huge, the program is killed or a client stops reading.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::material::{self, LAST_WORD};
use crate::probe::{Probe, median, unique_keys, worst};
use crate::support::{BINARY, Home, Reply, Response, Server, Step};

/// As on a busy spinning disk, and far longer than anything else that is timed here.
const SLOW_SYNC: Duration = Duration::from_millis(400);
const PROMPT: &str = "main:1> ";
const MEGABYTE: usize = 1_000_000;
/// Together they have 200 MB.
const LONG_REPLIES: usize = 40;
const LONG_REPLY_BYTES: usize = 5 * MEGABYTE;
const LONG_REPLY_DELTA_BYTES: usize = 1000;

pub fn run() {
    println!("|Job|Result|\n|-|-|");
    echo_during_syncs();
    syncs_before_first_request();
    stored_after_patches();
    reply_after_kill();
    large_reply_of_code();
    client_that_stops_reading();
}

/// digress under strace, which delays each sync and notes it in the project's file `syncs`.
fn with_slow_syncs(home: &Home) -> Command {
    let mut command = home.program("strace");
    // With -D, digress itself is the child, so that it ends with the probe.
    command.args(["-D", "-f", "--seccomp-bpf", "-o", "syncs", "-e", "trace=fsync,fdatasync", "-e"]);
    command.arg(format!("inject=fsync,fdatasync:delay_exit={}", SLOW_SYNC.as_micros())).arg(BINARY);
    command
}

fn count_syncs(home: &Home) -> usize {
    home.read("syncs").matches("sync(").count()
}

fn open_repl(command: Command) -> Probe {
    let mut repl = Probe::terminal(command);
    repl.until(PROMPT);
    repl
}

fn echo_during_syncs() {
    const TURNS: usize = 5;
    let home = Home::new();
    let mut repl = open_repl(with_slow_syncs(&home));
    let mut echoes = Vec::new();
    for (turn, key) in unique_keys().take(TURNS).enumerate() {
        repl.send(&format!("\x15turn{turn}\r"));
        // By now the prompt's sync has started.
        std::thread::sleep(SLOW_SYNC / 10);
        echoes.push(repl.round_trip(&key, &key));
        repl.until(&format!("re: turn{turn}"));
        // The reply's own syncs end before the next turn.
        repl.read_for(3 * SLOW_SYNC);
    }
    assert!(count_syncs(&home) >= TURNS, "strace saw too few syncs");
    println!(
        "|A key's echo just after Enter, while a sync takes {} ms|{:.1} ms, at worst {:.1}|",
        SLOW_SYNC.as_millis(),
        median(echoes.clone()),
        worst(echoes)
    );
}

fn syncs_before_first_request() {
    // The provider says nothing, so every sync that is noted came before the request.
    let home = Home::answering(|_| Response { steps: vec![Step::Hold], ..Response::stream([]) });
    let started = Instant::now();
    let mut repl = open_repl(with_slow_syncs(&home));
    repl.send("hello\r");
    home.server.await_requests(1);
    let in_a_row = started.elapsed().as_millis() / SLOW_SYNC.as_millis();
    println!("|Syncs before a new session's first request|{}, of which {in_a_row} in a row|", count_syncs(&home));
}

fn stored_after_patches() {
    const PATCHES: usize = 20;
    let home = Home::configured("toolsets = ['edit']");
    let mut lines = Vec::new();
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = 0;
    while bytes < MEGABYTE {
        let line = format!("{} {}\n", lines.len(), material::prose(50, &mut random).replace('\n', " "));
        bytes += line.len();
        lines.push(line);
    }
    home.write("big.txt", lines.concat());

    let mut versions = Vec::new();
    let mut script = String::new();
    for number in 0..PATCHES {
        versions.push(lines.concat());
        let index = number * lines.len() / PATCHES;
        let new_line = format!("changed {number}\n");
        let patch =
            format!("*** Begin Patch\n*** Update File: big.txt\n@@\n-{}+{new_line}*** End Patch\n", lines[index]);
        script += &format!("call apply_patch {}\n", json!({"patch": patch}));
        lines[index] = new_line;
    }
    home.run(&["--allow", "edit"], script).ok();
    assert!(home.read("big.txt") == lines.concat(), "the patches were not applied");

    let files = ignore::WalkBuilder::new(home.data("")).standard_filters(false).build().flatten();
    let stored: u64 = files.filter(|file| file.path().is_file()).map(|file| file.metadata().unwrap().len()).sum();
    for version in versions.into_iter().rev() {
        home.resume("/undo").ok();
        assert!(home.read("big.txt") == version, "/undo did not restore the file");
    }
    let megabytes = stored as f64 / MEGABYTE as f64;
    println!("|Stored after {PATCHES} one-line patches to a 1 MB file|{megabytes:.2} MB; each /undo restored it|");
}

fn reply_after_kill() {
    const PAUSE: Duration = Duration::from_millis(20);
    const WORDS_BEFORE_KILL: usize = 165;
    let words: Vec<_> = (1..=2 * WORDS_BEFORE_KILL).map(|number| format!("w{number}x")).collect();
    let reply = Reply { deltas: words.iter().map(|word| format!("{word} ")).collect(), ..Reply::default() };
    let home = Home::answering(move |request| Response::of(&reply, request).paced(PAUSE));
    let mut repl = open_repl(home.command(&[]));
    repl.send("go\r").until(&words[WORDS_BEFORE_KILL - 1]);
    drop(repl);

    home.resume("/export history.md").ok();
    let history = home.read("history.md");
    let kept = words.iter().take_while(|word| history.contains(*word)).count();
    let lost = PAUSE * WORDS_BEFORE_KILL.saturating_sub(kept) as u32;
    println!(
        "|In the history after `kill -9` during a reply|{kept} of {WORDS_BEFORE_KILL} words; the last {:.2} s are lost|",
        lost.as_secs_f64()
    );
}

fn large_reply_of_code() {
    /// About five tokens, as a fast provider sends them.
    const DELTA_CHARACTERS: usize = 20;
    /// Faster than anyone types, so that even a short stall meets a key.
    const KEY_PAUSE: Duration = Duration::from_millis(10);
    let reply = Reply::in_pieces(&format!("{}{LAST_WORD}\n", material::code(2 * MEGABYTE)), DELTA_CHARACTERS);
    let home = Home::with(Server::lenient(move |request| Response::of(&reply, request)));

    let mut repl = open_repl(home.command(&[]));
    let before = repl.cpu();
    repl.send("go\r").until(LAST_WORD);
    repl.read_for(Duration::from_millis(200));
    println!("|CPU for a reply of 2 MB of code|{:.0} ms|", repl.cpu() - before);
    drop(repl);

    // In a run of its own, because the keys cost CPU too.
    let mut repl = open_repl(home.command(&[]));
    repl.send("go\r").until("```");
    let mut echoes = Vec::new();
    for key in unique_keys() {
        let sent = Instant::now();
        let mut shown = repl.send(&format!("\x7f{key}")).until(&key);
        echoes.push(sent.elapsed().as_secs_f64() * 1000.0);
        shown += &repl.read_for(KEY_PAUSE);
        if shown.contains(LAST_WORD) {
            break;
        }
    }
    let keys = echoes.len();
    println!(
        "|A key's echo during it|{:.1} ms, at worst {:.1}, of {keys} keys|",
        median(echoes.clone()),
        worst(echoes)
    );
}

fn client_that_stops_reading() {
    let home = home_with_long_replies();
    let rpc = ask_for_long_replies(&home);
    let mut sent = 0;
    loop {
        std::thread::sleep(Duration::from_secs(2));
        let sent_by_now = megabytes_sent(&home);
        if sent_by_now == sent {
            break;
        }
        sent = sent_by_now;
    }
    let stalled_peak = rpc.peak_megabytes();
    drop(rpc);

    // The sessions hold their replies in any case, so only the difference is the client's doing.
    let home = home_with_long_replies();
    let mut rpc = ask_for_long_replies(&home);
    rpc.send(&format!("{}\n", json!({"jsonrpc": "2.0", "id": "last", "method": "wait"}))).until("\"id\":\"last\"");
    println!(
        "|Peak memory of `rpc` for 200 MB of replies|{stalled_peak:.0} MB if the client reads nothing, \
         and the provider could send {sent} MB; {:.0} MB if it reads|",
        rpc.peak_megabytes()
    );
}

fn home_with_long_replies() -> Home {
    let reply = Reply::in_pieces(&"word ".repeat(LONG_REPLY_BYTES / "word ".len()), LONG_REPLY_DELTA_BYTES);
    Home::with(Server::lenient(move |request| Response::of(&reply, request)))
}

/// Each reply has a session of its own, so that no request carries the earlier ones.
fn ask_for_long_replies(home: &Home) -> Probe {
    let mut rpc = Probe::piped(home.command(&["--no-save", "rpc"]));
    for number in 0..LONG_REPLIES {
        let open = json!({"jsonrpc": "2.0", "id": 0, "method": "open", "params": {"name": format!("s{number}")}});
        let send = json!({"jsonrpc": "2.0", "id": 0, "method": "send", "params": {"text": "go", "wait": false}});
        rpc.send(&format!("{open}\n{send}\n"));
    }
    home.server.await_requests(1);
    rpc
}

fn megabytes_sent(home: &Home) -> usize {
    let deltas: usize = home.server.requests().iter().map(|request| request.answered.lock().unwrap().len()).sum();
    deltas * LONG_REPLY_DELTA_BYTES / MEGABYTE
}
