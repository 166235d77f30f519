//! The REPL, through a pty and a terminal emulator.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn answering(text: String, characters: usize) -> Home {
    Home::answering(move |request| Response::of(&Reply::in_pieces(&text, characters), request))
}

#[test]
fn the_prompt_shows_session_and_depth_and_the_terminal_is_given_back() {
    let home = Home::new();
    let mut pty = home.repl(&[]);
    pty.shows("chat:a · context 0\nmain:1>").enter("/push model=gem:b").shows("gem:b · context 0\nmain:2>");
    pty.enter("/session new 側")
        .prompts("側:1>")
        .enter("/nonsense")
        .shows("error: column 2: unknown command")
        .press("\x04");
    assert_eq!(pty.exit_code(), Some(0));
    assert!(pty.is_cooked());
}

#[test]
fn a_paste_is_one_message_byte_for_byte() {
    let home = Home::new();
    let pasted = format!(
        "/quit\n{}/quit\n\"\"\"",
        (0..200).map(|number| format!("\tline {number} 日本語\n")).collect::<String>()
    );
    let pty = home.repl(&[]);
    pty.enter(&format!("\x1b[200~{}\x1b[201~", pasted.replace('\n', "\r"))).shows(" in, 5 out").prompts("main:1>");
    assert_eq!(home.server.last().last(), pasted);
}

#[test]
fn a_message_can_have_several_lines() {
    let mut home = Home::new();
    home.variables.push(("EDITOR", "sh -c 'echo \", edited\" >> \"$0\"'".into()));
    let pty = home.repl(&[]);
    pty.enter("a\nb\x1b\rc")
        .enter("\"\"\"\r/quit\r\r\tx\r\"\"\"")
        .press("draft\x0f")
        .prompts("main:1> draft, edited")
        .enter("");
    home.server.await_requests(3);
    assert_eq!(
        home.server.requests().iter().map(|request| request.last()).collect::<Vec<_>>(),
        ["a\nb\nc", "/quit\n\n\tx", "draft, edited"]
    );
    pty.enter("/wait").enter("/edit 1").shows("Edited").enter("/history").shows("a b c, edited");
}

#[test]
fn tab_completes_commands_keys_values_sessions_models_and_paths() {
    let home = Home::configured("[models.speedy]\nid = 'chat:b'");
    home.write("notes/my file.txt", "x");
    let pty = home.repl(&[]);
    pty.enter("/session new elsewhere").prompts("elsewhere:1>");
    let cases = [
        ("/sess\tpop ret\tlast_o\t", "/session pop retain=last_outline"),
        ("/goto ma\t", "/goto main"),
        ("/push mo\tspe\t", "/push model=speedy"),
        ("/compare models=[speedy local:smollm2-13\t", "/compare models=[speedy local:smollm2-135m"),
        ("/attach no\t\t", "/attach notes/my\\ file.txt"),
        ("/hist", "/history"),
        ("/tell ", "/tell NAME TEXT"),
    ];
    for (keys, line) in cases {
        pty.press(keys).prompts(&format!("elsewhere:1> {line}")).press("\x03").prompts("elsewhere:1>");
    }
    pty.press("/re\t").shows("/redo       Does it again").press("t").loses("/redo");
}

#[test]
fn recall_is_private_and_lasts_across_runs() {
    let home = Home::new();
    home.repl(&[]).enter("an old question").enter("a newer one").shows("re: a newer one");
    assert_eq!(home.data("history.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    home.repl(&[])
        .press("\x1b[A")
        .prompts("main:1> a newer one")
        .press("\x15\x12old")
        .shows("an old question")
        .enter("")
        .shows("re: an old question");
}

#[test]
fn ctrl_c_and_esc_stop_the_reply_and_never_the_program() {
    let home = Home::answering(|request| match request.number {
        0 => Response { steps: vec![Step::Hold], ..Response::stream([]) },
        _ => parrot(request),
    });
    let pty = home.repl(&[]);
    pty.press("\x03").shows("Ctrl-D or /quit").enter("silence");
    home.server.await_requests(1);
    pty.press("\x03")
        .shows("interrupted · ")
        .enter("hold on")
        .shows("re: hold on")
        .press("kept")
        .prompts("main:1> kept")
        .press("\x1b");
    pty.has_shown("re: hold on\ninterrupted · ").prompts("main:1> kept").press("\x15").enter("/history");
    pty.shows("1  user       silence [unanswered]\n2  user       hold on\n3  assistant  re: hold on [interrupted]");
}

#[test]
fn escapes_in_a_reply_are_inert_and_stored_as_they_came() {
    let reply = "a\x1b]0;title\x07b\x1b]52;c;aGk=\x07c\u{9b}2J &#27;[2J end";
    let home = answering(reply.into(), 1);
    let pty = home.repl(&[]);
    pty.enter("go")
        .shows("5 out")
        .enter("/history")
        .enter("/tree")
        .shows("Search:")
        .press("\x03")
        .prompts("main:1>")
        .enter("next");
    ["\x1b]0", "\x1b]52", "\u{9b}", "\x07"].iter().for_each(|escape| assert_lacks(&pty.raw(), escape));
    home.server.await_requests(2);
    assert_eq!(home.server.last().said()[1], reply);
}

#[test]
fn markdown_is_rendered_and_code_copies_intact() {
    let command = format!("echo {}", "0123456789 ".repeat(20).trim());
    let home = answering(
        format!(
            "# Title\n**bold** and `code`\n\n|a|long heading|\n|-|-:|\n|日本|1|\n\n```rust\nfn main() {{}}\n```\n```sh\n{command}\n```"
        ),
        3,
    );
    let pty = home.repl(&[]);
    pty.enter("go").shows("5 out");
    assert_has(
        &pty.text(),
        &format!(
            "Title\nbold and code\n\na    │ long heading\n─────┼─────────────\n日本 │            1\n\n```rust\nfn main() {{}}\n```\n```sh\n{command}\n```\n"
        ),
    );
    assert!(regex::Regex::new("\x1b\\[3\\dmfn\x1b").unwrap().is_match(&pty.raw()));
    pty.enter("/copy 1").shows("clipboard");
    assert_has(&pty.raw(), "\x1b]52;c;Z28=\x07");
}

#[test]
fn no_color_holds() {
    let mut home = answering("**bold**\n```rust\nfn main() {}\n```".into(), 3);
    home.variables.push(("NO_COLOR", "1".into()));
    let pty = home.repl(&[]);
    pty.enter("go").shows("5 out").enter("/nonsense").shows("error");
    assert!(!regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().is_match(&pty.raw()));
}

#[test]
fn scrollback_holds_each_line_once() {
    let reply: String = (0..200).map(|number| format!("line {number}\n")).collect();
    let text = reply.clone();
    let home = Home::answering(move |request| {
        Response::of(&Reply::in_pieces(&text, 5), request).paced(Duration::from_millis(1))
    });
    let pty = home.repl(&[]);
    pty.enter("go").shows("5 out");
    assert_has(&pty.text(), &format!("the rest\nmain:1> go\n{reply}chat:a · "));
    let pty = Pty::spawn(home.command(&["run", "go"]), 80, 24);
    assert!(pty.shows("5 out").text().starts_with(&format!("{reply}chat:a · ")));
}

#[test]
fn the_prompt_follows_a_macro_and_keeps_the_draft() {
    let home = Home::configured("[macros]\nwander = ['/push', 'hold', '/session new far-away']");
    let pty = home.repl(&[]);
    pty.enter("/wander").shows("re: hold").press("draft\x02\x02").prompts("main:2> draft");
    home.server.release();
    pty.prompts("far-away:1> draft").press("-").prompts("far-away:1> dra-ft");
    assert_eq!(pty.text().matches("dra").count(), 1);
}

#[test]
fn ctrl_l_and_ctrl_z_leave_a_clean_screen() {
    let home = Home::new();
    let shell = Pty::spawn(home.program("sh"), 80, 24);
    shell.enter(BINARY).prompts("main:1>").enter("hello").shows("5 out").press("draft\x0c").loses("hello");
    shell.press("\x1a").shows("Stopped").enter("fg").prompts("main:1> draft").enter("").shows("re: draft");
    assert_eq!(shell.text().matches("main:1> draft").count(), 1);
}

#[test]
fn quitting_in_mid_reply_says_so_and_keeps_it() {
    for signal in [None, Some(Signal::TERM)] {
        let home = Home::new();
        let mut pty = home.repl(&[]);
        pty.enter("hold").shows("re: hold");
        match signal {
            Some(signal) => kill_process(Pid::from_child(&pty.child), signal).unwrap(),
            None => _ = pty.enter("/quit"),
        }
        pty.shows("partial replies are kept");
        pty.exit_code();
        assert!(pty.is_cooked());
        assert_has(&home.resume("").ok(), "re: hold");
    }
}

#[test]
fn a_background_session_shows_its_state_and_what_was_missed() {
    let home = Home::new();
    let pty = home.repl(&[]);
    pty.enter("hold on")
        .shows("re: hold on")
        .enter("/session new b")
        .enter("fail")
        .enter("/session new c")
        .shows("b: failed · main: streaming");
    home.server.release();
    pty.shows("main: done").loses("re: hold on").enter("/goto main").shows("re: hold on\nchat:a · ");
}

#[test]
fn an_approval_is_not_answered_by_what_was_typed_before_it() {
    let home =
        Home::answering(
            |request| if request.number == 0 { parrot(request).before_end(Step::Hold) } else { parrot(request) },
        );
    let pty = home.repl(&[]);
    pty.enter("/toolset load edit")
        .enter(r#"call write_file {"path": "new.txt", "content": "hello\n"}"#)
        .press("yes")
        .prompts("main:1> yes");
    home.server.await_requests(1);
    home.server.release();
    pty.shows("+hello")
        .shows("Answer y")
        .enter("")
        .shows("queued: yes")
        .enter("yes please")
        .shows("queued: yes please");
    assert!(!home.file("new.txt").exists());
    pty.enter("y").shows("re: yes please");
    assert_eq!(home.read("new.txt"), "hello\n");
}

#[test]
fn deleting_asks_and_forgets_the_recall_history() {
    let home = Home::new();
    let pty = home.repl(&[]);
    pty.enter("a secret")
        .shows("5 out")
        .enter("/session delete")
        .shows("Answer y or n")
        .enter("n")
        .shows("Nothing was deleted");
    pty.enter("/session delete")
        .shows("Answer y or n")
        .enter("y")
        .shows("Deleted main")
        .enter("/history")
        .press("\x12secret")
        .shows("failed reverse");
    assert_lacks(&home.stored(), "a secret");
}

#[test]
fn typing_through_long_streams_and_resizes_leaves_an_exact_screen() {
    const LINES: usize = 300;
    let reply = |prompt: &str| {
        (0..if prompt.ends_with("00") { 150 } else { 3 })
            .map(|line| format!("答え {line} to {prompt} 🙂\n"))
            .collect::<String>()
    };
    let home = Home::answering(move |request| {
        Response::of(&Reply::in_pieces(&reply(&request.last()), 7), request).paced(Duration::from_micros(400))
    });
    let (pty, mut random) = (home.repl(&[]), fastrand::Rng::with_seed(5));
    let prompts: Vec<_> = (0..LINES).map(|number| format!("質問 {number:03}")).collect();
    for (number, prompt) in prompts.iter().enumerate() {
        for key in prompt.chars().chain("x\x7f\r".chars()) {
            pty.press(&key.to_string());
            std::thread::sleep(Duration::from_micros(random.u64(..900)));
        }
        if number % 20 == 10 {
            pty.resize(random.u16(60..140), random.u16(24..40));
        }
    }
    pty.shows(&format!("答え 2 to {}", prompts[LINES - 1])).loses("streaming");
    let closing = regex::Regex::new(r"(?m)^chat:a · [\d.]+ s · \d+ in, 5 out · context \w+$").unwrap();
    let screen = closing.replace_all(&pty.text(), "CLOSING").into_owned();
    let expected: String =
        prompts.iter().map(|prompt| format!("main:1> {prompt}\n{}CLOSING\n\n", reply(prompt))).collect();
    let lines: Vec<_> = screen.lines().collect();
    lines[1..].iter().zip(expected.lines()).for_each(|(shown, wanted)| assert_eq!(*shown, wanted));
    assert_eq!((lines.len(), lines.last()), (expected.lines().count() + 3, Some(&"main:1>")));
}

#[test]
fn an_approval_is_shown_on_each_arrival_and_can_be_reached_during_a_wait() {
    let home = Home::configured("toolsets = ['edit']");
    let pty = home.repl(&[]);
    pty.enter(r#"call write_file {"path": "new.txt", "content": "hello\n"}"#).shows("Answer y");
    pty.enter("/session new b").enter("/wait main").shows("running /wait").enter("/goto main");
    pty.until("the diff again", |pty| pty.text().matches("+hello").count() == 2)
        .prompts("main:1>")
        .enter("y")
        .shows("done");
}

#[test]
fn a_draft_that_replaces_a_recalled_line_outlasts_up_and_down() {
    const UP: &str = "\x1b[A";
    const DOWN: &str = "\x1b[B";
    // Ctrl-C leaves the history, and Ctrl-U stays in it.
    for (clear, above) in [("\x03", "main:1> three"), ("\x15", "main:1> one")] {
        let home = Home::new();
        let pty = home.repl(&[]);
        for line in ["one", "two", "three"] {
            pty.enter(line).until("a reply", |pty| {
                pty.text().split(&format!("re: {line}")).nth(1).is_some_and(|rest| rest.contains("5 out"))
            });
        }
        pty.prompts("main:1>").press(UP).press(UP).prompts("main:1> two").press(clear).prompts("main:1>");
        pty.press("draft").press(UP).prompts(above).press(DOWN).prompts("main:1> draft");
        pty.enter("").shows("re: draft").press(&UP.repeat(3)).prompts("main:1> two");
    }
}
