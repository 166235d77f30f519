//! What the input of real agent sessions costs. Only their sizes and times are played, with made-up text.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::json;

use crate::material;
use crate::support::{Cache, Clock, Home, Reply, Request, Response, Server, finish, source};

/// Its reads cost 0.1 and its writes 1.25, as the server's do, and no shape fills its window.
const MODEL: &str = "claude-sonnet-4-6";
/// The most that digress gives a model of one result. pi gives 50 KiB.
const LARGEST_RESULT: usize = 32 << 10;

/// A line of a shape. `at` is in seconds, and the rest in bytes.
#[derive(Deserialize)]
struct Line {
    at: u64,
    user: Option<usize>,
    #[serde(default)]
    reply: usize,
    /// The arguments and the result of each.
    #[serde(default)]
    calls: Vec<(usize, usize)>,
}

/// One request, and the reply to it.
#[derive(Clone)]
struct Step {
    at: u64,
    /// What the user typed before it.
    prompt: Option<usize>,
    reply: usize,
    calls: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
enum Program<'a> {
    /// With these lines under `[context]`.
    Digress(&'a str),
    Pi(&'a Path),
}

/// Every turn begins with one prompt and ends with a reply that calls nothing, as both programs need.
fn steps_of(path: &Path) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut prompt = None;
    let end_turn = |steps: &mut Vec<Step>| {
        if let Some(at) = steps.last().filter(|last| !last.calls.is_empty()).map(|last| last.at) {
            steps.push(Step { at, prompt: None, reply: 0, calls: Vec::new() });
        }
    };
    for text in std::fs::read_to_string(path).unwrap().lines() {
        let line: Line = serde_json::from_str(text).unwrap();
        if let Some(bytes) = line.user {
            end_turn(&mut steps);
            *prompt.get_or_insert(0) += bytes;
            continue;
        }
        let at = line.at.max(steps.last().map_or(0, |last| last.at));
        match steps.last_mut() {
            Some(last) if last.calls.is_empty() && prompt.is_none() => {
                last.reply += line.reply;
                last.calls = line.calls;
            }
            _ => steps.push(Step { at, prompt: prompt.take(), reply: line.reply, calls: line.calls }),
        }
    }
    end_turn(&mut steps);
    steps
}

/// Exactly that many bytes of words, in lines of `line_length`.
fn text(bytes: usize, line_length: usize, random: &mut fastrand::Rng) -> String {
    let words = material::prose(2 * bytes + 20, random).replace(|c: char| !c.is_ascii_lowercase(), " ");
    let mut characters = words.split_whitespace().flat_map(|word| word.chars().chain([' '])).cycle();
    (1..=bytes).map(|place| if place % line_length == 0 { '\n' } else { characters.next().unwrap() }).collect()
}

/// Each call is a shell command that prints a file of the result's size, with a comment that brings it to its own.
fn reply_to(step: &Step, number: usize, tool: &str) -> Reply {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let least = usize::from(step.calls.is_empty());
    let mut reply = Reply::text(&text(step.reply.max(least), usize::MAX, &mut random));
    reply.deltas.retain(|delta| !delta.is_empty());
    for (place, (arguments, _)) in step.calls.iter().enumerate() {
        let command = format!("cat {number}-{place} #");
        let comment =
            text(arguments.saturating_sub(json!({"command": command}).to_string().len()), usize::MAX, &mut random);
        reply.calls.push((tool.into(), json!({"command": command + &comment}).to_string()));
    }
    reply
}

#[derive(Clone, Copy, Default)]
struct Bill {
    /// Of the input, in tokens at the uncached price.
    cost: f64,
    /// Requests that changed what the one before had left in the cache.
    warm_rewrites: usize,
}

fn warm_rewrites(steps: &[Step], requests: &[Arc<Request>], has_pauses: bool) -> usize {
    let is_rewrite = |number: &usize| {
        let last = &requests[number - 1];
        let seconds_held = if last.body.contains(r#""ttl":"1h""#) { 3600 } else { 300 };
        let is_warm = !has_pauses || steps[*number].at - steps[number - 1].at < seconds_held;
        is_warm && !requests[*number].extends(last)
    };
    (1..requests.len()).filter(is_rewrite).count()
}

fn play(steps: &[Step], program: Program, has_pauses: bool) -> Bill {
    let cache = Arc::new(Mutex::new(Cache::default()));
    let clock = Arc::new(Mutex::new(None::<Clock>));
    let tool = if let Program::Pi(_) = program { "bash" } else { "shell" };
    let mut home = Home::with(Server::lenient({
        let (steps, cache, clock) = (steps.to_vec(), cache.clone(), clock.clone());
        move |request| {
            let step = &steps[request.number];
            let billed = cache.lock().unwrap().bill(request, if has_pauses { step.at } else { 0 });
            if let (Some(clock), Some(next)) = (&*clock.lock().unwrap(), steps.get(request.number + 1)) {
                clock.set_ahead(next.at);
            }
            Response::of(&Reply { billed: Some(billed), ..reply_to(step, request.number, tool) }, request)
        }
    }));
    let mut random = fastrand::Rng::with_seed(1);
    for (number, step) in steps.iter().enumerate() {
        for (place, (_, result)) in step.calls.iter().enumerate() {
            home.write(&format!("{number}-{place}"), text(*result, 60, &mut random));
        }
    }
    let prompts = steps.iter().filter_map(|step| step.prompt);
    let prompts: Vec<String> = prompts.map(|bytes| text(bytes.max(1), usize::MAX, &mut random)).collect();
    match program {
        Program::Digress(context) => {
            if has_pauses {
                *clock.lock().unwrap() = Some(Clock::of(&mut home));
            }
            run_digress(&home, context, &prompts);
        }
        Program::Pi(path) => run_pi(&home, path, &prompts),
    }
    let cache = cache.lock().unwrap();
    assert_eq!(cache.bills.len(), steps.len(), "not every step was played");
    Bill { cost: cache.cost(), warm_rewrites: warm_rewrites(steps, &home.server.requests(), has_pauses) }
}

fn run_digress(home: &Home, context: &str, prompts: &[String]) {
    home.configure(&format!(
        "model = 'anthropic:{MODEL}'\ntoolsets = ['read', 'edit', 'shell']\nlimits.steps = 1000\nsandbox.enabled = false\n\
         providers.anthropic.base_url = '{}'\n[context]\n{context}",
        home.server.url
    ));
    finish(home.command(&["--allow", "shell"]).env("ANTHROPIC_API_KEY", "none"), prompts.join("\n")).ok();
}

fn run_pi(home: &Home, path: &Path, prompts: &[String]) {
    let model = json!({"id": MODEL, "contextWindow": 1_000_000});
    let provider =
        json!({"baseUrl": home.server.url, "api": "anthropic-messages", "apiKey": "none", "models": [model]});
    std::fs::write(home.data("models.json"), json!({"providers": {"fake": provider}}).to_string()).unwrap();
    let mut command = home.program(path);
    command.env("PI_CODING_AGENT_DIR", home.data(""));
    command.args(["--offline", "--no-session", "--provider", "fake", "--model", MODEL, "--print"]).args(prompts);
    finish(&mut command, "").ok();
}

fn with_equal_results(steps: &[Step]) -> Vec<Step> {
    let mut steps = steps.to_vec();
    for (_, result) in steps.iter_mut().flat_map(|step| &mut step.calls) {
        *result = LARGEST_RESULT.min(*result);
    }
    steps
}

fn print_row(name: &str, bills: &[Bill]) {
    let cell = |bill: &Bill| format!("{:.0} ({})|", bill.cost / 1000.0, bill.warm_rewrites);
    let ratios: String = bills[1..].iter().map(|other| format!("{:.3}|", bills[0].cost / other.cost)).collect();
    println!("|{name}|{}{ratios}", String::from_iter(bills.iter().map(cell)));
}

/// The first program is set against each of the others.
fn print_table(title: &str, shapes: &[(String, Vec<Step>)], programs: &[(&str, Program)], has_pauses: bool) {
    let names: String = programs.iter().map(|(name, _)| format!("{name}|")).collect();
    let ratios: String = programs[1..].iter().map(|(name, _)| format!("Ratio to {name}|")).collect();
    println!("\n|{title}|{names}{ratios}\n|{}", "-|".repeat(2 * programs.len()));
    let mut sums = vec![Bill::default(); programs.len()];
    for (name, steps) in shapes {
        let bills: Vec<Bill> = programs.iter().map(|(_, program)| play(steps, *program, has_pauses)).collect();
        print_row(name, &bills);
        for (sum, bill) in sums.iter_mut().zip(bills) {
            sum.cost += bill.cost;
            sum.warm_rewrites += bill.warm_rewrites;
        }
    }
    print_row("All", &sums);
}

/// `PI` names pi's program, and `SHAPES` another folder of shapes.
pub fn run() {
    let folder = std::env::var_os("SHAPES").map_or(source("benches/shapes"), PathBuf::from);
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
    paths.sort();
    let name = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let shapes: Vec<_> = paths.iter().map(|path| (name(path), steps_of(path))).collect();

    let pi = std::env::var_os("PI").map(PathBuf::from);
    let digress = ("digress", Program::Digress(""));
    let others = ["trim = false", "trim_above = 0"].map(|setting| (setting, Program::Digress(setting)));
    let pi = pi.as_deref().map(|path| ("pi", Program::Pi(path)));
    let programs = Vec::from_iter([digress].into_iter().chain(pi).chain(others));
    println!("Input cost, in thousands of tokens at the uncached price (and rewrites of a warm cache).");
    print_table("With the sessions' pauses", &shapes, &programs, true);
    if let Some(pi) = pi {
        let equal: Vec<_> = shapes.iter().map(|(name, steps)| (name.clone(), with_equal_results(steps))).collect();
        print_table("The same, with no result over 32 KiB", &equal, &[digress, pi], true);
        print_table("Nothing expires", &shapes, &[digress, pi], false);
    }
}
