//! Random pushes, pops, backs, reopens, undos and restarts against turns that are in flight. Each request must hold
//! what a simple reference says it should.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex};

use fastrand::Rng;
use serde_json::json;

use crate::support::*;

const NOTE: &str = "note";
const RESULT: &str = "result";

/// A turn's messages grow in one place, which no undo touches. So the reference needs nothing that waits or joins.
#[derive(Clone)]
enum Exchange {
    Turn(usize),
    Fixed(Vec<String>),
}

#[derive(Clone, Default)]
struct Frame {
    inherited: Vec<String>,
    own: Vec<Exchange>,
    /// Its place in the list.
    digression: Option<usize>,
    brought_back: HashSet<String>,
}

#[derive(Clone)]
struct State {
    stack: Vec<Frame>,
    digressions: Vec<Frame>,
    latest_first: Vec<usize>,
}

struct InFlight {
    turn: usize,
    level: usize,
    is_aside: bool,
    /// What its requests hold before its own messages.
    before: Vec<String>,
    request: usize,
    queued: Vec<String>,
}

/// Holds each request until the test has chosen its reply.
#[derive(Default)]
struct Gate {
    replies: Mutex<HashMap<usize, Reply>>,
    changed: Condvar,
}

impl Gate {
    fn answer(&self, request: &Request) -> Response {
        if request.last().contains("Write a summary") {
            return parrot(request);
        }
        let is_held = |replies: &mut HashMap<usize, Reply>| !replies.contains_key(&request.number);
        let (mut replies, _) =
            self.changed.wait_timeout_while(self.replies.lock().unwrap(), PATIENCE, is_held).unwrap();
        Response::of(&replies.remove(&request.number).unwrap_or_default(), request)
    }

    fn open(&self, request: usize, reply: Reply) {
        self.replies.lock().unwrap().insert(request, reply);
        self.changed.notify_all();
    }
}

struct Run<'a> {
    home: &'a Home,
    gate: &'a Gate,
    rpc: Rpc,
    random: Rng,
    log: Vec<String>,
    requests_seen: usize,
    turns: Vec<Vec<String>>,
    in_flight: Vec<InFlight>,
    state: State,
    /// Each step's earlier state, and the turn that it began.
    undo: Vec<(State, Option<usize>)>,
    redo: Vec<(State, Option<usize>)>,
}

fn messages_of(request: &Request) -> Vec<String> {
    let mut messages = Vec::new();
    for item in request.turns().into_iter().flat_map(|turn| turn.items) {
        match item {
            // Gemini takes no prompt straight after a result.
            Item::Text(text) if text == "(I stopped here.)" => {}
            Item::Text(text) => messages.extend(text.split("\n\n").map(String::from)),
            Item::Result(..) => messages.push(RESULT.into()),
            _ => {}
        }
    }
    let shorten = |text: String| if text.contains("answered elsewhere") { NOTE.into() } else { text };
    messages.into_iter().map(shorten).collect()
}

impl Run<'_> {
    fn messages(&self, exchange: &Exchange) -> Vec<String> {
        match exchange {
            Exchange::Turn(turn) => self.turns[*turn].clone(),
            Exchange::Fixed(messages) => messages.clone(),
        }
    }

    fn history(&self, frame: &Frame) -> Vec<String> {
        frame.inherited.iter().cloned().chain(frame.own.iter().flat_map(|exchange| self.messages(exchange))).collect()
    }

    fn level(&self) -> usize {
        self.state.stack.len() - 1
    }

    fn top(&self) -> &Frame {
        self.state.stack.last().unwrap()
    }

    fn turn_on_top(&mut self) -> Option<&mut InFlight> {
        let level = self.level();
        self.in_flight.iter_mut().find(|flight| flight.level == level && !flight.is_aside)
    }

    /// A frame's queue waits for its turn and for its asides. One of them carries it.
    fn queue_at(&mut self, level: usize) -> Option<&mut Vec<String>> {
        let at_level = self.in_flight.iter_mut().filter(|flight| flight.level == level);
        at_level.map(|flight| &mut flight.queued).max_by_key(|queue| queue.len())
    }

    fn is_top_at_work(&self) -> bool {
        self.in_flight.iter().any(|flight| flight.level == self.level())
    }

    fn child(&mut self) -> Frame {
        let inherited = match self.turn_on_top().map(|flight| (flight.before.clone(), flight.turn)) {
            Some((before, turn)) => [before, self.turns[turn].clone(), vec![NOTE.into()]].concat(),
            None => self.history(self.top()),
        };
        Frame { inherited, ..Frame::default() }
    }

    fn word(&self, kind: &str) -> String {
        format!("{kind}{}.", self.log.len())
    }

    #[track_caller]
    fn command(&mut self, line: &str, must_succeed: bool) {
        self.log.push(line.into());
        let id = self.rpc.ask("command", json!({"line": line, "wait": false}));
        let response = self.rpc.response(id);
        assert_eq!(response.get("result").is_some(), must_succeed, "{response}\n{:#?}", self.log);
    }

    fn begin_step(&mut self, starts_turn: bool) {
        self.undo.push((self.state.clone(), starts_turn.then_some(self.turns.len())));
        self.redo.clear();
    }

    #[track_caller]
    fn expect_request(&mut self, expected: Vec<String>) -> usize {
        self.home.server.await_requests(self.requests_seen + 1);
        let request = self.home.server.requests()[self.requests_seen].clone();
        assert_eq!(messages_of(&request), expected, "{:#?}", self.log);
        self.requests_seen += 1;
        request.number
    }

    /// Adds the turn to `frame`.
    fn start_turn(&mut self, mut frame: Frame, level: usize, is_aside: bool, prompt: String) -> Frame {
        let before = self.history(&frame);
        let request = self.expect_request([before.clone(), vec![prompt.clone()]].concat());
        let turn = self.turns.len();
        self.turns.push(vec![prompt]);
        self.in_flight.push(InFlight { turn, level, is_aside, before, request, queued: Vec::new() });
        frame.own.push(Exchange::Turn(turn));
        frame
    }

    fn start_turn_at(&mut self, level: usize, prompt: String) {
        self.state.stack[level] = self.start_turn(self.state.stack[level].clone(), level, false, prompt);
    }

    fn send(&mut self) {
        let prompt = self.word("q");
        if let Some(queue) = self.queue_at(self.level()) {
            queue.push(prompt.clone());
            self.command(&prompt, true);
        } else {
            self.begin_step(true);
            self.command(&prompt, true);
            self.start_turn_at(self.level(), prompt);
        }
    }

    fn advance_a_turn(&mut self, calls_tool: bool) {
        let Some(index) = self.random.choice(0..self.in_flight.len()) else { return };
        let mut flight = self.in_flight.remove(index);
        let text = self.word("a");
        self.log.push(format!("({text} answers {}, with a call: {calls_tool})", self.turns[flight.turn][0]));
        self.turns[flight.turn].push(text.clone());
        if calls_tool {
            self.gate
                .open(flight.request, Reply { calls: vec![("nothing".into(), "{}".into())], ..Reply::text(&text) });
            self.turns[flight.turn].push(RESULT.into());
            flight.request = self.expect_request([flight.before.clone(), self.turns[flight.turn].clone()].concat());
            self.in_flight.push(flight);
            return;
        }
        self.gate.open(flight.request, Reply::text(&text));
        self.rpc.event("ended", &text);
        if let Some(queue) = self.queue_at(flight.level) {
            queue.append(&mut flight.queued);
        } else if !flight.queued.is_empty() {
            self.begin_step(true);
            self.start_turn_at(flight.level, flight.queued.remove(0));
            self.in_flight.last_mut().unwrap().queued = flight.queued;
        }
    }

    fn push(&mut self, with_text: bool) {
        let prompt = self.word("q");
        self.begin_step(with_text);
        self.command(&if with_text { format!("/push {prompt}") } else { "/push".into() }, true);
        let child = self.child();
        self.state.stack.push(child);
        if with_text {
            self.start_turn_at(self.level(), prompt);
        }
    }

    fn aside(&mut self) {
        let prompt = self.word("q");
        self.begin_step(true);
        self.command(&format!("/aside {prompt}"), true);
        let child = self.child();
        let child = self.start_turn(child, self.level(), true, prompt);
        self.list(child);
    }

    fn back(&mut self, count: usize) {
        let is_possible = !self.is_top_at_work() && count <= self.top().own.len();
        self.command(&format!("/push back={count}"), is_possible);
        if is_possible {
            self.begin_step(false);
            let parent = self.state.stack.last_mut().unwrap();
            let own = parent.own.split_off(parent.own.len() - count);
            let child = Frame { own, ..self.child() };
            self.state.stack.push(child);
        }
    }

    fn list(&mut self, mut frame: Frame) {
        if frame.digression.is_none() && frame.own.is_empty() {
            return;
        }
        let place = *frame.digression.get_or_insert(self.state.digressions.len());
        self.state.digressions.resize(self.state.digressions.len().max(place + 1), Frame::default());
        self.state.digressions[place] = frame;
        self.state.latest_first.insert(0, place);
    }

    fn pop(&mut self, mut kind: &str) {
        let level = self.level();
        if level == 0 {
            return self.command("/pop", false);
        }
        // It would wait for those too.
        if self.queue_at(level).is_some_and(|queue| !queue.is_empty()) {
            return;
        }
        // The pop waits for each reply at this level, which either arrives or is stopped. The latest is in view.
        let mut awaited = Vec::new();
        for flight in Vec::from_iter(self.in_flight.extract_if(.., |flight| flight.level == level)) {
            let answer = self.random.bool().then(|| format!("a{}-{}.", self.log.len(), flight.turn));
            self.turns[flight.turn].extend(answer.clone());
            awaited.push((flight.is_aside, flight.turn, flight.request, answer));
        }
        awaited.sort();
        let mut child = self.top().clone();
        let mut new: Vec<Vec<String>> = child.own.iter().map(|exchange| self.messages(exchange)).collect();
        if kind == "last" {
            new.drain(..new.len().saturating_sub(1));
        }
        new.retain(|exchange| !child.brought_back.contains(&exchange[0]));
        // What is brought back when nothing is new has tests of its own.
        if new.is_empty() || kind.is_empty() {
            kind = "";
            new.clear();
        }
        self.begin_step(false);
        let line = format!("/pop {kind}");
        self.log.push(format!("{line}, during {awaited:?}"));
        let id = self.rpc.ask("command", json!({"line": line}));
        for (_, _, request, answer) in awaited.into_iter().rev() {
            self.end_reply(request, answer);
        }
        let response = self.rpc.response(id);
        assert!(response.get("result").is_some(), "{response}\n{:#?}", self.log);
        child.brought_back.extend(new.iter().map(|exchange| exchange[0].clone()));
        let returned = match kind {
            "last" => {
                let answer = new[0][1..].iter().rfind(|message| *message != RESULT);
                vec![[&new[0][0]].into_iter().chain(answer).cloned().collect()]
            }
            "summary" => {
                self.requests_seen += 1;
                vec![vec![new[0][0].clone(), format!("summary {}", self.requests_seen - 1)]]
            }
            _ => new,
        };
        self.state.stack.pop();
        self.state.stack[level - 1].own.extend(returned.into_iter().map(Exchange::Fixed));
        self.list(child);
    }

    /// The held request of a stopped reply ends when the run does.
    fn end_reply(&mut self, request: usize, answer: Option<String>) {
        self.rpc.received.retain(|message| message["params"]["type"] != "ended");
        match answer {
            Some(text) => self.gate.open(request, Reply::text(&text)),
            None => drop(self.rpc.call("cancel", json!({}))),
        }
        self.rpc.event("ended", "");
    }

    fn reopen(&mut self, number: Option<usize>) {
        let is_open = |place: &usize| self.state.stack.iter().any(|frame| frame.digression == Some(*place));
        let place = match number {
            Some(number) => Some(number - 1).filter(|place| *place < self.state.digressions.len() && !is_open(place)),
            None => self.state.latest_first.iter().copied().find(|place| !is_open(place)),
        };
        let frame = place.map(|place| self.state.digressions[place].clone());
        let is_in_flight = |exchange: &Exchange| matches!(exchange, Exchange::Turn(turn) if self.in_flight.iter().any(|flight| flight.turn == *turn));
        // It would wait for that aside's answer.
        if frame.as_ref().is_some_and(|frame| frame.own.iter().any(is_in_flight)) {
            return;
        }
        self.command(&number.map_or("/reopen".into(), |number| format!("/reopen {number}")), frame.is_some());
        if let Some(frame) = frame {
            self.begin_step(false);
            self.state.stack.push(frame);
        }
    }

    fn undo(&mut self) {
        let is_free =
            |(_, turn): &(State, Option<usize>)| self.in_flight.iter().all(|flight| Some(flight.turn) != *turn);
        let is_possible = self.undo.last().is_some_and(is_free);
        self.command("/undo", is_possible);
        if is_possible {
            let (state, turn) = self.undo.pop().unwrap();
            self.redo.push((std::mem::replace(&mut self.state, state), turn));
        }
    }

    fn redo(&mut self) {
        self.command("/redo", !self.redo.is_empty());
        if let Some((state, turn)) = self.redo.pop() {
            self.undo.push((std::mem::replace(&mut self.state, state), turn));
        }
    }

    fn restart(&mut self) {
        self.log.push("(kill -9)".into());
        self.rpc.child.kill().and_then(|()| self.rpc.child.wait()).unwrap();
        self.rpc = self.home.rpc(&["-c"]);
        for _ in 0..self.in_flight.iter().map(|flight| flight.queued.len()).sum() {
            self.command("/queue drop 1", true);
        }
        self.in_flight.clear();
    }

    fn act(&mut self) {
        match self.random.u8(..26) {
            0..4 => self.send(),
            4..7 => self.advance_a_turn(false),
            7..9 => self.advance_a_turn(true),
            9 => self.push(false),
            10..12 => self.push(true),
            12 => self.aside(),
            roll @ 13..15 => self.back(usize::from(roll) - 12),
            roll @ 15..19 => self.pop(["", "last", "all", "summary"][usize::from(roll) - 15]),
            19 => self.reopen(None),
            20 => {
                let number = self.random.usize(1..=self.state.digressions.len() + 1);
                self.reopen(Some(number))
            }
            21..24 => self.undo(),
            24 => self.redo(),
            _ => self.restart(),
        }
    }

    fn check_list(&mut self) {
        let listed = self.rpc.call("digressions", json!({}));
        assert_eq!(listed["depth"], self.state.stack.len(), "{:#?}", self.log);
        let questions: Vec<String> = list(&listed["digressions"]).iter().map(|one| text(&one["question"])).collect();
        let first_question = |listed: &Frame| {
            let frame = self.state.stack.iter().find(|frame| frame.digression == listed.digression).unwrap_or(listed);
            frame.own.first().map_or(String::new(), |exchange| self.messages(exchange).remove(0))
        };
        assert_eq!(questions, self.state.digressions.iter().map(first_question).collect::<Vec<_>>(), "{:#?}", self.log);
    }
}

/// Returns how many requests it checked.
fn play(seed: u64) -> usize {
    let gate = Arc::<Gate>::default();
    let home = Home::answering({
        let gate = gate.clone();
        move |request| gate.answer(request)
    });
    home.configure(&format!("model = '{}'", MODELS[seed as usize % MODELS.len()]));
    let mut run = Run {
        rpc: home.rpc(&[]),
        home: &home,
        gate: &gate,
        random: Rng::with_seed(seed),
        log: vec![format!("(seed {seed})")],
        requests_seen: 0,
        turns: Vec::new(),
        in_flight: Vec::new(),
        state: State { stack: vec![Frame::default()], digressions: Vec::new(), latest_first: Vec::new() },
        undo: Vec::new(),
        redo: Vec::new(),
    };
    run.send();
    for _ in 0..120 {
        run.act();
        run.check_list();
    }
    assert_eq!(home.server.requests().len(), run.requests_seen, "{:#?}", run.log);
    (0..run.requests_seen).for_each(|request| gate.open(request, Reply::default()));
    run.requests_seen
}

/// `DIGRESS_TEST_SEEDS` sets how many runs there are.
#[test]
fn every_request_holds_what_the_reference_says() {
    let count: u64 = std::env::var("DIGRESS_TEST_SEEDS").map_or(16, |count| count.parse().unwrap());
    let seeds: Vec<u64> = (0..count).collect();
    // A run mostly waits.
    for batch in seeds.chunks(8) {
        std::thread::scope(|scope| {
            for seed in batch {
                scope.spawn(|| assert!(play(*seed) > 5));
            }
        });
    }
}
