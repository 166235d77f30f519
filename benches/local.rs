//! The first token after a pop or a goto, against a cold start, and a short chat. `DIGRESS_BENCH_MODEL` names the model.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::probe::{Probe, milliseconds};
use crate::support::{Home, Rpc};

fn first_token(rpc: &mut Rpc, what: &str, text: &str) {
    rpc.received.clear();
    let id = rpc.ask("send", json!({"text": text}));
    let took = milliseconds(|| drop(rpc.event("text", "")));
    let usage = &rpc.response(id)["result"]["usage"];
    println!("|{what}|{took:.0}|{}|{}|", usage["input"], usage["cached"]);
}

pub fn run() {
    let model = std::env::var("DIGRESS_BENCH_MODEL").unwrap_or("local:smollm2-135m".into());
    let mut home = Home::new();
    home.configure(&format!("model = '{model}'\n[models.'{model}']\nmax_output = 8\ntemperature = 0"));
    let models = Path::new(env!("CARGO_TARGET_TMPDIR")).join("models");
    std::fs::create_dir_all(&models).unwrap();
    std::os::unix::fs::symlink(models, home.data("models")).unwrap();
    home.variables.extend(
        ["SSL_CERT_FILE", "HF_ENDPOINT"].into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?))),
    );
    let notes = |subject: &str, days| {
        (0..days).map(|day| format!("On day {day} the {subject} left early and came back full. ")).collect::<String>()
    };
    let mut rpc = home.rpc(&[]);
    // Loading the model is no part of any figure.
    rpc.command("Hello.");
    rpc.command("/session new long");
    println!("|{model}|First token, ms|Prompt tokens|Cached|\n|-|-|-|-|");
    first_token(&mut rpc, "cold", &format!("{}What left?", notes("boats", 135)));
    for line in ["/push", "Name a colour.", "Name another.", "/pop"] {
        rpc.command(line);
    }
    first_token(&mut rpc, "after a pop", "When?");
    for line in ["/goto main", &notes("carts", 20), "/goto long"] {
        rpc.command(line);
    }
    first_token(&mut rpc, "after a goto", "Why?");
    drop(rpc);
    home.configure(&format!("model = '{model}'\n[models.'{model}']\nmax_output = 60\ntemperature = 0"));
    short_chat(&home);
}

fn short_chat(home: &Home) {
    println!("\n|Time to type|First answer, s|Peak memory after four exchanges, MB|\n|-|-|-|");
    for typing in [0, 5] {
        let mut repl = Probe::terminal(home.command(&[]));
        repl.until(">");
        repl.read_for(Duration::from_secs(typing));
        let first_answer = repl.round_trip("What is the capital of France?\r", "Paris");
        repl.until(" out ·");
        for prompt in ["Tell me a little about it.", "Name a colour.", "And the capital of Italy?"] {
            repl.round_trip(&format!("{prompt}\r"), " out ·");
        }
        println!("|{typing} s|{:.1}|{:.0}|", first_answer / 1000.0, repl.peak_megabytes());
    }
}
