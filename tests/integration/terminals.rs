//! Terminals that are narrow, dumb, or taken away for a while.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[test]
fn no_width_crashes_a_screen() {
    let home = Home::new();
    home.script("/name 日本\n日本語 の a日b本 長い文🙂 x日本語の長い行日本語の長い行 a 日 abcdefghi日x abcdefghijkl日x\n/push\n横\n/pop").ok();
    for columns in 1..=16 {
        let mut pty = Pty::spawn(home.command(&["-c"]), 80, 100);
        pty.prompts("日本:1>");
        for line in ["/tree", "/resume"] {
            pty.enter(line).shows(if line == "/tree" { "Search:" } else { "Filter:" });
            for width in [columns, 80] {
                let before = pty.raw().matches("\x1b[2J").count();
                pty.set_size_unseen(width, 100);
                pty.until("a repaint", |pty| pty.raw().matches("\x1b[2J").count() > before);
            }
            pty.press("\x03").prompts("日本:1>");
        }
        pty.enter("/quit");
        assert_eq!(pty.exit_code(), Some(0), "{columns} columns: {}", pty.text());
    }
}

/// An interactive bash that runs digress as a job, and that job's process.
fn job_in_bash(home: &Home) -> (Pty, Pid) {
    let mut bash = home.program("bash");
    bash.args(["--norc", "--noprofile"]).env("PS1", "shell$ ");
    let shell = Pty::spawn(bash, 80, 24);
    shell.prompts("shell$").enter(&format!("sh -c 'echo $$ > id; exec {BINARY}'")).prompts("main:1>");
    (shell, Pid::from_raw(home.read("id").trim().parse().unwrap()).unwrap())
}

#[test]
fn enter_works_after_a_stop_from_outside() {
    let home = Home::new();
    let (shell, job) = job_in_bash(&home);
    for (signal, word) in [(Signal::TSTP, "one"), (Signal::STOP, "two")] {
        shell.press(word).prompts(&format!("main:1> {word}"));
        kill_process(job, signal).unwrap();
        shell.prompts("shell$").enter("fg").prompts(&format!("main:1> {word}"));
        shell.enter("").shows(&format!("re: {word}")).loses("streaming");
    }
    shell.enter("/tree").shows("Search:");
    kill_process(job, Signal::TSTP).unwrap();
    shell
        .shows("shell$")
        .enter("fg")
        .until("the tree anew", |pty| !pty.text().contains("shell$") && pty.text().contains("Search:"));
    shell.enter("").shows("Now at m4");
}

#[test]
fn killing_a_suspended_job_keeps_its_partial_reply() {
    let home = Home::new();
    let (shell, job) = job_in_bash(&home);
    shell.enter("hold").shows("re: hold").press("\x1a").prompts("shell$").enter("kill %1");
    eventually("the job's end", || !crate::tools::is_running(&job.as_raw_pid().to_string()));
    assert_has(&home.resume("/history").ok(), "re: hold [interrupted]");
}

#[test]
fn a_dumb_terminal_gets_prompts_questions_and_a_ctrl_c_that_only_stops_the_reply() {
    let mut home = Home::configured("toolsets = ['edit']");
    home.variables.push(("TERM", "dumb".into()));
    let mut pty = home.repl(&[]);
    pty.enter("/push").prompts("main:2>").press("\x03").shows("Ctrl-D or /quit").prompts("main:2>");
    pty.enter("hold on").shows("re: hold on").press("\x03").shows("interrupted").prompts("main:2>");
    pty.enter("/nonsense").shows("unknown command").prompts("main:2>");
    pty.enter(r#"call write_file {"path": "a", "content": "hello\n"}"#).shows("+hello").shows("Answer y");
    pty.enter("y").shows("done").prompts("main:2>").enter("\"\"\"\ra\r/b\r\"\"\"").shows("re: a\n/b");
    pty.prompts("main:2>").press("\x04");
    assert_eq!((pty.exit_code(), home.read("a")), (Some(0), "hello\n".into()));
    assert_lacks(&pty.raw(), "\x1b");
}

#[test]
fn a_dumb_terminal_sends_a_block_whole_or_not_at_all() {
    let mut home = Home::new();
    home.variables.push(("TERM", "dumb".into()));
    let pty = home.repl(&[]);
    pty.enter("\"\"\"\rgood\rbad\0\rmore\r\"\"\"").shows("block was not sent").prompts("main:1>");
    pty.enter("\"\"\"\rkept").press("\x04").shows("block is open").enter("\"\"\"").shows("re: kept");
    assert_eq!(home.server.requests().len(), 1);
}
