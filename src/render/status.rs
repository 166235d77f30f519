//! The words for how a session or a turn stands, and for questions.

use crate::format::words;
use crate::preferences::permission_mode::Access;
use crate::protocol::{
    Activity, Closing, ContextUse, FramePlace, Grant, Heading, HelperProgress, Overspending, Period, Position,
    Progress, Question, SaveFailure, Topic,
};

pub fn position(position: &Position) -> String {
    let Position { name, depth, exchanges, model, .. } = position;
    format!("{name}: depth {depth}, {}, model {model}", words::count(*exchanges, "exchange"))
}

const LONGEST_GIST: usize = 40;

pub fn activity(activity: Activity) -> &'static str {
    match activity {
        Activity::Idle => "idle",
        Activity::Streaming => "streaming",
        Activity::Waiting => "waiting for approval",
        Activity::Done => "done",
        Activity::Failed => "failed",
    }
}

/// For a frame that is not in view.
pub fn activity_out_of_view(state: Activity) -> &'static str {
    if state == Activity::Streaming { "working" } else { activity(state) }
}

pub fn frame(session: &str, place: FramePlace) -> String {
    let FramePlace { depth, is_aside, .. } = place;
    if is_aside { format!("the aside in {session}:{depth}") } else { format!("{session}:{depth}") }
}

pub fn context(context: Option<ContextUse>) -> String {
    context.map_or("unknown provider".into(), |context| words::context(context.gauge, context.window))
}

pub fn heading(heading: &Heading) -> String {
    match heading {
        Heading::Aside => "aside, kept out of the history".into(),
        Heading::Answer { number, model } => format!("{number}. {model}"),
    }
}

pub fn closing(closing: &Closing) -> String {
    let spent = &closing.spent;
    let mut fields: Vec<String> = Vec::new();
    fields.extend(closing.stop.incomplete_reason().map(Into::into));
    fields.push(closing.model.to_string());
    fields.extend(closing.think.map(|think| format!("think {}", think.name())));
    fields.push(format!("{:.1} s", closing.seconds));
    if spent.unreported < spent.requests {
        fields.push(words::tokens(spent));
    }
    if spent.cost.paid > 0 {
        fields.push(words::cost(spent));
    }
    fields.push(context(Some(closing.context)));
    if closing.is_compared && spent.cost.paid <= 0 {
        fields.push(format!("cost {}", words::cost(spent)));
    }
    fields.join(" · ")
}

/// Empty once it has passed.
pub fn progress(progress: Option<&Progress>) -> String {
    match progress {
        None => String::new(),
        Some(Progress::Summarising { percent }) => format!("summarising, {percent}%"),
        Some(Progress::Comparing { answered, total }) => format!("{answered} of {total} answered"),
        Some(Progress::Indexing { percent }) => format!("indexing for search, {percent}%"),
        Some(Progress::Importing { percent }) => format!("importing, {percent}%"),
        Some(Progress::Copying { percent }) => format!("copying the project, {percent}%"),
        Some(Progress::Provider(text)) => text.clone(),
        Some(Progress::Helpers(helpers)) => helpers.iter().map(helper).collect::<Vec<_>>().join("\n"),
        Some(Progress::Output(lines)) => lines.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n"),
    }
}

fn helper(helper: &HelperProgress) -> String {
    let calls = |latest| format!("{}, last {latest}", words::count(helper.calls, "call"));
    format!("{}: {}", helper.name, helper.latest.as_ref().map_or("starting".into(), calls))
}

pub fn question(session: &str, question: &Question) -> String {
    match question.attempt.clone().or(question.asker.map(|place| frame(session, place))) {
        Some(asker) => format!("From {asker}: {}", topic(&question.topic)),
        None => topic(&question.topic),
    }
}

pub fn choices(question: &Question) -> String {
    let Some(offers) = &question.offers else { return "Answer y or n.".into() };
    let mut choices = vec!["y (once)".to_owned(), "n (deny; add why, if you like)".to_owned()];
    choices.extend(offers.grant.as_ref().map(|offered| format!("s ({}, for this session)", grant(offered))));
    if !offers.prefixes.is_empty() {
        choices.push(format!("p ({}, for this session)", prefixes(&offers.prefixes)));
    }
    if !offers.rules.is_empty() {
        choices.push(format!("r (save the rule {})", rules(&offers.rules)));
    }
    let last = choices.pop().unwrap_or_default();
    format!("Answer {} or {last}.", choices.join(", "))
}

pub fn choices_after_command(question: &Question) -> String {
    choices(question).replacen("Answer", "Type /answer and", 1)
}

/// For one that typed text cannot answer.
pub fn question_out_of_view(session: &str, place: FramePlace, question: &Question) -> String {
    let (preview, language) = preview(&question.topic);
    let mut files =
        Vec::from_iter(preview.lines().filter_map(|line| line.strip_prefix("--- a/").or(line.strip_prefix("+++ b/"))));
    files.dedup();
    let gist =
        crate::session::one_line(&if language == "diff" { files.join(", ") } else { preview.into() }, LONGEST_GIST);
    format!(
        "{} asks: {} {gist}\n/answer shows it; /answer y or /answer n answers.",
        frame(session, place),
        topic(&question.topic)
    )
}

fn topic(topic: &Topic) -> String {
    match topic {
        Topic::Call { tool, can_be_undone: true, .. } => format!("Allow {tool}?"),
        Topic::Call { tool, .. } => {
            format!("Allow {tool}? It replaces text that may be secret, so /undo will keep no copy.")
        }
        Topic::Read { tool, .. } => format!("Allow {tool} to read this file?"),
        Topic::Redirect { from, .. } => format!("{from} redirects here. Allow fetch to follow?"),
        Topic::Command { access: Access::Read | Access::Write, .. } => "Allow shell?".into(),
        Topic::Command { access: Access::Network, .. } => "Allow shell, with the network?".into(),
        Topic::Command { access: Access::Outside, .. } => {
            "Allow shell outside the sandbox? The command, and any script or git hook that it runs, can do all that you can.".into()
        }
        Topic::StepLimit(steps) => format!("This turn has made {steps} requests. Let it go on?"),
Topic::SpendingLimit(over) => format!("Spending limit: {}. Let the turn go on?", overspending(over)),
Topic::LargeMessage { tokens, cost } => {
let cost = match cost {
None => ", at an unknown price".into(),
Some(0) => String::new(),
Some(cost) => format!(", which will cost about {}", words::dollars(*cost)),
};
format!("This message adds about {} tokens{cost}. Send it?", words::compact(*tokens))
}
        Topic::AttachSecret { typed, .. } => format!("{typed} may hold a secret. Send it to the model?"),
        Topic::Delete { name, id } => format!("Erase {name} ({id}) for good?"),
        Topic::QuitUnsaved(failures) => format!(
            "{}.\nYou can also keep it elsewhere, with `/session save PATH stack=yes`. Quit anyway?",
            failures.iter().map(not_saved).collect::<Vec<_>>().join(".\n")
        ),
        Topic::AskAgain { later: 0 } => "Ask the model now?".into(),
        Topic::AskAgain { later } => {
            format!("Ask again from there? The {} after it would stay in the tree.", words::count(*later, "message"))
        }
        Topic::UseLocalServer { model, others } => {
            let server = if model.starts_with("ollama:") { "Ollama" } else { "llama.cpp" };
            let others = if *others == 0 { String::new() } else { format!(" /model lists {others} more.") };
            format!("{server} is running. Use {model}?{others}")
        }
        Topic::JoinDesk { desk, interrupts } => {
            let cost = if *interrupts { " The work under way here would be interrupted." } else { "" };
            format!("That session is open on desk {desk}. Leave this desk, and join that one?{cost}")
        }
        Topic::DownloadModel => "Download SmolLM2 1.7B (1.1 GB) to chat on this machine?".into(),
    }
}

pub fn not_saved(failure: &SaveFailure) -> String {
    format!("{} is NOT SAVED: {failure}. {}", failure.session, failure.remedy)
}

pub fn overspending(over: &Overspending) -> String {
    let (what, setting) = match over.period {
        Period::Turn => ("this turn", "turn_dollars"),
        Period::Day => ("today", "day_dollars"),
    };
    let [spent, next, limit] = [over.spent, over.next, over.limit].map(words::dollars);
    let next = if over.next > 0 { format!(", going on adds about {next} or more,") } else { String::new() };
    format!("{what} has cost {spent}{next} and {setting} is {limit}")
}

/// The exact thing that is to be approved, and the language to highlight it as.
pub fn preview(topic: &Topic) -> (&str, &str) {
    match topic {
        Topic::Call { preview, language, .. } => (preview, language),
        Topic::Read { path, .. } | Topic::AttachSecret { path, .. } => (path, ""),
        Topic::Redirect { to, .. } => (to, ""),
        Topic::Command { line, .. } => (line, "sh"),
        _ => ("", ""),
    }
}

pub fn grant(grant: &Grant) -> String {
    match (grant.tool.as_str(), &grant.only) {
        ("edit", None) => "every edit in the project".into(),
        ("fetch", Some(host)) if !host.contains('/') => format!("every page of {host}"),
        (_, Some(_)) => "this very call".into(),
        (tool, None) => format!("every {tool} call"),
    }
}

pub fn prefixes(prefixes: &[String]) -> String {
    format!("every `{} …`", prefixes.join(" …` and `"))
}

/// A command's rule without arguments goes without saying beside the one with them.
pub fn rules(rules: &[String]) -> String {
    let is_implied = |rule: &str| rule.strip_suffix(')').is_some_and(|start| rules.contains(&format!("{start} *)")));
    rules.iter().map(String::as_str).filter(|rule| !is_implied(rule)).collect::<Vec<_>>().join(" and ")
}
