//! How a command's arguments are described, and how their values are read.

use serde::de::DeserializeOwned;

use crate::format::words;

/// What a value may be. Those that only the engine can check are named for completion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueKind {
    Word,
    YesNo,
    YesNoOr(&'static str),
    Number,
    NumberOrAll,
    /// A number, `all`, or words of a title.
    Conversation,
    Choice(&'static [&'static str]),
    Path,
    Command,
    Model,
    Agent,
    Session,
    SystemPrompt,
    Toolset,
    Tool,
    Server,
    Prompt,
    Skill,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Word,
    /// Any number of words.
    Words,
    Key,
    /// `key=[a b]`.
    List,
    /// Any number of `key=value`, with any keys.
    Pairs,
    /// The rest of the line, as typed.
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub name: &'static str,
    pub form: Form,
    pub kind: ValueKind,
    pub is_required: bool,
    /// It cannot be given together with another.
    pub stands_alone: bool,
}

pub const fn argument(name: &'static str, form: Form, kind: ValueKind) -> Argument {
    Argument { name, form, kind, is_required: false, stands_alone: false }
}

impl Argument {
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn alone(self) -> Self {
        Self { stands_alone: true, ..self }
    }

    pub fn is_keyed(&self) -> bool {
        matches!(self.form, Form::Key | Form::List)
    }

    pub fn usage(&self) -> String {
        let value = match self.kind {
            ValueKind::YesNo => "yes|no".into(),
            ValueKind::YesNoOr(other) => format!("yes|no|{other}"),
            ValueKind::Choice(choices) => choices.join("|"),
            ValueKind::Number => "N".into(),
            ValueKind::NumberOrAll => "N|all".into(),
            ValueKind::Conversation => "N|all|WORDS".into(),
            ValueKind::Path => "PATH".into(),
            ValueKind::Model => "MODEL".into(),
            ValueKind::Word if self.name == "at" => "N".into(),
            ValueKind::Word if self.name == "check" => "COMMAND".into(),
            ValueKind::Word => self.name.to_uppercase(),
            _ => "NAME".into(),
        };
        let usage = match (self.form, self.kind) {
            (Form::Word, ValueKind::Choice(_)) => value,
            (Form::Word | Form::Text, _) => self.name.into(),
            (Form::Words | Form::Pairs, _) => format!("{}…", self.name),
            (Form::Key, _) => format!("{}={value}", self.name),
            (Form::List, _) => format!("{}=[{value}…]", self.name),
        };
        if self.is_required { usage } else { format!("[{usage}]") }
    }

    /// The value in its one spelling, or what is wrong with it.
    pub fn check(&self, value: String) -> Result<String, String> {
        let what = format!("value for {}", self.name);
        match (self.kind, value.to_lowercase().as_str()) {
            (ValueKind::YesNo | ValueKind::YesNoOr(_), "yes" | "y" | "true") => Ok("yes".into()),
            (ValueKind::YesNo | ValueKind::YesNoOr(_), "no" | "n" | "false") => Ok("no".into()),
            (ValueKind::YesNo, _) => Err(words::unknown(&what, &value, ["yes", "no"])),
            (ValueKind::YesNoOr(other), lower) if lower == other => Ok(other.into()),
            (ValueKind::YesNoOr(other), _) => Err(words::unknown(&what, &value, ["yes", "no", other])),
            (ValueKind::Choice(choices), lower) if choices.contains(&lower) => Ok(lower.into()),
            (ValueKind::Choice(choices), _) => Err(words::unknown(&what, &value, choices)),
            (ValueKind::NumberOrAll | ValueKind::Conversation, "all") => Ok("all".into()),
            (ValueKind::Number | ValueKind::NumberOrAll, _) if value.parse::<usize>().is_err() => {
                Err(format!("{} must be a whole number, not `{value}`", self.name))
            }
            (kind, "") if kind != ValueKind::Word || !self.is_keyed() => Err(format!("{} is empty", self.name)),
            _ => Ok(value),
        }
    }
}

/// Values that have been checked against their arguments.
#[derive(Default)]
pub struct Values {
    pub given: Vec<(&'static str, Vec<String>)>,
    pub pairs: Vec<(String, String)>,
}

impl Values {
    pub fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| *given == name)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.given.iter().filter(|(given, _)| *given == name).flat_map(|(_, values)| values.iter().cloned()).collect()
    }

    pub fn maybe(&self, name: &str) -> Option<String> {
        self.list(name).pop()
    }

    pub fn get(&self, name: &str) -> String {
        self.maybe(name).unwrap_or_default()
    }

    pub fn yes(&self, name: &str) -> bool {
        self.get(name) == "yes"
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name).parse().ok()
    }

    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_value(self.get(name).into()).ok()
    }

    pub fn unless_no(&self, name: &str) -> bool {
        self.get(name) != "no"
    }
}
