//! A desk's socket, and its process.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{Home, PATIENCE, eventually};

pub const VERSION: &str = digress::internals::DESK_VERSION;

pub(super) fn sockets_in(data: &Path) -> Vec<PathBuf> {
    let files = data.join("desks").read_dir().into_iter().flatten().flatten().map(|file| file.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "sock")).collect()
}

pub(super) fn stop(socket: &Path) {
    let Ok(mut stream) = UnixStream::connect(socket) else { return };
    stream.set_read_timeout(Some(PATIENCE)).ok();
    writeln!(stream, "{}", json!({"version": VERSION, "wish": "stop"})).ok();
    BufReader::new(stream).read_line(&mut String::new()).ok();
}

impl Home {
    pub fn sockets(&self) -> Vec<PathBuf> {
        sockets_in(&self.data(""))
    }

    /// That of the only desk that is running.
    pub fn desk_process(&self) -> Option<Pid> {
        let socket = self.sockets().pop()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let peer = runtime.block_on(async { tokio::net::UnixStream::connect(socket).await?.peer_cred() });
        Pid::from_raw(peer.ok()?.pid()?)
    }

    /// Returns once it has gone.
    pub fn kill_desk(&self) {
        let process = self.desk_process().expect("a desk is running");
        kill_process(process, Signal::KILL).unwrap();
        eventually("the desk's end", || self.desk_process() != Some(process));
    }
}

/// A client that knows the only desk by its lines of JSON.
pub struct DeskSocket {
    pub stream: BufReader<UnixStream>,
    pub received: Vec<Value>,
    pub last_id: u64,
}

impl DeskSocket {
    pub fn connect(home: &Home) -> Self {
        let stream = UnixStream::connect(&home.sockets()[0]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream: BufReader::new(stream), received: Vec::new(), last_id: 0 }
    }

    /// Returns the welcome.
    pub fn greet(&mut self, version: &str, wish: &str) -> Value {
        self.write(json!({"version": version, "wish": wish}));
        self.read();
        self.received.pop().unwrap()
    }

    /// With the admission.
    pub fn enter(home: &Home, entry: Value) -> (Self, Value) {
        let mut client = Self::connect(home);
        assert_eq!(client.greet(VERSION, "join")["refusal"], Value::Null);
        client.write(entry);
        client.read();
        let admission = client.received.pop().unwrap();
        (client, admission)
    }

    /// Once it has the snapshot.
    pub fn join(home: &Home) -> Self {
        let mut client = Self::enter(home, json!({"abilities": {"can_answer": true, "follows_desk": true}})).0;
        client.read();
        client
    }

    pub fn write(&mut self, line: Value) {
        self.stream.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn read(&mut self) {
        let mut line = String::new();
        while line.trim().is_empty() {
            assert!(
                self.stream.read_line(&mut line).unwrap() > 0,
                "the desk ended the link after {:?}",
                self.received.last()
            );
        }
        self.received.push(serde_json::from_str(&line).unwrap());
    }

    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        let mut checked = 0;
        loop {
            if let Some(found) = self.received[checked..].iter().find(|message| is_it(message)) {
                return found.clone();
            }
            checked = self.received.len();
            self.read();
        }
    }

    #[track_caller]
    pub fn request(&mut self, request: Value) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        self.write(json!({"id": id, "request": request}));
        self.until(|message| message["response"]["id"] == id)["response"]["result"].take()
    }

    #[track_caller]
    pub fn execute(&mut self, input: Value) -> Value {
        self.request(json!({"execute": {"target": "current", "input": input}}))
    }

    #[track_caller]
    pub fn turn_ended(&mut self) -> Value {
        let id = self.last_id;
        self.until(|message| message["turn_ended"]["id"] == id)["turn_ended"]["ending"].take()
    }

    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.until(|message| message["event"]["kind"].get(kind).is_some())["event"].take()
    }
}
