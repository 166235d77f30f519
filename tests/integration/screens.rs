//! The picker and the tree, in a terminal.

use crate::support::*;

const DOWN: &str = "\x1b[B";
const UP: &str = "\x1b[A";
const RIGHT: &str = "\x1b[C";
const LEFT: &str = "\x1b[D";

fn library() -> Home {
    let home = Home::configured("[spaces]\nanimals = 'wombat'");
    home.script("/name oldest\nfirst words\nthe wombat sleeps").ok();
    home.run(&["-m", "gem:b"], "/name middle\nsecond words").ok();
    finish(home.command(&[]).current_dir(home.outside("user")), "/name abroad\nthird words").ok();
    home.script("/name newest\nfourth words").ok();
    home
}

fn picker(home: &Home) -> Pty {
    let pty = Pty::spawn(home.command(&["-r"]), 80, 24);
    pty.shows("New session");
    pty
}

#[track_caller]
fn lists<'a>(pty: &'a Pty, names: &[&str]) -> &'a Pty {
    // A row starts with the title, which is a first prompt of two words.
    let name = |line: &str| line.trim_start_matches([' ', '★', '●']).split_whitespace().nth(2).unwrap().to_owned();
    pty.until(&names.join(" "), |pty| {
        pty.text().lines().filter(|line| line.contains(" msgs ")).map(name).collect::<Vec<_>>() == names
    })
}

#[test]
fn the_picker_filters_by_message_text_and_opens_the_match() {
    let home = library();
    let pty = picker(&home);
    lists(&pty, &["newest", "middle", "oldest"]).shows("re: fourth words").press("\t");
    lists(&pty, &["newest", "abroad", "middle", "oldest"])
        .enter("womb")
        .prompts("oldest:1>")
        .shows("re: the wombat sleeps");
    pty.enter("/resume").shows("●  first words").enter("fresh").prompts("fresh:1>");
}

#[test]
fn the_picker_sorts_groups_and_keeps_favorites_on_top() {
    let home = library();
    let mut other = home.rpc(&["--session", "newest"]);
    other.command("/session id");
    let pty = picker(&home);
    pty.shows("elsewhere").press("\x13");
    lists(&pty, &["middle", "newest", "oldest"]).press("\x13");
    lists(&pty, &["oldest", "newest", "middle"]).press("\x13\x07\x07");
    lists(&pty, &["newest", "oldest", "middle"])
        .shows("\ngem:b\n")
        .press(DOWN)
        .press(DOWN)
        .press("\x06")
        .shows("★ second words");
    lists(&pty, &["middle", "newest", "oldest"]).press("\x0f").shows("space animals");
    lists(&pty, &["oldest"]);
}

#[test]
fn details_act_on_a_stored_session() {
    let home = library();
    let pty = picker(&home);
    pty.press(DOWN)
        .press(DOWN)
        .press(RIGHT)
        .shows("2 exchanges")
        .enter("t")
        .shows("A Fine Title")
        .enter("swork")
        .shows("space    work");
    pty.enter("eout.md")
        .shows("Exported")
        .press("c")
        .shows("Done.")
        .press("y")
        .shows("clipboard")
        .press("d")
        .shows("Press d again");
    assert_has(&home.read("out.md"), "wombat");
    assert_has(&home.stored(), r#""role":"summary""#);
    pty.press(LEFT).shows("New session").press(RIGHT).press("dxd").shows("Press d again").press("d");
    lists(&pty, &["newest", "middle"]);
    assert_lacks(&home.stored(), "first words");
}

#[test]
fn the_tree_searches_forks_deletes_and_moves() {
    let home = Home::new();
    home.script("apple\n/push\nbanana\n/pop\ncherry").ok();
    let pty = home.repl(&["-c"]);
    pty.enter("/tree")
        .shows("├─> (digression 1) banana")
        .press("re: ban")
        .loses("cherry")
        .press("\x06")
        .prompts("main-fork:1>");
    pty.enter("/tree").shows("Search:").press(UP).press("\x04").shows("again").press("\x04").shows("Took 1 message");
    pty.enter("/tree").shows("Search:").enter("re: apple").shows("Now at m2").enter("date").shows("re: date");
    assert_eq!(home.server.last().said(), ["apple", "re: apple", "date"]);
}
