//! Lists, search and the picker with many stored sessions.

use crate::material;
use crate::probe::{Probe, median, percentile, time};
use crate::support::Home;

/// ratatui ends each frame by hiding the cursor.
const FRAME_END: &str = "\x1b[?25l";

pub fn run() {
    println!(
        "|Sessions|First list|First search|List|Search, a rare word|Search, a word in all|Picker key, median / worst|\n|-|-|-|-|-|-|-|"
    );
    for count in [1000, 10_000] {
        let home = Home::new();
        for number in 0..count {
            let mut messages = material::messages(6, 400, number);
            messages[3] += if number % 500 == 0 { " needle everywhere" } else { " everywhere" };
            material::store(&home, &format!("{number:012x}"), &messages);
        }
        let once = |arguments: &[&str]| time(home.command(&["session"]).args(arguments));
        let first = [once(&["list"]), once(&["search", "needle"])];
        let [list, rare, common] = [&["list"][..], &["search", "needle"], &["search", "everywhere"]]
            .map(|arguments| median((0..11).map(|_| once(arguments))));
        let mut picker = Probe::terminal(home.command(&["-r"]));
        picker.until(FRAME_END);
        let keys = [
            "\x1b[B", "\x1b[6~", "n", "e", "e", "d", "\x7f", "\x15", "e", "v", "\x15", "\t", "\x13", "\x13", "\x13",
            "\x07", "\x07", "\x07", "\x07",
        ];
        let press = |key: &&str| {
            // A typist's pause, in which the frames that follow a search go by.
            std::thread::sleep(std::time::Duration::from_millis(80));
            picker.skip_waiting();
            picker.round_trip(key, FRAME_END)
        };
        let presses: Vec<_> = keys.iter().cycle().take(keys.len() * 3).map(press).collect();
        println!(
            "|{count}|{:.0}|{:.0}|{list:.1}|{rare:.1}|{common:.1}|{:.1} / {:.1}|",
            first[0],
            first[1],
            median(presses.clone()),
            percentile(presses, 1.0)
        );
    }
}
