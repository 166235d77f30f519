//! Sessions side by side.

use std::time::Duration;

use crate::probe::{Probe, milliseconds, percentile};
use crate::support::{Home, Reply, Response, Server, Step};

const WORDS: usize = 400;

fn tell_many(count: usize, ending: &str) -> String {
    (0..count).map(|number| format!("/session new s{number}{ending}/tell s{number} go{ending}")).collect()
}

pub fn run() {
    let home = Home::answering(|request| {
        Response::of(&Reply::text("ok"), request).before_end(Step::Sleep(Duration::from_secs(1)))
    });
    println!(
        "Three sessions on a server that takes 1 s: {:.0} ms",
        milliseconds(|| drop(home.script(&tell_many(3, "\n")).ok()))
    );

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

    repl.send(&tell_many(100, "\r")).until("Sent to s99");
    home.server.await_requests(100);
    let echo = |key: char| {
        std::thread::sleep(Duration::from_millis(13));
        repl.round_trip(&key.to_string(), &key.to_string())
    };
    // Each key is new, so that a repainted line cannot pass for its echo.
    let echoes: Vec<_> = ('一'..).take(300).map(echo).collect();
    repl.send("\x15/wait\r/system_prompt ls\r").until("[system_prompts].");
    let whole = home.journals().iter().filter(|path| std::fs::read_to_string(path).unwrap().contains(&text)).count();
    let [median, worst] = [0.5, 1.0].map(|share| percentile(echoes.clone(), share));
    println!(
        "100 sessions at 50 tokens a second each: a key's echo takes {median:.2} ms, at worst {worst:.2} ms; {whole} replies are stored whole"
    );
}
