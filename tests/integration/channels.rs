//! RPC's `channel`: one lasting session for each key.

use serde_json::json;

use crate::support::*;

#[test]
fn each_key_has_its_own_history_also_after_a_restart() {
    let home = Home::new();
    let keys = ["C1/1700.1", "c1/1700.1", "../x\n\u{1b}", &"long".repeat(200), &("long".repeat(200) + "er")];
    let mut rpc = home.rpc(&[]);
    let ids = keys.map(|key| {
        rpc.call("send", json!({"channel": key, "text": format!("first {}", key.len())}))["session"].clone()
    });
    assert_eq!(rpc.call("history", json!({})), json!([]));
    drop(rpc);

    let mut rpc = home.rpc(&["--desk", "bot"]);
    for (key, id) in keys.iter().zip(ids) {
        assert_eq!(rpc.call("send", json!({"channel": key, "text": "second"}))["session"], id);
        assert_eq!(home.server.last().said().len(), 3);
        assert_eq!(rpc.call("history", json!({"channel": key}))[0]["text"], format!("first {}", key.len()));
    }
    assert_eq!(home.journals().len(), keys.len());
    for params in
        [json!({"channel": ""}), json!({"channel": "x".repeat(2000)}), json!({"channel": "a", "session": "main"})]
    {
        let id = rpc.ask("history", params);
        assert_has(&text(&rpc.response(id)["error"]["message"]), "channel");
    }
}

#[test]
fn idle_ones_are_closed_and_reopened_but_a_busy_one_stays() {
    let home = Home::new();
    let mut rpc = home.rpc(&[]);
    let held = rpc.ask("send", json!({"channel": "slow", "text": "hold on"}));
    let ids: Vec<u64> = (0..200)
        .map(|number| rpc.ask("send", json!({"channel": format!("t{}", number % 100), "text": format!("{number}")})))
        .collect();
    for (number, id) in ids.into_iter().enumerate() {
        assert_eq!(rpc.response(id)["result"]["text"], format!("re: {number}"));
    }
    rpc.call("history", json!({"channel": "t99"}));
    assert!(list(&rpc.call("list", json!({}))).len() < 40);
    home.server.release();
    assert_eq!(rpc.response(held)["result"]["stop"], "end");
    for number in 0..100 {
        let history = rpc.call("history", json!({"channel": format!("t{number}")}));
        assert_eq!([&history[0]["text"], &history[2]["text"]], [&format!("{number}"), &format!("{}", number + 100)]);
    }
}

#[test]
#[ignore = "needs python3"]
fn the_example_bot() {
    let home = Home::new();
    let bot =
        |lines: &str| finish(home.program("python3").arg(source("examples/thread_bot.py")).arg(BINARY), lines).ok();
    let out = bot("a: one\nb: fail\n");
    assert!(out.contains("a: re: one\n") && out.contains("b: (failed: "), "{out}");
    assert_eq!(bot("a: two\n"), "a: re: two\n");
    assert_eq!(home.server.last().said().len(), 3);
}
