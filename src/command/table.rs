//! Every command: its name, arguments, help and meaning.

use super::arguments::{Argument, Form, ValueKind, Values, argument};
use super::input::{
    Attach, Chat, Command, ConfigCommand, Copied, CopyOptions, Desk, ExportOptions, History, LibraryCommand, Parallel,
    Queue, Stack, ToolsCommand,
};
use super::spec::{CommandSpec, flag, key, name, spec, word};
use crate::session::Retain;

pub const SHORT_FORMS: [(&str, &str); 9] = [
    ("push", "session push"),
    ("pop", "session pop"),
    ("goto", "session goto"),
    ("sessions", "session ls"),
    ("stack", "session stack"),
    ("save", "session save"),
    ("load", "session load"),
    ("clear", "session reset"),
    ("exit", "quit"),
];

const TEXT: Argument = argument("TEXT", Form::Text, ValueKind::Word);
const PATH: Argument = word("PATH", ValueKind::Path);
const MESSAGE: Argument = word("N", ValueKind::Word);
const NUMBER: Argument = word("N", ValueKind::Number).required();
const MODEL: Argument = key("model", ValueKind::Model);
const AGENT: Argument = key("agent", ValueKind::Agent);
const TO: Argument = key("to", ValueKind::Path);
const SYSTEM: Argument = key("system_prompt_name", ValueKind::SystemPrompt);
const RETAIN: Argument =
    key("retain", ValueKind::Choice(&["none", "last_full", "last_outline", "session", "session_outline", "summary"]));
/// It has the key's name, so that only one of the two can be given.
const SHORT_RETAIN: Argument = word(RETAIN.name, ValueKind::Choice(&["last", "all", "summary"]));
const LEVEL: Argument =
    word("LEVEL", ValueKind::Choice(&["default", "off", "minimal", "low", "medium", "high", "xhigh", "max"]));
const FORMAT: Argument = key("format", ValueKind::Choice(&["html", "md", "json", "messages"]));

pub const GROUPS: [(&str, &[CommandSpec]); 7] = [
    ("Basics", BASICS),
    ("Sessions", SESSIONS),
    ("The stack", STACK),
    ("History", HISTORY),
    ("Library", LIBRARY),
    ("Juggling", SEVERAL_AT_ONCE),
    ("Tools", TOOLS),
];

const BASICS: &[CommandSpec] = &[
    spec(
        "help",
        &[argument("COMMAND", Form::Words, ValueKind::Command)],
        "Lists the main commands, or `all`, or explains one",
        |given| Command::Help(given.has("COMMAND").then(|| given.list("COMMAND").join(" "))),
    ),
    spec("quit", &[], "Leaves digress; everything is saved already", |_| Command::Quit),
    spec("model", &[word("MODEL", ValueKind::Model)], "Changes this frame's model; alone, opens a picker", |given| {
        Command::Chat(Chat::Model(given.maybe("MODEL")))
    }),
    spec("agent", &[word("NAME", ValueKind::Agent)], "Lists the agents, or takes one on; `none` leaves it", |given| {
        Command::Chat(Chat::Agent(given.maybe("NAME")))
    }),
    spec("system", &[TEXT], "Shows or sets this frame's system prompt", |given| {
        Command::Chat(Chat::System(given.maybe("TEXT")))
    }),
    spec("system_prompt ls", &[], "Lists the system prompts in the config", |_| Command::Chat(Chat::SystemPrompts)),
    spec("system_prompt use", &[name(ValueKind::SystemPrompt)], "Gives this frame one of them", |given| {
        Command::Chat(Chat::UseSystemPrompt(given.maybe("NAME")))
    }),
    spec("system_prompt clear", &[], "Removes this frame's system prompt", |_| {
        Command::Chat(Chat::UseSystemPrompt(None))
    }),
    spec("think", &[LEVEL], "Shows or sets how hard the model reasons", |given| {
        Command::Chat(if given.has("LEVEL") { Chat::Think(given.choice("LEVEL")) } else { Chat::ShowThink })
    }),
    spec(
        "reasoning",
        &[word("HOW", ValueKind::Choice(&["show", "fold"]))],
        "Folds a model's reasoning to one line, or shows it",
        |given| Command::Chat(Chat::FoldReasoning(given.maybe("HOW").map(|how| how == "fold"))),
    ),
    spec(
        "attach",
        &[argument("PATH", Form::Words, ValueKind::Path), key("drop", ValueKind::NumberOrAll).alone()],
        "Adds files, folders, globs or URLs to the next message",
        |given| {
            Command::Attach(if given.has("drop") {
                Attach::Drop(given.number("drop"))
            } else if given.has("PATH") {
                Attach::Add(given.list("PATH"))
            } else {
                Attach::List
            })
        },
    ),
    spec("retry", &[word("MODEL", ValueKind::Model)], "Asks again, this once on MODEL if you name one", |given| {
        Command::Chat(Chat::Retry(given.maybe("MODEL")))
    }),
    spec("show", &[word("N|N-M|all", ValueKind::Word)], "Shows the last exchange again, or those messages", |given| {
        Command::History(History::Show(given.maybe("N|N-M|all")))
    }),
    spec("copy", &[MESSAGE, TO], "Copies the last reply, or message N", |given| {
        Command::History(History::Copy(CopyOptions { what: Copied::Message(given.maybe("N")), to: given.maybe("to") }))
    }),
    spec("copy code", &[word("N", ValueKind::Number), TO], "Copies the last reply's only or Nth code block", |given| {
        Command::History(History::Copy(CopyOptions { what: Copied::Code(given.number("N")), to: given.maybe("to") }))
    }),
    spec("compact", &[TEXT], "Summarises all but the last exchange; TEXT is a focus", |given| {
        Command::Chat(Chat::Compact(given.maybe("TEXT")))
    }),
    spec("usage", &[], "Shows this session's tokens and cost, per model", |_| Command::Chat(Chat::Usage)),
    spec("context", &[], "Shows what fills the window, and what has been saved", |_| Command::Chat(Chat::Context)),
    spec(
        "config",
        &[word("ACTION", ValueKind::Choice(&["edit", "reload"]))],
        "Shows the settings, opens them, or reads them again",
        |given| Command::Config(given.choice("ACTION").unwrap_or(ConfigCommand::Show)),
    ),
];

fn new_session(given: Values) -> Command {
    Command::Desk(Desk::New {
        name: given.maybe("NAME"),
        model: given.maybe("model"),
        agent: given.maybe("agent"),
        worktree: given.yes("worktree"),
    })
}

const SESSIONS: &[CommandSpec] = &[
    spec("session ls", &[], "Lists the open sessions", |_| Command::Desk(Desk::List)),
    spec(
        "session new",
        &[name(ValueKind::Word), MODEL, AGENT, flag("worktree")],
        "Opens an empty session and goes there",
        new_session,
    ),
    spec(
        "new",
        &[word("NAME", ValueKind::Word), MODEL, AGENT, flag("worktree")],
        "The same, and finds a name if you give none",
        new_session,
    ),
    spec("session goto", &[name(ValueKind::Session)], "Goes to an open session, or opens a stored one", |given| {
        Command::Desk(Desk::Goto(given.get("NAME")))
    }),
    spec("session id", &[], "Prints this session's id", |_| Command::Desk(Desk::Id)),
    spec("session info", &[], "Shows its id, dates, folder, counts, tokens and cost", |_| Command::Desk(Desk::Info)),
    spec("session usage", &[], "Shows the latest reply's tokens, and how full the context is", |_| {
        Command::Chat(Chat::LatestUsage)
    }),
    spec(
        "session save",
        &[PATH.required(), flag("stack"), flag("digressions"), flag("force")],
        "Writes this frame, or the whole stack, as JSONL",
        |given| {
            Command::Stack(Stack::Save {
                path: given.get("PATH"),
                stack: given.yes("stack"),
                digressions: given.unless_no("digressions"),
                force: given.yes("force"),
            })
        },
    ),
    spec(
        "session load",
        &[
            PATH.required(),
            key("tail", ValueKind::Number),
            key("conversation", ValueKind::Conversation),
            flag("salvage"),
        ],
        "Puts a save or another tool's transcript in this frame",
        |given| {
            Command::Stack(Stack::Load {
                path: given.get("PATH"),
                tail: given.number("tail").unwrap_or(1),
                conversation: given.maybe("conversation"),
                salvage: given.yes("salvage"),
            })
        },
    ),
    spec("session reset", &[SYSTEM], "Starts this frame afresh from the config; the model stays", |given| {
        Command::Stack(Stack::Reset { system_prompt: given.maybe(SYSTEM.name) })
    }),
    spec(
        "session close",
        &[word("NAME", ValueKind::Session)],
        "Takes a session off the desk; it stays stored",
        |given| Command::Desk(Desk::Close(given.maybe("NAME"))),
    ),
    spec(
        "session delete",
        &[word("NAME", ValueKind::Session), flag("force")],
        "Erases a session for good; force=yes does not ask",
        |given| Command::Desk(Desk::Delete { name: given.maybe("NAME"), force: given.yes("force") }),
    ),
];

const STACK: &[CommandSpec] = &[
    spec(
        "session push",
        &[
            flag("keep_tools"),
            flag("keep_prompts"),
            flag("keep_history"),
            SYSTEM,
            MODEL,
            AGENT,
            key("back", ValueKind::Number),
            flag("worktree"),
            TEXT,
        ],
        "Starts a side question in a child frame, also during a reply",
        |given| {
            Command::Stack(Stack::Push {
                keep_tools: given.unless_no("keep_tools"),
                keep_prompts: given.unless_no("keep_prompts"),
                keep_history: given.unless_no("keep_history"),
                system_prompt: given.maybe(SYSTEM.name),
                model: given.maybe("model"),
                agent: given.maybe("agent"),
                back: given.number("back"),
                worktree: given.yes("worktree"),
                text: given.maybe("TEXT"),
            })
        },
    ),
    spec(
        "session pop",
        &[SHORT_RETAIN, RETAIN, flag("replace"), flag("files"), flag("force"), TEXT],
        "Returns to the parent, with what you choose to keep",
        |given| {
            let retain = match given.get("retain").as_str() {
                "last" => Retain::LastOutline,
                "all" => Retain::Session,
                _ => given.choice("retain").unwrap_or_default(),
            };
            Command::Stack(Stack::Pop {
                retain,
                replace: given.yes("replace"),
                focus: given.maybe("TEXT"),
                files: given.unless_no("files"),
                force: given.yes("force"),
            })
        },
    ),
    spec("aside", &[MODEL, TEXT.required()], "Asks one side question, and leaves the history as it was", |given| {
        Command::Stack(Stack::Aside { model: given.maybe("model"), text: given.get("TEXT") })
    }),
    spec("digressions", &[], "Lists this session's side threads", |_| Command::Stack(Stack::Digressions)),
    spec(
        "reopen",
        &[word("N", ValueKind::Number), flag("files")],
        "Takes up digression N again, or the latest",
        |given| Command::Stack(Stack::Reopen { number: given.number("N"), files: given.unless_no("files") }),
    ),
    spec(
        "session pop_and_transform",
        &[key("prefix", ValueKind::Word).required(), key("response", ValueKind::Word).required(), flag("replace")],
        "Pops, and makes the last reply your own message",
        |given| {
            Command::Stack(Stack::Transform {
                prefix: given.get("prefix"),
                response: given.get("response"),
                replace: given.yes("replace"),
            })
        },
    ),
    spec("session stack", &[], "Draws the stack", |_| Command::Stack(Stack::Show)),
];

const HISTORY: &[CommandSpec] = &[
    spec("history", &[], "Numbers the messages of this branch", |_| Command::History(History::List)),
    spec("tree", &[MESSAGE], "Draws every branch, or moves to message N", |given| {
        Command::History(History::Tree(given.maybe("N")))
    }),
    spec(
        "fork",
        &[word("NAME", ValueKind::Word), key("at", ValueKind::Word), flag("digressions"), flag("worktree")],
        "Copies this branch into a new session and goes there",
        |given| {
            Command::History(History::Fork {
                name: given.maybe("NAME"),
                at: given.maybe("at"),
                worktree: given.yes("worktree"),
                digressions: given.unless_no("digressions"),
            })
        },
    ),
    spec("edit", &[MESSAGE, TEXT], "Rewrites the last prompt and sends it, or rewrites message N", |given| {
        Command::History(match given.maybe("N") {
            Some(message) => History::Edit { message, text: given.maybe("TEXT") },
            None => History::EditLastPrompt,
        })
    }),
    spec("delete", &[MESSAGE.required()], "Takes a message off this branch", |given| {
        Command::History(History::Delete(given.get("N")))
    }),
    spec(
        "undo",
        &[key("files", ValueKind::YesNoOr("only")), flag("force")],
        "Takes back the last command or turn, and its changes to files",
        |given| {
            let force = given.yes("force");
            Command::History(match given.get("files").as_str() {
                "only" => History::UndoFiles { force },
                _ => History::Undo { files: given.unless_no("files"), force },
            })
        },
    ),
    spec("redo", &[flag("files"), flag("force")], "Does it again", |given| {
        Command::History(History::Redo { files: given.unless_no("files"), force: given.yes("force") })
    }),
    spec(
        "diff",
        &[word("WHICH", ValueKind::Choice(&["last"]))],
        "Shows what this frame, or its last turn, did to files",
        |given| Command::History(History::Diff { is_last_turn: given.has("WHICH") }),
    ),
    spec(
        "export",
        &[PATH, FORMAT, flag("digressions"), flag("force")],
        "Writes this branch as a page, Markdown or JSON",
        |given| {
            Command::History(History::Export(ExportOptions {
                path: given.maybe("PATH"),
                format: given.choice("format"),
                digressions: given.yes("digressions"),
                force: given.yes("force"),
            }))
        },
    ),
];

const LIBRARY: &[CommandSpec] = &[
    spec(
        "resume",
        &[word("ID_OR_NAME", ValueKind::Session), flag("fork")],
        "Opens the picker, or a stored session, or a copy of one",
        |given| Command::Library(LibraryCommand::Resume { wanted: given.maybe("ID_OR_NAME"), fork: given.yes("fork") }),
    ),
    spec("search", &[TEXT.required()], "Finds stored sessions by name, title or text", |given| {
        Command::Library(LibraryCommand::Search(given.get("TEXT")))
    }),
    spec("name", &[word("LABEL", ValueKind::Word).required()], "Renames this session", |given| {
        Command::Library(LibraryCommand::Name(given.get("LABEL")))
    }),
    spec("title", &[TEXT], "Sets the title; without TEXT, the model writes one", |given| {
        Command::Library(LibraryCommand::Title(given.maybe("TEXT")))
    }),
    spec("favorite", &[], "Keeps this session on top in the picker, or stops doing so", |_| {
        Command::Library(LibraryCommand::Favorite)
    }),
    spec(
        "space",
        &[word("NAME", ValueKind::Word)],
        "Lists the spaces, or moves this session to one; `none` takes it out",
        |given| Command::Library(LibraryCommand::Space(given.maybe("NAME"))),
    ),
];

const SEVERAL_AT_ONCE: &[CommandSpec] = &[
    spec("steer", &[TEXT.required()], "Breaks into the reply at a safe point, and goes on with TEXT", |given| {
        Command::Queue(Queue::Steer(given.get("TEXT")))
    }),
    spec("queue", &[], "Lists the messages that wait their turn", |_| Command::Queue(Queue::List)),
    spec("queue edit", &[NUMBER, TEXT.required()], "Rewrites one", |given| {
        Command::Queue(Queue::Edit { number: given.number("N").unwrap_or(0), text: given.get("TEXT") })
    }),
    spec("queue drop", &[NUMBER], "Removes one", |given| Command::Queue(Queue::Drop(given.number("N").unwrap_or(0)))),
    spec("queue send", &[], "Sends those that an interruption or a restart held back", |_| Command::Queue(Queue::Send)),
    spec("tell", &[name(ValueKind::Session), TEXT.required()], "Sends to another session, and stays here", |given| {
        Command::Parallel(Parallel::Tell { name: given.get("NAME"), text: given.get("TEXT") })
    }),
    spec("wait", &[word("NAME", ValueKind::Session)], "Waits for one session, or for all", |given| {
        Command::Parallel(Parallel::Wait(given.maybe("NAME")))
    }),
    spec("pull", &[name(ValueKind::Session)], "Brings another session's last exchange here", |given| {
        Command::Parallel(Parallel::Pull(given.get("NAME")))
    }),
    spec(
        "compare",
        &[
            argument("models", Form::List, ValueKind::Model),
            key("n", ValueKind::Number),
            key("check", ValueKind::Word),
            TEXT.required(),
        ],
        "Asks several models at once; with tools, each in a copy of the project",
        |given| {
            Command::Parallel(Parallel::Compare {
                models: given.list("models"),
                attempts: given.number("n"),
                check: given.maybe("check"),
                text: given.get("TEXT"),
            })
        },
    ),
    spec("pick", &[NUMBER, flag("force")], "Goes on from answer N of the last comparison, with its files", |given| {
        Command::Parallel(Parallel::Pick { number: given.number("N").unwrap_or(0), force: given.yes("force") })
    }),
];

const TOOLS: &[CommandSpec] = &[
    spec("toolset ls", &[], "Lists the toolsets", |_| Command::Tools(ToolsCommand::Toolsets)),
    spec(
        "toolset load",
        &[
            argument("NAME", Form::Words, ValueKind::Toolset).required(),
            argument("select", Form::List, ValueKind::Tool),
        ],
        "Gives this frame toolsets, or some of their tools",
        |given| {
            Command::Tools(ToolsCommand::Load {
                names: given.list("NAME"),
                select: given.has("select").then(|| given.list("select")),
            })
        },
    ),
    spec("toolset unload", &[name(ValueKind::Toolset)], "Takes one away", |given| {
        Command::Tools(ToolsCommand::Unload(given.get("NAME")))
    }),
    spec("tool ls", &[], "Lists this frame's tools", |_| Command::Tools(ToolsCommand::List)),
    spec("tool info", &[name(ValueKind::Tool)], "Shows what the model is told of a tool", |given| {
        Command::Tools(ToolsCommand::Info(given.get("NAME")))
    }),
    spec("mcp ls", &[], "Lists the MCP servers in the config", |_| Command::Tools(ToolsCommand::Servers)),
    spec("mcp connect", &[name(ValueKind::Server)], "Gives this frame a server's tools and prompts", |given| {
        Command::Tools(ToolsCommand::Connect(given.get("NAME")))
    }),
    spec("mcp disconnect", &[name(ValueKind::Server)], "Takes them away", |given| {
        Command::Tools(ToolsCommand::Disconnect(given.get("NAME")))
    }),
    spec("prompt ls", &[], "Lists this frame's prompt templates", |_| Command::Tools(ToolsCommand::Prompts)),
    spec("prompt info", &[name(ValueKind::Prompt)], "Shows one, with its arguments", |given| {
        Command::Tools(ToolsCommand::PromptInfo(given.get("NAME")))
    }),
    spec(
        "prompt use",
        &[name(ValueKind::Prompt), argument("KEY=VALUE", Form::Pairs, ValueKind::Word)],
        "Fills one in and sends it",
        |given| Command::Tools(ToolsCommand::UsePrompt { name: given.get("NAME"), values: given.pairs }),
    ),
    spec(
        "skill",
        &[word("NAME", ValueKind::Skill)],
        "Lists the skills, or attaches one to the next message",
        |given| Command::Tools(ToolsCommand::Skill(given.maybe("NAME"))),
    ),
    spec("answer", &[TEXT], "Shows the question of a frame that is not in view, or answers it", |given| {
        Command::Answer(given.maybe("TEXT"))
    }),
    spec("permissions", &[], "Shows the rules in force, and where they came from", |_| {
        Command::Tools(ToolsCommand::Permissions)
    }),
    spec(
        "permissions mode",
        &[word("MODE", ValueKind::Choice(&["read-only", "ask", "auto"]))],
        "Shows or sets how much is asked in this session",
        |given| Command::Tools(ToolsCommand::Mode(given.choice("MODE"))),
    ),
    spec("permissions revoke", &[], "Withdraws what was allowed for this session", |_| {
        Command::Tools(ToolsCommand::Revoke)
    }),
    spec("jobs", &[], "Lists this session's background commands", |_| Command::Tools(ToolsCommand::Jobs)),
    spec("jobs show", &[NUMBER], "Shows the end of one's output", |given| {
        Command::Tools(ToolsCommand::ShowJob(given.number("N").unwrap_or(0)))
    }),
    spec("jobs stop", &[NUMBER], "Stops one", |given| {
        Command::Tools(ToolsCommand::StopJob(given.number("N").unwrap_or(0)))
    }),
    spec("worktree diff", &[], "Shows the work in this session's worktree", |_| {
        Command::Tools(ToolsCommand::WorktreeDiff)
    }),
    spec("worktree apply", &[], "Brings it into the project, whole or not at all", |_| {
        Command::Tools(ToolsCommand::WorktreeApply)
    }),
];

pub fn specs() -> impl Iterator<Item = &'static CommandSpec> {
    GROUPS.iter().flat_map(|(_, specs)| specs.iter())
}

pub fn find(name: &str) -> Option<&'static CommandSpec> {
    let name = SHORT_FORMS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name)).map_or(name, |(_, full)| full);
    specs().find(|spec| spec.name.eq_ignore_ascii_case(name))
}

/// The words that can follow a slash.
pub fn first_words() -> Vec<&'static str> {
    let mut words: Vec<_> =
        specs().filter_map(|spec| spec.name.split(' ').next()).chain(SHORT_FORMS.map(|(short, _)| short)).collect();
    words.sort_unstable();
    words.dedup();
    words
}

pub fn second_words(first: &str) -> Vec<&'static str> {
    specs()
        .filter_map(|spec| spec.name.split_once(' '))
        .filter(|(family, _)| family.eq_ignore_ascii_case(first))
        .map(|(_, second)| second)
        .collect()
}
