//! Random edits, commands, user edits, pushes, pops, undos and kills, against a simple reference of the files.
//!
//! Each file is one line, so any two changes to it conflict.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;

use crate::checkpoints::{TOOLS, shell, write};
use crate::support::*;
use crate::tools::call;

const NAMES: [&str; 5] = ["a", "b", "c", "d/e", "d/f"];

type Files = BTreeMap<&'static str, String>;
/// A name, and its new text if it has one.
type Assignment = (&'static str, Option<String>);
/// A file's name, and its text before and after.
type Delta = (&'static str, Option<String>, Option<String>);

#[derive(Clone, Default)]
struct Frame {
    /// Its own and those of the frames above it, in the folder that it works in.
    changes: Vec<Delta>,
    is_private: bool,
    has_messages: bool,
}

#[derive(Clone, Default)]
struct State {
    stack: Vec<Frame>,
    /// The frame that the last step popped, and what that discarded.
    popped: Option<(Frame, Vec<Delta>)>,
}

/// The state to go to, and what that does to which folder: 0 is the project, and otherwise the copy of that frame.
type Transition = (State, usize, Vec<Delta>);

#[derive(Clone, Default)]
struct Reference {
    state: State,
    folders: BTreeMap<usize, Files>,
    undo: Vec<Transition>,
    redo: Vec<Transition>,
}

fn reversed(deltas: &[Delta]) -> Vec<Delta> {
    deltas.iter().rev().map(|(name, before, after)| (*name, after.clone(), before.clone())).collect()
}

/// What has changed, or `None` for a conflict.
fn apply(files: &mut Files, deltas: &[Delta], is_forced: bool) -> Option<Vec<Delta>> {
    let mut made = Vec::new();
    for name in NAMES {
        let mut chain: Vec<Delta> = Vec::new();
        for (_, before, after) in deltas.iter().filter(|delta| delta.0 == name).cloned() {
            let before = chain.pop_if(|last| last.2 == before).map_or(before, |last| last.1);
            chain.extend((before != after).then_some((name, before, after)));
        }
        let first = files.remove(name);
        let mut text = first.clone();
        for (_, before, after) in chain {
            (is_forced || text == before || text == after).then_some(())?;
            text = after;
        }
        files.extend(text.clone().map(|text| (name, text)));
        made.extend((first != text).then_some((name, first, text)));
    }
    Some(made)
}

impl Reference {
    fn folder(&self) -> usize {
        self.state.stack.iter().rposition(|frame| frame.is_private).unwrap_or(0)
    }

    /// In the top frame's folder. A copy is made when it is first needed.
    fn files(&mut self) -> &mut Files {
        let mut files = self.folders[&0].clone();
        for (level, frame) in self.state.stack.iter().enumerate().filter(|(_, frame)| frame.is_private) {
            apply(&mut files, &frame.changes, true);
            files = self.folders.entry(level).or_insert(files).clone();
        }
        self.folders.get_mut(&self.folder()).unwrap()
    }

    fn change(&mut self, deltas: &[Delta]) -> Option<Vec<Delta>> {
        let made = if deltas.is_empty() { Vec::new() } else { apply(self.files(), deltas, false)? };
        let folder = self.folder();
        self.state.stack[folder..].iter_mut().for_each(|frame| frame.changes.extend(made.clone()));
        Some(made)
    }

    fn remove_copies_left(&mut self) {
        self.folders
            .retain(|level, _| *level == 0 || self.state.stack.get(*level).is_some_and(|frame| frame.is_private));
    }

    fn step(mut self, take: impl FnOnce(&mut Self) -> Option<Vec<Delta>>) -> Option<Self> {
        let before = self.state.clone();
        self.state.popped = None;
        let made = take(&mut self)?;
        self.undo.push((before, self.folder(), reversed(&made)));
        self.redo.clear();
        self.remove_copies_left();
        Some(self)
    }

    fn pop(&mut self, keeps: bool) -> Option<Vec<Delta>> {
        let mut frame = self.state.stack.pop().filter(|_| !self.state.stack.is_empty())?;
        let made = match (frame.is_private, keeps) {
            (true, true) => self.change(&std::mem::take(&mut frame.changes))?,
            (false, false) => self.change(&reversed(&frame.changes))?,
            _ => Vec::new(),
        };
        frame.changes.extend(made.clone());
        frame.is_private &= !keeps;
        let discarded = if keeps { Vec::new() } else { made.clone() };
        self.state.popped = frame.has_messages.then_some((frame, discarded));
        Some(made)
    }

    fn go_back(mut self, is_undo: bool) -> Option<Self> {
        let (state, folder, deltas) = if is_undo { self.undo.pop() } else { self.redo.pop() }?;
        if let Some(files) = self.folders.get_mut(&folder) {
            apply(files, &deltas, false)?;
        }
        let way_back = (std::mem::replace(&mut self.state, state), folder, reversed(&deltas));
        if is_undo {
            self.redo.push(way_back)
        } else {
            self.undo.push(way_back)
        }
        self.remove_copies_left();
        Some(self)
    }
}

/// The next line, and what it leads to unless it is to be refused.
fn next_line(reference: &Reference, random: &mut Rng, text: String, has_sandbox: bool) -> (String, Option<Reference>) {
    let (name, other) = (random.choice(NAMES).unwrap(), random.choice(NAMES).unwrap());
    let now = reference.clone();
    let turn = |sets: &dyn Fn(&Files) -> Vec<Assignment>| {
        reference.clone().step(|next| {
            next.state.stack.last_mut()?.has_messages = true;
            let files = next.files().clone();
            next.change(&Vec::from_iter(
                sets(&files).into_iter().map(|(name, text)| (name, files.get(name).cloned(), text)),
            ))
        })
    };
    match random.u8(..16) {
        0..2 => {
            let line =
                format!("{} ;; {}", call("read_file", json!({"path": name})).trim_end(), &write(name, &text)[5..]);
            (line, turn(&|_| vec![(name, Some(text.clone()))]))
        }
        2..4 => (shell(&format!("mkdir -p d; printf {text} > {name}")), turn(&|_| vec![(name, Some(text.clone()))])),
        4 => (shell(&format!("rm -f {name}")), turn(&|_| vec![(name, None)])),
        5 => {
            let moved = |files: &Files| {
                files
                    .get(name)
                    .filter(|_| name != other)
                    .map_or(Vec::new(), |text| vec![(name, None), (other, Some(text.clone()))])
            };
            (shell(&format!("mkdir -p d; mv {name} {other}")), turn(&moved))
        }
        6..8 => {
            let is_private = has_sandbox && random.bool();
            let push = |next: &mut Reference| {
                next.state.stack.push(Frame { is_private, ..Frame::default() });
                is_private.then(|| next.files());
                Some(Vec::new())
            };
            (format!("/push worktree={is_private}"), now.step(push))
        }
        8..12 if reference.state.popped.is_some() && random.bool() => {
            let (frame, discarded) = reference.state.popped.clone().unwrap();
            let reopen = |next: &mut Reference| {
                let is_private = frame.is_private;
                next.state.stack.push(frame);
                is_private.then(|| next.files());
                next.change(&reversed(&discarded))
            };
            ("/reopen".into(), now.step(reopen))
        }
        roll @ 8..12 => (format!("/pop files={}", roll < 10), now.step(|next| next.pop(roll < 10))),
        12..15 => ("/undo".into(), now.go_back(true)),
        _ => ("/redo".into(), now.go_back(false)),
    }
}

fn play(seed: u64, has_sandbox: bool) {
    let home = Home::configured(&format!("{TOOLS}\n[sandbox]\nenabled = {has_sandbox}"));
    let mut random = Rng::with_seed(seed);
    let state = State { stack: vec![Frame::default()], popped: None };
    let mut reference = Reference { state, folders: [(0, Files::new())].into(), ..Reference::default() };
    let mut log = vec![format!("(seed {seed})")];
    home.write("first", "so that no project is empty");
    let mut rpc = home.rpc(&[]);
    for step in 0..60 {
        if random.u8(..8) == 0 {
            let name = random.choice(NAMES).unwrap();
            log.push(format!("(the user writes {name})"));
            home.write(name, format!("user{step}"));
            reference.folders.get_mut(&0).unwrap().insert(name, format!("user{step}"));
        }
        let (line, next) = next_line(&reference, &mut random, format!("text{step}"), has_sandbox);
        log.push(line.clone());
        let mark = ["/undo", "/redo", "/pop"]
            .into_iter()
            .find(|command| line.starts_with(command))
            .filter(|_| !reference.undo.is_empty());
        let count = |command: &str| home.journal().matches(&format!("\"{}\"", &command[1..])).count();
        let killed = mark.filter(|_| random.u8(..4) == 0).map(|command| (command, count(command)));
        let id = rpc.ask("command", json!({"line": line}));
        if let Some((command, count_before)) = killed {
            std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
            rpc.child.kill().and_then(|()| rpc.child.wait()).unwrap();
            rpc = home.rpc(&["-c"]);
            rpc.call("list", json!({}));
            let is_taken = count(command) > count_before;
            log.push(format!("(kill -9; taken: {is_taken})"));
            reference = if is_taken { next.expect("it was to be refused") } else { reference };
        } else {
            let response = rpc.response(id);
            assert_eq!(response.get("result").is_some(), next.is_some(), "{response}\n{log:#?}");
            reference = next.unwrap_or(reference);
        }
        let found = NAMES.into_iter().filter_map(|name| Some((name, std::fs::read_to_string(home.file(name)).ok()?)));
        assert_eq!(Files::from_iter(found), reference.folders[&0], "{log:#?}");
    }
}

/// `DIGRESS_TEST_SEEDS` sets how many runs there are.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DIGRESS_TEST_SEEDS").map_or(6, |count| count.parse().unwrap())
}

#[test]
fn the_files_are_as_the_reference_says() {
    seeds().for_each(|seed| play(seed, false));
}

#[test]
#[ignore = "needs bubblewrap"]
fn they_are_with_private_copies_too() {
    seeds().for_each(|seed| play(seed, true));
}
