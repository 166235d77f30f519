//! A typed line, as a value.

use serde::{Deserialize, Serialize};

use crate::preferences::permission_mode::PermissionMode;
use crate::session::{Retain, Think};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// A blank line or a comment.
    Nothing,
    Message(String),
    Command(Command),
    Macro(MacroCall),
    /// A person's `!COMMAND`.
    Shell {
        command: String,
        attaches: bool,
    },
    Start(Box<Start>),
}

/// What the command line or an editor asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub text: Option<String>,
    pub system: Option<String>,
    pub agent: Option<String>,
    pub files: Vec<String>,
    pub tools: Vec<String>,
    /// MCP servers, even if a toolset has the same name.
    pub servers: Vec<String>,
    /// What is to be attached and is in no file, such as standard input or an editor's buffer. Each has a name.
    pub contents: Vec<(String, Content)>,
    /// The reply must be JSON of this JSON Schema.
    pub schema: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Base64(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MacroCall {
    pub name: String,
    /// As typed. Which words are keys depends on the macro's lines.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Help(Option<String>),
    Quit,
    /// Without words, it shows the question.
    Answer(Option<String>),
    Config(ConfigCommand),
    Desk(Desk),
    Stack(Stack),
    Chat(Chat),
    Attach(Attach),
    History(History),
    Library(LibraryCommand),
    Tools(ToolsCommand),
    Queue(Queue),
    Parallel(Parallel),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfigCommand {
    Show,
    Edit,
    Reload,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Desk {
    List,
    Id,
    Info,
    New { name: Option<String>, model: Option<String>, agent: Option<String>, worktree: bool },
    Goto(String),
    Close(Option<String>),
    Delete { name: Option<String>, force: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stack {
    Show,
    Push {
        keep_tools: bool,
        keep_prompts: bool,
        keep_history: bool,
        system_prompt: Option<String>,
        model: Option<String>,
        agent: Option<String>,
        back: Option<usize>,
        worktree: bool,
        text: Option<String>,
    },
    Pop {
        retain: Retain,
        replace: bool,
        /// For a summary.
        focus: Option<String>,
        files: bool,
        force: bool,
    },
    Aside {
        model: Option<String>,
        text: String,
    },
    Digressions,
    Reopen {
        number: Option<usize>,
        files: bool,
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
        digressions: bool,
        force: bool,
    },
    Load {
        path: String,
        tail: usize,
        /// A number, `all`, or words of a title.
        conversation: Option<String>,
        salvage: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chat {
    Model(Option<String>),
    Agent(Option<String>),
    System(Option<String>),
    SystemPrompts,
    UseSystemPrompt(Option<String>),
    ShowThink,
    Think(Option<Think>),
    /// Without a choice, the other way than now.
    FoldReasoning(Option<bool>),
    /// This once on that model.
    Retry(Option<String>),
    Compact(Option<String>),
    Usage,
    Context,
    LatestUsage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attach {
    List,
    Add(Vec<String>),
    /// Without a number, all.
    Drop(Option<usize>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CopyOptions {
    pub what: Copied,
    /// A new file, in place of the clipboard.
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Copied {
    /// By default the last reply.
    Message(Option<String>),
    /// A block of the last reply, by default its only one.
    Code(Option<usize>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum History {
    List,
    Show(Option<String>),
    EditLastPrompt,
    /// A prompt's new text, which is answered in its place.
    Resend {
        message: String,
        text: String,
    },
    Tree(Option<String>),
    Fork {
        name: Option<String>,
        at: Option<String>,
        digressions: bool,
        worktree: bool,
    },
    Edit {
        message: String,
        text: Option<String>,
    },
    Delete(String),
    Copy(CopyOptions),
    Undo {
        files: bool,
        force: bool,
    },
    UndoFiles {
        force: bool,
    },
    Redo {
        files: bool,
        force: bool,
    },
    Diff {
        is_last_turn: bool,
    },
    Export(ExportOptions),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LibraryCommand {
    Resume { wanted: Option<String>, fork: bool },
    Search(String),
    Name(String),
    Title(Option<String>),
    Favorite,
    Space(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolsCommand {
    Toolsets,
    Load { names: Vec<String>, select: Option<Vec<String>> },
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
    Mode(Option<PermissionMode>),
    Jobs,
    ShowJob(usize),
    StopJob(usize),
    WorktreeDiff,
    WorktreeApply,
    Revoke,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Queue {
    Steer(String),
    List,
    Edit { number: usize, text: String },
    Drop(usize),
    Send,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parallel {
    Tell { name: String, text: String },
    Wait(Option<String>),
    Pull(String),
    Compare { models: Vec<String>, attempts: Option<usize>, check: Option<String>, text: String },
    Pick { number: usize, force: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExportOptions {
    pub path: Option<String>,
    pub format: Option<ExportFormat>,
    pub digressions: bool,
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Html,
    Md,
    Json,
    /// One line of `{"messages": […]}`, for fine-tuning.
    Messages,
}

impl Input {
    /// Waits until no session has work under way.
    pub const WAIT_FOR_ALL: Self = Self::Command(Command::Parallel(Parallel::Wait(None)));

    pub fn starts_digression(&self) -> bool {
        matches!(self, Self::Command(Command::Stack(Stack::Push { .. } | Stack::Aside { .. } | Stack::Reopen { .. })))
    }

    /// Whether a mention in it attaches a file.
    pub fn has_message(&self) -> bool {
        let Self::Command(command) = self else { return matches!(self, Self::Message(_)) };
        matches!(
            command,
            Command::Stack(Stack::Push { text: Some(_), .. } | Stack::Aside { .. })
                | Command::Queue(Queue::Steer(_))
                | Command::Parallel(Parallel::Tell { .. } | Parallel::Compare { .. })
        )
    }

    pub fn attaches(&self) -> bool {
        matches!(self, Self::Command(Command::Attach(Attach::Add(_))))
    }

    pub fn pops(&self) -> bool {
        matches!(self, Self::Command(Command::Stack(Stack::Pop { .. } | Stack::Transform { .. })))
    }

    pub fn pops_with_summary(&self) -> bool {
        matches!(self, Self::Command(Command::Stack(Stack::Pop { retain: Retain::Summary, .. })))
    }
}
