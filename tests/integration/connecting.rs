//! The handshakes with a provider are done before the message is, and tell it nothing.

// Elsewhere, SSL_CERT_FILE cannot make a test's certificate trusted.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::*;

/// A home whose default model is behind TLS. `more` goes into its provider's table.
fn far_from_home(offers_http2: bool, more: &str) -> (Home, Distant) {
    let mut home = Home::new();
    let distant = Distant::start(&mut home, Route { round_trip: Duration::ZERO, keep_alive: PATIENCE, offers_http2 });
    home.configure(&format!("model = 'far:a'\n[providers.far]\nbase_url = '{}/v1'\n{more}", distant.url));
    (home, distant)
}

fn run_with_open_input(home: &Home, arguments: &[&str]) -> Child {
    home.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn end_input(mut child: Child, text: &str) -> String {
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn typing_opens_the_connection_that_the_message_takes_and_sends_no_request() {
    for (offers_http2, arguments) in [(false, &[][..]), (true, &[]), (true, &["--desk", "d"])] {
        let (home, distant) = far_from_home(offers_http2, "api_key_command = ['sh', '-c', 'touch ~/asked; echo key']");
        let pty = home.repl(arguments);
        pty.press("h");
        eventually("a handshake", || distant.handshakes() == 1);
        assert!(!home.outside("user/asked").exists());
        pty.enter("i").shows("re: hi");
        assert_eq!((distant.handshakes(), home.server.requests().len()), (1, 1));
        assert!(home.outside("user/asked").exists());
    }
}

#[test]
fn typing_on_replaces_a_connection_that_the_server_has_closed() {
    for offers_http2 in [false, true] {
        let (home, distant) = far_from_home(offers_http2, "");
        let pty = home.repl(&[]);
        // First one that was never used, then one that was.
        for handshakes in 1..=3 {
            eventually("a handshake", || {
                pty.press("x\x7f");
                distant.handshakes() == handshakes
            });
            if handshakes > 1 {
                pty.enter(&format!("number {handshakes}")).shows(&format!("re: number {handshakes}"));
                pty.until("a prompt", |pty| pty.input().ends_with('>'));
            }
            assert_eq!((distant.handshakes(), home.server.requests().len()), (handshakes, handshakes - 1));
            distant.hang_up();
        }
    }
}

#[test]
fn commands_shell_lines_and_a_provider_without_its_key_get_no_connection() {
    for (more, line, answer) in [
        ("", "/help push", "/session push"),
        ("", "!echo $((6 * 7))", "42"),
        ("api_key_env = 'UNSET'", "hi", "needs a key"),
    ] {
        let (home, distant) = far_from_home(true, more);
        let mut pty = home.repl(&[]);
        pty.enter(line).shows(answer).enter("/quit");
        assert_eq!((pty.exit_code(), distant.handshakes()), (Some(0), 0));
    }
}

#[test]
fn it_goes_through_the_proxy_whose_refusal_is_not_shown_and_whose_silence_holds_nothing_up() {
    for answer in ["HTTP/1.1 403 Forbidden\r\n\r\n", ""] {
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut home = Home::configured("model = 'far:a'\n[providers.far]\nbase_url = 'https://models.invalid/v1?a=b'");
        home.variables.push(("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap())));
        let pty = home.repl(&[]);
        pty.press("h");
        proxy.set_nonblocking(true).unwrap();
        let mut accepted = None;
        eventually("a connection", || {
            accepted = proxy.accept().ok();
            accepted.is_some()
        });
        let (mut tunnel, _) = accepted.unwrap();
        assert_eq!(BufReader::new(&tunnel).lines().next().unwrap().unwrap(), "CONNECT models.invalid:443 HTTP/1.1");
        tunnel.write_all(answer.as_bytes()).unwrap();
        pty.enter("\x7f/model chat:a").enter("hi").shows("re: hi");
        assert_lacks(&pty.text(), "error");
    }
}

#[test]
fn run_connects_while_its_input_is_read() {
    let (home, distant) = far_from_home(true, "");
    let child = run_with_open_input(&home, &["run"]);
    eventually("a handshake", || distant.handshakes() == 1);
    assert_eq!(end_input(child, "hi"), "re: hi\n");
    assert_eq!((distant.handshakes(), home.server.requests().len()), (1, 1));
}

#[test]
fn run_opens_its_session_only_after_its_input_which_an_earlier_run_may_be_writing() {
    let (home, distant) = far_from_home(true, "");
    let later = run_with_open_input(&home, &["run", "-m", "far:a", "--name", "shared"]);
    eventually("a handshake", || distant.handshakes() == 1);
    home.cli(&["run", "--name", "shared", "first"]).ok();
    assert_eq!(end_input(later, "second"), "re: second\n");
    assert_eq!(home.server.last().said().len(), 3);
}
