//! Bringing files in and answers out, through the REPL.

use std::time::{Duration, Instant};

use crate::material;
use crate::probe::{Probe, median, unique_keys, worst};
use crate::support::Home;

const TREE_FILES: usize = 200_000;
const FILES_IN_A_FOLDER: usize = 40;
const ATTACHED_FILES: usize = 1000;
const MESSAGES: usize = 100_000;
const CLEAR_LINE: &str = "\x15";

pub fn run() {
    println!("|Job|ms|\n|-|-|");
    complete_in_tree("in folders of 40", |number| {
        let folder = number / FILES_IN_A_FOLDER;
        format!("p{}/m{folder}/", folder % 100)
    });
    complete_in_tree("in one folder", |_| String::new());
    show_one_message();
    attach_many_files();
}

fn open_repl(home: &Home, arguments: &[&str]) -> Probe {
    let mut repl = Probe::terminal(home.command(arguments));
    repl.until(":1> ");
    repl
}

fn complete_in_tree(layout: &str, folder_of: impl Fn(usize) -> String) {
    let home = Home::new();
    for number in 0..TREE_FILES {
        home.write(&format!("{}file{number}_end.rs", folder_of(number)), "");
    }
    let mut repl = open_repl(&home, &[]);
    let started = Instant::now();
    // The key after Tab is echoed only once Tab has ended.
    let mut keys = unique_keys();
    let mut key = || keys.next().unwrap();
    let marker = key();
    let first_tab = repl.round_trip(&format!("@file\t{marker}"), &marker);
    let mut echoes = Vec::new();
    while started.elapsed() < Duration::from_secs(1) {
        let typed = key();
        echoes.push(repl.round_trip(&format!("\x7f{typed}"), &typed));
        repl.read_for(Duration::from_millis(10));
    }
    let tabs = (0..20).map(|step| {
        let number = TREE_FILES - 1 - step * 9973;
        repl.round_trip(&format!("{CLEAR_LINE}@file{number}_\t"), &format!("{number}_end.rs"))
    });
    let tabs: Vec<f64> = tabs.collect();
    println!("|200,000 files {layout}: the first Tab after `@`|{first_tab:.1}|");
    println!(
        "|A key's echo while their names are gathered|{:.2}, at worst {:.1}|",
        median(echoes.clone()),
        worst(echoes)
    );
    println!("|Tab finds a file by its name|{:.1}, at worst {:.1}|", median(tabs.clone()), worst(tabs));
}

fn show_one_message() {
    let home = Home::new();
    material::store(&home, "big", &material::messages(MESSAGES, 1000, 2));
    let mut repl = open_repl(&home, &["--session", "big"]);
    let numbers = [1, 2, MESSAGES / 2, MESSAGES].repeat(5);
    let times = numbers.iter().map(|number| {
        repl.read_for(Duration::from_millis(10));
        repl.round_trip(&format!("\x1b[200~/show {number}\x1b[201~\r"), &format!("── {number} · "))
    });
    let times: Vec<f64> = times.collect();
    println!("|`/show N` at 100,000 messages|{:.1}, at worst {:.1}|", median(times.clone()), worst(times));
}

fn attach_many_files() {
    let home = Home::new();
    let texts = material::messages(ATTACHED_FILES, 4000, 3);
    let names: Vec<String> = (0..ATTACHED_FILES).map(|number| format!("src/m{}/f{number}.rs", number % 50)).collect();
    for (name, text) in names.iter().zip(&texts) {
        home.write(name, text);
    }
    for (job, typed) in [("a folder", "src"), ("a glob", "**/*.rs"), ("a list of names", &names.join(" "))] {
        let line = format!("\x1b[200~/attach {typed}\x1b[201~\r");
        let times = (0..5).map(|_| open_repl(&home, &[]).round_trip(&line, "997 more"));
        println!("|Attaching 1,000 files of 4 kB, as {job}|{:.0}|", median(times));
    }
}
