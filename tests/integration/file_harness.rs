//! Kills, signals and full disks while edits, /undo, /redo and /worktree apply change many files.
//!
//! The first line of every file names a generation, and the last line is the user's own.

use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Client, harm_count};
use crate::sandbox::COMMIT;
use crate::support::*;

const FILES: usize = 24;
const HARMS_A_SEED: u64 = 10;

fn files(root: &Path) -> Vec<PathBuf> {
    (0..FILES).map(|name| root.join(format!("d/{name}"))).collect()
}

fn set_line(root: &Path, index: usize, text: &str) {
    for file in files(root) {
        let old = std::fs::read_to_string(&file).unwrap();
        let lines =
            old.lines().enumerate().map(|(place, line)| format!("{}\n", if place == index { text } else { line }));
        std::fs::write(file, lines.collect::<String>()).unwrap();
    }
}

/// The text that all the files share, if they do.
fn common_text(home: &Home) -> Option<String> {
    let texts: Vec<String> = files(&home.file("")).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    texts.iter().all(|text| *text == texts[0]).then(|| texts[0].clone())
}

fn generation(home: &Home) -> String {
    home.read("d/0").lines().next().unwrap().into()
}

fn patch(from: &str, to: &str) -> String {
    let sections: String = (0..FILES).map(|name| format!("*** Update File: d/{name}\n@@\n-{from}\n+{to}\n")).collect();
    format!("call apply_patch {}", json!({"patch": format!("*** Begin Patch\n{sections}*** End Patch")}))
}

fn do_harm(child: &Child, random: &mut Rng) {
    match random.u8(..6) {
        0 => send_signal(child, Signal::TERM),
        1 => send_signal(child, Signal::HUP),
        2 => limit_file_size(child, Some(random.u64(..6000))),
        _ => send_signal(child, Signal::KILL),
    }
}

/// Returns how many changes the next start had to finish.
fn survives(seed: u64, harms: u64) -> usize {
    let home = Home::configured("toolsets = ['edit']");
    let mut random = Rng::with_seed(seed);
    (0..FILES).for_each(|name| home.write(&format!("d/{name}"), "first.\n-\n-\nuser\n"));
    finish(&mut home.shell(COMMIT), "").ok();
    let is_of_worktree = seed % 4 == 3;
    home.script(if is_of_worktree { "/session new w worktree=yes" } else { "hello" }).ok();
    let mut finished = 0;
    for round in 0..harms {
        let users_line = format!("user {round}");
        set_line(&home.file(""), 3, &users_line);
        let (mut child, mut client) = Client::start(&home, &["-c"]);
        let next_line = |step: u64, random: &mut Rng| {
            let next = format!("generation-{round}-{step}.");
            if is_of_worktree {
                set_line(&home.data("worktrees").read_dir().unwrap().next().unwrap().unwrap().path(), 0, &next);
                return "/worktree apply".into();
            }
            let patch = patch(&generation(&home), &next);
            random.choice([&patch, &patch, "/undo", "/undo", "/redo"]).unwrap().to_owned()
        };
        client.command(&next_line(0, &mut random));
        std::thread::scope(|scope| {
            let (mut own_random, child, home) = (random.fork(), &child, &home);
            let harm = scope.spawn(move || {
                // As a rule, while a change is under way.
                let is_under_way = || home.data("pending").read_dir().is_ok_and(|mut logs| logs.next().is_some());
                (0..20_000).find(|_| is_under_way());
                if own_random.bool() {
                    let before = generation(home);
                    (0..20_000).find(|_| generation(home) != before);
                } else {
                    std::thread::sleep(Duration::from_micros(own_random.u64(..30_000)));
                }
                do_harm(child, &mut own_random);
            });
            (1..).find(|step| client.command(&next_line(*step, &mut random)).is_none() || harm.is_finished());
        });
        child.kill().and_then(|()| child.wait()).unwrap();

        let was_torn = common_text(&home).is_none();
        let start = home.resume("/show all");
        assert!(!was_torn || start.err.contains("has now finished"), "seed {seed}: {}", start.err);
        finished += usize::from(start.err.contains("has now finished"));
        let text = common_text(&home).unwrap_or_else(|| panic!("seed {seed} left some files changed"));
        assert!(text.ends_with(&format!("{users_line}\n")), "seed {seed} lost the user's edit");
        assert_eq!(home.file("d").read_dir().unwrap().count(), FILES, "seed {seed} left a temporary file");
        if !is_of_worktree {
            assert_agrees_with_history(&generation(&home), &start.out, seed);
        }
    }
    finished
}

/// The files are of the last patch in the history that reported success, or of a later one whose outcome is unknown.
fn assert_agrees_with_history(generation: &str, history: &str, seed: u64) {
    let since_last_success =
        history.rfind("Wrote d/0").map_or(history, |end| &history[history[..end].rfind("apply_patch").unwrap()..]);
    let is_untouched = generation == "first." && !history.contains("Wrote d/0");
    assert!(
        is_untouched || since_last_success.contains(&format!("+{generation}")),
        "seed {seed}: {generation}\n{history}"
    );
}

#[test]
fn files_change_whole_or_not_at_all() {
    let harms = HARMS_A_SEED.min(harm_count() / 4);
    let finished: usize = (0..harm_count().div_ceil(harms)).map(|seed| survives(seed, harms)).sum();
    println!("{} harms; {finished} changes were finished by the next start", harm_count());
}
