//! `/help` and docs/commands.md.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::macros;
use super::spec::CommandSpec;
use super::table::{self, GROUPS};
use crate::format::words;

/// What to type, and what it does. With the keys, it fits 24 rows.
const FIRST_PAGE: [(&str, &str); 15] = [
    ("/push [TEXT]", "Starts a side question, also during a reply"),
    ("/pop [last|summary]", "Comes back, with only what you choose to keep"),
    ("/aside TEXT", "Asks one side question, and leaves the history as it was"),
    ("@PATH", "In a message, attaches a file, a folder or a glob"),
    ("!COMMAND", "Runs it in your shell, and attaches the output"),
    ("/attach [PATH|URL]", "Attaches it, or lists what waits"),
    ("/show [N]", "Shows the last exchange again, or message N of /history"),
    ("/copy [code]", "Copies the last reply or its code; to=PATH saves it"),
    ("/retry [MODEL]", "Asks again; /edit rewrites your prompt first"),
    ("/undo", "Takes back the last command or turn"),
    ("/model", "Chooses a model; /agent takes on one of your agents"),
    ("/new", "Starts another session"),
    ("/resume", "Finds an earlier one; everything is saved"),
    ("/config [edit]", "Shows or changes the settings"),
    ("/help all", "Lists every command; /help COMMAND explains one"),
];

const KEYS: &str = "\
Enter sends, and Ctrl-J starts a new line. Esc stops a reply. Tab completes.
Ctrl-G starts a side question. Ctrl-O opens $EDITOR. Ctrl-D quits.";

const MORE_KEYS: &str = "\
Alt-Enter or \"\"\" also start a new line. Ctrl-R recalls. \\!TEXT sends !TEXT.
Short for /session commands: /push /pop /goto /sessions /stack /save /load /clear";

const ATTACH: &str = "
  A folder leaves out what git ignores, secrets and binary files. A PDF or an image goes as it is.
  Alone, it lists what waits. In a message, @PATH does the same as /attach PATH.";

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
        let rows = FIRST_PAGE.map(|(typed, does)| [format!("  {typed}"), does.into()]);
        return Ok(format!("{}\n\n{KEYS}", words::columns(rows)));
    };
    if topic == "all" {
        return Ok(all_commands(macros));
    }
    if let Some((name, lines)) = macros.iter().find(|(name, _)| name.eq_ignore_ascii_case(&topic)) {
        return Ok(format!("{} runs:\n  {}", macros::usage(name, lines), lines.join("\n  ")));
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
            "attach" => ATTACH,
            _ => "",
        };
        format!("{}\n  {}.{more}", spec.usage(), spec.help)
    };
    let found: Vec<_> = table::specs().filter(is_meant).map(explain).collect();
    ensure!(!found.is_empty(), words::unknown("command", &topic, table::first_words()));
    Ok(found.join("\n"))
}

fn all_commands(macros: &BTreeMap<String, Vec<String>>) -> String {
    let mut text = String::new();
    for (title, specs) in GROUPS {
        let rows = specs.iter().map(|spec| [format!("  /{}", spec.name), spec.help.into()]);
        text += &format!("{title}\n{}\n\n", words::columns(rows));
    }
    if !macros.is_empty() {
        text += &format!("Macros\n {}\n\n", macros.keys().map(|name| format!(" /{name}")).collect::<String>());
    }
    format!("{text}{KEYS}\n{MORE_KEYS}")
}

/// The commands whose names start with the line, each with what it does. Those of the first page of `/help` come first.
pub fn suggestions(line: &str, macros: &[String]) -> Vec<[String; 2]> {
    let Some(typed) = line.strip_prefix('/').map(str::to_lowercase) else { return Vec::new() };
    let mut all: Vec<(&str, &str)> = macros.iter().map(|name| (name.as_str(), "Your macro")).collect();
    let short = table::SHORT_FORMS.iter().filter_map(|(short, full)| Some((*short, table::find(full)?.help)));
    all.extend(short.chain(table::specs().map(|spec| (spec.name, spec.help))));
    all.retain(|(name, _)| name.to_lowercase().starts_with(&typed));
    let is_listed_as = |name: &str, listed: &str| listed.split(' ').next() == Some(&format!("/{name}"));
    let place_on_first_page = |name: &str| FIRST_PAGE.iter().position(|(listed, _)| is_listed_as(name, listed));
    all.sort_by_key(|(name, _)| (*name != typed, place_on_first_page(name).unwrap_or(usize::MAX)));
    let mut seen = BTreeSet::new();
    all.retain(|(name, _)| seen.insert(name.to_lowercase()));
    all.into_iter().map(|(name, does)| [format!("/{name}"), does.into()]).collect()
}

/// As its usage shows them. Empty for a macro.
pub fn arguments_of(name: &str) -> String {
    let usages = table::find(name).into_iter().flat_map(|spec| spec.arguments).map(|argument| argument.usage());
    usages.collect::<Vec<_>>().join(" ")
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
