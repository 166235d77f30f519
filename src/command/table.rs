//! Every command: its name, arguments, help and meaning.

use super::arguments::{Argument, Form, Kind, Values, argument};
use super::{Chat, Command, Desk, History, Juggle, Library, Stack, Tools};
use crate::store::import::Options;

pub struct Row {
    pub name: &'static str,
    pub arguments: &'static [Argument],
    pub help: &'static str,
    pub build: fn(Values) -> Command,
}

pub const SHORT_FORMS: [(&str, &str); 4] =
    [("push", "session push"), ("pop", "session pop"), ("goto", "session goto"), ("exit", "quit")];

const fn word(name: &'static str, kind: Kind) -> Argument {
    argument(name, Form::Word, kind)
}

const fn key(name: &'static str, kind: Kind) -> Argument {
    argument(name, Form::Key, kind)
}

const fn flag(name: &'static str) -> Argument {
    key(name, Kind::YesNo)
}

const fn name(kind: Kind) -> Argument {
    word("NAME", kind).required()
}

const fn row(
    name: &'static str,
    arguments: &'static [Argument],
    help: &'static str,
    build: fn(Values) -> Command,
) -> Row {
    Row { name, arguments, help, build }
}

const TEXT: Argument = argument("TEXT", Form::Text, Kind::Word);
const PATH: Argument = word("PATH", Kind::Path);
const MESSAGE: Argument = word("N", Kind::Word);
const NUMBER: Argument = word("N", Kind::Number).required();
const MODEL: Argument = key("model", Kind::Model);
const SYSTEM: Argument = key("system_prompt_name", Kind::SystemPrompt);
const RETAIN: Argument =
    key("retain", Kind::Choice(&["none", "last_full", "last_outline", "session", "session_outline", "summary"]));
const LEVEL: Argument =
    word("LEVEL", Kind::Choice(&["default", "off", "minimal", "low", "medium", "high", "xhigh", "max"]));
const FORMAT: Argument = key("format", Kind::Choice(&["html", "md", "json", "messages"]));

pub const GROUPS: [(&str, &[Row]); 7] = [
    ("Basics", BASICS),
    ("Sessions", SESSIONS),
    ("The stack", STACK),
    ("History", HISTORY),
    ("Library", LIBRARY),
    ("Juggling", JUGGLING),
    ("Tools", TOOLS),
];

const BASICS: &[Row] = &[
    row("help", &[argument("COMMAND", Form::Words, Kind::Command)], "Lists the commands, or explains one", |v| {
        Command::Help(v.has("COMMAND").then(|| v.list("COMMAND").join(" ")))
    }),
    row("quit", &[], "Leaves digress; everything is saved already", |_| Command::Quit),
    row("model", &[word("MODEL", Kind::Model)], "Shows or changes this frame's model", |v| {
        Command::Chat(Chat::Model(v.maybe("MODEL")))
    }),
    row("system", &[TEXT], "Shows or sets this frame's system prompt", |v| {
        Command::Chat(Chat::System(v.maybe("TEXT")))
    }),
    row("system_prompt ls", &[], "Lists the system prompts in the config", |_| Command::Chat(Chat::SystemPrompts)),
    row("system_prompt use", &[name(Kind::SystemPrompt)], "Gives this frame one of them", |v| {
        Command::Chat(Chat::UseSystemPrompt(v.maybe("NAME")))
    }),
    row("system_prompt clear", &[], "Removes this frame's system prompt", |_| {
        Command::Chat(Chat::UseSystemPrompt(None))
    }),
    row("think", &[LEVEL], "Shows or sets how hard the model reasons", |v| {
        Command::Chat(if v.has("LEVEL") { Chat::Think(v.choice("LEVEL")) } else { Chat::ShowThink })
    }),
    row(
        "attach",
        &[argument("PATH", Form::Words, Kind::Path).required()],
        "Adds text files or images to the next message",
        |v| Command::Chat(Chat::Attach(v.list("PATH"))),
    ),
    row("retry", &[], "Asks again; the earlier reply stays in the tree", |_| Command::Chat(Chat::Retry)),
    row("copy", &[MESSAGE], "Copies the last reply, or message N", |v| Command::History(History::Copy(v.maybe("N")))),
    row("compact", &[TEXT], "Summarises all but the last exchange; TEXT is a focus", |v| {
        Command::Chat(Chat::Compact(v.maybe("TEXT")))
    }),
    row("usage", &[], "Shows this session's tokens and cost, per model", |_| Command::Chat(Chat::Usage)),
];

const SESSIONS: &[Row] = &[
    row("session ls", &[], "Lists the open sessions", |_| Command::Desk(Desk::List)),
    row("session new", &[name(Kind::Word), MODEL, flag("worktree")], "Opens an empty session and goes there", |v| {
        Command::Desk(Desk::New { name: v.get("NAME"), model: v.maybe("model"), worktree: v.yes("worktree") })
    }),
    row("session goto", &[name(Kind::Session)], "Goes to an open session, or opens a stored one", |v| {
        Command::Desk(Desk::Goto(v.get("NAME")))
    }),
    row("session id", &[], "Prints this session's id", |_| Command::Desk(Desk::Id)),
    row("session info", &[], "Shows its id, dates, folder, counts, tokens and cost", |_| Command::Desk(Desk::Info)),
    row("session usage", &[], "Shows the latest reply's tokens, and how full the context is", |_| {
        Command::Chat(Chat::LatestUsage)
    }),
    row(
        "session save",
        &[PATH.required(), flag("stack"), flag("force")],
        "Writes this frame, or the whole stack, as JSONL",
        |v| Command::Stack(Stack::Save { path: v.get("PATH"), stack: v.yes("stack"), force: v.yes("force") }),
    ),
    row(
        "session load",
        &[PATH.required(), key("tail", Kind::Number), key("conversation", Kind::Number), flag("salvage")],
        "Puts a save or another tool's transcript in this frame",
        |v| {
            let options = Options { conversation: v.number("conversation"), salvage: v.yes("salvage") };
            Command::Stack(Stack::Load { path: v.get("PATH"), tail: v.number("tail").unwrap_or(1), options })
        },
    ),
    row("session reset", &[SYSTEM], "Starts this frame afresh from the config; the model stays", |v| {
        Command::Stack(Stack::Reset { system_prompt: v.maybe(SYSTEM.name) })
    }),
    row("session close", &[word("NAME", Kind::Session)], "Takes a session off the desk; it stays stored", |v| {
        Command::Desk(Desk::Close(v.maybe("NAME")))
    }),
    row(
        "session delete",
        &[word("NAME", Kind::Session), flag("force")],
        "Erases a session for good; force=yes does not ask",
        |v| Command::Desk(Desk::Delete { name: v.maybe("NAME"), force: v.yes("force") }),
    ),
];

const STACK: &[Row] = &[
    row(
        "session push",
        &[flag("keep_tools"), flag("keep_prompts"), flag("keep_history"), SYSTEM, MODEL],
        "Starts a side question in a child frame",
        |v| {
            Command::Stack(Stack::Push {
                keep_tools: v.unless_no("keep_tools"),
                keep_prompts: v.unless_no("keep_prompts"),
                keep_history: v.unless_no("keep_history"),
                system_prompt: v.maybe(SYSTEM.name),
                model: v.maybe("model"),
            })
        },
    ),
    row("session pop", &[RETAIN, flag("replace")], "Returns to the parent, with what retain names", |v| {
        Command::Stack(Stack::Pop { retain: v.choice("retain").unwrap_or_default(), replace: v.yes("replace") })
    }),
    row(
        "session pop_and_transform",
        &[key("prefix", Kind::Word).required(), key("response", Kind::Word).required(), flag("replace")],
        "Pops, and makes the last reply your own message",
        |v| {
            Command::Stack(Stack::Transform {
                prefix: v.get("prefix"),
                response: v.get("response"),
                replace: v.yes("replace"),
            })
        },
    ),
    row("session stack", &[], "Draws the stack", |_| Command::Stack(Stack::Show)),
];

const HISTORY: &[Row] = &[
    row("history", &[], "Numbers the messages of this branch", |_| Command::History(History::Show)),
    row("tree", &[MESSAGE], "Draws every branch, or moves to message N", |v| {
        Command::History(History::Tree(v.maybe("N")))
    }),
    row(
        "fork",
        &[word("NAME", Kind::Word), key("at", Kind::Word)],
        "Copies this branch into a new session and goes there",
        |v| Command::History(History::Fork { name: v.maybe("NAME"), at: v.maybe("at") }),
    ),
    row("edit", &[MESSAGE.required(), TEXT], "Rewrites a message; without TEXT, in your editor", |v| {
        Command::History(History::Edit { message: v.get("N"), text: v.maybe("TEXT") })
    }),
    row("delete", &[MESSAGE.required()], "Takes a message off this branch", |v| {
        Command::History(History::Delete(v.get("N")))
    }),
    row("undo", &[], "Takes back the last command or turn, and its file edits", |_| Command::History(History::Undo)),
    row("redo", &[], "Does it again", |_| Command::History(History::Redo)),
    row(
        "export",
        &[PATH, FORMAT, flag("digressions"), flag("force")],
        "Writes this branch as a page, Markdown or JSON",
        |v| {
            Command::History(History::Export {
                path: v.maybe("PATH"),
                format: v.choice("format"),
                digressions: v.yes("digressions"),
                force: v.yes("force"),
            })
        },
    ),
];

const LIBRARY: &[Row] = &[
    row(
        "resume",
        &[word("ID_OR_NAME", Kind::Session), flag("fork")],
        "Opens the picker, or a stored session, or a copy of one",
        |v| Command::Library(Library::Resume { wanted: v.maybe("ID_OR_NAME"), fork: v.yes("fork") }),
    ),
    row("search", &[TEXT.required()], "Finds stored sessions by name, title or text", |v| {
        Command::Library(Library::Search(v.get("TEXT")))
    }),
    row("name", &[word("LABEL", Kind::Word).required()], "Renames this session", |v| {
        Command::Library(Library::Name(v.get("LABEL")))
    }),
    row("title", &[TEXT], "Sets the title; without TEXT, the model writes one", |v| {
        Command::Library(Library::Title(v.maybe("TEXT")))
    }),
    row("favorite", &[], "Keeps this session on top in the picker, or stops doing so", |_| {
        Command::Library(Library::Favorite)
    }),
    row(
        "space",
        &[word("NAME", Kind::Word)],
        "Lists the spaces, or moves this session to one; `none` takes it out",
        |v| Command::Library(Library::Space(v.maybe("NAME"))),
    ),
];

const JUGGLING: &[Row] = &[
    row("steer", &[TEXT.required()], "Breaks into the reply at a safe point, and goes on with TEXT", |v| {
        Command::Juggle(Juggle::Steer(v.get("TEXT")))
    }),
    row("queue", &[], "Lists the messages that wait their turn", |_| Command::Juggle(Juggle::Queue)),
    row("queue edit", &[NUMBER, TEXT.required()], "Rewrites one", |v| {
        Command::Juggle(Juggle::EditQueued { number: v.number("N").unwrap_or(0), text: v.get("TEXT") })
    }),
    row("queue drop", &[NUMBER], "Removes one", |v| Command::Juggle(Juggle::DropQueued(v.number("N").unwrap_or(0)))),
    row("queue send", &[], "Sends those that an interruption or a restart held back", |_| {
        Command::Juggle(Juggle::SendQueued)
    }),
    row("tell", &[name(Kind::Session), TEXT.required()], "Sends to another session, and stays here", |v| {
        Command::Juggle(Juggle::Tell { name: v.get("NAME"), text: v.get("TEXT") })
    }),
    row("wait", &[word("NAME", Kind::Session)], "Waits for one session, or for all", |v| {
        Command::Juggle(Juggle::Wait(v.maybe("NAME")))
    }),
    row("pull", &[name(Kind::Session)], "Brings another session's last exchange here", |v| {
        Command::Juggle(Juggle::Pull(v.get("NAME")))
    }),
    row("aside", &[TEXT.required()], "Asks with the full context, and leaves the history as it was", |v| {
        Command::Juggle(Juggle::Aside(v.get("TEXT")))
    }),
    row(
        "compare",
        &[argument("models", Form::List, Kind::Model).required(), TEXT.required()],
        "Asks several models at once",
        |v| Command::Juggle(Juggle::Compare { models: v.list("models"), text: v.get("TEXT") }),
    ),
    row("pick", &[NUMBER], "Goes on from answer N of the last comparison", |v| {
        Command::Juggle(Juggle::Pick(v.number("N").unwrap_or(0)))
    }),
];

const TOOLS: &[Row] = &[
    row("toolset ls", &[], "Lists the toolsets", |_| Command::Tools(Tools::Toolsets)),
    row(
        "toolset load",
        &[name(Kind::Toolset), argument("select", Form::List, Kind::Tool)],
        "Gives this frame a toolset, or some of it",
        |v| Command::Tools(Tools::Load { name: v.get("NAME"), select: v.has("select").then(|| v.list("select")) }),
    ),
    row("toolset unload", &[name(Kind::Toolset)], "Takes one away", |v| Command::Tools(Tools::Unload(v.get("NAME")))),
    row("tool ls", &[], "Lists this frame's tools", |_| Command::Tools(Tools::List)),
    row("tool info", &[name(Kind::Tool)], "Shows what the model is told of a tool", |v| {
        Command::Tools(Tools::Info(v.get("NAME")))
    }),
    row("mcp ls", &[], "Lists the MCP servers in the config", |_| Command::Tools(Tools::Servers)),
    row("mcp connect", &[name(Kind::Server)], "Gives this frame a server's tools and prompts", |v| {
        Command::Tools(Tools::Connect(v.get("NAME")))
    }),
    row("mcp disconnect", &[name(Kind::Server)], "Takes them away", |v| {
        Command::Tools(Tools::Disconnect(v.get("NAME")))
    }),
    row("prompt ls", &[], "Lists this frame's prompt templates", |_| Command::Tools(Tools::Prompts)),
    row("prompt info", &[name(Kind::Prompt)], "Shows one, with its arguments", |v| {
        Command::Tools(Tools::PromptInfo(v.get("NAME")))
    }),
    row(
        "prompt use",
        &[name(Kind::Prompt), argument("KEY=VALUE", Form::Pairs, Kind::Word)],
        "Fills one in and sends it",
        |v| Command::Tools(Tools::UsePrompt { name: v.get("NAME"), values: v.pairs }),
    ),
    row("skill", &[word("NAME", Kind::Skill)], "Lists the skills, or attaches one to the next message", |v| {
        Command::Tools(Tools::Skill(v.maybe("NAME")))
    }),
    row("permissions", &[], "Shows the rules in force, and where they came from", |_| {
        Command::Tools(Tools::Permissions)
    }),
    row("permissions revoke", &[], "Withdraws what was allowed for this session", |_| Command::Tools(Tools::Revoke)),
];

pub fn rows() -> impl Iterator<Item = &'static Row> {
    GROUPS.iter().flat_map(|(_, rows)| rows.iter())
}

pub fn find(name: &str) -> Option<&'static Row> {
    let name = SHORT_FORMS.iter().find(|(short, _)| short.eq_ignore_ascii_case(name)).map_or(name, |(_, full)| full);
    rows().find(|row| row.name.eq_ignore_ascii_case(name))
}

/// The words that can follow a slash.
pub fn first_words() -> Vec<&'static str> {
    let mut words: Vec<_> =
        rows().filter_map(|row| row.name.split(' ').next()).chain(SHORT_FORMS.map(|(short, _)| short)).collect();
    words.sort_unstable();
    words.dedup();
    words
}

pub fn second_words(first: &str) -> Vec<&'static str> {
    rows()
        .filter_map(|row| row.name.split_once(' '))
        .filter(|(family, _)| family.eq_ignore_ascii_case(first))
        .map(|(_, second)| second)
        .collect()
}

pub fn is_built_in(name: &str) -> bool {
    first_words().iter().any(|word| word.eq_ignore_ascii_case(name))
}

impl Row {
    pub fn usage(&self) -> String {
        self.arguments.iter().fold(format!("/{}", self.name), |usage, argument| usage + " " + &argument.usage())
    }

    pub fn key(&self, name: &str) -> Option<&'static Argument> {
        self.arguments.iter().find(|argument| argument.is_keyed() && argument.name.eq_ignore_ascii_case(name))
    }
}
