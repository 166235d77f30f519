//! A provider on loopback that speaks all four APIs and records what it is sent.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{PATIENCE, Reply, Request, eventually, samples, strict};

pub enum Step {
    Send(Vec<u8>),
    /// Until [`Server::release`].
    Hold,
    Sleep(Duration),
    /// Drops the connection in the middle of the body.
    Reset,
    Forever(Vec<u8>),
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub steps: Vec<Step>,
}

impl Response {
    pub fn stream(events: impl IntoIterator<Item = String>) -> Self {
        Self {
            status: 200,
            headers: vec![("content-type", "text/event-stream".into())],
            steps: events.into_iter().map(|event| Step::Send(event.into())).collect(),
        }
    }

    pub fn of(reply: &Reply, request: &Request) -> Self {
        Self::stream(reply.events(request))
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: vec![("content-type", "application/json".into())],
            steps: vec![Step::Send(body.to_string().into())],
        }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({"error": {"message": message}}))
    }

    /// Closes the connection without a word.
    pub fn hang_up() -> Self {
        Self { status: 0, ..Self::stream([]) }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Puts `step` before the events that end the reply.
    pub fn before_end(mut self, step: Step) -> Self {
        self.steps.insert(self.steps.len() - 1, step);
        self
    }

    pub fn paced(self, pause: Duration) -> Self {
        Self { steps: self.steps.into_iter().flat_map(|step| [step, Step::Sleep(pause)]).collect(), ..self }
    }
}

/// The usual model. It answers `re: PROMPT`, and obeys a prompt that starts with
/// `call NAME JSON ;; NAME JSON`, `hold`, `fail`, `empty` or `think`.
pub fn parrot(request: &Request) -> Response {
    let reply = parrots_reply(request);
    let is_told_to = |word: &str| reply.deltas.first().is_some_and(|text| text.starts_with(&format!("re: {word}")));
    if is_told_to("fail") {
        return Response::error(400, "the model is unwell");
    }
    let response = Response::of(&reply, request);
    if is_told_to("hold") { response.before_end(Step::Hold) } else { response }
}

pub fn parrots_reply(request: &Request) -> Reply {
    let whole = request.last();
    let prompt = whole.rsplit("\n\n").next().unwrap();
    let mut reply = Reply::text(&format!("re: {prompt}"));
    if request.ends_with_result() {
        reply = Reply::text("done");
    } else if whole.contains("Write a summary of all the above") {
        reply = Reply::text(&format!("summary {}", request.number));
    } else if whole.contains("Write a title") {
        reply = Reply::text("\"A Fine Title\"");
    } else if let Some((_, calls)) = prompt.split_once("call ").filter(|(lead, _)| ["", "think "].contains(lead)) {
        let call = |call: &str| call.split_once(' ').map(|(name, arguments)| (name.into(), arguments.into())).unwrap();
        reply = Reply { calls: calls.split(" ;; ").map(call).collect(), ..Reply::default() };
    } else if prompt.starts_with("empty") {
        reply = Reply::default();
    }
    Reply { reasoning: prompt.starts_with("think").then(|| "pondering".into()), ..reply }
}

type Handler = Box<dyn Fn(&Request) -> Response + Send + Sync>;

struct Shared {
    handler: Handler,
    is_strict: bool,
    is_closed: AtomicBool,
    requests: Mutex<Vec<Arc<Request>>>,
    releases: Mutex<usize>,
    released: Condvar,
}

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
}

impl Server {
    /// It refuses a history that the real API would refuse.
    pub fn strict(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), true)
    }

    pub fn lenient(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), false)
    }

    fn start(handler: Handler, is_strict: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = Arc::new(Shared {
            handler,
            is_strict,
            is_closed: AtomicBool::new(false),
            requests: Mutex::default(),
            releases: Mutex::default(),
            released: Condvar::new(),
        });
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: shared.clone() };
        std::thread::spawn(move || {
            for (connection, stream) in
                listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)).enumerate()
            {
                let shared = shared.clone();
                std::thread::spawn(move || shared.serve(&stream, connection));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub fn last(&self) -> Arc<Request> {
        self.requests().pop().expect("no request has come")
    }

    /// digress mends some refusals without a word, so its success does not show that there were none.
    #[track_caller]
    pub fn assert_refused_nothing(&self) {
        for request in self.requests().iter().filter(|request| !request.body.is_empty()) {
            strict::check(request).unwrap_or_else(|rule| panic!("{rule}: {}", request.body));
        }
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) {
        eventually(&format!("request {count}"), || self.requests().len() >= count);
    }

    /// Lets every reply go on that has been asked for so far.
    pub fn release(&self) {
        *self.shared.releases.lock().unwrap() = self.requests().len();
        self.shared.released.notify_all();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.release();
        // The listener notices at its next connection.
        self.shared.is_closed.store(true, Ordering::SeqCst);
        TcpStream::connect(self.url.trim_start_matches("http://")).ok();
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream, connection: usize) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        loop {
            let request = self.receive(&mut reader, connection)?;
            let broken_rule =
                (self.is_strict && !request.body.is_empty()).then(|| strict::check(&request).err()).flatten();
            if self.is_strict && broken_rule.is_none() {
                samples::keep(&request);
            }
            let response = broken_rule
                .map_or_else(|| (self.handler)(&request), |rule| Response::error(400, &format!("strict: {rule}")));
            if response.status == 0 {
                return Ok(());
            }
            let headers: String = response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            stream.write_all(
                format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", response.status).as_bytes(),
            )?;
            let chunk = |bytes: &[u8]| [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
            for step in response.steps {
                match step {
                    Step::Send(bytes) => {
                        request.answered.lock().unwrap().push(Instant::now());
                        stream.write_all(&chunk(&bytes))?;
                    }
                    Step::Hold => {
                        drop(self.released.wait_timeout_while(self.releases.lock().unwrap(), PATIENCE, |count| {
                            *count <= request.number
                        }))
                    }
                    Step::Sleep(pause) => std::thread::sleep(pause),
                    Step::Reset => return Ok(()),
                    Step::Forever(bytes) => loop {
                        stream.write_all(&chunk(&bytes))?;
                    },
                }
            }
            stream.write_all(b"0\r\n\r\n")?;
        }
    }

    fn receive(&self, reader: &mut impl BufRead, connection: usize) -> io::Result<Arc<Request>> {
        let head: Vec<String> = reader
            .lines()
            .take_while(|line| line.as_ref().is_ok_and(|line| !line.is_empty()))
            .collect::<Result<_, _>>()?;
        let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?.into();
        let headers: HashMap<_, _> = head
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = String::with_capacity(length);
        if reader.take(length as u64).read_to_string(&mut body)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut requests = self.requests.lock().unwrap();
        let request = Arc::new(Request {
            number: requests.len(),
            connection,
            path,
            headers,
            body,
            answered: Mutex::default(),
            parsed: Default::default(),
        });
        requests.push(request.clone());
        Ok(request)
    }
}
