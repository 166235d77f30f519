//! Lists, search, spending and the picker with many stored sessions.

use std::time::Duration;

use crate::material;
use crate::probe::{Probe, median, time, worst};
use crate::support::Home;

/// ratatui ends each frame by hiding the cursor.
const FRAME_END: &str = "\x1b[?25l";
/// Moving, searching, erasing, and each key that changes which sessions are shown.
const PICKER_KEYS: [&str; 19] = [
    "\x1b[B", "\x1b[6~", "n", "e", "e", "d", "\x7f", "\x15", "e", "v", "\x15", "\t", "\x13", "\x13", "\x13", "\x07",
    "\x07", "\x07", "\x07",
];
/// A typist's, in which the frames that follow a search go by.
const KEY_PAUSE: Duration = Duration::from_millis(80);

pub fn run() {
    println!(
        "|Sessions|First list|First search|List|Search, a rare word|Search, a word in all|Usage by day / session|Picker key, median / worst|\n|-|-|-|-|-|-|-|-|"
    );
    for count in [1000, 10_000] {
        let home = home_with_sessions(count);
        let once = |arguments: &[&str]| time(home.command(&["session"]).args(arguments));
        let typical = |arguments: &[&str]| median((0..11).map(|_| once(arguments)));
        let first_list = once(&["list"]);
        let first_search = once(&["search", "needle"]);
        let list = typical(&["list"]);
        let rare = typical(&["search", "needle"]);
        let common = typical(&["search", "everywhere"]);
        let usage = |by| median((0..11).map(|_| time(&mut home.command(&["usage", "--by", by]))));
        let [by_day, by_session] = ["day", "session"].map(usage);
        let presses = time_picker_keys(&home);
        println!(
            "|{count}|{first_list:.0}|{first_search:.0}|{list:.1}|{rare:.1}|{common:.1}|{by_day:.1} / {by_session:.1}|{:.1} / {:.1}|",
            median(presses.clone()),
            worst(presses)
        );
    }
}

fn home_with_sessions(count: u64) -> Home {
    let home = Home::new();
    for number in 0..count {
        let mut messages = material::messages(6, 400, number);
        messages[3] += if number % 500 == 0 { " needle everywhere" } else { " everywhere" };
        material::store(&home, &format!("{number:012x}"), &messages);
    }
    home
}

fn time_picker_keys(home: &Home) -> Vec<f64> {
    let mut picker = Probe::terminal(home.command(&["-r"]));
    picker.until(FRAME_END);
    let mut presses = Vec::new();
    for key in PICKER_KEYS.repeat(3) {
        picker.read_for(KEY_PAUSE);
        presses.push(picker.round_trip(key, FRAME_END));
    }
    presses
}
