//! The words for what commands give.

use std::cmp::Ordering;

use super::digression::Mark;
use super::{attachments, context, digression, listing, outline, reports, status};
use crate::format::words::{self, count};
use crate::protocol::{Arrival, JobSummary, Output, StepTaken};
use crate::session::Totals;
use crate::session::one_line;

/// How much of a prompt or a queued message a sentence quotes.
const LONGEST_QUOTE: usize = 60;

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
    let think = |level: &Option<crate::session::Think>| level.map_or("default", |level| level.name());
    Shown::Sentences(match output {
        Help(text) => return Shown::Lines(text.clone()),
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
                [
                    job.id.to_string(),
                    job.access.name().into(),
                    one_line(&job.line, LONGEST_QUOTE / 2),
                    job.state.clone(),
                ]
            };
            return Shown::table_or(words::columns(jobs.iter().map(row)), "This session has no background command.");
        }
        Job { job, output } => return Shown::Lines(format!("{output}Job {} {}.", job.id, job.state)),
        Reloaded(path) => format!("Reloaded {path}. Open sessions keep their models, system prompts and tools."),

        Model(model) => model.to_string(),
        ModelSet(model) => format!("The model is now {model}."),
        Agents(agents) => {
            return Shown::Lines(reports::agents(agents));
        }
        AgentSet(settings) => {
            let agent = settings.agent.as_deref().unwrap_or("none");
            format!("Agent: {agent}. Model: {}. Tools: {}.", settings.model, settings.tools)
        }
        SystemPrompt(Some(text)) => return Shown::Lines(text.to_string()),
        SystemPrompt(None) => "This frame has no system prompt.".into(),
        SystemPromptSet(Some(text)) => format!("System prompt: {}", one_line(text, LONGEST_QUOTE)),
        SystemPromptSet(None) => "This frame now has no system prompt.".into(),
        SystemPrompts(prompts) => {
            return Shown::table_or(reports::described(prompts), "config.toml has no [system_prompts].");
        }
        Think(level) => think(level).into(),
        ThinkSet(level) => format!("Thinking: {}.", think(level)),
        AppliesFromNextTurn => "That applies from the next turn; the reply under way goes on as it began.".into(),
        FoldReasoning(Some(true)) => "Reasoning is folded to one line; /show has it whole.".into(),
        FoldReasoning(Some(false)) => "Reasoning is shown.".into(),
        FoldReasoning(None) => "Only a terminal folds reasoning.".into(),
        Attached(all) => {
            format!("Attached {} to your next message ({}).", attachments::names(all), attachments::total(all))
        }
        AttachedAlready => "That is attached already.".into(),
        Mentioned(all) => format!("Attached {} ({}).", attachments::names(all), attachments::total(all)),
        Waiting(all) => {
            return Shown::table_or(
                attachments::list(all),
                "Nothing is attached. /attach PATH, or @PATH in a message, adds some.",
            );
        }
        Detached(all) => format!("Dropped {}.", attachments::names(all)),
        CommandFailed(how) => format!("[{how}]"),
        Usage { by_model, total, context } => return Shown::Lines(reports::usage(by_model, total, *context)),
        Context(report) => return Shown::Lines(context::report(report)),
        LatestUsage { usage, context } => {
            let tokens = usage
                .map_or("no tokens reported".into(), |usage| words::tokens(&Totals { usage, ..Totals::default() }));
            format!("Latest reply: {tokens}; {}", status::context(*context))
        }

        OpenSessions(sessions) => return Shown::Lines(reports::open_sessions(sessions)),
        OtherDesks(desks) => return Shown::Lines(super::desks::others(desks)),
        SessionId(id) => id.clone(),
        Details(details) => return Shown::Lines(listing::details(details)),
        WorktreeMade { folder, branch } => format!("Its worktree is {folder}, on the branch {branch}."),
        Arrived { how, position } => format!("{} {}.", arrival(*how), status::position(position)),
        Left { name, is_deleted, worktree, now_in, is_now_in_empty } => {
            let verb = if *is_deleted { "Deleted" } else { "Closed" };
            let worktree = worktree.as_ref().map_or(String::new(), |path| format!(" Its worktree stays in {path}."));
            let which = if *is_now_in_empty { "the empty session " } else { "" };
            format!("{verb} {name}.{worktree} Now in {which}{now_in}.")
        }
        Deleted { name, id } => format!("Deleted {name} ({id})."),
        NothingDeleted => "Nothing was deleted.".into(),

        Pushed { opening, is_during_turn, position } => {
            return Shown::Mark(digression::pushed(*opening, *is_during_turn, position));
        }
        Popped { brought, is_waiting, has_replaced, left, changed_files, position } => {
            return Shown::Mark(digression::popped(
                *brought,
                *is_waiting,
                *has_replaced,
                *left,
                changed_files,
                position,
            ));
        }
        Digressions(all) => {
            return Shown::table_or(digression::list(all), "This session has no digression yet; /push starts one.");
        }
        Reset => "This frame starts afresh; /undo brings it back.".into(),
        Stack(frames) => return Shown::Lines(reports::stack(frames)),
        Saved { messages, frames, digressions, path } => {
            format!("Saved {} to {path}.", contents(*messages, *frames, *digressions))
        }
        Loaded { messages, frames, digressions, format, settings } => format!(
            "Loaded {} ({format}). Model: {}. System prompt: {}. Tools: {}.",
            contents(*messages, *frames, *digressions),
            settings.model,
            settings
                .system
                .as_ref()
                .map_or("none".into(), |system| one_line(system.trim_end_matches('.'), LONGEST_QUOTE)),
            settings.tools
        ),
        OnOtherBranches(count) => format!("/tree has {} on other branches.", words::count(*count, "more message")),
        Imported { added: 0, known: known @ 1.., .. } => {
            format!("Nothing is new: the library has {} of this file already.", words::count(*known, "conversation"))
        }
        Imported { added, known, format } => {
            let known = if *known == 0 { String::new() } else { format!(", which had {known} more already") };
            format!(
                "Added {} ({format}) to the library{known}. /resume lists them.",
                words::count(*added, "conversation")
            )
        }
        LeftOut(kinds) => format!("Left out: {}.", words::counts(kinds)),
        OneOfConversations { number, total } => {
            format!("This is conversation {number} of {total}; conversation=N loads another.")
        }
        UnusableModel(model) => format!("The file's model, {model}, is not usable here."),
        UnknownToolset(name) => format!("The file names the toolset {name}, which is unknown here."),
        UnknownServer(name) => format!("The file names the MCP server {name}, which is unknown here."),
        UnknownAgent(name) => {
            format!("The file names the agent {name}, which is unknown here, so its rules do not apply.")
        }

        History(messages) => return Shown::table_or(outline::history(messages), NOTHING_SAID),
        Messages { messages, .. } => return Shown::table_or(outline::whole(messages), NOTHING_SAID),
        Written { path, lines } => format!("Wrote {} to {path}.", count(*lines, "line")),
        Tree(rows) => return Shown::table_or(outline::tree(rows), NOTHING_SAID),
        MovedTo { id, message } => {
            format!("Now at m{id}: {}\nYour next message branches from here.", outline::gist(message))
        }
        MessagesDeleted { count: deleted, session } => format!(
            "Took {} off this branch. The text stays on disk, in the journal: to erase it for good, /fork, then \
             /session delete {session}.",
            count(*deleted, "message")
        ),
        Edited => "Edited; the earlier text stays in the tree.".into(),
        Exported(path) => format!("Exported to {path}."),
        Undone(step) => return step_taken("Undid", step),
        Redone(step) => return step_taken("Redid", step),

        Queue(items) => return Shown::table_or(reports::queue(items), "The queue is empty."),
        Dropped(text) => format!("Dropped: {}", one_line(text, LONGEST_QUOTE)),
        Pulled(name) => format!("Pulled the last exchange of {name}."),
        Picked { number, has_left_branch: false } => format!("Going on from answer {number}."),
        Picked { number, .. } => format!(
            "Going on from answer {number}. What was said since the comparison is left on its own branch; /undo \
             returns there."
        ),

        Stored(sessions) | FoundHere(sessions) => return Shown::Lines(listing::sessions(sessions, false)),
        FoundElsewhere(sessions) => {
            return Shown::Lines(format!("In other projects:\n{}", listing::sessions(sessions, true)));
        }
        Renamed(name) => format!("This session is now called {name}."),
        Titled(title) => format!("Title: {title}"),
        Favorite(true) => "Marked as a favorite.".into(),
        Favorite(false) => "No longer a favorite.".into(),
        SpaceSet(Some(space)) => format!("This session is now in the space {space}."),
        SpaceSet(None) => "This session is in no space.".into(),
        Spaces { sizes, own, configured } => {
            let table = reports::spaces(sizes, own.as_ref(), configured);
            return Shown::table_or(table, "There are no spaces yet; /space NAME puts this session in one.");
        }

        Toolsets(toolsets) => return Shown::Lines(reports::toolsets(toolsets)),
        ToolsSet(tools) => format!("Tools: {tools}."),
        ToolList(specs) => {
            let table = reports::described(specs.iter().map(|spec| (&spec.name, &spec.description)));
            return Shown::table_or(table, "This frame has no tools; /toolset load and /mcp connect add some.");
        }
        ToolInfo(spec) => return Shown::Lines(format!("{}\n{}\n{:#}", spec.name, spec.description, spec.parameters)),
        Servers(servers) => {
            let sentence = "config.toml names no MCP server; add one under [mcp.NAME].";
            return Shown::table_or(reports::servers(servers), sentence);
        }
        Connected { name, offer } => format!("Connected {name}: {}.", reports::offer(*offer)),
        Disconnected(name) => format!("Disconnected {name}."),
        Prompts(prompts) => {
            let sentence = "This frame has no prompts; they come from [prompts] in config.toml and from MCP servers.";
            return Shown::table_or(reports::prompts(prompts), sentence);
        }
        PromptInfo(prompt) => format!("{}\n{}", reports::prompt_usage(prompt), prompt.description),
        Skills(skills) => {
            let table = reports::described(skills.iter().map(|(name, description)| (name, description)));
            return Shown::table_or(table, "No skills were found; one is a file such as .agents/skills/NAME/SKILL.md.");
        }
        Permissions(permissions) => return Shown::Lines(reports::permissions(permissions)),
        Mode(mode) => format!("The mode is {}.", reports::mode(*mode)),
        WorktreeDiff(diff) if diff.is_empty() => "The worktree holds no new work.".into(),
        WorktreeDiff(diff) => return Shown::Lines(diff.trim_end_matches('\n').into()),
        WorktreeApplied(paths) if paths.is_empty() => "The project has all of the worktree's work already.".into(),
        WorktreeApplied(paths) => format!("Applied to the project, and not committed: {}.", paths.join(", ")),
        Revoked(grants) => format!("Withdrew {}.", count(*grants, "approval")),
    })
}

const NOTHING_SAID: &str = "Nothing has been said yet.";

fn arrival(how: Arrival) -> &'static str {
    match how {
        Arrival::New => "New session",
        Arrival::Existing => "Now in",
        Arrival::Fork => "Forked into",
    }
}

fn contents(messages: usize, frames: usize, digressions: usize) -> String {
    let besides = if digressions == 0 { String::new() } else { format!(" and {}", count(digressions, "digression")) };
    format!("{} in {}{besides}", count(messages, "message"), count(frames, "frame"))
}

fn step_taken(verb: &str, step: &StepTaken) -> Shown {
    let files = match &step.restored_files[..] {
        [] if step.has_left_files => " The files stay as they are.".into(),
        [] => String::new(),
        paths => format!(" Restored {}.", paths.join(", ")),
    };
    let text = format!("{verb} {}.{files} {}.", step.label, status::position(&step.position));
    match step.position.depth.cmp(&step.depth_before) {
        Ordering::Equal => Shown::Sentences(text),
        other => Shown::Mark(digression::crossed(other == Ordering::Greater, text)),
    }
}
