//! digress and aichat side by side, each with its default settings, in alternating runs.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::material::{self, LAST_WORD};
use crate::probe::{Probe, median, milliseconds, time};
use crate::support::{BINARY, Home, Reply, Response, Server};

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Digress,
    Aichat,
}

const TOKENS: usize = 100;

fn token(number: usize) -> String {
    format!("w{number}x")
}

struct Bench {
    home: Home,
    digress: String,
    aichat: String,
}

impl Bench {
    fn new(aichat: String) -> Self {
        let long = Reply::in_pieces(&(material::markdown() + LAST_WORD + "\n"), 5);
        let mut home = Home::with(Server::lenient(move |request| match request.body.len() {
            ..1000 if request.last() == "long" => Response::of(&long, request),
            ..1000 if request.last() == "slow" => Response::of(
                &Reply { deltas: (0..TOKENS).map(|number| token(number) + " ").collect(), ..Reply::default() },
                request,
            )
            .paced(Duration::from_millis(20)),
            _ => Response::of(&Reply::text("Hello."), request),
        }));
        let client = json!({"type": "openai-compatible", "name": "chat", "api_base": format!("{}/v1", home.server.url), "models": [{"name": "a"}]});
        home.write(
            "../aichat/config.yaml",
            json!({"model": "chat:a", "compress_threshold": 0, "clients": [client]}).to_string(),
        );
        home.variables.push(("AICHAT_CONFIG_DIR", home.outside("aichat").display().to_string()));
        // How fast a program starts depends on how its file came into the page cache, so both come the same way.
        let copy = |from: &str, name: &str| {
            std::fs::copy(from, home.outside("user").join(name)).unwrap();
            home.outside("user").join(name).display().to_string()
        };
        Self { digress: copy(BINARY, "digress"), aichat: copy(&aichat, "aichat"), home }
    }

    fn path(&self, program: Program) -> &str {
        if program == Program::Digress { &self.digress } else { &self.aichat }
    }

    /// Takes both out of the page cache, as a restart of the machine would. Their first run reads them in again.
    fn forget_programs(&self) {
        for program in [Program::Digress, Program::Aichat] {
            let file = std::fs::File::open(self.path(program)).unwrap();
            file.sync_all().unwrap();
            #[cfg(target_os = "linux")]
            rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }

    fn repl(&self, program: Program) -> Probe {
        let mut probe = Probe::terminal(self.home.program(self.path(program)));
        probe.until(">");
        probe
    }

    /// One recorded turn, in a stored session or a new one. `wrapper` is a program to run it under.
    fn turn(&self, program: Program, stored: Option<&str>, wrapper: &[&str]) -> Command {
        let fresh = format!("s{}", fastrand::u64(..));
        let arguments = match program {
            Program::Digress => [vec!["run"], stored.map_or(Vec::new(), |name| vec!["--session", name])].concat(),
            Program::Aichat => vec!["--session", stored.unwrap_or(&fresh), "--save-session"],
        };
        let words = [wrapper, &[self.path(program)], &arguments, &["hi"]].concat();
        let mut command = self.home.program(words[0]);
        command.args(&words[1..]);
        command
    }

    fn peak_megabytes(&self, program: Program, stored: Option<&str>) -> f64 {
        time(&mut self.turn(program, stored, &["/usr/bin/time", "-f", "%M", "-o", "peak"]));
        self.home.read("peak").trim().parse::<f64>().unwrap() / 1024.0
    }

    fn token_latency(&self, program: Program) -> f64 {
        let mut probe = self.repl(program);
        probe.send("slow\r");
        let mut times_seen = Vec::new();
        for number in 0..TOKENS {
            probe.until(&token(number));
            times_seen.push(Instant::now());
        }
        let times_sent = self.home.server.last().answered.lock().unwrap().clone();
        median(times_seen.into_iter().zip(times_sent).map(|(seen, sent)| (seen - sent).as_secs_f64() * 1000.0))
    }

    fn rendering_cpu(&self, program: Program) -> f64 {
        let mut probe = self.repl(program);
        let before = probe.cpu();
        probe.send("long\r").until(LAST_WORD);
        std::thread::sleep(Duration::from_millis(100));
        probe.cpu() - before
    }
}

fn compare(job: &str, target: f64, runs: usize, measure: impl Fn(Program) -> f64) {
    let mut our_samples = Vec::new();
    let mut their_samples = Vec::new();
    for _ in 0..=runs {
        our_samples.push(measure(Program::Digress));
        their_samples.push(measure(Program::Aichat));
    }
    // The first run warms the caches.
    let ours = median(our_samples.into_iter().skip(1));
    let theirs = median(their_samples.into_iter().skip(1));
    println!("|{job}|{ours:.2}|{theirs:.2}|{:.3}|{target}|", ours / theirs);
}

pub fn run() {
    let bench = Bench::new(std::env::var("AICHAT").expect("AICHAT must name the aichat program"));
    println!("|Job|digress|aichat|Ratio|Target|\n|-|-|-|-|-|");
    let start = |program| {
        let mut probe = None;
        milliseconds(|| probe = Some(bench.repl(program)))
    };
    let turn = |program| time(&mut bench.turn(program, None, &[]));
    compare("start to prompt, ms", 1.0, 101, start);
    compare("one recorded turn, ms", 0.5, 101, turn);
    compare("one recorded turn, MB", 1.25, 11, |program| bench.peak_megabytes(program, None));

    bench.forget_programs();
    compare("start to prompt, both read anew from disk, ms", 1.0, 101, start);
    compare("one recorded turn, likewise, ms", 0.5, 101, turn);
    compare("one recorded turn, likewise, MB", 1.25, 11, |program| bench.peak_megabytes(program, None));

    // Only now, because a large benchmark process would add its own time to each start.
    let messages = material::messages(10_000, 1000, 1);
    material::store(&bench.home, "big", &messages);
    let messages: Vec<_> = messages
        .iter()
        .zip(["user", "assistant"].iter().cycle())
        .map(|(text, role)| json!({"role": role, "content": text}))
        .collect();
    // JSON is YAML, and the first run, which is not counted, rewrites it in aichat's own style.
    bench.home.write("../aichat/sessions/big.yaml", json!({"model": "chat:a", "messages": messages}).to_string());
    compare("resume 10,000 messages and send, ms", 0.1, 11, |program| time(&mut bench.turn(program, Some("big"), &[])));
    assert!(bench.home.server.requests().iter().rev().take(2).all(|request| request.messages().len() > 10_000));
    compare("resume 10,000 messages and send, MB", 0.35, 3, |program| bench.peak_megabytes(program, Some("big")));
    compare("token to screen, ms", 0.03, 3, |program| bench.token_latency(program));
    compare("100 kB of Markdown, ms of CPU", 0.1, 7, |program| bench.rendering_cpu(program));
}
