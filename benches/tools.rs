//! The tools in a large project.

use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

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
        Self { rpc: Probe::piped(home.command(&["rpc", "--no-save", "--allow", "outside"])), calls: 0 }
    }

    /// Returns when the call was announced, and its result.
    fn call(&mut self, tool: &str, arguments: &Value) -> (f64, String) {
        self.calls += 1;
        let text = format!("call {tool} {arguments}");
        self.rpc.send(&format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": self.calls, "method": "send", "params": {"text": text}})
        ));
        self.rpc.until(r#""type":"call""#);
        let announced = now();
        self.rpc.until(r#""outcome":"ok","text":""#);
        (announced, self.rpc.until("}}}"))
    }

    fn time(&mut self, tool: &str, arguments: &Value) -> f64 {
        let (announced, _) = self.call(tool, arguments);
        let milliseconds = now() - announced;
        self.end_turn();
        milliseconds
    }

    /// Until the command runs, by its own clock.
    fn time_to_start(&mut self) -> f64 {
        let (announced, result) = self.call("shell", &json!({"command": "echo $EPOCHREALTIME"}));
        self.end_turn();
        let seconds: f64 = result.split('\\').next().unwrap().parse().unwrap();
        seconds * 1000.0 - announced
    }

    fn end_turn(&mut self) {
        self.rpc.until(&format!(r#""id":{},"#, self.calls));
    }
}

/// In milliseconds.
fn now() -> f64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs_f64() * 1000.0
}

pub fn run() {
    println!("|Job|Measured|\n|-|-|");
    cost_of_sandbox(&project(FILES / 4));
    let home = project(FILES);
    start_of_shell(&home);
    search(&home);
    long_output();
    masking();
}

fn project(files: usize) -> Home {
    let home = Home::configured("toolsets = ['read', 'shell']");
    let texts = material::messages(1000, 1000, 5);
    for number in 0..files {
        let folder = number / FILES_IN_A_FOLDER;
        home.write(&format!("p{}/m{folder}/f{number}.rs", folder % 100), &texts[number % texts.len()]);
    }
    home.write("p7/needle.rs", "fn find_me_7() {}\n");
    home.write(".env", "KEY=1\n");
    finish(&mut home.shell("git init -q && git add -f . && sync"), "").ok();
    home
}

/// From the call to its result, so with the checks that follow a command.
fn cost_of_sandbox(home: &Home) {
    let mut caller = Caller::new(home);
    let [read, write, outside] = ["read", "write", "outside"]
        .map(|access| median((0..RUNS).map(|_| caller.time("shell", &json!({"command": "echo", "access": access})))));
    println!("|50,000 files: a command with `read`, `write`, `outside`|{read:.1}, {write:.1}, {outside:.1} ms|");
}

fn start_of_shell(home: &Home) {
    let mut caller = Caller::new(home);
    println!(
        "|200,000 files in 20,000 folders: until the first `shell` command runs|{:.0} ms|",
        caller.time_to_start()
    );
    println!("|Until a later one runs|{:.1} ms|", median((0..RUNS).map(|_| caller.time_to_start())));
    for (change, name) in [("a new folder", "p1/newN/a.rs"), ("a new secret", "p2/m2/.env.N")] {
        let times = (0..RUNS).map(|number| {
            home.write(&name.replace('N', &number.to_string()), "KEY=2\n");
            caller.time_to_start()
        });
        println!("|The same, after {change}|{:.1} ms|", median(times));
    }
    finish(&mut home.shell("git add p1"), "").ok();
    println!("|The same, once after git's index has changed|{:.0} ms|", caller.time_to_start());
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

/// A read masks all of its file, so that a secret is found even if the range cuts it.
fn masking() {
    const MEGABYTES: usize = 50;
    let home = Home::configured("toolsets = ['read']");
    home.write(
        ".env",
        String::from_iter((0..100).map(|number| format!("KEY_{number}=value-{:x}\n", number * 987_654_321_u64))),
    );
    home.write("code.txt", material::code(1_000_000).repeat(MEGABYTES));
    let mut caller = Caller::new(&home);
    let milliseconds = median((0..RUNS).map(|_| caller.time("read_file", &json!({"path": "code.txt", "limit": 1}))));
    let rate = MEGABYTES as f64 * 1000.0 / milliseconds;
    println!("|`read_file` reads and masks {MEGABYTES} MB of code, with 100 secrets known|{rate:.0} MB a second|");
}
