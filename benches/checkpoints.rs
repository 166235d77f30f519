//! What checkpoints and private copies cost, in a project whose ignored files outnumber its own six to one.

use std::time::Duration;

use serde_json::json;

use crate::material;
use crate::probe::{Probe, median, milliseconds};
use crate::support::{Home, finish};

const FILES_IN_A_FOLDER: usize = 10;
const FILE_BYTES: usize = 6000;
const RUNS: usize = 15;
const TURNS: usize = 100;

struct Client(Probe, usize);

impl Client {
    /// Until the line's response.
    fn time(&mut self, line: &str) -> f64 {
        self.1 += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.1, "method": "command", "params": {"line": line}});
        self.0.round_trip(&format!("{request}\n"), &format!(r#""id":{},"result""#, self.1))
    }

    fn shell(&mut self, access: &str, command: &str) -> f64 {
        self.time(&format!("call shell {}", json!({"command": command, "access": access})))
    }
}

fn project(files: usize) -> Home {
    let home = Home::configured("toolsets = ['shell']\n[permissions]\nallow = ['shell']");
    let texts = material::messages(1000, FILE_BYTES, 5);
    for (top, count) in [("src", files), ("node_modules", files * 6)] {
        for number in 0..count {
            let folder = number / FILES_IN_A_FOLDER;
            let text = format!("{number}\n{}", texts[number % texts.len()]);
            home.write(&format!("{top}/p{}/m{folder}/f{number}.js", folder % 50), text);
        }
    }
    home.write(".gitignore", "node_modules/\n*.log\ndist/\n.cache\n");
    finish(
        &mut home.shell(
            "git init -q && git add . && git -c user.name=n -c user.email=e commit -qm first && git gc -q; sync",
        ),
        "",
    )
    .ok();
    home
}

fn stored_megabytes(home: &Home) -> f64 {
    let files = ignore::WalkBuilder::new(home.data("checkpoints")).standard_filters(false).build().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum::<u64>() as f64 / 1e6
}

fn measure(files: usize) {
    let home = project(files);
    let start = || {
        let mut client = Client(Probe::piped(home.command(&["rpc"])), 0);
        client.time("/usage");
        client
    };
    let mut client = start();
    let mut reply = 0.0;
    let first = milliseconds(|| {
        reply = client.time("hello");
        // SQLite empties its rollback journal when it commits.
        let is_empty = |store: std::fs::DirEntry| {
            store.path().join("store.sqlite-journal").metadata().is_ok_and(|file| file.len() == 0)
        };
        let is_committed = || home.data("checkpoints").read_dir().is_ok_and(|stores| stores.flatten().any(is_empty));
        while stored_megabytes(&home) < (files * FILE_BYTES) as f64 / 1e6 || !is_committed() {
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    let [read, write] = ["read", "write"].map(|access| median((0..RUNS).map(|_| client.shell(access, "true"))));
    let before = stored_megabytes(&home);
    let edits = median((0..TURNS).map(|turn| client.shell("write", &format!("echo {turn} >> src/p0/m0/f0.js"))));
    let growth = stored_megabytes(&home) - before;
    let [diff, undo, copy, pop] = ["/diff", "/undo", "/push worktree=yes", "/pop"].map(|line| client.time(line));
    drop(client);
    let restart = start().shell("write", "true");
    println!(
        "|{files}|{first:.0}|{reply:.1}|{:.1}|{:.1}|{restart:.0}|{growth:.2} MB|{diff:.1}|{undo:.1}|{copy:.0}|{pop:.0}|",
        write - read,
        edits - read
    );
}

pub fn run() {
    println!(
        "|Files|First checkpoint|A reply meanwhile|Added to a command|To one that changes a file|First command after a restart|\
         {TURNS} turns store|/diff|/undo|A private copy|Its pop|\n|-|-|-|-|-|-|-|-|-|-|-|"
    );
    for files in [5000, 50_000] {
        measure(files);
    }
}
