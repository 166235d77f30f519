//! Getting answers out again, asking again, and how the REPL looks.

use serde_json::json;

use crate::support::*;
use crate::tools::call;

fn with_editor(home: &mut Home, text: &str) {
    home.write("editor.sh", format!("printf %s '{text}' > \"$1\""));
    home.variables.push(("EDITOR", "sh editor.sh".into()));
}

#[test]
fn show_takes_a_number_a_span_an_id_or_all() {
    let home = Home::new();
    home.script("a\n/push\nside\n/pop\nb").ok();
    let cases = [
        ("", "b\nre: b\n"),
        ("2", "re: a\n"),
        ("2-3", "re: a\nb\n"),
        ("m3-m4", "side\nre: side\n"),
        ("all", "a\nre: a\nb\nre: b\n"),
    ];
    for (span, shown) in cases {
        assert_eq!(home.resume(&format!("/show {span}")).ok(), format!("> b\nre: b\n{shown}"));
    }
    home.resume("/show 3-2").fails("3-2 is no span");
    home.resume("/show m3-m6").fails("is no span");
    home.resume("/show 5").fails("this branch has 4");
    assert_eq!(home.rpc(&["-c"]).command("/show 2"), "── 2 · chat:a ──\nre: a\n");
}

#[test]
fn a_message_that_is_named_is_shown_whole() {
    let home = Home::configured("toolsets = ['read']");
    home.write("a", "1\n2\n3\n4\n5\nlast");
    home.script(&call("read_file", json!({"path": "a"}))).ok();
    assert_has(&home.resume("/show 3").ok(), "5\nlast");
    assert_lacks(&home.resume("/show").ok(), "last");
}

#[test]
fn what_is_longer_than_the_screen_is_paged() {
    let long: String = (1..=100).map(|number| format!("line **{number}**.\n")).collect();
    let mut home = Home::answering(move |request| Response::of(&Reply::text(&long), request));
    home.script("a").ok();
    home.write_program("bin/less", "echo less $*");
    for (folder, shown) in [("bin", "less -R"), ("empty", "line 100.")] {
        let mut command = home.command(&["-c"]);
        command.env("PATH", home.file(folder));
        let pty = Pty::spawn(command, 80, 24);
        pty.prompts("main:1>").enter("/show 1").shows("── 1 · you ──\na\n");
        let before = pty.text().matches(shown).count();
        pty.enter("/show").until(shown, |pty| pty.text().matches(shown).count() > before).prompts("main:1>");
    }
    home.variables.push(("PAGER", "cat > paged".into()));
    home.repl(&["-c"]).enter("/show").enter("/usage").shows("requests");
    assert_has(&home.read("paged"), "line \x1b[1m100\x1b[0m.");
}

#[test]
fn code_is_copied_or_written_to_a_new_file() {
    let home = Home::new();
    let ask = |text: &str, then: &str| home.script(&format!("\"\"\"\n{text}\n\"\"\"\n{then}"));
    assert!(ask("one\n```sh\n\tls  \n```", "/copy code to=a.sh\n/copy code").ok().ends_with("to a.sh.\n\tls  \n"));
    assert_eq!(home.read("a.sh"), "\tls  \n");
    let two = "two\n```sh\nls\n```\n```py\nprint()\n```";
    ask(two, "/copy code").fails("2 code blocks; /copy code N chooses one:\n1  sh  ls\n2  py  print()");
    ask(two, "/copy code 2 to=a.sh").fails("a.sh exists");
    ask(two, "/copy code 2 to=b.py\n/copy 1 to=c.md").ok();
    assert_eq!(
        [home.read("a.sh"), home.read("b.py"), home.read("c.md")],
        ["\tls  \n", "print()\n", &format!("{two}\n")]
    );
    ask("none", "/copy code").fails("has no code block");
}

#[test]
fn the_last_exchange_is_shown_once_on_going_to_a_session() {
    let home = Home::new();
    let pty = home.repl(&[]);
    pty.enter("apple")
        .shows("5 out")
        .enter("/new b")
        .prompts("b:1>")
        .enter("/goto main")
        .shows("model chat:a.\n> apple\nre: apple");
    pty.enter("/tell b pear").enter("/wait").shows("b: done").enter("/goto b").prompts("b:1>").shows("re: pear");
    assert_eq!(pty.text().matches("re: pear").count(), 1);
}

#[test]
fn retry_takes_another_model_this_once() {
    let home = Home::new();
    assert_eq!(home.sent("a\n/retry gem:b\nb"), ["a", "re: a", "b"]);
    let models: Vec<_> = home.server.requests().iter().map(|request| request.api()).collect();
    assert_eq!(models, [Api::Chat, Api::Gemini, Api::Chat]);
    home.resume("/retry groq:a").fails("needs a key");
    assert_has(&home.resume("/history").ok(), "re: b");
}

#[test]
fn a_bare_edit_sends_the_last_prompt_anew_with_its_files() {
    let mut home = Home::new();
    with_editor(&mut home, "mended");
    home.write("f", "text");
    home.script("a\n/attach f\nb").ok();
    let pty = home.repl(&["-c"]);
    pty.enter("/edit").shows("re: mended").shows("5 out");
    assert_eq!(home.server.last().said(), ["a", "re: a", "<file name=\"f\">\ntext\n</file>\n\nmended"]);
    pty.enter("/undo").enter("/history").shows("4  assistant  re: b");
}

#[test]
fn editing_an_earlier_prompt_offers_to_ask_again() {
    let mut home = Home::new();
    with_editor(&mut home, "second try");
    home.script("a\nb").ok();
    let pty = home.repl(&["-c"]);
    pty.enter("/edit 1 first try")
        .shows("The 3 messages after it")
        .shows("Answer y or n")
        .enter("c")
        .shows("re: c")
        .loses("Answer y");
    assert_eq!(home.server.last().said(), ["first try", "re: a", "b", "re: b", "c"]);
    pty.shows("5 out").enter("/edit 3").shows("Answer y or n").enter("y").shows("re: second try");
    assert_eq!(home.server.last().said(), ["first try", "re: a", "second try"]);
}

#[test]
fn reasoning_is_labelled_and_can_be_folded_and_read_later() {
    let home = Home::new();
    let pty = home.repl(&[]);
    pty.enter("think a").shows("▾ thinking\npondering\n\nre: think a").enter("/reasoning").shows("folded");
    pty.enter("think b")
        .shows("think b\n▸ thought 1 word")
        .shows("re: think b")
        .enter("/show 4")
        .shows("pondering\n\nre: think b");
    home.configure("[display]\nfold_reasoning = true");
    assert_lacks(&home.repl(&[]).enter("think c").shows("re: think c").text(), "pondering");
}

#[test]
#[cfg(target_os = "linux")]
fn the_bell_rings_for_a_question_and_a_long_reply_and_the_title_names_the_session() {
    let mut home = Home::configured("toolsets = ['edit']");
    let clock = Clock::of(&mut home);
    let mut pty = home.repl(&[]);
    let rings = |count: usize| move |pty: &Pty| pty.raw().matches('\x07').count() == count;
    pty.enter("short").shows("5 out").until("no ring", rings(0));
    pty.enter("hold").shows("re: hold");
    clock.set_ahead(11);
    home.server.release();
    pty.until("one ring", rings(1)).enter(call("write_file", json!({"path": "a", "content": "b"})).trim());
    pty.until("two rings", rings(2))
        .shows("Answer y")
        .enter("n")
        .shows("done")
        .enter("/quit")
        .shows("`digress -c` comes back");
    assert_eq!(pty.exit_code(), Some(0));
    assert_has(&pty.raw(), "\x1b]2;main: short - digress\x1b\\");
    pty.until("the earlier title", |pty| pty.raw().contains("\x1b[23;0t"));

    home.configure("toolsets = ['edit']\n[display]\nbell = false\nwindow_title = false");
    let pty = home.repl(&[]);
    pty.enter(call("write_file", json!({"path": "a", "content": "b"})).trim()).shows("Answer y");
    ["\x07", "\x1b]"].iter().for_each(|signal| assert_lacks(&pty.raw(), signal));
}
