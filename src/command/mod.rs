//! What a user can type. Parsing, completion, `/help` and the reference page all come from one table.

mod arguments;
mod complete;
mod help;
mod lex;
mod parse;
mod table;

pub use arguments::Kind;
pub use complete::{Completion, complete, hint};
pub use help::{help, reference};
pub use parse::{Blocks, is_command, parse};
pub use table::is_built_in;

use crate::render::export::Format;
use crate::session::{Retain, Think};
use crate::store::import;

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// A blank line or a comment.
    Nothing,
    Message(String),
    Command(Command),
    Macro(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Help(Option<String>),
    Quit,
    Desk(Desk),
    Stack(Stack),
    Chat(Chat),
    History(History),
    Library(Library),
    Tools(Tools),
    Juggle(Juggle),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Desk {
    List,
    Id,
    Info,
    New { name: String, model: Option<String>, worktree: bool },
    Goto(String),
    Close(Option<String>),
    Delete { name: Option<String>, force: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stack {
    Show,
    Push {
        keep_tools: bool,
        keep_prompts: bool,
        keep_history: bool,
        system_prompt: Option<String>,
        model: Option<String>,
    },
    Pop {
        retain: Retain,
        replace: bool,
    },
    Transform {
        prefix: String,
        response: String,
        replace: bool,
    },
    Reset {
        system_prompt: Option<String>,
    },
    Save {
        path: String,
        stack: bool,
        force: bool,
    },
    Load {
        path: String,
        tail: usize,
        options: import::Options,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Chat {
    Model(Option<String>),
    System(Option<String>),
    SystemPrompts,
    UseSystemPrompt(Option<String>),
    ShowThink,
    Think(Option<Think>),
    Attach(Vec<String>),
    Retry,
    Compact(Option<String>),
    Usage,
    LatestUsage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum History {
    Show,
    Tree(Option<String>),
    Fork { name: Option<String>, at: Option<String> },
    Edit { message: String, text: Option<String> },
    Delete(String),
    Copy(Option<String>),
    Undo,
    Redo,
    Export { path: Option<String>, format: Option<Format>, digressions: bool, force: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Library {
    Resume { wanted: Option<String>, fork: bool },
    Search(String),
    Name(String),
    Title(Option<String>),
    Favorite,
    Space(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tools {
    Toolsets,
    Load { name: String, select: Option<Vec<String>> },
    Unload(String),
    List,
    Info(String),
    Servers,
    Connect(String),
    Disconnect(String),
    Prompts,
    PromptInfo(String),
    UsePrompt { name: String, values: Vec<(String, String)> },
    Skill(Option<String>),
    Permissions,
    Revoke,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Juggle {
    Steer(String),
    Queue,
    EditQueued { number: usize, text: String },
    DropQueued(usize),
    SendQueued,
    Tell { name: String, text: String },
    Wait(Option<String>),
    Pull(String),
    Aside(String),
    Compare { models: Vec<String>, text: String },
    Pick(usize),
}
