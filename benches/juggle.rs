//! Sessions side by side.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::material;
use crate::probe::{Probe, median, milliseconds, unique_keys, worst};
use crate::support::{Home, Reply, Response, Server, Step};

const WORDS: usize = 400;

pub fn tell_many(numbers: Range<usize>, ending: &str) -> String {
    numbers.map(|number| format!("/session new s{number}{ending}/tell s{number} go{ending}")).collect()
}

pub fn run() {
    three_slow_replies();
    side_questions_during_a_reply();
    a_hundred_streams();
}

fn side_questions_during_a_reply() {
    const QUESTIONS: usize = 50;
    let long_reply = Reply::in_pieces(&"word ".repeat(5000), 5);
    let home = Home::with(Server::lenient(move |request| match request.number {
        0 => Response::of(&long_reply, request).paced(Duration::from_millis(10)),
        _ => Response::of(&Reply::text("Answered"), request),
    }));
    material::store(&home, "big", &material::messages(200, 1000, 2));
    let mut repl = Probe::terminal(home.command(&["--session", "big"]));
    repl.until("big:1> ");
    repl.send("go\r").until("word word");
    for command in ["/push", "/aside"] {
        let mut times = Vec::new();
        for _ in 0..QUESTIONS {
            repl.send(&format!("{command} why")).read_for(Duration::from_millis(13));
            let entered = Instant::now();
            repl.send("\r").until("Answered");
            // The server has read the whole request by the time that it answers.
            times.push((home.server.last().answered.lock().unwrap()[0] - entered).as_secs_f64() * 1000.0);
            if command == "/push" {
                repl.send("/pop\r");
            }
            repl.until("resumes");
        }
        let typical = median(times.clone());
        println!(
            "Enter on `{command} TEXT` to its request, during a reply: {typical:.2} ms, at worst {:.2}",
            worst(times)
        );
    }
}

fn three_slow_replies() {
    let home = Home::answering(|request| {
        Response::of(&Reply::text("ok"), request).before_end(Step::Sleep(Duration::from_secs(1)))
    });
    println!(
        "Three sessions on a server that takes 1 s: {:.0} ms",
        milliseconds(|| drop(home.script(&tell_many(0..3, "\n")).ok()))
    );
}

fn a_hundred_streams() {
    let text: String = (0..WORDS).map(|number| format!("{number:04} ")).collect();
    let reply = Reply::in_pieces(&text, 5);
    let home =
        Home::with(Server::lenient(move |request| Response::of(&reply, request).paced(Duration::from_millis(20))));
    let mut repl = Probe::terminal(home.command(&[]));
    repl.until("main:1> ");
    std::thread::sleep(Duration::from_millis(100));
    let before = repl.cpu();
    std::thread::sleep(Duration::from_secs(3));
    println!("An idle REPL: {:.2} ms of CPU in 3 s", repl.cpu() - before);

    repl.send(&tell_many(0..100, "\r")).until("Sent to s99");
    home.server.await_requests(100);
    let mut echoes = Vec::new();
    for key in unique_keys().take(300) {
        // Out of step with the streams.
        std::thread::sleep(Duration::from_millis(13));
        echoes.push(repl.round_trip(&key, &key));
    }
    repl.send("\x15/wait\r/system_prompt ls\r").until("[system_prompts].");
    let whole = home.journals().iter().filter(|path| std::fs::read_to_string(path).unwrap().contains(&text)).count();
    let typical = median(echoes.clone());
    let slowest = worst(echoes);
    println!(
        "100 sessions at 50 tokens a second each: a key's echo takes {typical:.2} ms, at worst {slowest:.2} ms; {whole} replies are stored whole"
    );
}
