//! The tools in a large project.

use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::material;
use crate::probe::{Probe, median, time};
use crate::support::{Home, finish};

const FILES: usize = 200_000;
const FILES_IN_A_FOLDER: usize = 10;
const RUNS: usize = 11;

struct Caller {
    rpc: Probe,
    calls: usize,
}

impl Caller {
    fn new(home: &Home) -> Self {
        Self { rpc: Probe::piped(home.command(&["rpc", "--no-save", "--allow", "shell"])), calls: 0 }
    }

    /// Milliseconds from the `call` event to the `result` event.
    fn time(&mut self, tool: &str, arguments: &Value) -> f64 {
        self.calls += 1;
        let text = format!("call {tool} {arguments}");
        self.rpc.send(&format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": self.calls, "method": "send", "params": {"text": text}})
        ));
        self.rpc.until(r#""type":"call""#);
        let started = Instant::now();
        self.rpc.until(r#""type":"result""#);
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
        assert!(self.rpc.until(&format!(r#""id":{},"#, self.calls)).contains(r#""outcome":"ok""#), "{text} failed");
        milliseconds
    }
}

pub fn run() {
    println!("|Job|Measured|\n|-|-|");
    let home = Home::configured("toolsets = ['read', 'shell']");
    let texts = material::messages(1000, 1000, 5);
    for number in 0..FILES {
        let folder = number / FILES_IN_A_FOLDER;
        home.write(&format!("p{}/m{folder}/f{number}.rs", folder % 100), &texts[number % texts.len()]);
    }
    home.write("p7/needle.rs", "fn find_me_7() {}\n");
    home.write(".env", "KEY=1\n");
    finish(&mut home.shell("git init -q && git add -f . && sync"), "").ok();
    start_of_shell(&home);
    search(&home);
    long_output();
}

fn start_of_shell(home: &Home) {
    let mut caller = Caller::new(home);
    let nothing = json!({"command": ":"});
    println!("|200,000 files in 20,000 folders: the first `shell` call|{:.0} ms|", caller.time("shell", &nothing));
    println!("|Later calls, to their end|{:.1} ms|", median((0..RUNS).map(|_| caller.time("shell", &nothing))));
    let after_change = |caller: &mut Caller, name: String| {
        home.write(&name, "KEY=2\n");
        caller.time("shell", &nothing)
    };
    let times = (0..RUNS).map(|number| after_change(&mut caller, format!("p1/new{number}/a.rs")));
    println!("|The same, after a new folder|{:.1} ms|", median(times));
    let times = (0..RUNS).map(|number| after_change(&mut caller, format!("p2/m2/.env.{number}")));
    println!("|The same, after a new secret|{:.1} ms|", median(times));
}

fn search(home: &Home) {
    let mut caller = Caller::new(home);
    for pattern in ["find_me", r"\w+_me_\d\("] {
        let own = median((0..RUNS).map(|_| caller.time("grep", &json!({"pattern": pattern}))));
        let Some(program) = std::env::var_os("RIPGREP") else {
            println!("|`grep` for `{pattern}`|{own:.0} ms|");
            continue;
        };
        let mut ripgrep: Command = home.program(program);
        ripgrep.args(["--line-number", pattern, "."]).stdout(Stdio::null());
        let peers = median((0..RUNS).map(|_| time(&mut ripgrep)));
        println!("|`grep` for `{pattern}`|{own:.0} ms; ripgrep {peers:.0} ms; ratio {:.2}|", own / peers);
    }
}

fn long_output() {
    let home = Home::configured("toolsets = ['shell']");
    let mut caller = Caller::new(&home);
    let seconds = caller.time("shell", &json!({"command": "yes some output | head -c 1000000000"})) / 1000.0;
    println!("|A command that prints 1 GB|{seconds:.1} s, {:.0} MB at the peak|", caller.rpc.peak_megabytes());
}
