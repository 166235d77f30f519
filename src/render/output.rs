//! The words for what commands give.

use std::cmp::Ordering;

use super::digression::Mark;
use super::{attachments, context, digression, listing, outline, reports, status};
use crate::format::words;
use crate::protocol::{JobSummary, Output, StepTaken};
use crate::session::one_line;

const LONGEST_JOB_LINE: usize = 30;

pub enum Shown {
    /// It may be folded between words.
    Sentences(String),
    /// Its lines stay as they are.
    Lines(String),
    /// Where a digression opens or ends.
    Mark(Mark),
}

impl Shown {
    pub fn into_text(self) -> String {
        match self {
            Shown::Sentences(text) | Shown::Lines(text) => text,
            Shown::Mark(mark) => mark.into_plain_text(),
        }
    }

    /// `table`, or else the sentence that says why there is none.
    fn table_or(table: String, sentence: &str) -> Self {
        if table.is_empty() { Shown::Sentences(sentence.into()) } else { Shown::Lines(table) }
    }
}

pub fn output(output: &Output) -> Shown {
    use Output::*;
    Shown::Sentences(match output {
        Sentence(text) | AboutFile(text) => text.clone(),
        Lines(text) => return Shown::Lines(text.clone()),

        Settings { path, settings } => {
            let table = words::columns(settings.iter().map(|setting| [setting.name.clone(), setting.value.clone()]));
            let rest = "All else is as by default; `digress debug config` lists that too.";
            return Shown::Lines(format!("{table}\n{rest}\n/config edit opens {path}"));
        }
        Question { session, question } => {
            let preview = status::preview(&question.topic).0.trim_end();
            let asked = status::question(session, question);
            return Shown::Lines(format!("{asked}\n{preview}\n{}", status::choices_after_command(question)));
        }
        Jobs(jobs) => {
            let row = |job: &JobSummary| {
                [job.id.to_string(), job.access.name().into(), one_line(&job.line, LONGEST_JOB_LINE), job.state.clone()]
            };
            return Shown::table_or(words::columns(jobs.iter().map(row)), "This session has no background command.");
        }

        Agents(agents) => return Shown::Lines(reports::agents(agents)),
        SystemPrompts(prompts) => {
            return Shown::table_or(reports::described(prompts), "config.toml has no [system_prompts].");
        }
        FoldReasoning(Some(true)) => "Reasoning is folded to one line; /show has it whole.".into(),
        FoldReasoning(Some(false)) => "Reasoning is shown.".into(),
        FoldReasoning(None) => "Only a terminal folds reasoning.".into(),
        Mentioned(all) => format!("Attached {} ({}).", attachments::names(all), attachments::total(all)),
        Waiting(all) => {
            return Shown::table_or(
                attachments::list(all),
                "Nothing is attached. /attach PATH, or @PATH in a message, adds some.",
            );
        }
        CommandFailed(how) => format!("[{how}]"),
        Usage { by_model, total, context } => return Shown::Lines(reports::usage(by_model, total, *context)),
        Context(report) => return Shown::Lines(context::report(report)),

        OpenSessions(sessions) => return Shown::Lines(reports::open_sessions(sessions)),
        OtherDesks(desks) => return Shown::Lines(super::desks::others(desks)),
        Details(details) => return Shown::Lines(listing::details(details)),

        Pushed { opening, is_during_turn, position } => {
            return Shown::Mark(digression::pushed(*opening, *is_during_turn, position));
        }
        Popped { brought, is_waiting, has_replaced, left, files, position } => {
            return Shown::Mark(digression::popped(*brought, *is_waiting, *has_replaced, *left, files, position));
        }
        Digressions(all) => {
            return Shown::table_or(digression::list(all), "This session has no digression yet; /push starts one.");
        }
        Stack(frames) => return Shown::Lines(reports::stack(frames)),

        History(messages) => return Shown::table_or(outline::history(messages), NOTHING_SAID),
        Messages { messages, .. } => return Shown::table_or(outline::whole(messages), NOTHING_SAID),
        Tree(rows) => return Shown::table_or(outline::tree(rows), NOTHING_SAID),
        Undone(step) => return step_taken("Undid", step),
        Redone(step) => return step_taken("Redid", step),

        Queue(items) => return Shown::table_or(reports::queue(items), "The queue is empty."),

        Stored(sessions) => return Shown::Lines(listing::sessions(sessions, false)),
        FoundElsewhere(sessions) => {
            return Shown::Lines(format!("In other projects:\n{}", listing::sessions(sessions, true)));
        }
        Spaces { sizes, own, configured } => {
            let table = reports::spaces(sizes, own.as_ref(), configured);
            return Shown::table_or(table, "There are no spaces yet; /space NAME puts this session in one.");
        }

        Toolsets(toolsets) => return Shown::Lines(reports::toolsets(toolsets)),
        ToolList(specs) => {
            let table = reports::described(specs.iter().map(|spec| (&spec.name, &spec.description)));
            return Shown::table_or(table, "This frame has no tools; /toolset load and /mcp connect add some.");
        }
        Servers(servers) => {
            let sentence = "config.toml names no MCP server; add one under [mcp.NAME].";
            return Shown::table_or(reports::servers(servers), sentence);
        }
        Prompts(prompts) => {
            let sentence = "This frame has no prompts; they come from [prompts] in config.toml and from MCP servers.";
            return Shown::table_or(reports::prompts(prompts), sentence);
        }
        Skills(skills) => {
            let table = reports::described(skills.iter().map(|(name, description)| (name, description)));
            return Shown::table_or(table, "No skills were found; one is a file such as .agents/skills/NAME/SKILL.md.");
        }
        Permissions(permissions) => return Shown::Lines(reports::permissions(permissions)),
        Diff(diff) => return Shown::Lines(diff.trim_end_matches('\n').into()),
    })
}

const NOTHING_SAID: &str = "Nothing has been said yet.";

fn step_taken(verb: &str, step: &StepTaken) -> Shown {
    let text = format!("{verb} {}.{} {}.", step.label, step.files, status::position(&step.position));
    match step.position.depth.cmp(&step.depth_before) {
        Ordering::Equal => Shown::Sentences(text),
        other => Shown::Mark(digression::crossed(other == Ordering::Greater, text)),
    }
}
