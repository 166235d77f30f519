//! Lines that are typed during a macro or a `/wait`.

use crate::support::*;

fn home() -> Home {
    Home::configured(
        "[macros]\nback = ['/push', 'hold', '/pop']\naway = ['hold', '/push']\nquick = ['/system S', '/push']",
    )
}

#[test]
fn they_outlive_a_kill_and_then_wait_to_be_sent() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("hold").shows("re: hold").enter("/wait").shows("running /wait");
    pty.enter("/push").enter("//side").shows("then: //side");
    eventually("the lines", || home.stored().matches(r#""is_line":true"#).count() == 2);
    drop(pty);
    eventually("the lock", || home.resume("").code == Some(0));
    let shown = home.resume("/queue\n/queue send\n/session stack\n/queue").ok();
    for wanted in ["1  /push   (held)", "re: /side", "* 2", "The queue is empty."] {
        assert_has(&shown, wanted);
    }
}

#[test]
fn they_pass_to_the_parent_of_a_frame_that_the_macro_pops() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("/back").shows("re: hold").enter("next").shows("then: next");
    home.server.release();
    pty.shows("main:1> next").shows("re: next");
    assert_eq!(home.server.last().said(), ["next"]);
    assert_eq!(home.journal().matches("dequeue").count(), 1);
}

#[test]
fn they_stay_in_a_frame_that_the_macro_leaves() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("/away").shows("re: hold").enter("for the parent").shows("then: for the parent");
    home.server.release();
    pty.shows("has left the frame").prompts("main:2>").enter("/pop").shows("holds 1 queued message");
    assert_eq!(home.server.requests().len(), 1);
    pty.enter("/queue send").shows("main:1> for the parent");
}

#[test]
fn a_line_typed_straight_after_a_quick_macro_follows_it() {
    let home = home();
    home.repl(&[]).press("/quick\rside\r").shows("main:2> side");
}

#[test]
fn stopping_the_macro_keeps_them() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("/back").shows("re: hold").enter("next").shows("then: next").press("\x1b").shows("Stopped /back");
    pty.shows("holds 1 queued message").enter("/queue").shows("(held)");
    assert_eq!(home.server.requests().len(), 1);
}

#[test]
fn quitting_during_the_macro_keeps_them() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("/away").shows("re: hold").enter("next").shows("then: next");
    eventually("the line", || home.stored().contains(r#""is_line":true"#));
    pty.press("\x04");
    home.server.release();
    eventually("the lock", || home.resume("").code == Some(0));
    assert_eq!(home.server.requests().len(), 1);
    assert_eq!(home.journal().matches("dequeue").count(), 0);
}

#[test]
fn a_later_message_never_overtakes_them() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("hold").shows("re: hold").enter("/wait").shows("running /wait");
    pty.enter("/system X").shows("then: /system X").press("\x1b").shows("1 queued command");
    pty.enter("q").shows("1 queued command and 1 message");
    assert_eq!(home.server.requests().len(), 1);
    pty.enter("/queue send").shows("re: q");
    assert_has(&home.server.last().body.to_string(), r#""X"#);
}

#[test]
fn messages_that_esc_has_held_are_not_overtaken_either() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("hold").shows("re: hold").enter("B").shows("queued: B").press("\x1b").shows("1 queued message");
    pty.enter("C").shows("2 queued messages").enter("/queue send").shows("re: C");
    assert_eq!(home.server.last().said(), ["hold", "re: hold", "B", "re: B", "C"]);
}

#[test]
fn a_pop_that_waits_outlives_a_kill_ahead_of_the_lines_behind_it() {
    let home = home();
    let pty = home.repl(&[]);
    pty.enter("/push hold").shows("re: hold").enter("/pop").enter("after").shows("then: after");
    pty.enter("/queue").shows("1  /pop");
    drop(pty);
    eventually("the lock", || home.resume("").code == Some(0));
    assert_has(&home.resume("/queue send\n/queue").ok(), "The queue is empty.");
    assert_eq!(home.server.last().said(), ["after"]);
}

#[test]
fn a_macro_starts_what_it_tells_before_its_next_step() {
    let home = Home::configured("[macros]\nask = ['/tell other hold', '/wait other']");
    let pty = home.repl(&[]);
    pty.enter("/new other").enter("/goto main").enter("/ask").shows("Sent to other");
    home.server.await_requests(1);
}
