//! The words for notices.

use super::status::position;
use super::{attachments, desks};
use crate::format::words::{compact, count};
use crate::protocol::{JournalFate, Notice};
use crate::session::{one_line, plan_text};

const LONGEST_QUOTED_LINE: usize = 60;

pub fn notice(notice: &Notice) -> String {
    use Notice::*;
    match notice {
        Problem(error) => format!("{}.", error.to_string().trim_end_matches('.')),
        Remark(text) => text.clone(),

        ModelChosenByKey { model, variable } => {
            format!("Using {model}, because {variable} is set. /model or -m chooses another.")
        }
        ModelOverridden(model) => format!("The model is now {model}."),
        NoModelChosen { ready } if ready.is_empty() => {
            "No API key is set. To use a hosted model, run `export ANTHROPIC_API_KEY=…` (or OPENAI_API_KEY, or \
             GEMINI_API_KEY) and start again. Without one, your first message offers a small model that runs here."
                .into()
        }
        NoModelChosen { ready } => format!("No model is chosen. /model lists those of {}.", ready.join(", ")),
        LocalServerChosen(model) => {
            format!("The model is now {model}. To start with it, add `model = \"{model}\"` in /config edit.")
        }
        Instructions(files) => format!("Instructions: {}", files.join(", ")),
        SkillsFound(skills) => format!("{} found; /skill lists them.", count(*skills, "skill")),
        NothingToContinue => "This project has no stored session yet, so this is a new one.".into(),
        DeskUnreadable(error) => format!("The list of open sessions cannot be read: {error}"),
        DeskNotStored(cause) => format!("This desk may not be brought back: {cause}"),
        LeftClosed(error) => format!("Left closed: {error}"),
        Resumed(place) => format!("Resumed {}.", position(place)),
        Unanswered => "The last prompt went unanswered; /retry sends it again.".into(),
        TornRecord { session, kept_in } => {
            format!("The last record of {session} was torn; it is set aside in {kept_in}.")
        }
        CallsUnfinished(calls) => {
            format!("{} did not finish: outcome unknown, and not run again.", count(*calls, "tool call"))
        }
        FilesRecovered { changed, left } => files_recovered(*changed, left),
        ReplyRecovered { session, frame } => {
            let place = super::status::frame(session, *frame);
            format!("digress stopped during a reply in {place}. What had arrived is kept, marked as cut off.")
        }
        JournalRestored { session, found } => journal_restored(session, found),

        QueueHeld { session, messages, commands: 0 } => {
            format!("{session} holds {}: /queue shows, /queue send sends.", count(*messages, "queued message"))
        }
        QueueHeld { session, messages, commands } => format!(
            "{session} holds {} and {}: /queue shows, /queue send runs them.",
            count(*commands, "queued command"),
            count(*messages, "message")
        ),
        Joined(messages) => format!("What was kept ({}) has joined the history.", count(*messages, "message")),
        LinesLeftInFrame(lines) => format!(
            "The macro has left the frame where you typed {}. /queue shows what waits there.",
            count(*lines, "line")
        ),
        LineStopped(line) => format!("Stopped {}.", one_line(line, LONGEST_QUOTED_LINE)),
        MacroStopped { name, step } => format!("Stopped at /{name}, step {step}."),
        Told { session, is_queued: true } => format!("Queued for {session}."),
        Told { session, .. } => format!("Sent to {session}."),
        WorkInterrupted(sessions) => {
            format!("Interrupted the work under way in {}. The partial replies are kept.", sessions.join(", "))
        }
        StillHere => "Still here. /quit tries again.".into(),

        AtDesk { place, allowed } => desks::arrival(place, allowed),
        Reconnecting(cause) => format!("Reconnecting, since {cause}."),
        Reconnected { is_continued: true } => "Reconnected, and nothing was missed.".into(),
        Reconnected { .. } => "Reconnected.".into(),
        FellBehind => "This client fell behind, so here is how things stand now.".into(),
        FromOtherClient => "From another client:".into(),
        QuestionWaits { desk, seconds } => format!(
            "`{}` can answer this. If no client is there for {}, it is denied.",
            desks::command(desk, None),
            desks::duration(*seconds)
        ),
        QuestionExpired { seconds } => {
            format!("Nobody came within {} to answer a question, so it was denied.", desks::duration(*seconds))
        }
        AnsweredElsewhere { is_allowed } => {
            format!("Another client has answered {}.", if *is_allowed { "yes" } else { "no" })
        }

        OverWindow { tokens, window } => format!(
            "The history (about {tokens} tokens) is over this model's context window of {window}; the next turn will \
             compact it."
        ),
        LocalModelHasNoTools => "The in-process model cannot call tools; /model chooses one that can.".into(),
        LocalModelIsSmall(model) => format!(
            "{model} is a small model that runs on this machine, and it is often wrong. For a better one, set \
             ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or type /model ollama:NAME."
        ),
        LargeModelRefused(error) => format!("{error}. Using the 135M model instead."),
        DoesNotReason(model) => {
            format!("{model} does not reason; the level applies once you choose a model that does.")
        }
        CannotSeeImages => "This model cannot see images; it will be told that one was left out.".into(),
        FilesLeftOut(files) => format!("Left out {}.", attachments::left_out(files)),
        MentionIsUnused(name) => {
            format!("@{name} is only text in this command. /attach adds a file to the next message.")
        }
        MentionIsText(name) => format!("There is no file {name}, so @{name} goes as text."),
        CopiedIsIncomplete(reason) => format!("That reply was {reason}, so the copy may not be whole."),
        AskingForJsonAgain(mismatch) => format!("The reply does not match the schema: {mismatch}. Asking once more."),
        AskingOtherwise { refusal, how } => format!("{}. Asking {how}.", refusal.trim_end_matches('.')),
        ServerLeftOut(error) => format!("{error}. Going on without it."),

        EndedInsideCall => "The reply ended inside a tool call, so no call was run.".into(),
        EmptyReply => "The model's reply was empty; /retry asks again.".into(),
        Trimmed { messages, tokens } => format!(
            "Trimmed {} (~{} tokens); the model can recall them.",
            count(*messages, "old tool message"),
            compact(*tokens)
        ),
        Compacting { model, is_full } => {
            format!("The context of {model} is {}; compacting.", if *is_full { "full" } else { "nearly full" })
        }
        Compacted { messages, ids, summary } => {
            let ids = ids.map_or(String::new(), |(first, last)| format!(" (m{first}-m{last})"));
            format!(
                "Compacted {}{ids} into this summary; the journal keeps them all:\n{summary}",
                count(*messages, "message")
            )
        }
        SummaryIsExcerpts => {
            "The model did not finish its summary, so excerpts of the conversation stand in for it.".into()
        }
        SummaryDropped => "A summary held that message, so it is off the branch too, and the model gets the messages \
                           themselves again. /compact writes a new summary."
            .into(),
        NoTitle(error) => format!("No title was written: {error}"),
        ForkLeavesPrompt { original } => {
            format!("The fork leaves out the last prompt, which {original} has yet to answer.")
        }
        IsInDigression(number) => format!(
            "That is in digression {number}. To go on there and leave this branch as it was: /undo, then /reopen {number}."
        ),
        AnswerFailed(error) => format!("Failed: {error}"),
        GoingOnFromAnswer(number) => format!("Going on from answer {number}; /pick N chooses another."),
        Plan(steps) => plan_text(steps),
        FilesStayChanged(paths) => super::digression::files_stay_changed(paths),
        WriteCannotBeUndone => "This replaces text that may be secret, so /undo keeps no copy of it.".into(),
        HooksChanged(folder) => format!(
            "The git hooks in {folder} have changed. git runs them outside the sandbox: look at them before you use git."
        ),
        NoSandbox(advice) => {
            format!("There is no sandbox, so each command asks, and then runs with all your rights. {advice}")
        }
        NewRepository(path) => format!("A command has made the git repository {path}."),
        SetAside(path) => format!(
            "A command wrote a hook or a setting that git would obey outside the sandbox. It is set aside as {path}."
        ),
        JobEnded { id, how } => format!("Job {id} has ended, {how}."),
        RulesSaved(rules) => format!("Saved {} under [permissions] in config.toml.", super::status::rules(rules)),
    }
}

fn files_recovered(changed: usize, left: &[String]) -> String {
    let finished =
        format!("digress stopped while it was changing files. It has now finished {}.", count(changed, "file"));
    if left.is_empty() {
        return finished;
    }
    format!("{finished} These were edited meanwhile, and stay as they are: {}.", left.join(", "))
}

fn journal_restored(name: &str, found: &JournalFate) -> String {
    match found {
        JournalFate::Missing => {
            format!("The journal of {name} was deleted or moved while it was open. It has been written again, whole.")
        }
        JournalFate::OlderCopy => format!(
            "The journal of {name} was replaced by a copy with nothing new in it. It has been written again, whole."
        ),
        JournalFate::Folder { kept_as } => format!(
            "A folder stood in the place of the journal of {name}. The journal has been written again, whole, and the \
             folder is now {kept_as}."
        ),
        JournalFate::OtherVersion { kept_as, id } => format!(
            "The journal of {name} was changed by another program. It has been written again, whole, and the other \
             version is kept as {kept_as}; `/resume {id}` opens it."
        ),
        JournalFate::OtherWriter { new_id } => format!(
            "The journal of {name} was replaced, and another digress now writes to it. This version goes on, whole, \
             as session {new_id}."
        ),
    }
}
