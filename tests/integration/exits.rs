//! Every way out saves, from every screen, and none hangs.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// A REPL with a reply that it could not write, and nowhere to put a copy.
fn with_unsaved_reply(home: &Home) -> Pty {
    let pty = home.repl(&[]);
    pty.enter("hold on").shows("re: hold on");
    limit_file_size(&pty.child, Some(home.journal().len() as u64));
    home.server.release();
    pty.shows("error: NOT SAVED");
    pty
}

#[test]
fn what_was_not_saved_is_saved_on_every_way_out() {
    type WayOut = fn(&Pty);
    let ways: [(WayOut, i32); 4] = [
        (|pty| _ = pty.enter("/quit"), 0),
        (|pty| _ = pty.press("\x04"), 0),
        (|pty| send_signal(&pty.child, Signal::TERM), 143),
        (|pty| send_signal(&pty.child, Signal::HUP), 129),
    ];
    for (leave, code) in ways {
        let home = Home::new();
        let mut pty = with_unsaved_reply(&home);
        assert_lacks(&pty.text(), "/retry");
        limit_file_size(&pty.child, None);
        leave(&pty);
        assert_eq!(pty.exit_code(), Some(code));
        assert_has(&home.resume("/history").ok(), "2  assistant  re: hold on\n");
    }
}

#[test]
fn quitting_asks_while_it_still_cannot_save() {
    for keys in ["/quit\r", "\x04"] {
        let home = Home::new();
        let mut pty = with_unsaved_reply(&home);
        pty.press(keys).shows("Answer y or n").enter("n").shows("Still here").loses("Answer y or n");
        pty.press(keys).shows("Answer y or n").enter("y");
        assert_eq!(pty.exit_code(), Some(1));
        pty.shows("No copy could be put");
    }
}

#[test]
fn with_nobody_to_ask_an_unsaved_session_is_copied_elsewhere() {
    let home = Home::new();
    std::fs::write(home.data("sessions"), "").unwrap();
    let ran = home.cli(&["run", "--json", "precious"]).fails("stands in the folder's place");
    assert_has(&ran.out, r#""stop":"error""#);
    let load = ran.err.split('`').rfind(|piece| piece.starts_with("/session load")).unwrap();
    std::fs::remove_file(home.data("sessions")).unwrap();
    assert_eq!(home.sent(&format!("{load}\n/retry")), ["precious"]);
}

fn read_until(mut terminal: &File, wanted: &str) {
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains(wanted) {
        let mut buffer = [0; 4096];
        let length = terminal.read(&mut buffer).unwrap();
        seen.extend(&buffer[..length]);
    }
}

#[test]
fn a_hang_up_or_a_signal_on_any_screen_keeps_the_partial_reply() {
    let screens = [
        ("/resume\r", "Filter"),
        ("/resume\r\x1b[C", "compact"),
        ("/tree\r", "Search"),
        ("\x12", "reverse"),
        ("\x0f", "editing"),
    ];
    for (keys, sign) in screens {
        for is_hang_up in [true, false] {
            let mut home = Home::new();
            home.variables.push(("EDITOR", "sh -c 'echo editing; read line'".into()));
            let (mut child, mut terminal) = spawn_in_pty(home.command(&[]), 80, 24);
            read_until(&terminal, "context");
            terminal.write_all(b"hold\r").unwrap();
            read_until(&terminal, "re: hold");
            for part in keys.split_inclusive('\r') {
                terminal.write_all(part.as_bytes()).unwrap();
                read_until(&terminal, if part == "/resume\r" { "Filter" } else { sign });
            }
            let _kept_open = (!is_hang_up).then_some(terminal).inspect(|_| send_signal(&child, Signal::TERM));
            assert!(matches!(exit_code(&mut child), Some(0 | 129 | 143)), "{keys:?}");
            assert_has(&home.resume("/history").ok(), "re: hold [interrupted]");
        }
    }
}

#[test]
fn a_signal_saves_and_exits_though_nobody_reads_the_output() {
    let endless = |request: &Request| {
        Response::of(&Reply::in_pieces(&"wombat\n".repeat(100_000), 7000), request).before_end(Step::Hold)
    };
    let send = json!({"jsonrpc": "2.0", "id": 1, "method": "send", "params": {"text": "go"}});
    for (arguments, input) in
        [(&["run", "go"][..], String::new()), (&[], "go\n".into()), (&["rpc"], format!("{send}\n"))]
    {
        let home = Home::answering(endless);
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = home.command(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        eventually("a full pipe", || rustix::io::ioctl_fionread(&reader).unwrap() > 30_000);
        send_signal(&child, Signal::TERM);
        assert_eq!(exit_code(&mut child), Some(143), "{arguments:?}");
        assert_has(&home.journal(), "wombat\\nwombat");
    }
    let home = Home::answering(endless);
    let (mut child, mut terminal) = spawn_in_pty(home.command(&[]), 80, 24);
    read_until(&terminal, "context");
    terminal.write_all(b"go\r").unwrap();
    eventually("a full terminal", || rustix::io::ioctl_fionread(&terminal).unwrap() > 4000);
    send_signal(&child, Signal::TERM);
    assert_eq!(exit_code(&mut child), Some(143));
    assert_has(&home.journal(), "wombat\\nwombat");
}
