//! `/help` and docs/commands.md.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::table::{self, CommandSpec, GROUPS};
use crate::words;

const KEYS: &str = "\
Enter sends, or queues during a reply. Esc or Ctrl-C stops the reply.
Ctrl-J, Alt-Enter or \"\"\" start a new line. Ctrl-O opens $EDITOR.
Ctrl-G starts a side question, and gives your draft back when you return.
Tab completes. Ctrl-R recalls. Ctrl-D quits. /help COMMAND shows the arguments.
Short for /session commands: /push /pop /goto /sessions /stack /save /load /clear";

const BACK: &str = "
  TEXT    is the first message
  back=N  makes the last N exchanges the digression, after the fact";

const RETAIN: &str = "
  retain=none             nothing (the default)
  retain=last_full        the last exchange, with its tool calls and results
  retain=last_outline     the last exchange's question and final reply; or /pop last
  retain=session          everything said since the push; or /pop all
  retain=session_outline  the first question since the push, and the last reply
  retain=summary          the first question, and a summary; or /pop summary [FOCUS]
  replace=yes             empties the parent's history first";

pub fn help(topic: Option<&str>, macros: &BTreeMap<String, Vec<String>>) -> Result<String> {
    let Some(topic) = topic.map(|topic| topic.trim_start_matches('/').to_lowercase()) else {
        let group = |(title, specs): &(&str, &[CommandSpec])| {
            format!(
                "{title}\n{}\n\n",
                words::columns(specs.iter().map(|spec| [format!("  /{}", spec.name), spec.help.into()]))
            )
        };
        let own = macros.keys().map(|name| format!(" /{name}")).collect::<String>();
        let own = if own.is_empty() { own } else { format!("Macros\n {own}\n\n") };
        return Ok(GROUPS.iter().map(group).collect::<String>() + &own + KEYS);
    };
    if let Some((name, lines)) = macros.iter().find(|(name, _)| name.eq_ignore_ascii_case(&topic)) {
        return Ok(format!("/{name} runs:\n  {}", lines.join("\n  ")));
    }
    let name = table::find(&topic).map_or(topic.as_str(), |spec| spec.name);
    let is_meant = |spec: &&CommandSpec| {
        spec.name == name
            || spec
                .name
                .split_once(' ')
                .is_some_and(|(family, own)| family == name || own == name && table::find(name).is_none())
    };
    let explain = |spec: &CommandSpec| {
        let more = match spec.name {
            "session push" => BACK,
            "session pop" => RETAIN,
            _ => "",
        };
        format!("{}\n  {}.{more}", spec.usage(), spec.help)
    };
    let found: Vec<_> = table::specs().filter(is_meant).map(explain).collect();
    ensure!(!found.is_empty(), words::unknown("command", &topic, table::first_words()));
    Ok(found.join("\n"))
}

/// The tables of the reference page.
#[cfg(feature = "internals")]
pub fn reference() -> String {
    let line = |spec: &CommandSpec| {
        let short = table::SHORT_FORMS
            .iter()
            .find(|(_, full)| *full == spec.name)
            .map(|(short, _)| format!(" Also `/{short}`."));
        format!("|`{}`|{}.{}|\n", spec.usage().replace('|', "\\|"), spec.help, short.unwrap_or_default())
    };
    GROUPS
        .iter()
        .map(|(title, specs)| {
            format!("\n## {title}\n\n|Command|Does|\n|-|-|\n{}", specs.iter().map(line).collect::<String>())
        })
        .collect()
}
