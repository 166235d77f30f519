//! Enter to the first token, over TLS and an 80 ms round trip. `PI` and `AICHAT` name the peers.

use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::probe::{Probe, median};
use crate::support::{BINARY, Distant, Home, Reply, Response, Route, Server};

const ROUND_TRIP: Duration = Duration::from_millis(80);
const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// `IDLE_SECONDS` takes its place.
const IDLE: Duration = Duration::from_secs(300);
const TARGET: f64 = 0.4;
/// Of each program. They sit out the idle time together.
const REPLS: usize = 5;
const MESSAGE: &str = "what is a monad";
/// 120 words a minute.
const BETWEEN_KEYS: Duration = Duration::from_millis(100);
/// For a program to finish starting, or a turn.
const SETTLING: Duration = Duration::from_secs(1);
const MODEL: &str = "remote-model";
/// A program may paint earlier replies again, so each has its own word.
const REPLIES: [&str; 2] = ["Aardvark", "Zebra"];

struct Program {
    name: &'static str,
    path: String,
    arguments: &'static [&'static str],
    /// What it shows when it takes keys.
    prompt: &'static str,
}

impl Program {
    fn command(&self, home: &Home) -> Command {
        let mut command = home.program(&self.path);
        command.args(self.arguments);
        command
    }
}

fn programs() -> Vec<Program> {
    let peer = |name: &'static str, arguments, prompt| {
        Some(Program { name, path: std::env::var(name.to_uppercase()).ok()?, arguments, prompt })
    };
    let digress = Program { name: "digress", path: BINARY.into(), arguments: &[], prompt: ">" };
    let pi = peer("pi", &["--offline", "--provider", "far", "--model", MODEL], MODEL);
    [Some(digress), pi, peer("aichat", &["--session"], "temp")].into_iter().flatten().collect()
}

fn configure(home: &mut Home, base: &str) {
    home.configure(&format!("model = 'far:{MODEL}'\n[providers.far]\nbase_url = '{base}'"));
    let provider = json!({"baseUrl": base, "api": "openai-completions", "apiKey": "none", "models": [{"id": MODEL}]});
    home.write("../pi/models.json", json!({"providers": {"far": provider}}).to_string());
    home.variables.push(("PI_CODING_AGENT_DIR", home.outside("pi").display().to_string()));
    let client = json!({"type": "openai-compatible", "name": "far", "api_base": base, "models": [{"name": MODEL}]});
    home.write("../aichat/config.yaml", json!({"model": format!("far:{MODEL}"), "clients": [client]}).to_string());
    home.variables.push(("AICHAT_CONFIG_DIR", home.outside("aichat").display().to_string()));
}

fn enter_to_token(repl: &mut Probe, reply: &str) -> f64 {
    for key in MESSAGE.chars() {
        repl.send(&key.to_string()).read_for(BETWEEN_KEYS);
    }
    let time = repl.round_trip("\r", reply);
    repl.read_for(SETTLING);
    time
}

/// digress comes first.
fn print_row(job: &str, times: &[f64]) {
    let cells: String = times.iter().map(|time| format!("{time:.1}|")).collect();
    let fastest_peer = times[1..].iter().copied().reduce(f64::min);
    let ratio = fastest_peer.map_or(String::new(), |peer| format!("{:.3}", times[0] / peer));
    println!("|{job}|{cells}{ratio}|{TARGET}|");
}

pub fn run() {
    let idle = std::env::var("IDLE_SECONDS").map_or(IDLE, |seconds| Duration::from_secs(seconds.parse().unwrap()));
    let mut home = Home::with(Server::lenient(|request| {
        let reply = REPLIES[usize::from(request.body.contains(REPLIES[0]))];
        Response::of(&Reply::text(&format!("{reply} it is.")), request)
    }));
    let route = Route { round_trip: ROUND_TRIP, keep_alive: KEEP_ALIVE.min(idle / 2), offers_http2: true };
    let distant = Distant::start(&mut home, route);
    configure(&mut home, &format!("{}/v1", distant.url));

    let programs = programs();
    let names: String = programs.iter().map(|program| format!("{}|", program.name)).collect();
    println!(
        "|Enter to first token, ms|{names}Ratio to the fastest peer|Target|\n|{}",
        "-|".repeat(programs.len() + 3)
    );
    let start = |program: &Program| {
        let mut repl = Probe::terminal(program.command(&home));
        repl.until(program.prompt);
        repl.read_for(SETTLING);
        repl
    };
    let mut repls: Vec<[Probe; REPLS]> =
        programs.iter().map(|program| std::array::from_fn(|_| start(program))).collect();
    let measure = |repls: &mut [[Probe; REPLS]], reply| -> Vec<f64> {
        repls.iter_mut().map(|own| median(own.iter_mut().map(|repl| enter_to_token(repl, reply)))).collect()
    };
    print_row("first message", &measure(&mut repls, REPLIES[0]));

    let spent = |repls: &[Probe]| (repls.iter().map(Probe::cpu).collect::<Vec<_>>(), distant.handshakes());
    let (cpu_before, handshakes_before) = spent(&repls[0]);
    std::thread::sleep(idle);
    let (cpu, handshakes) = spent(&repls[0]);
    print_row(&format!("after {} s idle", idle.as_secs()), &measure(&mut repls, REPLIES[1]));
    // A thread that ends takes its time with it.
    let cpu = median(cpu.iter().zip(cpu_before).map(|(after, before)| (after - before).max(0.0)));
    println!(
        "\nWhile idle, digress used {cpu:.2} ms of CPU, and {} connections were made.",
        handshakes - handshakes_before
    );
}
