//! Several clients of one engine, which know it only by lines of JSON on a socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use digress::engine::{self, Engine, Opening, Options};
use digress::paths::Paths;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::support::*;
use crate::tools::call;

struct Host(UnboundedSender<UnixStream>);

impl Host {
    fn start(home: &Home) -> Self {
        let paths = Paths::under(&home.data(""), home.file(""));
        let (sockets, mut arrivals) = unbounded_channel::<UnixStream>();
        std::thread::spawn(move || {
            engine::runtime().unwrap().block_on(async {
                let options = Options { model: Some("chat:a".into()), ..Options::default() };
                let engine = Engine::start(paths, options, Opening::Fresh, drop).unwrap();
                while let Some(socket) = arrivals.recv().await {
                    socket.set_nonblocking(true).unwrap();
                    let (input, output) = tokio::net::UnixStream::from_std(socket).unwrap().into_split();
                    let engine = engine.clone();
                    tokio::task::spawn_local(async move { engine.serve(input, output).await });
                }
            })
        });
        Self(sockets)
    }

    fn greet(&self, hello: Value) -> Client {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        self.0.send(theirs).unwrap();
        let mut client = Client { socket: BufReader::new(ours), received: Vec::new(), last_id: 0 };
        client.write(hello);
        client.until(|_| true);
        client
    }

    fn join(&self) -> Client {
        self.greet(json!({"version": 1, "abilities": {"can_answer": true, "follows_desk": true}}))
    }
}

struct Client {
    socket: BufReader<UnixStream>,
    received: Vec<Value>,
    last_id: u64,
}

impl Client {
    fn write(&mut self, line: Value) {
        self.socket.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(found) = self.received.iter().find(|message| is_it(message)) {
                return found.clone();
            }
            self.read();
        }
    }

    #[track_caller]
    fn read(&mut self) {
        let mut line = String::new();
        self.socket.read_line(&mut line).unwrap();
        self.received.push(serde_json::from_str(&line).unwrap());
    }

    #[track_caller]
    fn request(&mut self, request: Value) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        self.write(json!({"id": id, "request": request}));
        self.until(|message| message["response"]["id"] == id)["response"]["result"].take()
    }

    #[track_caller]
    fn execute(&mut self, input: Value) -> Value {
        self.request(json!({"execute": {"target": "current", "input": input}}))
    }

    fn turn_ended(&mut self) -> Value {
        let id = self.last_id;
        self.until(|message| message["turn_ended"]["id"] == id)["turn_ended"]["ending"].take()
    }

    #[track_caller]
    fn event(&mut self, kind: &str) -> Value {
        self.until(|message| message["event"]["kind"].get(kind).is_some())["event"].take()
    }

    /// The reply as it stood in the last snapshot, and all that has come since.
    fn reply(&self) -> String {
        let start = self.received.iter().rposition(|message| message.get("snapshot").is_some()).unwrap();
        let unfinished = list(&self.received[start]["snapshot"]["unfinished"]).to_vec();
        let later = self.received[start..].iter().map(|message| message["event"].clone());
        unfinished.into_iter().chain(later).map(|event| text(&event["kind"]["text"])).collect()
    }
}

/// Streams `first`, waits to be released, and streams `second`.
fn pausing(first: String, second: &'static str) -> Home {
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
    let host = Host::start(&home);
    let mut early = host.join();
    early.execute(json!({"message": "go"}));
    let first_piece = early.event("text");

    let mut late = host.join();
    let snapshot = late.received[0]["snapshot"].clone();
    assert_eq!(late.reply(), "The first half, ");
    assert_eq!(snapshot["sessions"][0]["activity"], "streaming");
    assert!(snapshot["last_event"].as_u64() >= first_piece["number"].as_u64());
    let refused = late.execute(json!({"command": {"history": {"undo": {"files": true}}}}));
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
    let current = |client: &mut Client| {
        let sessions = client.request(json!("sessions"));
        list(&sessions["Ok"]["sessions"]).iter().map(|session| session["is_current"] == true).collect::<Vec<_>>()
    };
    assert_eq!([current(&mut early), current(&mut late)], [[true, false], [false, true]]);
}

#[test]
fn any_client_may_answer_a_question_and_only_the_first_answer_counts() {
    let home = Home::configured("toolsets = ['edit']");
    let host = Host::start(&home);
    let mut asking = host.join();
    asking.execute(json!({"message": call("write_file", json!({"path": "a", "content": "x"})).trim()}));
    let id = asking.event("question")["kind"]["question"]["id"].clone();
    let mut other = host.join();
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
    let host = Host::start(&home);
    let mut stalled = host.join();
    let mut reading = host.join();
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
fn another_version_or_a_broken_line_is_refused_and_the_others_go_on() {
    let home = Home::new();
    let host = Host::start(&home);
    let refusal = |client: &mut Client| {
        text(&client.until(|message| message["response"]["id"] == 0)["response"]["result"]["Err"]["message"])
    };
    assert_has(&refusal(&mut host.greet(json!({"version": 99}))), "version 99");
    let mut broken = host.join();
    broken.write(json!({"id": 1, "request": "nonsense"}));
    assert_has(&refusal(&mut broken), "nonsense");
    let mut sound = host.join();
    sound.execute(json!({"message": "hi"}));
    assert_eq!(sound.turn_ended()["result"]["Ok"]["text"], "re: hi");
}
