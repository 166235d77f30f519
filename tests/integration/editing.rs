//! Reading and editing files, what the model is told of its place, and what a pop and /undo say of edits.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::{call, result};

const FILES: &str = "toolsets = ['read', 'edit', 'delegate']\n";

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "old": old, "new": new})
}

fn write(path: &str) -> String {
    call("write_file", json!({"path": path, "content": "new\n"}))
}

#[test]
fn the_model_is_told_where_it_is_and_that_text_stays_as_it_was() {
    let home = Home::new();
    home.write(".git/HEAD", "ref: refs/heads/topic\n");
    home.write("sub/a", "");
    finish(home.command(&[]).current_dir(home.file("sub")), "chat\n/toolset load shell\none").ok();
    assert_eq!(home.server.requests()[0].system(), "");
    let system = home.server.last().system();
    let today = finish(&mut home.shell("date +%F"), "").ok();
    for told in [&*home.file("sub").to_string_lossy(), std::env::consts::OS, today.trim(), "topic", "Shell: "] {
        assert_has(&system, told);
    }
    let mut rpc = home.rpc(&[]);
    rpc.command("/toolset load read");
    rpc.command("one");
    home.write(".git/HEAD", "ref: refs/heads/other\n");
    rpc.command("two");
    let requests = home.server.requests();
    assert_eq!(requests[2].system(), requests[3].system());
}

#[test]
fn a_folders_instructions_come_once_with_the_first_file_read_there() {
    for model in MODELS {
        let home = Home::configured(FILES);
        home.write("CLAUDE.md", "Root rule.");
        home.write("web/AGENTS.md", "Web rule.");
        home.write("web/CLAUDE.md", "Passed over.");
        home.write("web/css/CLAUDE.md", "Style rule.");
        home.write("other/AGENTS.md", "Other rule.");
        home.write("web/css/a", "a");
        home.write("web/b", "b");
        let script = "call read_file {\"path\":\"web/css/a\"} ;; read_file {\"path\":\"web/b\"}\ncall read_file {\"path\":\"web/b\"}";
        let ran = home.run(&["-m", model], script);
        assert_has(&ran.err, "Instructions: web/AGENTS.md, web/css/CLAUDE.md");
        let requests = home.server.requests();
        assert!(requests[0].system().starts_with("Root rule.") && !requests[0].body.contains("Web rule."));
        let counts = ["Web rule.", "Style rule.", "Passed over.", "Other rule."]
            .map(|text| home.server.last().body.matches(text).count());
        assert_eq!(counts, [1, 1, 0, 0]);
        home.server.assert_refused_nothing();
    }
}

#[test]
fn a_folders_instructions_cannot_be_a_link_to_a_secret() {
    let home = Home::configured(FILES);
    home.write(".env", "hidden-text");
    home.write("web/a", "a");
    symlink("../.env", home.file("web/AGENTS.md")).unwrap();
    result(&home, "read", "read_file", json!({"path": "web/a"}));
    assert_lacks(&home.server.last().body, "hidden-text");
}

#[test]
fn an_edit_keeps_line_ends_encoding_and_mode_and_is_undone() {
    let home = Home::configured(FILES);
    for (before, after) in as_people_save("één\ntwo\nthree\n").into_iter().zip(as_people_save("één\n2\n2b\nthree\n"))
    {
        home.write("run.sh", &before);
        std::fs::set_permissions(home.file("run.sh"), PermissionsExt::from_mode(0o751)).unwrap();
        let script =
            call("read_file", json!({"path": "run.sh"})) + &call("edit_file", edit("run.sh", "één\ntwo", "één\n2\n2b"));
        home.run(&["--allow", "edit"], script).ok();
        assert_eq!(std::fs::read(home.file("run.sh")).unwrap(), after);
        assert_eq!(home.file("run.sh").metadata().unwrap().permissions().mode() & 0o777, 0o751);
        home.run(
            &["-c", "--allow", "edit"],
            call("write_file", json!({"path": "run.sh", "content": "één\ntwo\nthree\n"})),
        )
        .ok();
        assert_eq!(std::fs::read(home.file("run.sh")).unwrap(), before);
        home.resume("/undo").ok();
        assert_eq!(std::fs::read(home.file("run.sh")).unwrap(), after);
        assert_has(&result(&home, "read", "grep", json!({"pattern": "^2b$"})), "run.sh:3:2b\n");
    }
    let delete = json!({"patch": "*** Begin Patch\n*** Delete File: run.sh\n*** End Patch"});
    assert_has(&result(&home, "edit", "apply_patch", delete), "is UTF-16");
}

#[test]
fn an_edit_tells_nothing_of_a_file_that_may_not_be_read() {
    let home = Home::configured(&format!("{FILES}permissions.ask = ['read(notes/*)']"));
    for name in [".env", "notes/n", "../other"] {
        home.write(name, "password=hidden-text\n");
        let refusal = result(&home, "edit", "edit_file", edit(name, "password=hidden-test", "x"));
        assert!(refusal.starts_with("denied") && !refusal.contains("hidden-text"), "{refusal}");
    }
}

#[test]
fn a_rule_that_guards_a_file_against_the_other_editing_tools_holds_for_edit_file() {
    for rule in ["apply_patch", "apply_patch(a)", "write_file(a)"] {
        let home = Home::configured(&format!("{FILES}permissions.deny = ['{rule}']"));
        home.write("a", "old");
        assert_has(&result(&home, "edit", "edit_file", edit("a", "old", "new")), rule);
    }
}

#[test]
fn a_read_can_have_numbers_and_a_range_and_an_unknown_argument_is_named() {
    let home = Home::configured(FILES);
    home.write("a", "one\ntwo\nthree\nfour\n");
    let read = |arguments| result(&home, "read", "read_file", arguments);
    assert_eq!(read(json!({"path": "a", "offset": 2, "limit": 2, "numbers": true})), "2\ttwo\n3\tthree\n");
    assert_has(&read(json!({"path": "a", "offset": 9})), "only 4 lines");
    assert_has(
        &result(&home, "read", "grep", json!({"pattern": "ONE", "-w": true})),
        "`-w`; this tool takes pattern, path, glob",
    );
}

#[test]
fn a_long_search_gives_the_first_files_in_order() {
    let home = Home::configured(FILES);
    for number in 0..600 {
        home.write(&format!("d{:02}/f{number:03}", number / 20), format!("{}\n", "match ".repeat(20)));
    }
    home.write("d00/binary", "match\0");
    let found = result(&home, "read", "grep", json!({"pattern": "match"}));
    let lines: Vec<&str> = found.lines().collect();
    assert!(lines.len() > 200 && found.ends_with("narrow the search]"), "{found}");
    for (number, line) in lines[..lines.len() - 2].iter().enumerate() {
        assert!(line.starts_with(&format!("d{:02}/f{number:03}:1:", number / 20)), "{line}");
    }
}

#[test]
fn an_image_is_returned_as_one_on_every_api_and_is_trimmed_like_a_result() {
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let look = call("read_file", json!({"path": "shot.png"}));
    for model in MODELS {
        let home = Home::configured(&format!(
            "{FILES}context = {{ keep = 1, trim_above = 0 }}\n[models.'{model}']\nvision = true"
        ));
        home.write("shot.png", png.get_ref());
        home.run(&["-m", model], &look).ok();
        assert!(home.server.last().has_image() && home.server.last().results()[0].contains("shot.png"));
        home.resume(&look.repeat(12)).ok();
        assert_has(&home.server.last().body, "The image is no longer shown");
        home.server.assert_refused_nothing();
    }
}

#[test]
fn undo_names_the_files_in_its_way_and_can_leave_them() {
    let home = Home::configured(FILES);
    home.run(&["--allow", "edit"], format!("first\n{} ;; {}", write("a").trim(), &write("b")[5..])).ok();
    home.write("b", "formatted\n");
    home.resume("/undo").fails("b has changed since").fails("/undo files=no");
    assert_has(&home.resume("/undo files=no\nnext").ok(), "The files stay as they are");
    assert_eq!(home.server.last().said(), ["first", "re: first", "next"]);
    assert_eq!([home.read("a"), home.read("b")], ["new\n", "formatted\n"]);
}

#[test]
fn a_pop_names_the_files_that_stay_changed_and_tells_the_parents_model() {
    let by_helper = call("delegate", json!({"task": write("by-helper")}));
    let cases = [
        (format!("/push\n{}/pop", write("a")), vec!["a"]),
        (format!("{}/push back=1\n/pop", write("a")), vec!["a"]),
        (format!("/push\n{by_helper}/push\n{}/pop\n/pop", write("a")), vec!["a", "by-helper"]),
        (format!("/push\n{}/pop\n/push\nother\n/pop", write("a")), vec!["a"]),
        (format!("/aside {}", write("a")), vec!["a"]),
    ];
    for (lines, files) in cases {
        let home = Home::configured(FILES);
        let ran = home.run(&["--allow", "edit"], format!("first\n{lines}"));
        assert_has(&format!("{}{}", ran.out, ran.err), "Its edits to a");
        home.resume("next\nlast").ok();
        let said = home.server.last().said();
        assert_eq!(said[..2], ["first", "re: first"]);
        assert_has(&said[2], &format!("rely on it.\n{}\n</file>", files.join("\n")));
        assert_eq!(said.last().unwrap(), "last");
        assert_has(&home.resume("/tree").ok(), "user: next");
    }
    let home = Home::configured(FILES);
    home.run(&["--allow", "edit"], format!("/push\n{}/pop all\nnext", write("a"))).ok();
    assert_eq!(home.server.last().last(), "next");
}

#[test]
fn helpers_of_one_step_work_at_once_up_to_a_bound_and_their_progress_shows() {
    for context in [false, true] {
        let home = Home::configured(FILES);
        let tasks =
            (1..=6).map(|number| format!("delegate {}", json!({"task": format!("hold {number}"), "context": context})));
        let mut rpc = home.rpc(&[]);
        let turn = rpc.ask("send", json!({"text": format!("call {}", tasks.collect::<Vec<_>>().join(" ;; "))}));
        home.server.await_requests(5);
        assert_has(rpc.event("progress", "hold 4")["text"].as_str().unwrap(), "hold 1");
        rpc.command("/session id");
        assert_eq!(home.server.requests().len(), 5);
        home.server.release();
        home.server.await_requests(7);
        home.server.release();
        rpc.response(turn);
        assert_eq!(
            home.server.last().results(),
            (1..=6).map(|number| format!("re: hold {number}")).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_skill_is_advertised_whole_unless_it_is_for_the_user_alone_and_is_read_behind_a_link() {
    let home = Home::configured(FILES);
    let description = format!("{}The end.", "Ties knots. ".repeat(80));
    home.write("../kept/knots/SKILL.md", format!("---\ndescription: {description}\n---\nOver and under."));
    home.write("../kept/knots/more.md", "More.");
    home.write("../kept/private", "");
    home.write("../data/skills/deploy/SKILL.md", "---\ndisable-model-invocation: true\n---\nShip it.");
    symlink(home.outside("kept/knots"), home.data("skills/knots")).unwrap();
    let read = |name: &str| result(&home, "plan", "read_file", json!({"path": home.data("skills/knots").join(name)}));
    assert!(
        read("SKILL.md").ends_with("Over and under.")
            && read("more.md") == "More."
            && read("../private").starts_with("denied")
    );
    let system = home.server.last().system();
    assert!(system.contains(&description) && !system.contains("deploy"), "{system}");
    home.script("/skill deploy\ngo").ok();
    assert_has(&home.server.last().last(), "Ship it.");
}
