//! Scripts as people save them, and text that was never meant as one.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

fn prompts(home: &Home) -> Vec<String> {
    home.server.requests().iter().map(|request| request.last()).collect()
}

#[test]
fn a_script_reads_the_same_however_it_was_saved() {
    let clean = "/system S\nquoi é 🙂\n\n\"\"\"\none\n\ntwo\n\"\"\"\nlast\n";
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let variants: [Vec<u8>; 6] = [
        utf16(clean, u16::to_le_bytes),
        utf16(&clean.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&clean.replace('\n', "\r"), u16::to_be_bytes),
        clean.replace('\n', "\r").into(),
        clean.replace('\n', "\r\n").into(),
        clean.trim_end().into(),
    ];
    for variant in variants {
        let home = Home::new();
        home.run(&[], variant).ok();
        assert_eq!(
            (prompts(&home), home.server.last().system()),
            (vec!["quoi é 🙂".into(), "one\n\ntwo".into(), "last".into()], "S".into())
        );
    }
}

#[test]
fn a_carriage_return_inside_a_line_starts_no_command() {
    let home = Home::new();
    home.script("first\r\n50%\r/quit\nlast").ok();
    assert_eq!(prompts(&home), ["first", "50%\r/quit", "last"]);
    home.script("60%\r/quit\n").ok();
    assert_eq!(home.server.last().last(), "60%\r/quit");
}

#[test]
fn nuls_are_never_sent() {
    let home = Home::new();
    let unmarked: Vec<u8> = "hello\r\nthere\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    home.run(&["--keep-going"], unmarked).fails("line 1").fails("save the file as UTF-8");
    assert!(home.server.requests().is_empty());
}

#[test]
fn a_block_goes_whole_or_not_at_all() {
    let home = Home::new();
    home.run(&["--keep-going"], b"\"\"\"\ngood\nbad \xff\n/quit\nmore\n\"\"\"\nafter")
        .fails("line 3")
        .fails("was not sent");
    let large = format!("\"\"\"\n{}\"\"\"\nafter the large", format!("{}\n", "x".repeat(1 << 20)).repeat(65));
    home.run(&["--keep-going"], large).fails("over the limit of 64 MiB");
    assert_eq!(prompts(&home), ["after", "after the large"]);
}

#[test]
fn a_program_can_wait_for_each_answer() {
    let home = Home::new();
    let mut child =
        home.command(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for line in ["a\r", "\nb\n"] {
        child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), format!("re: {}", line.trim()));
    }
    assert!(child.wait().unwrap().success());
}

const DIFF: &str = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n /* kept */\n/usr/bin/env\n-old\n+new";

#[test]
fn a_person_who_pipes_in_text_is_asked_first() {
    for (answer, code, sent) in [("y", 0, vec![DIFF]), ("l", 0, DIFF.lines().collect()), ("", 1, vec![])] {
        let home = Home::new();
        home.write("diff", DIFF);
        let mut pty = Pty::spawn(home.shell("cat diff | digress 2>/dev/null"), 80, 24);
        pty.shows("8 separate messages");
        assert!(home.server.requests().is_empty());
        pty.enter(answer);
        assert_eq!((pty.exit_code(), prompts(&home)), (Some(code), sent.iter().map(|text| text.to_string()).collect()));
    }
}

#[test]
fn scripts_short_inputs_and_unattended_runs_are_not_asked_about() {
    let home = Home::new();
    home.write("script", format!("{DIFF}\n/history"));
    for line in ["digress < script", "printf 'a\\nb\\n' | digress"] {
        assert_eq!(Pty::spawn(home.shell(line), 80, 24).exit_code(), Some(0));
    }
    home.script(DIFF).ok();
    assert_eq!(home.server.requests().len(), 8 + 2 + 8);
}

#[test]
fn run_says_when_it_waits_for_standard_input() {
    let home = Home::new();
    let mut command = home.command(&["run", "hi"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notices = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_has(&notices.next().unwrap().unwrap(), "Waiting for standard input");
    child.stdin.take().unwrap().write_all(b"late text").unwrap();
    assert!(child.wait().unwrap().success());
    assert_has(&home.server.last().body, "late text");
}

#[test]
fn piped_text_with_a_bad_byte_is_sent_with_a_notice_and_a_binary_file_is_not() {
    let home = Home::new();
    assert_has(&home.run(&["run"], b"caf\xe9 log").err, "U+FFFD");
    assert_eq!(prompts(&home), ["caf\u{fffd} log"]);
    for binary in [&b"\x89PNG\r\n\x1a\n\0\0"[..], b"%PDF-1.4\n%\xe2\xe3"] {
        home.run(&["run", "read this"], binary).fails("-f PATH");
    }
    assert_eq!(home.server.requests().len(), 1);
}
