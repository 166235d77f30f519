//! What `/context` shows.

use super::status;
use crate::format::words::{self, columns, count};
use crate::protocol::{ContextPart, ContextReport};
use crate::session::Totals;

/// In columns, for the largest part.
const LONGEST_BAR: u64 = 20;

fn name(part: &ContextPart) -> String {
    match part {
        ContextPart::SystemPrompt => "system prompt",
        ContextPart::Instructions => "instructions",
        ContextPart::Tools => "tool descriptions",
        ContextPart::Summary => "summary",
        ContextPart::Prompts => "your messages",
        ContextPart::Attachments => "attachments",
        ContextPart::Replies => "replies",
        ContextPart::Calls => "tool calls",
        ContextPart::Trimmed => "trimmed tool use",
        ContextPart::Results(tool) => return format!("results of {tool}"),
    }
    .into()
}

pub fn report(report: &ContextReport) -> String {
    let whole = report.context.gauge.shown;
    let largest = report.parts.first().map_or(1, |(_, tokens)| (*tokens).max(1));
    let width = whole.to_string().len();
    let row = |(part, tokens): &(ContextPart, u64)| {
        let share = format!("{:>3.0}%", *tokens as f64 * 100.0 / whole.max(1) as f64);
        let length = (*tokens as f64 / largest as f64 * LONGEST_BAR as f64).round() as usize;
        [name(part), format!("{tokens:>width$}"), share, "█".repeat(length)]
    };
    let mut sections = vec![status::context(Some(report.context))];
    if !report.parts.is_empty() {
        sections.push(columns(report.parts.iter().map(row)));
    }
    if report.total.requests > 0 {
        sections.push(format!("\n{}", savings(&report.total)));
    }
    sections.join("\n")
}

fn savings(total: &Totals) -> String {
    let money = |about: &str, billionths: i64| match total.unpriced {
        unpriced if unpriced == total.requests => "unknown".into(),
        _ => format!("{}{}", if billionths <= 0 { "" } else { about }, words::dollars(billionths)),
    };
    let estimate = |tokens: u64| if tokens == 0 { "0".into() } else { format!("~{tokens}") };
    let avoided = &total.avoided;
    let table = columns([
        ["saved by".into(), "tokens".into(), "money".into()],
        ["pops".into(), estimate(avoided.by_pops.tokens), money("~", avoided.by_pops.money)],
        ["trimming".into(), estimate(avoided.by_trimming.tokens), money("~", avoided.by_trimming.money)],
        ["caching".into(), total.usage.cached.to_string(), money("", total.cost.saved)],
    ]);
    let requests = count(total.requests as usize, "request");
    let early = if avoided.by_trimming.money < 0 {
        "\nA trim costs at first, and pays back over the next requests."
    } else {
        ""
    };
    format!("{table}\nOver {requests} and {} input tokens. Cost: {}.{early}", total.usage.input, words::cost(total))
}
