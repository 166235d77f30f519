//! Macros' arguments, key bindings, and `/config`.

use serde_json::json;

use crate::support::*;
use crate::tools::call;

const MACROS: &str = "[macros]
explain = ['/aside Explain {{1}} to {{audience}}: {{rest}}']
say = ['{{rest}}']
side = ['/push {{rest}}', '/stack']
on = ['/model {{1}}', '/say {{rest}}']
files = ['/attach {{rest}}', 'look']
show = ['mine']";

#[test]
fn a_macros_arguments_stay_text() {
    let home = Home::configured(MACROS);
    let cases = [
        ("/explain monads audience=children briefly, it's late", "Explain monads to children: briefly, it's late"),
        ("/say /quit", "/quit"),
        ("/side model=gem:b keep_history=no", "model=gem:b keep_history=no"),
        ("/on chat:a /say {{1}} \"x", "/say {{1}} \"x"),
        ("/show", "mine"),
    ];
    for (line, sent) in cases {
        assert_eq!((home.sent(line), home.server.last().model()), (vec![sent.to_owned()], "a"));
    }
    assert_eq!(home.rpc(&[]).command("/say a\n/quit").lines().count(), 0);
    assert_eq!(home.server.last().said(), ["a\n/quit"]);
    ["a", "b c"].iter().for_each(|name| home.write(name, "text"));
    home.script("/side\n/files a 'b c'").ok();
    assert_eq!(crate::attaching::attached(&home), ["a", "b c"]);
    home.script("/files drop=all").fails("cannot read drop=all");
    home.script("/explain monads").fails("audience= is missing. Usage: /explain WORD audience=VALUE [TEXT]");
}

#[test]
fn a_mistake_names_its_line_however_the_file_was_saved() {
    let cases = [
        ("toolsets = [\n'read',\n'wrte']", 3),
        ("\nmodel = 'nobody:a'", 2),
        ("[limits]\nretries = 1\nsteps = 0", 3),
        ("[models.a]\nid = 'groq:a'\ntemperature = 3", 3),
        ("\n[mcp.a]", 2),
        ("[macros]\na = []\npush = 1", 3),
        ("[providers.a]\napi = 'gemini'\nbase_url = 'nowhere'", 3),
        ("[permissions]\ndeny = [\n'shell',\n'Bash(ls)']", 4),
        ("[sandbox]\n\nreadable = ['~']", 3),
        ("[agents.a]\nthink = 'low'\ntools = ['wrte']", 3),
        ("[agents.a]\n\nmodel = 'nobody:a'", 3),
        ("[agents.a]\n\nask = ['Bash']", 3),
        ("[keys]\nmode = 'vi'\nctrl-t = 'new-line'", 3),
        ("[display]\nbel = true", 2),
    ];
    let home = Home::new();
    for (text, line) in cases {
        for content in as_people_save(text) {
            std::fs::write(home.data("config.toml"), content).unwrap();
            home.script("").fails(&format!("config.toml: line {line}: "));
        }
    }
}

#[test]
fn a_reload_applies_at_once_and_one_that_fails_keeps_the_old_settings() {
    let home = Home::configured("toolsets = ['edit']\n[macros]\nold = ['from old']\n[permissions]\nallow = ['edit']");
    let mut rpc = home.rpc(&[]);
    rpc.command("/stack");
    home.configure("[macros]\nnew = []\n[permissions]\ndeny = ['Bash']");
    assert_has(&rpc.refusal("/config reload"), "the earlier settings stay in force");
    rpc.command("/old");
    assert_eq!(home.server.last().last(), "from old");

    let other = Server::strict(parrot);
    let provider = format!("[providers.chat]\nbase_url = '{}/v1'", other.url);
    home.write_config(&format!(
        "model = 'chat:b'\n[macros]\nfresh = ['from new']\n[permissions]\ndeny = ['edit']\n{provider}"
    ));
    rpc.command("/config reload");
    assert_has(&rpc.refusal("/old"), "unknown command");
    rpc.command(&call("write_file", json!({"path": "a", "content": "b"})));
    assert!(other.last().model() == "a" && !home.file("a").exists());
    rpc.command("/new");
    rpc.command("/fresh");
    assert_eq!((other.last().model(), other.last().last()), ("b", "from new".into()));
    assert_has(&rpc.command("/config"), &home.data("config.toml").display().to_string());
}

#[test]
fn config_edit_opens_the_file_and_applies_it() {
    let mut home = Home::new();
    home.write("editor.sh", "printf '[keys]\\nf2 = \"/stack\"\\n' >> \"$1\"");
    home.variables.push(("EDITOR", "sh editor.sh".into()));
    home.repl(&[])
        .enter("/config edit")
        .shows("Reloaded")
        .press("draft\x1bOQ")
        .shows("> /stack\n")
        .prompts("main:1> draft");
    home.script("/config edit").fails("then /config reload");
}

#[test]
fn keys_can_be_bound_in_the_editor_and_the_picker() {
    let home = Home::configured("[keys]\nenter = 'newline'\nctrl-s = 'send'\nalt-g = 'go on'\nctrl-k = 'picker-down'");
    ["first", "second"].iter().for_each(|text| drop(home.script(text).ok()));
    let pty = home.repl(&[]);
    pty.press("a\rb\x13").shows("re: a\nb").press("\x1bg").shows("re: go on");
    pty.press("/resume\x13").shows("New session").press("\x0b\x0b\r").shows("re: first");
}

#[test]
fn vi_mode_edits_a_line_moves_in_the_picker_and_still_stops_a_reply() {
    let home = Home::configured("[keys]\nmode = 'vi'");
    ["first", "second"].iter().for_each(|text| drop(home.script(text).ok()));
    let pty = home.repl(&[]);
    pty.enter("/resume").shows("New session").press("\x1b").shows("j/k move").press("j\r").shows("re: first");
    pty.press("wrong hold\x1b0dw")
        .prompts("main:1> hold")
        .enter("")
        .shows("re: hold")
        .press("\x1b")
        .shows("interrupted");
    pty.press("x\x1bdd").prompts("main:1>").paste("!touch 42").enter("").shows("re: !touch 42");
}
