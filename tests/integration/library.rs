//! The tree, stored sessions, search and export.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_tree_keeps_every_branch_within_reach() {
    let home = Home::new();
    assert_eq!(home.sent("a\nb\n/push\nside\n/pop\n/tree 2\nc"), ["a", "re: a", "c"]);
    assert!(home.resume("/tree").ok().ends_with(
        "  m1 user: a\n  m2 assistant: re: a\n  ├─m3 (branch) user: b\n  │ m4 assistant: re: b\n  │ ├─m5 (digression 1) user: side\n  │ │ m6 assistant: re: side\n  m7 user: c\n* m8 assistant: re: c\n"
    ));
    home.resume("/tree m6\nd").ok();
    assert_eq!(home.server.last().said(), ["a", "re: a", "b", "re: b", "side", "re: side", "d"]);
}

#[test]
fn edit_and_delete_only_append() {
    let home = Home::new();
    home.script("a\ncall nothing {}").ok();
    let before = home.journal();
    home.resume("/edit 2 it's \"new\"\n/edit 4 I will call.\nb").ok();
    assert_eq!(home.server.last().said(), ["a", "it's \"new\"", "call nothing {}", "I will call.", "done", "b"]);
    assert_eq!(home.server.last().results().len(), 1);
    assert_has(&home.resume("/delete 4\nc").ok(), "Took 2 messages off this branch. The text stays on disk");
    assert!(home.server.last().results().is_empty() && home.journal().starts_with(&before));
}

#[test]
fn a_fork_keeps_the_settings_and_leaves_the_original() {
    let home = Home::new();
    assert_eq!(home.sent("/model gem:b\n/system S\na\nb\n/fork copy at=2\nc"), ["a", "re: a", "c"]);
    assert_eq!((home.server.last().model(), home.server.last().system()), ("b", "S".into()));
    assert_eq!(home.sent("/resume main\nd"), ["a", "re: a", "b", "re: b", "d"]);
}

#[test]
fn save_and_load_carry_frames_and_overwrite_nothing_unasked() {
    let home = Home::new();
    home.script("/model gem:b\n/toolset load read select=[grep]\na\n/push\npopped\n/pop\n/session save s.jsonl digressions=no\n/push model=claude:c\nb\n/session save s.jsonl stack=yes digressions=no").ok();
    let saved = home.read("s.jsonl");
    assert_lacks(&saved, "popped");
    assert!(saved.starts_with(r#"{"digress":3,"#));
    home.script("other\n/session save s.jsonl").fails("force=yes");
    home.script(&format!("/session save {} force=yes", home.journals()[0].display())).fails("live journal");
    assert_eq!(
        home.sent("parent\n/push\n/session load s.jsonl\n/pop retain=session\nc"),
        ["a", "re: a", "b", "re: b", "c"]
    );
    assert_eq!((home.server.last().model(), home.server.last().tools()), ("b", vec!["grep".into(), "recall".into()]));
    assert_eq!(home.sent("mine\n/session load s.jsonl\n/undo\nd"), ["mine", "re: mine", "d"]);
    assert_eq!(home.read("s.jsonl"), saved);
}

#[test]
fn labels_show_in_lists() {
    let home = Home::new();
    home.script("/name plans\nWhere   to go\tin May?").ok();
    let row = home.cli(&["session", "list", "--json"]).json()[0].take();
    assert_eq!(
        row.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["id", "name", "title", "model", "updated", "path"]
    );
    assert_eq!(
        (&row["name"], &row["title"], &row["model"]),
        (&json!("plans"), &json!("Where to go in May?"), &json!("chat:a"))
    );
    assert_has(&home.resume("/title\n/favorite\n/space trips\n/space").ok(), "* trips  1 session");
    assert_has(&home.cli(&["session", "list"]).ok(), "plans ★  now  chat:a  A Fine Title");
    home.configure("auto_title = true");
    home.cli(&["run", "hello"]).ok();
    assert_eq!(home.cli(&["session", "list", "--json"]).json()[0]["title"], "A Fine Title");
}

#[test]
fn search_finds_any_word_in_any_session() {
    let home = Home::new();
    let others: String =
        (0..500).map(|number| format!("/session new s{number}\n/title filler\n/session close\n")).collect();
    home.script(&format!("/name oldest\nstart\nthe Axolotl likes foo-bar and c++ in 東京都に住む\nend\n{others}")).ok();
    for words in ["axolotl", "AXO", "foo-bar", "c++", "京都", "start end", "oldest", "\"axolotl"] {
        assert_eq!(home.names(&["search", words]), ["oldest"], "{words}");
    }
    assert_eq!(
        [
            home.names(&["search", "filler"]).len(),
            home.names(&["list"]).len(),
            home.names(&["search", "axolotl NOT"]).len()
        ],
        [500, 501, 0]
    );
    assert_has(&home.script("/search axolotl").ok(), "\n    the Axolotl likes");
}

#[test]
fn the_index_mends_itself() {
    let home = Home::new();
    home.script("walrus").ok();
    assert_eq!(home.names(&["search", "walrus"]), ["main"]);
    let whole = std::fs::read(home.data("index.sqlite")).unwrap();
    for damaged in [
        vec![],
        b"rubbish".to_vec(),
        whole[..whole.len() / 2].to_vec(),
        [&whole[..4096], &vec![7; whole.len() - 4096]].concat(),
    ] {
        std::fs::write(home.data("index.sqlite"), damaged).unwrap();
        assert_eq!(home.names(&["search", "walrus"]), ["main"]);
    }
    std::fs::remove_file(home.data("index.sqlite")).unwrap();
    home.resume("narwhal").ok();
    std::thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| assert_eq!(home.names(&["search", "narwhal"]), ["main"]))))
    });
}

#[test]
fn deleting_needs_one_session_and_a_yes_and_leaves_no_text() {
    let home = Home::new();
    for prompt in ["zebrafish", "other"] {
        home.script(prompt).ok();
    }
    let id = home.cli(&["session", "search", "zebrafish", "--json"]).json()[0]["id"].as_str().unwrap().to_owned();
    home.cli(&["session", "delete", "main", "--yes"]).fails(&id);
    home.script("/name unique").ok();
    finish(home.command(&["session", "delete", "unique", "--yes"]).current_dir(home.outside("user")), "")
        .fails("no stored session");
    home.cli(&["session", "delete", &id]).fails("--yes");
    home.script(&format!("/session delete {id}")).fails("force=yes");
    home.cli(&["session", "delete", &id, "--yes"]).ok();
    assert_lacks(&home.stored(), "zebrafish");
    assert_eq!(home.journals().len(), 2);
}

#[test]
fn a_session_opens_by_id_after_its_project_has_moved() {
    let home = Home::new();
    let id = home.cli(&["run", "--json", "a"]).json()["session"].as_str().unwrap().to_owned();
    std::fs::rename(home.outside("project"), home.outside("moved")).unwrap();
    let moved = |arguments: &[&str]| finish(home.command(arguments).current_dir(home.outside("moved")), "").ok();
    assert_lacks(&moved(&["session", "list"]), &id);
    assert_has(&moved(&["session", "list", "--all"]), &id);
    assert_has(&moved(&["--session", &id[..5]]), "re: a");
}

#[test]
fn export_follows_the_ending_and_nests_digressions() {
    let home = Home::new();
    home.script("/system S\na\n/push\nside\n/pop\ncall nothing {}\n/export a.jsonl\n/export a.json\n/export a.md\n/export b.md digressions=yes").ok();
    let line: Value = serde_json::from_str(&home.read("a.jsonl")).unwrap();
    let roles: Vec<_> =
        line["messages"].as_array().unwrap().iter().map(|message| message["role"].as_str().unwrap()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "user", "assistant", "tool", "assistant"]);
    assert_has(&serde_json::from_str::<Value>(&home.read("a.json")).unwrap().to_string(), "re: a");
    assert_lacks(&home.read("a.md"), "side");
    let nested = home.read("b.md");
    assert!(nested.find("re: a") < nested.find("re: side") && nested.find("re: side") < nested.find("call nothing"));
    home.resume("/export a.md").fails("force=yes");
    home.cli(&["session", "export", "main", "a.md"]).fails("exists");
    assert_eq!(home.cli(&["session", "export", "main", "-"]).ok().trim(), home.read("a.md").trim());
}

#[test]
fn conversation_text_stays_text_in_a_page() {
    let hostile = "<script>alert(1)</script> <img src=x onerror=y> [a](javascript:alert(1)) [b](JAVA&#9;SCRIPT:x) ![c](https://example.com/c.png)\n```\"><script>\n</pre><script>\n```";
    let home = Home::answering(move |request| Response::of(&Reply::text(hostile), request));
    home.script("/name <script>\n/title </title><script>\n/system <script>\n<script>\n/export page.html").ok();
    let page = home.read("page.html").to_lowercase();
    ["<script", "<img", "href=\"java", "<link", "@import", "url("]
        .iter()
        .for_each(|active| assert_lacks(&page, active));
    assert_has(&page, "&lt;script&gt;alert(1)");
}

#[test]
fn a_deleted_prompt_is_not_exported_as_the_title() {
    let home = Home::answering(|request| Response::of(&Reply::text("ok"), request));
    home.script("my password is hunter2\nnext\n/delete 1\n/export a.md\n/export a.html\n/export a.json").ok();
    ["a.md", "a.html", "a.json"].iter().for_each(|name| assert_lacks(&home.read(name), "hunter2"));
}

#[test]
fn a_branch_that_ends_in_a_finished_call_gets_no_false_record() {
    for line in ["/tree 2", "/tree 3", "/fork at=2", "/tree 2\n/session save s.jsonl\n/session load s.jsonl"] {
        let home = Home::new();
        home.script(&format!("call nothing {{}} ;; more {{}}\n{line}")).ok();
        assert_lacks(&home.resume("/history").err, "outcome unknown");
        assert_lacks(&home.stored(), "digress stopped");
    }
}

#[test]
fn a_fork_during_a_reply_leaves_the_open_prompt_behind() {
    for line in ["/fork", "/resume main fork=yes"] {
        let home = Home::new();
        let mut rpc = home.rpc(&[]);
        rpc.command("a");
        rpc.ask("send", json!({"text": "hold on"}));
        home.server.await_requests(2);
        rpc.command(line);
        rpc.event("notice", "leaves out the last prompt");
        rpc.command("question");
        assert_eq!(home.server.last().said(), ["a", "re: a", "question"]);
    }
}

#[test]
fn a_short_word_is_not_taken_for_the_start_of_an_id_where_that_could_do_harm() {
    let home = Home::new();
    finish(home.command(&[]).current_dir(home.outside("user")), "precious").ok();
    std::fs::rename(&home.journals()[0], home.data("sessions/cafe12345678.jsonl")).unwrap();
    let before = home.journal();
    for word in ["c", "cafe", "cafe123"] {
        home.cli(&["session", "delete", word, "--yes"]).fails("at least 8 characters");
        home.script(&format!("/session delete {word} force=yes")).fails("at least 8 characters");
    }
    for word in ["c", "cafe"] {
        home.cli(&["run", "--session", word, "hi"]).fails("at least 5 characters");
        home.script(&format!("/resume {word}\nhi")).fails("at least 5 characters");
    }
    assert_eq!(home.journal(), before);
    assert_has(&home.cli(&["session", "export", "c", "-"]).ok(), "precious");
    home.cli(&["session", "delete", "cafe1234", "--yes"]).ok();
    assert!(home.journals().is_empty());
}

#[test]
fn a_session_opens_by_its_title() {
    let home = Home::new();
    home.script("first\n/title Plans for Spring\n/session new other\nsecond").ok();
    home.run(&["--session", "plans for spring"], "third").ok();
    assert_eq!(home.server.last().said(), ["first", "re: first", "third"]);
    home.run(&["--session", "plans"], "").fails("id, name or title");
}

#[test]
fn a_renamed_folder_points_to_the_sessions_that_it_had() {
    let home = Home::new();
    home.script("from before").ok();
    let id = text(&home.cli(&["session", "list", "--json"]).json()[0]["id"]);
    std::fs::create_dir(home.outside("neighbour")).unwrap();
    let run =
        |folder, arguments: &[&str], input| finish(home.command(arguments).current_dir(home.outside(folder)), input);
    assert_eq!(run("neighbour", &["session", "list"], "").err, "");
    run("neighbour", &[], "used beside it").ok();
    home.resume("and later").ok();

    std::fs::rename(home.outside("project"), home.outside("renamed")).unwrap();
    assert_has(&run("renamed", &["session", "list"], "").err, &id);
    run("renamed", &[], "new here").ok();
    assert_has(&run("renamed", &["session", "list"], "").err, &id);
    assert_eq!(run("neighbour", &["session", "list"], "").err, "");
    run("renamed", &["--session", &id], "go on").ok();
    assert_eq!(home.server.last().said()[0], "from before");
}
