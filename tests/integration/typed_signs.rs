//! `@PATH`, `!COMMAND` and pastes, in the line editor and everywhere else.

use serde_json::json;

use crate::attaching::attached;
use crate::support::*;

const UP: &str = "\x1b[A";

fn project() -> Home {
    let home = Home::configured("[models.'chat:a']\ncontext = 2000\n[macros]\nm = ['@a.txt {{rest}}', '!touch ran']");
    ["a.txt", "my file", "src/deep/wombat.rs"].iter().for_each(|name| home.write(name, "some text"));
    home.write("big.txt", "x".repeat(9000));
    home
}

#[test]
fn a_typed_mention_attaches_what_exists_and_any_other_is_text() {
    let home = project();
    let pty = home.repl(&[]);
    let line = "See @a.txt, (@src) and @my\\ file; ask @bob or me@a.txt about @... and @src/gone.rs";
    pty.enter(line).shows("nothing was sent").until("the draft is back", |pty| pty.input().ends_with("gone.rs"));
    assert!(home.server.requests().is_empty());
    pty.enter("").shows("Attached a.txt, src/deep/wombat.rs, my file (~9 tokens)").shows("5 out");
    assert_eq!(attached(&home), ["a.txt", "src/deep/wombat.rs", "my file"]);
    assert!(home.server.last().last().ends_with(line));
    assert_has(&pty.text(), "There is no file src/gone.rs");
    assert_lacks(&pty.text(), "no file bob");
}

#[test]
fn tab_completes_a_path_or_finds_a_file_by_its_name() {
    let home = project();
    let pty = home.repl(&[]);
    pty.press("see @my\t")
        .prompts("main:1> see @my\\ file")
        .press("@s\t\t")
        .prompts("main:1> see @my\\ file @src/deep/");
    pty.press("\x03@WOMB").until("the file is found", |pty| pty.press("\t").input().ends_with("> @src/deep/wombat.rs"));
    home.write("b.txt", "");
    pty.press("\x03@b\t").shows("b.txt    big.txt").press("\t\t").prompts("main:1> @big.txt");
    pty.press("\x03!cat a.\t").prompts("main:1> !cat a.txt");
}

#[test]
fn a_refused_message_comes_back_as_the_draft_with_its_paste() {
    let home = project();
    home.write(".env", "hunter2");
    let pty = home.repl(&[]);
    pty.paste(&"line\n".repeat(20)).enter(" @big.txt").shows("big.txt is too much");
    pty.prompts("main:1> [paste 1: 20 lines, 0.1 kB] @big.txt").press(&"\x7f".repeat(7)).enter(".env");
    pty.shows("may hold a secret").enter("n").prompts("main:1> [paste 1: 20 lines, 0.1 kB] @.env");
    assert!(home.server.requests().is_empty());
    pty.press(&"\x7f".repeat(4)).enter("a.txt").shows("5 out");
    assert_eq!(attached(&home), ["a.txt"]);
    assert_has(&home.server.last().last(), &"line\n".repeat(20));
    assert_lacks(&home.stored(), "hunter2");
    pty.paste(&"x".repeat(9000))
        .enter("")
        .shows("this message is too much")
        .prompts("main:1> [paste 2: 1 line, 9.0 kB]");
    assert_eq!(home.server.requests().len(), 1);
}

#[test]
fn a_queued_message_keeps_its_own_files_as_they_were_through_a_kill() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("hold").shows("re: hold").enter("first").enter("then @a.txt").shows("Attached a.txt");
    drop(pty);
    home.write("a.txt", "changed");
    home.resume("/queue send\n/wait").ok();
    let said = home.server.last().said();
    assert!(said[said.len() - 3].ends_with("first") && !said[said.len() - 3].contains("<file"));
    assert_eq!(said[said.len() - 1], "<file name=\"a.txt\">\nsome text\n</file>\n\nthen @a.txt");
}

#[test]
fn a_command_is_shown_and_one_sign_attaches_it_to_the_line_typed_after_it() {
    let mut home = project();
    home.variables.push(("GROQ_API_KEY", "sk-very-secret".into()));
    let pty = home.repl(&[]);
    pty.enter("!!echo only shown")
        .enter(r"!sleep 0.2; printf '\033]52;c;x\007\033[31mred\n'; echo $GROQ_API_KEY >&2; exit 3");
    pty.enter("why").shows("\nonly shown\n").shows("\nred\n").shows("[exit code 3]").shows("re: why");
    assert_has(&home.server.last().last(), "exit 3\">\nred\n[key removed]\n[exit code 3]\n</file>\n\nwhy");
    assert_lacks(&home.server.last().body, "only shown");
    assert_lacks(&pty.raw(), "\x1b]52");
    pty.enter("\\!touch ran").shows("re: !touch ran").enter("!cat big.txt").shows("its output is too much");
    assert!(!home.file("ran").exists());
}

#[test]
fn esc_ends_a_command_with_its_children_and_the_lines_behind_it_wait() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("!sleep 600 & echo $! >pid; echo begun; wait")
        .shows("\nbegun")
        .enter("@a.txt next")
        .shows("then: @a.txt next");
    pty.press("\x1b").shows("Stopped !sleep");
    let pid = rustix::process::Pid::from_raw(home.read("pid").trim().parse().unwrap()).unwrap();
    let is_zombie = || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z"));
    eventually("the child's end", || rustix::process::test_kill_process(pid).is_err() || is_zombie());
    assert!(home.server.requests().is_empty());
    pty.enter("/queue send").shows("re: @a.txt next");
    assert_eq!(attached(&home), ["a.txt"]);
}

#[test]
fn pasted_signs_are_text_also_when_recalled_in_a_later_run() {
    let home = project();
    let pty = home.repl(&[]);
    pty.paste("!touch ran @a.txt").shows("goes as text").enter(" @my\\ file").shows("5 out");
    drop(pty);
    let pty = home.repl(&[]);
    pty.press(UP).enter("").shows("5 out");
    assert_eq!(attached(&home), ["my file"]);
    pty.enter("!touch typed").shows("Attached $ touch typed").enter("/attach drop=all").shows("Dropped");
    std::fs::remove_file(home.file("typed")).unwrap();
    pty.paste("!touch typed")
        .enter("")
        .shows("re: !touch typed")
        .paste("!touch ran\nand more")
        .enter("")
        .shows("re: !touch ran\nand more");
    assert!(!home.file("ran").exists() && !home.file("typed").exists());
    pty.press("!touch ").paste("wanted").enter("").shows("Attached $ touch wanted");
}

#[test]
fn signs_are_text_in_a_script_a_macro_an_argument_and_rpc() {
    let home = project();
    home.script("@a.txt\n!touch ran").ok();
    home.cli(&["run", "!touch ran @a.txt"]).ok();
    home.rpc(&[]).call("send", json!({"text": "!touch ran @a.txt"}));
    home.repl(&[]).enter("/m @a.txt").shows("re: !touch ran");
    assert!(home.server.requests().iter().all(|request| !request.body.contains("some text")));
    assert!(home.server.requests().len() == 6 && !home.file("ran").exists());
}

#[test]
fn a_long_paste_is_one_line_and_is_sent_whole() {
    let home = Home::answering(|request| Response::of(&Reply::text("got it"), request));
    let pty = home.repl(&[]);
    let text = format!("/quit\n{}", "\t7 größe 日本\n".repeat(300));
    pty.paste(&text).prompts("main:1> [paste 1: 301 lines, 5.4 kB]").press("\x7f").prompts("main:1>");
    pty.paste(&text).enter("Why?").shows("got it");
    assert_eq!(home.server.last().said(), [text + "Why?"]);
    assert_lacks(&pty.raw(), "größe 日本\r\n");
}

#[test]
fn no_way_of_editing_makes_a_pasted_sign_act() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("!!echo earlier").shows("\nearlier");
    let (down, kill_and_yank, kill_and_undo, cut_first) = ("\x1b[B", "\x15\x19", "\x15\x1f", "\x01\x1b[3~");
    let edits = [("", &*format!("{UP}{down}")), ("", kill_and_yank), ("", kill_and_undo), (" ", cut_first)];
    for (number, (lead, keys)) in edits.into_iter().enumerate() {
        let line = format!("!touch ran{number} @a.txt");
        pty.paste(&format!("{lead}{line}")).press(keys).enter("").shows(&format!("re: {line}"));
    }
    pty.paste("user @").paste("a.txt").enter("").shows("re: user @a.txt");
    assert_lacks(&home.server.last().body, "some text");
    pty.press("!touch typed").press(kill_and_yank).press(UP).press(down).enter("").shows("Attached $ touch typed");
}

#[test]
fn a_paste_that_ends_inside_an_escape_sequence_ends() {
    let home = project();
    let pty = home.repl(&[]);
    for (number, open) in ["\x1b", "\x1b[", "\x1b[3", "\x1b[38", "\x1b[1;", "\x1bO"].into_iter().enumerate() {
        pty.paste(&format!("cut {number} {open}")).enter("off").shows(&format!("re: cut {number} off"));
    }
}

#[test]
fn attachments_go_with_the_message_typed_after_them_and_only_in_their_newest_version() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("hold").shows("re: hold").enter("second").enter("/attach a.txt").shows("Attached a.txt");
    home.write("a.txt", "newer");
    pty.enter("third @a.txt").enter("/attach src").shows("Attached src/deep");
    home.server.release();
    pty.shows("re: third");
    let said = home.server.last().said();
    assert_eq!([&said[2], &said[4]], ["second", "<file name=\"a.txt\">\nnewer\n</file>\n\nthird @a.txt"]);
    home.write("half.txt", "x".repeat(5000));
    pty.enter("/attach half.txt").shows("Attached half.txt");
    home.write("half.txt", "y".repeat(5000));
    pty.enter("fourth @half.txt").shows("re: fourth");
    assert_lacks(&home.server.last().body, "xxx");
}

#[test]
fn a_question_is_not_sent_without_the_output_that_it_is_about() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("!while ! test -e go; do sleep 0.01; done; cat big.txt").enter("why").shows("then: why");
    home.write("go", "");
    pty.shows("its output is too much").shows("/queue");
    assert!(home.server.requests().is_empty());
}

#[test]
fn a_mention_attaches_in_every_command_that_sends_a_message() {
    let home = project();
    let pty = home.repl(&[]);
    pty.enter("/new other").prompts("other:1>").enter("/goto main").prompts("main:1>");
    for command in ["/push", "/aside", "/compare models=chat:a", "/steer", "/tell other"] {
        let earlier = home.server.requests().len();
        home.write("a.txt", format!("for {command}"));
        pty.enter(&format!("{command} what does @a.txt do?")).enter("/wait");
        eventually("the request", || home.server.requests().len() > earlier);
        assert_has(&home.server.last().last(), &format!("<file name=\"a.txt\">\nfor {command}\n"));
    }
    pty.enter("hold").shows("re: hold").enter("/steer and @my\\ file").shows("re: and @my");
    assert_has(&home.server.last().last(), "<file name=\"my file\">");
    pty.enter("/system follow @a.txt").shows("@a.txt is only text in this command");
}

#[test]
fn a_mention_may_touch_other_scripts_be_dropped_in_quotes_or_name_lines() {
    let home = project();
    home.write("a.py", "one\ntwo\nthree\nfour\n");
    let pty = home.repl(&[]);
    pty.enter("解释一下@a.py的作用").shows("Attached a.py (");
    pty.enter("see @a.py:2-3.").shows("Attached a.py:2-3").shows("re: see");
    assert_has(&home.server.last().last(), "<file name=\"a.py:2-3\">\ntwo\nthree\n\n</file>");
    pty.press("@").paste("'my file' ").enter("why").shows("Attached my file");
    pty.enter("@a.py:7-9").shows("a.py has 4 lines").prompts("main:1> @a.py:7-9").press("\x03");
    pty.enter("/push @gone.py").shows("there is no file gone.py").prompts("main:1> /push @gone.py");
    assert_lacks(&home.server.last().body, "gone.py");
}
