//! The words for the engine's failures: a cause, and often a hint.

use std::fmt::{self, Display};

use super::not_saved::{cannot_write, not_saved_at_exit, remedy};
use super::reports::prompt_usage;
use super::status::overspending;
use super::{attachments, desks};
use crate::format::words;
use crate::protocol::{During, Error, ErrorKind, Failed, Named, Problem, RefusedMessage};

/// Any failure, as a client gets it.
pub fn describe(error: &anyhow::Error) -> Error {
    if let Some(described) = error.downcast_ref::<Error>() {
        return described.clone();
    }
    let message = format!("{error:#}");
    if error.is::<Failed>() {
        return Error { kind: ErrorKind::TurnFailed, message, hint: None };
    }
    match error.downcast_ref::<Problem>() {
        Some(problem) => Error { kind: kind(problem), message, hint: hint(problem) },
        None => Error { kind: ErrorKind::Other, message, hint: None },
    }
}

fn kind(problem: &Problem) -> ErrorKind {
    use Problem::*;
    match problem {
        NoSuchFile(_)
        | Unknown { .. }
        | Closed(_)
        | QuestionClosed
        | NoQueueItem { .. }
        | NoSuchAnswer(_)
        | NoDigression { .. } => ErrorKind::NotFound,
        Busy(_) | BackDuringReply | HelperIsAtWork(_) | PullFromBusy(_) | HeldElsewhere { .. } | HeldByDesk { .. } => {
            ErrorKind::Busy
        }
        NobodyToConfirm { .. } | NoSaveIsOn | LargeMessageDeclined => ErrorKind::Denied,
        CommandNotSaved(_) | TextNotSaved { .. } | NotSavedAtExit(_) => ErrorKind::NotSaved,
        RequestFailed { .. } | NoModelAnswered => ErrorKind::Provider,
        Interrupted | QueuedNotSent | Leaving => ErrorKind::Interrupted,
        Panicked => ErrorKind::Internal,
        StepLimit(_) => ErrorKind::StepLimit,
        SpendingLimit(_) => ErrorKind::SpendingLimit,
        ReplyBreaksSchema(_) | AnswerUnusable(_) | FilesHaveChanged { .. } => ErrorKind::Other,
        _ => ErrorKind::Invalid,
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&cause(self))
    }
}

impl std::error::Error for Problem {}

fn cause(problem: &Problem) -> String {
    use Problem::*;
    let said = |complaint: &Option<String>| complaint.as_ref().map_or(String::new(), |text| format!(" ({text})"));
    match problem {
        Unknown { what, typed, choices } => words::unknown(name_of(*what), typed, choices),
        Busy(name) => format!("{name} is busy with a reply, so nothing changed"),
        Closed(name) => format!("{name} has been closed"),
        Leaving => "digress is quitting".into(),
        Interrupted => "interrupted".into(),
        Panicked => "digress met a fault of its own, and has stopped this work".into(),
        HeldElsewhere { id } => {
            format!("session {id} cannot be opened: it is open elsewhere, in another digress process")
        }
        HeldByDesk { id, desk, .. } => format!("session {id} cannot be opened: it is open elsewhere, on desk {desk}"),
        RulesDifferFromDesk { desk, rule } => format!("desk {desk} is running, and was started without --allow {rule}"),
        ChannelKeyUnfit(most) => format!("a channel's key must have from 1 to {most} bytes"),
        NoWorktree => "this session has no worktree".into(),
        AnswerNotOffered(id) => format!("question {id} does not offer that answer"),
        QuestionClosed => "that question is not open: it has been answered, or its turn has ended".into(),

        CommandNotSaved(failure) => format!("NOT SAVED, so nothing changed: {}", cannot_write(failure)),
        TextNotSaved { failure, .. } => format!(
            "NOT SAVED: {}. The conversation is still in memory, and nothing is sent until it can be written",
            cannot_write(failure)
        ),
        NotSavedAtExit(failures) => failures.iter().map(not_saved_at_exit).collect::<Vec<_>>().join("\n"),
        NoSaveIsOn => "--no-save is on, so nothing on disk is changed".into(),

        NameIsBlank => "a session's name needs visible characters, on one line".into(),
        NameIsTooLong(most) => format!("a session's name can have at most {most} characters"),
        NameIsTaken(name) => format!("a session called {name} is already open"),
        NobodyToConfirm { name, id } => {
            format!("deleting {name} ({id}) needs a confirmation, and there is nobody to ask")
        }

        EmptyMessage => "the message is empty".into(),
        QueuedNotSent => "the queued message was not sent".into(),
        NothingQueued => "nothing is queued for this frame".into(),
        NoQueueItem { number, length } => format!("there is no item {number}: the queue holds {length}"),
        FrameHasQueue => "this frame still has queued messages".into(),
        BackDuringReply => "back= cannot move exchanges during a reply, so nothing changed".into(),
        HelperIsAtWork(number) => format!("digression {number} is a helper that is still at work"),
        FocusWithoutSummary => "only a summary takes a focus, so nothing was popped".into(),
        NoDigression { count: 0, .. } => "this session has no digression yet".into(),
        NoDigression { number: None, .. } => "every digression is open already".into(),
        NoDigression { number: Some(number), count } => {
            format!("there is no digression {number}: this session has {count}")
        }
        DigressionIsOpen { number, depth } => format!("digression {number} is open already, at depth {depth}"),
        MacroLoops { name, deepest } => format!("the macro /{name} calls itself, or macros nest deeper than {deepest}"),

        RequestFailed { cause, .. } => cause.clone(),
        SpendingLimit(over) => format!("stopped at the spending limit: {}", overspending(over)),
        LargeMessageDeclined => "the message was not sent".into(),
        StepLimit(limit) => format!("stopped at the step limit of {limit} (steps under [limits] sets it)"),
        SetupOverWindow { model, overhead, window, complaint } => format!(
            "the system prompt, instructions and tools alone take about {overhead} tokens, and the context window of \
             {model} holds {window}{}",
            said(complaint)
        ),
        MessageOverWindow { model, overhead: 0, complaint } => {
            format!("the latest message does not fit the context window of {model}{}", said(complaint))
        }
        MessageOverWindow { model, overhead, complaint } => format!(
            "the latest message, with the system prompt and tools (about {overhead} tokens), does not fit the context \
             window of {model}{}",
            said(complaint)
        ),
        NothingToCompact => "there is nothing to compact: the latest exchange always stays as it is".into(),
        NothingToTitle => "there is nothing to write a title for yet".into(),
        AnswerUnusable(stop) => format!("the model's answer was {}", stop.incomplete_reason().unwrap_or("empty")),

        NoComparison => "there is no comparison to pick from".into(),
        NoSuchAnswer(count) => format!("the comparison has answers 1 to {count}"),
        AnswerFailed(number) => format!("answer {number} failed, so it cannot be picked"),
        ComparisonInOtherFrame => "the last comparison was made in another frame".into(),
        NoModelAnswered => "no model answered".into(),
        PullFromSelf(name) => format!("{name} is this session"),
        PullFromBusy(name) => format!("{name} is still busy with a reply"),
        NothingToPull(name) => format!("{name} has no answered exchange to pull"),

        NothingToCopy => "there is no reply to copy yet".into(),
        ConfigIsOnHost(_) => "the config in force is on the host, and your editor is here".into(),
        NoScreenForEditor | NoScreenForConfig(_) => "there is no terminal for an editor".into(),
        NothingToUndo => "there is nothing to undo".into(),
        NothingToRedo => "there is nothing to redo".into(),
        DigressionIsDeleted(number) => format!("digression {number} has been deleted or cleared"),
        NoQuestion => "no question waits for an answer in this session".into(),
        NoSuchJob(id) => format!("there is no job {id}; /jobs lists them"),
        FilesInOtherProject(root) => format!("it changed files in {root}"),
        FilesHaveChanged { paths, .. } => {
            format!(
                "{} {} changed since, so nothing changed",
                paths.join(", "),
                if paths.len() == 1 { "has" } else { "have" }
            )
        }

        NoSpan(span) => format!("{span} is no span: its first message must come before its last, on one branch"),
        WhichCodeBlock(blocks) if blocks.is_empty() => "the last reply has no code block".into(),
        WhichCodeBlock(blocks) => {
            let rows = (1..)
                .zip(blocks)
                .map(|(number, (language, start))| [format!("{number}"), language.clone(), start.clone()]);
            let count = words::count(blocks.len(), "code block");
            format!("the last reply has {count}; /copy code N chooses one:\n{}", words::columns(rows))
        }
        FileExists(path) => format!("{path} exists, and stays as it is"),
        NoPromptToEdit => "there is no prompt to edit yet".into(),
        ReplyBreaksSchema(mismatch) => format!("the second reply does not match the schema either: {mismatch}"),

        NotAttachable(path) => format!("{path} is neither text nor a PDF, nor a PNG, JPEG, GIF or WebP image"),
        NoSuchFile(path) => format!("cannot read {path}: there is no such file or folder"),
        NothingToAttach { name, left_out } if left_out.is_empty() => {
            format!("{name} holds or matches no file to attach")
        }
        NothingToAttach { name, left_out } => format!("{name} has only {}", attachments::left_out(left_out)),
        NoSuchMention(name) => format!("there is no file {name}, so nothing was sent"),
        AttachedOverWindow { name, tokens, model, window } => format!(
            "{name} is too much, so it was left out: the message would pass {}, and the context window of {model} \
             holds {}",
            attachments::size(*tokens),
            words::compact(*window)
        ),
        AttachedOverLimit { name, files, megabytes } => {
            format!(
                "{name} is too much, so it was not attached: the limit is {files} files and {megabytes} MiB at a time"
            )
        }
        PdfWithoutText { name, model } => format!("{name} holds no text, and {model} takes no documents"),
        NoAttachment { count: 0 } => "nothing is attached".into(),
        NoAttachment { count } => format!("the attachments have the numbers 1 to {count}"),
        SpaceIsSavedView(name) => format!("{name} is filled by its search or its command in config.toml"),
        ToolsetNotLoaded(name) => format!("the toolset {name} is not loaded"),
        MissingArgument { name, .. } => format!("{name}= is missing"),
    }
}

fn hint(problem: &Problem) -> Option<String> {
    use Problem::*;
    Some(match problem {
        Unknown { what: Named::Session, .. } => "/session new starts one".into(),
        Busy(_) => "/wait for it, stop it with Esc, or /push to go on beside it".into(),
        Panicked => "What was stored is kept, and other sessions go on".into(),
        HeldElsewhere { id } => format!("To go on in a fork of it, start digress and type `/resume {id} fork=yes`"),
        HeldByDesk { id, desk, project } => {
            let place = project.as_ref().map_or(String::new(), |project| format!(", in {project},"));
            let join = desks::command(desk, None);
            format!("`{join} --session {id}`{place} joins it, and `/resume {id} fork=yes` goes on in a fork")
        }
        RulesDifferFromDesk { .. } => "A desk keeps its rules until `digress desk stop` ends it".into(),
        CommandNotSaved(failure) => format!("{}, and try again", remedy(failure)),
        TextNotSaved { failure, is_unanswered } => {
            let next = if *is_unanswered { "/retry" } else { "it is saved with the next change, or when you quit" };
            format!("{}; then {next}. `/session save PATH stack=yes` keeps it elsewhere", remedy(failure))
        }
        NameIsTaken(_) => "/goto goes there".into(),
        NobodyToConfirm { .. } => "To go ahead, add force=yes".into(),
        QueuedNotSent => "/queue shows what is left".into(),
        BackDuringReply => "/wait for it, or stop it with Esc".into(),
        FocusWithoutSummary => "Write /pop summary TEXT".into(),
        NoDigression { count: 0, .. } => "/push starts one".into(),
        NoDigression { .. } => "/digressions lists them".into(),
        FrameHasQueue => "`/queue send` sends them and `/queue drop N` removes one".into(),
        RequestFailed { has_partial_reply: true, .. } => {
            "The partial reply is kept, marked as cut off; /retry asks again".into()
        }
        RequestFailed { refused: Some(refused), .. } => match refused {
            RefusedMessage::Named { number, quote } => {
                format!("The server refuses message {number}, “{quote}”. /delete {number} takes it out of the history")
            }
            RefusedMessage::SystemPrompt => "The server refuses the system prompt; /system changes it".into(),
            RefusedMessage::FirstUntried(number) => format!(
                "Your prompt is kept; /retry sends it again. If the server refuses message {number}, /delete {number} takes it out"
            ),
            RefusedMessage::Any => "Your prompt is kept; /retry sends it again. The server may refuse an earlier \
                                    message: /history lists them, and /delete N takes one out"
                .into(),
        },
        RequestFailed { .. } => "Your prompt is kept; /retry sends it again".into(),
        StepLimit(_) => "/retry goes on from here".into(),
        SpendingLimit(_) => {
            "Nothing is lost. /retry asks again in the REPL; for a script, first raise the limit under [limits]".into()
        }
        LargeMessageDeclined => {
            "Its text and attachments are kept; confirm_tokens under [limits] sets when to ask".into()
        }
        SetupOverWindow { .. } => "Shorten them, or choose a larger model".into(),
        MessageOverWindow { .. } => "Shorten it (/undo takes it back), or choose a larger model and /retry".into(),
        NothingToTitle => "/title TEXT sets one".into(),
        NoWorktree => "`/session new NAME worktree=yes` makes one that has".into(),
        NoComparison => "/compare makes one".into(),
        NoModelAnswered => "Your prompt is kept".into(),
        PullFromSelf(_) => "Name another".into(),
        PullFromBusy(name) => format!("`/wait {name}` first"),
        NoScreenForEditor => "Write /edit N TEXT".into(),
        NoScreenForConfig(path) | ConfigIsOnHost(path) => format!("Change {path}, then /config reload"),
        FileExists(_) => "Name a new file".into(),
        NoSuchMention(_) => "Correct it, or press Enter to send it as text".into(),
        AttachedOverWindow { .. } => "Send less, or choose a larger model first".into(),
        AttachedOverLimit { .. } => "Name less".into(),
        PdfWithoutText { .. } => "Choose a model that does first".into(),
        NoAttachment { count: 1.. } => "/attach lists them".into(),
        DigressionIsDeleted(_) => "/tree still has its messages, and can go to them".into(),
        FilesInOtherProject(_) => "To take that back, start digress there".into(),
        FilesHaveChanged { is_undo: true, .. } => "/undo files=no takes back the history alone".into(),
        FilesHaveChanged { .. } => "/redo files=no brings back the history alone".into(),
        MissingArgument { prompt, .. } => format!("Usage: {}", prompt_usage(prompt)),
        _ => return None,
    })
}

fn name_of(what: Named) -> &'static str {
    match what {
        Named::OpenSession => "open session",
        Named::Session => "session",
        Named::Tool => "tool",
        Named::ToolOfFrame => "tool in this frame",
        Named::ConnectedServer => "connected server",
        Named::Prompt => "prompt",
        Named::PromptArgument => "argument",
        Named::Skill => "skill",
        Named::SpaceWithProgram => "space with a command",
    }
}

impl Display for During {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            During::MacroStep { name, step } => write!(f, "/{name}, step {step}"),
            During::Reload => write!(f, "the earlier settings stay in force"),
            During::Summary => write!(f, "the summary failed, so nothing changed"),
            During::Undo(label) => write!(f, "cannot undo {label}"),
            During::Redo(label) => write!(f, "cannot redo {label}"),
            During::Close(name) => write!(f, "{name} stays open"),
            During::Attach(path) => write!(f, "{path} was not attached"),
        }
    }
}
