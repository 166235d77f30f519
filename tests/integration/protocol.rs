//! Several clients of one desk, which know it only by lines of JSON on its socket.

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::call;

fn start_desk(home: &Home) {
    home.run(&["--desk", "d"], "").ok();
}

impl DeskSocket {
    /// The reply as it stood in the last snapshot, and all that has come since.
    fn reply(&self) -> String {
        let start = self.received.iter().rposition(|message| message.get("snapshot").is_some()).unwrap();
        let unfinished = list(&self.received[start]["snapshot"]["unfinished"]).to_vec();
        let later = self.received[start..].iter().map(|message| message["event"].clone());
        unfinished.into_iter().chain(later).map(|event| text(&event["kind"]["text"])).collect()
    }
}

/// Streams `first`, waits to be released, and streams `second`.
pub fn pausing(first: String, second: &'static str) -> Home {
    Home::answering(move |request| {
        let mut reply = Reply::in_pieces(&first, 50_000);
        reply.deltas.push(second.into());
        let mut response = Response::of(&reply, request);
        let is_second =
            |step: &Step| matches!(step, Step::Send(bytes) if String::from_utf8_lossy(bytes.as_ref()).contains(second));
        response.steps.insert(response.steps.iter().position(is_second).unwrap(), Step::Hold);
        response
    })
}

#[test]
fn a_client_that_joins_in_mid_reply_gets_all_of_it_once_and_has_its_own_session() {
    let home = pausing("The first half, ".into(), "and the second.");
    start_desk(&home);
    let mut early = DeskSocket::join(&home);
    early.execute(json!({"message": "go"}));
    let first_piece = early.event("text");

    let mut late = DeskSocket::join(&home);
    let snapshot = late.received[0]["snapshot"].clone();
    assert_eq!(late.reply(), "The first half, ");
    assert_eq!(snapshot["sessions"][0]["activity"], "streaming");
    assert!(snapshot["last_event"].as_u64() >= first_piece["number"].as_u64());
    let refused = late.execute(json!({"command": {"history": {"undo": {"files": true, "force": false}}}}));
    assert_eq!(refused["Err"]["kind"], "busy");
    assert_has(&text(&refused["Err"]["hint"]), "/wait");

    let new = json!({"new": {"name": "side", "model": null, "worktree": false}});
    assert_eq!(late.execute(json!({"command": {"desk": new}}))["Ok"]["done"]["session"]["position"]["name"], "side");
    home.server.release();
    assert_eq!(early.turn_ended()["session"]["is_current"], true);
    let endings = [early.event("ended"), late.event("ended")];
    assert_eq!(endings[0], endings[1]);
    for client in [&mut early, &mut late] {
        assert_eq!(client.reply(), "The first half, and the second.");
        let numbers: Vec<u64> =
            client.received.iter().filter_map(|message| message["event"]["number"].as_u64()).collect();
        assert!(numbers.is_sorted_by(|one, next| one < next), "{numbers:?}");
    }
    assert!(early.received.iter().all(|message| message["event"]["kind"].get("output").is_none()));
    let current = |client: &mut DeskSocket| {
        let sessions = client.request(json!("sessions"));
        list(&sessions["Ok"]["sessions"]).iter().map(|session| session["is_current"] == true).collect::<Vec<_>>()
    };
    assert_eq!([current(&mut early), current(&mut late)], [[true, false], [false, true]]);
}

#[test]
fn any_client_may_answer_a_question_and_only_the_first_answer_counts() {
    let home = Home::configured("toolsets = ['edit']");
    start_desk(&home);
    let mut asking = DeskSocket::join(&home);
    asking.execute(json!({"message": call("write_file", json!({"path": "a", "content": "x"})).trim()}));
    let id = asking.event("question")["kind"]["question"]["id"].clone();
    let mut other = DeskSocket::join(&home);
    assert_eq!(other.received[0]["snapshot"]["sessions"][0]["question"]["id"], id);
    assert_eq!(other.request(json!({"answer": {"question": id, "answer": "once"}}))["Ok"], "accepted");
    asking.turn_ended();
    assert_eq!(asking.request(json!({"answer": {"question": id, "answer": "deny"}}))["Err"]["kind"], "not_found");
    assert_eq!(home.read("a"), "x");
}

#[test]
fn a_client_that_stops_reading_holds_nobody_up_and_catches_up_by_a_snapshot() {
    let first = "word ".repeat(2_000_000);
    let home = pausing(first.clone(), "The end.");
    start_desk(&home);
    let mut stalled = DeskSocket::join(&home);
    let mut reading = DeskSocket::join(&home);
    reading.execute(json!({"message": "go"}));
    while reading.reply().len() < first.len() {
        reading.read();
    }
    stalled.until(|message| !list(&message["snapshot"]["unfinished"]).is_empty());
    home.server.release();
    for client in [&mut reading, &mut stalled] {
        client.event("ended");
        assert!(client.reply() == first.clone() + "The end.");
    }
}

#[test]
fn another_version_may_ask_and_stop_but_not_join() {
    let home = Home::new();
    start_desk(&home);
    assert_has(&text(&DeskSocket::connect(&home).greet("9.9/9", "join")["refusal"]), "digress 9.9/9");
    assert_eq!(DeskSocket::connect(&home).greet("9.9/9", "status")["status"]["name"], "d");
    let client = DeskSocket::join(&home);
    assert_has(&text(&DeskSocket::connect(&home).greet("9.9/9", "stop_if_idle")["refusal"]), "a client");
    drop(client);
    eventually("a stop", || DeskSocket::connect(&home).greet("9.9/9", "stop_if_idle")["refusal"].is_null());
    assert!(home.sockets().is_empty());
}

#[test]
fn a_broken_or_oversized_line_ends_only_its_own_link() {
    let home = Home::new();
    start_desk(&home);
    let mut sound = DeskSocket::join(&home);
    let refusal = |client: &mut DeskSocket| {
        let refusal = client.until(|message| message["response"]["id"] == 0);
        assert!(client.stream.read(&mut [0]).map_or(true, |length| length == 0));
        text(&refusal["response"]["result"]["Err"]["message"])
    };
    let mut broken = DeskSocket::join(&home);
    broken.write(json!({"id": 1, "request": "nonsense"}));
    assert_has(&refusal(&mut broken), "nonsense");

    let mut endless = DeskSocket::join(&home);
    assert!((0..200).any(|_| endless.stream.get_mut().write_all(&[b'x'; 1 << 20]).is_err()));
    assert_has(&refusal(&mut endless), "over the limit of 128 MiB");

    let mut stranger = DeskSocket::connect(&home);
    stranger.stream.get_mut().write_all(b"GET / HTTP/1.1\r\n").unwrap();
    assert_has(&text(&stranger.until(|_| true)["refusal"]), "cannot be read");

    let mut cut_short = DeskSocket::join(&home);
    let whole = json!({"id": 1, "request": {"execute": {"target": "current", "input": {"message": "cut short"}}}});
    cut_short.stream.get_mut().write_all(whole.to_string().as_bytes()).unwrap();
    drop(cut_short);
    sound.execute(json!({"message": "hi"}));
    assert_eq!(sound.turn_ended()["result"]["Ok"]["text"], "re: hi");
    assert_lacks(&home.journal(), "cut short");
}

#[test]
fn a_client_on_another_machine_goes_on_exactly_where_its_link_broke() {
    let home = pausing("The first half, ".into(), "and the second.");
    start_desk(&home);
    let (mut first, admission) = DeskSocket::enter(&home, json!({"is_on_other_machine": true}));
    first.execute(json!({"message": "go"}));
    first.event("text");
    // All that followed the snapshot is taken as lost on the way.
    let progress = json!({"token": admission["joined"]["token"], "messages_received": 1});
    let (mut second, admission) = DeskSocket::enter(&home, json!({"is_on_other_machine": true, "continues": progress}));
    assert_eq!(admission["continued"]["last_request"], 1);
    home.server.release();
    second.last_id = 1;
    second.turn_ended();
    assert_eq!(second.received[..first.received.len() - 1], first.received[1..]);
    second.received.insert(0, first.received[0].clone());
    assert_eq!(second.reply(), "The first half, and the second.");
    assert_eq!(home.server.requests().len(), 1);

    let unknown = json!({"token": "another", "messages_received": 1});
    assert!(DeskSocket::enter(&home, json!({"continues": unknown})).1.get("joined").is_some());
}

#[test]
fn only_its_owner_can_get_at_the_socket() {
    let home = Home::new();
    std::fs::create_dir(home.data("desks")).unwrap();
    start_desk(&home);
    let mode = |path: &std::path::Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!([mode(&home.data("desks")), mode(&home.sockets()[0])], [0o700, 0o600]);
    assert_eq!(DeskSocket::connect(&home).greet(VERSION, "status")["refusal"], Value::Null);
}
