//! What the table says of one command, and short ways to write it.

use super::arguments::{Argument, Form, ValueKind, Values, argument};
use super::input::Command;

pub struct CommandSpec {
    pub name: &'static str,
    pub arguments: &'static [Argument],
    pub help: &'static str,
    pub build: fn(Values) -> Command,
}

pub const fn word(name: &'static str, kind: ValueKind) -> Argument {
    argument(name, Form::Word, kind)
}

pub const fn key(name: &'static str, kind: ValueKind) -> Argument {
    argument(name, Form::Key, kind)
}

pub const fn flag(name: &'static str) -> Argument {
    key(name, ValueKind::YesNo)
}

pub const fn name(kind: ValueKind) -> Argument {
    word("NAME", kind).required()
}

pub const fn spec(
    name: &'static str,
    arguments: &'static [Argument],
    help: &'static str,
    build: fn(Values) -> Command,
) -> CommandSpec {
    CommandSpec { name, arguments, help, build }
}

impl CommandSpec {
    pub fn usage(&self) -> String {
        self.arguments.iter().fold(format!("/{}", self.name), |usage, argument| usage + " " + &argument.usage())
    }

    pub fn keys(&self) -> Vec<&'static str> {
        self.arguments.iter().filter(|argument| argument.is_keyed()).map(|argument| argument.name).collect()
    }

    pub fn missing<'a>(&self, values: &'a Values) -> impl Iterator<Item = &'static Argument> + use<'a> {
        self.arguments.iter().filter(|argument| argument.is_required && !values.has(argument.name))
    }

    pub fn key(&self, name: &str) -> Option<&'static Argument> {
        self.arguments.iter().find(|argument| argument.is_keyed() && argument.name.eq_ignore_ascii_case(name))
    }
}
