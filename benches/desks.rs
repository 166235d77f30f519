//! Desks with a process of their own, channels, and an editor's agent.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::juggle::tell_many;
use crate::material;
use crate::probe::{Probe, cpu_of, median, milliseconds, peak_megabytes_of, time, unique_keys, worst};
use crate::support::{Home, Reply, Response, Server, Step};

const DESK: [&str; 2] = ["--desk", "d"];
const TOKENS: usize = 200;

pub fn run() {
    println!("|Job|Result|\n|-|-|");
    joining();
    tokens();
    many_clients();
    channels();
    editor();
}

fn repl(home: &Home, arguments: &[&str]) -> Probe {
    let mut repl = Probe::terminal(home.command(arguments));
    repl.until(":1> ");
    repl
}

fn desk_process(home: &Home) -> u32 {
    home.desk_process().unwrap().as_raw_pid() as u32
}

fn joining() {
    let home = Home::with(Server::lenient(|request| Response::of(&Reply::text("ok"), request)));
    let starts = (0..21).map(|_| {
        let taken = milliseconds(|| drop(repl(&home, &DESK)));
        home.cli(&["desk", "stop", "d"]).ok();
        taken
    });
    println!("|Starting a desk, to the prompt|{:.1} ms|", median(starts));
    home.run(&DESK, "").ok();
    let turn = |arguments: &[&str]| median((0..51).map(|_| time(home.command(arguments).arg("hi"))));
    println!(
        "|`run` on a running desk, and without one|{:.1} ms, {:.1}|",
        turn(&["run", "--desk", "d"]),
        turn(&["run"])
    );

    material::store(&home, "big", &material::messages(100_000, 1000, 3));
    home.run(&["--desk", "d", "--session", "big"], "").ok();
    let joins: Vec<f64> =
        (0..51).map(|_| milliseconds(|| drop(repl(&home, &["--desk", "d", "--session", "big"])))).collect();
    println!(
        "|Joining at 100,000 messages, to the prompt|{:.1} ms, at worst {:.1}|",
        median(joins.clone()),
        worst(joins)
    );

    let _watching = repl(&home, &DESK);
    let process = desk_process(&home);
    std::thread::sleep(Duration::from_millis(100));
    let before = cpu_of(process);
    std::thread::sleep(Duration::from_secs(3));
    println!("|An idle desk with a client, over 3 s|{:.2} ms of CPU|", cpu_of(process) - before);
}

fn tokens() {
    let token = |number: usize| format!("t{number:03}x");
    let reply = Reply { deltas: (0..TOKENS).map(|number| token(number) + " ").collect(), ..Reply::default() };
    let home =
        Home::with(Server::lenient(move |request| Response::of(&reply, request).paced(Duration::from_millis(10))));
    let latency = |arguments: &[&str]| {
        let mut repl = repl(&home, arguments);
        repl.send("go\r");
        let see = |number| {
            repl.until(&token(number));
            Instant::now()
        };
        let seen: Vec<Instant> = (0..TOKENS).map(see).collect();
        let sent = home.server.last().answered.lock().unwrap().clone();
        median(seen.into_iter().zip(sent).map(|(seen, sent)| (seen - sent).as_secs_f64() * 1000.0))
    };
    println!(
        "|A token's arrival to the screen, with the socket and without|{:.2} ms, {:.2}|",
        latency(&DESK),
        latency(&[])
    );
}

fn many_clients() {
    let text: String = (0..400).map(|number| format!("{number:04} ")).collect();
    let reply = Reply::in_pieces(&text, 5);
    let home =
        Home::with(Server::lenient(move |request| Response::of(&reply, request).paced(Duration::from_millis(20))));
    let mut typing = repl(&home, &DESK);
    // Each watches a stream of its own, and its screen is read all the while.
    let _watching: Vec<_> =
        (0..19).map(|number| home.repl(&["--desk", "d", "--name", &format!("s{number}")])).collect();
    let lines: String = (0..19).map(|number| format!("/tell s{number} go\r")).collect();
    typing.send(&lines).send(&tell_many(19..100, "\r")).until("Sent to s99");
    home.server.await_requests(100);
    let process = desk_process(&home);
    let started = Instant::now();
    let before = cpu_of(process);
    let echo = |key: String| {
        std::thread::sleep(Duration::from_millis(13));
        typing.round_trip(&key, &key)
    };
    let echoes: Vec<f64> = unique_keys().take(300).map(echo).collect();
    let load = (cpu_of(process) - before) / 10.0 / started.elapsed().as_secs_f64();
    typing.send("\x15/wait\r/system_prompt ls\r").until("[system_prompts].");
    let whole = home.journals().iter().filter(|path| std::fs::read_to_string(path).unwrap().contains(&text)).count();
    println!(
        "|A key's echo with 20 terminals and 100 streams of 50 tokens a second|{:.2} ms, at worst {:.1}; the desk takes \
         {load:.0}% of a core; {whole} replies are stored whole|",
        median(echoes.clone()),
        worst(echoes)
    );
}

fn channels() {
    const CHANNELS: usize = 1000;
    let home = Home::with(Server::lenient(|request| Response::of(&Reply::text(&"word ".repeat(200)), request)));
    let mut rpc = home.rpc(&[]);
    let text = material::messages(1, 20_000, 4).remove(0);
    let send = |number: usize| {
        milliseconds(|| drop(rpc.call("send", json!({"channel": format!("t{}", number % CHANNELS), "text": text}))))
    };
    let turns: Vec<f64> = (0..5 * CHANNELS).map(send).collect();
    println!(
        "|1,000 channels of 100 kB, in turn|{:.0} MB at most; {:.1} ms a turn, with its reopening|",
        peak_megabytes_of(rpc.child.id()),
        median(turns)
    );
    drop(rpc);

    let home = Home::with(Server::lenient(|request| Response::of(&Reply::text("ok"), request).before_end(Step::Hold)));
    let mut rpc = home.rpc(&[]);
    let ids: Vec<u64> =
        (0..CHANNELS).map(|number| rpc.ask("send", json!({"channel": format!("t{number}"), "text": "hi"}))).collect();
    home.server.await_requests(CHANNELS);
    home.server.release();
    assert!(ids.into_iter().all(|id| rpc.response(id)["result"]["text"] == "ok"));
    println!("|1,000 new channels, all streaming at once|{:.0} MB at most|", peak_megabytes_of(rpc.child.id()));
}

fn editor() {
    let home = Home::with(Server::lenient(|request| Response::of(&Reply::text("ok"), request)));
    material::store(&home, "big", &material::messages(10_000, 1000, 5));
    let mut agent = Probe::piped(home.command(&["acp"]));
    let mut call = |id: usize, method: &str, params| {
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        agent.round_trip(&format!("{request}\n"), &format!("\"id\":{id},\"result\""))
    };
    call(0, "initialize", json!({"protocolVersion": 1}));
    let new = median((1..22).map(|id| call(id, "session/new", json!({"cwd": home.file(""), "mcpServers": []}))));
    let load = call(22, "session/load", json!({"sessionId": "big", "cwd": home.file(""), "mcpServers": []}));
    println!("|An editor's new session; loading one of 10,000 messages|{new:.1} ms; {load:.0}|");
}
