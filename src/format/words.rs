//! How numbers, times and choices read in messages.

use unicode_width::UnicodeWidthStr;

use crate::session::{Gauge, Totals, Usage};

/// A longer list would bury the guess.
const MOST_LISTED_AFTER_GUESS: usize = 30;

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each kind of thing, with its number.
pub fn counts(kinds: &std::collections::BTreeMap<String, usize>) -> String {
    kinds.iter().map(|(what, count)| format!("{what} ×{count}")).collect::<Vec<_>>().join(", ")
}

pub fn compact(number: u64) -> String {
    match number {
        0..10_000 => number.to_string(),
        10_000..999_500 => format!("{:.0}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

pub fn tokens(totals: &Totals) -> String {
    let Usage { input, cached, output, .. } = totals.usage;
    let cached = if cached > 0 { format!(" ({cached} cached)") } else { String::new() };
    format!("{input} in{cached}, {}{output} out", estimate_mark(totals))
}

pub fn estimate_mark(totals: &Totals) -> &'static str {
    if totals.estimated > 0 { "~" } else { "" }
}

pub fn dollars(billionths: i64) -> String {
    let sign = if billionths < 0 { "-" } else { "" };
    match billionths.unsigned_abs() {
        0 => "$0".into(),
        small @ ..1_000_000 => format!("{sign}${:.6}", small.max(1000) as f64 / 1e9),
        amount => format!("{sign}${:.4}", amount as f64 / 1e9),
    }
}

pub fn cost(totals: &Totals) -> String {
    let known = format!("{}{}", estimate_mark(totals), dollars(totals.cost.paid));
    match totals.unpriced {
        0 => known,
        all if all == totals.requests => "unknown".into(),
        _ => format!("{known} + unknown"),
    }
}

/// `~` marks an estimate.
pub fn context(gauge: Gauge, limit: Option<u64>) -> String {
    let about = if gauge.is_estimate && gauge.shown > 0 { "~" } else { "" };
    let used = compact(gauge.shown);
    match limit {
        Some(limit) => {
            format!("context {about}{used}/{} ({:.0}%)", compact(limit), gauge.shown as f64 * 100.0 / limit as f64)
        }
        None => format!("context {about}{used}"),
    }
}

pub fn timestamp(millis: u64) -> String {
    jiff::Timestamp::from_millisecond(millis as i64).map_or_else(|_| millis.to_string(), |time| format!("{time:.3}"))
}

pub fn age(millis: u64) -> String {
    match crate::os::files::now().saturating_sub(millis) / 60_000 {
        0 => "now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// Says that `typed` is no known `kind`, with the nearest match and the choices.
pub fn unknown(kind: &str, typed: &str, choices: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let choices: Vec<String> = choices.into_iter().map(|choice| choice.as_ref().to_owned()).collect();
    let typed = crate::session::one_line(typed, 60);
    if choices.is_empty() {
        return format!("unknown {kind} `{typed}`: there are none here");
    }
    let likeness =
        |choice: &&String| (strsim::jaro_winkler(&typed.to_lowercase(), &choice.to_lowercase()) * 1000.0) as u32;
    let nearest = choices.iter().rev().max_by_key(likeness).filter(|choice| likeness(choice) > 780);
    if let Some(choice) = nearest.filter(|_| choices.len() > MOST_LISTED_AFTER_GUESS) {
        return format!("unknown {kind} `{typed}`; did you mean `{choice}`?");
    }
    let guess = nearest.map_or(".".into(), |choice| format!("; did you mean `{choice}`?"));
    format!("unknown {kind} `{typed}`{guess} Choices: {}", choices.join(", "))
}

/// Lines up cells in columns, two spaces apart.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        let start = text.len();
        for (cell, width) in row.iter().zip(widths).filter(|(_, width)| *width > 0) {
            text.push_str(cell);
            text.extend(std::iter::repeat_n(' ', width + 2 - cell.width()));
        }
        text.truncate(start + text[start..].trim_end().len());
        text.push('\n');
    }
    text.pop();
    text
}
