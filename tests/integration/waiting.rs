//! Time limits and waits, when the process is stopped or the clock is wrong.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

const HOUR_IN_MS: u64 = 3_600_000;

fn start(home: &Home, model: &str) -> Child {
    let mut command = home.command(&["run", "-m", model, "a"]);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Stops `child` for longer than the limits of these tests, and lets it run a moment before the server goes on.
fn stop_for_a_while(child: &Child) {
    std::thread::sleep(Duration::from_millis(100));
    kill_process(Pid::from_child(child), Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_millis(2500));
    kill_process(Pid::from_child(child), Signal::CONT).unwrap();
    std::thread::sleep(Duration::from_millis(200));
}

#[test]
fn a_stop_does_not_count_as_silence() {
    let home = Home::answering(|request| parrot(request).before_end(Step::Hold));
    home.configure("[limits]\nsilence_seconds = 2\nprogress_seconds = 2");
    let child = start(&home, "chat:a");
    home.server.await_requests(1);
    stop_for_a_while(&child);
    home.server.release();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == b"re: a\n", "{output:?}");
}

#[test]
#[cfg(feature = "local")]
fn a_stop_does_not_break_a_download() {
    let mut home = Home::with(Server::lenient(|request| match request.number {
        0 => Response::stream(["first ".into(), "second".into()]).before_end(Step::Hold),
        _ => Response::error(404, "no"),
    }));
    home.variables.push(("HF_ENDPOINT", home.server.url.clone()));
    home.configure("[limits]\nsilence_seconds = 2");
    let child = start(&home, "local:smollm2-135m");
    home.server.await_requests(1);
    stop_for_a_while(&child);
    home.server.release();
    child.wait_with_output().unwrap();
    assert_has(&home.stored(), "first second");
}

#[test]
fn a_stop_does_not_count_against_connecting() {
    // A TLS handshake that gets no answer is a connection that is still being made.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let next_connection = || -> TcpStream {
        let mut accepted = None;
        eventually("a connection", || {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        accepted.unwrap().0
    };
    let address = listener.local_addr().unwrap();
    let home = Home::configured(&format!(
        "[limits]\nconnect_seconds = 2\nretries = 0\n[providers.slow]\nbase_url = 'https://{address}'"
    ));
    let child = start(&home, "slow:a");
    let _first = next_connection();
    stop_for_a_while(&child);
    let mut second = next_connection();
    second.read_exact(&mut [0]).unwrap();
    second.write_all(b"this is not TLS").unwrap();
    let said = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_has(&said, "corrupt message");
}

#[test]
fn keep_alive_messages_alone_end_at_a_limit() {
    let pings = [
        ("chat:a", ": ping\n\n"),
        ("chat:a", "data: {\"choices\":[{\"delta\":{\"content\":\"\"}}]}\n\n"),
        ("claude:a", "event: ping\ndata: {\"type\":\"ping\"}\n\n"),
    ];
    for (model, ping) in pings {
        let home = Home::answering(move |_| Response::stream(vec![ping.into(); 1000]).paced(Duration::from_millis(30)));
        home.configure("[limits]\nprogress_seconds = 1");
        home.cli(&["run", "-m", model, "a"]).fails("for 1 s (progress_seconds under [limits]");
    }
}

#[test]
fn a_slow_reply_outlasts_the_limit_on_progress() {
    let home = Home::answering(|request| {
        Response::of(&Reply::in_pieces(&"x".repeat(30), 1), request).paced(Duration::from_millis(100))
    });
    home.configure("[limits]\nprogress_seconds = 2");
    assert_eq!(home.cli(&["run", "a"]).ok().trim(), "x".repeat(30));
}

/// A home in which the server has asked for a wait of half an hour, and the file that holds it.
fn refused_once() -> (Home, PathBuf) {
    let home = Home::answering(|request| match request.number {
        0 => Response::error(429, "slow down").header("retry-after", "1800"),
        _ => parrot(request),
    });
    home.script("a").fails("asked for a wait");
    let file = home.data("waits").read_dir().unwrap().next().unwrap().unwrap().path();
    (home, file)
}

#[test]
fn a_clock_that_is_set_back_neither_lengthens_nor_ends_a_wait() {
    let (home, file) = refused_once();
    // To the program, a start that lies ahead is the same as a clock that was set back.
    let mut wait: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    wait["started_at"] = json!(wait["started_at"].as_u64().unwrap() + HOUR_IN_MS);
    std::fs::write(&file, wait.to_string()).unwrap();
    home.script("b").fails("of which 1");

    wait["length"] = json!(1);
    std::fs::write(&file, wait.to_string()).unwrap();
    assert_eq!(home.script("c").ok(), "re: c\n");
    assert!(!file.exists());
}

#[test]
fn a_stored_deadline_holds_nothing_up() {
    let (home, file) = refused_once();
    std::fs::write(file, (digress::internals::now() + HOUR_IN_MS).to_string()).unwrap();
    assert_eq!(home.script("b").ok(), "re: b\n");
}

#[test]
fn a_date_to_retry_after_is_read_by_the_servers_clock() {
    let home = Home::answering(|request| match request.number {
        0 => Response::error(429, "slow down")
            .header("date", "Fri, 01 Jan 2100 00:00:00 GMT")
            .header("retry-after", "Fri, 01 Jan 2100 00:00:01 GMT"),
        _ => parrot(request),
    });
    let ran = home.script("a");
    assert_has(&ran.err, "retrying in 1 s");
    assert_eq!(ran.ok(), "re: a\n");
}
