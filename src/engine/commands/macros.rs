//! A macro's call as the steps that it stands for.

use anyhow::{Context, Result, ensure};

use crate::command::{Input, MacroCall, MacroValues};
use crate::config::Config;
use crate::engine::services::Services;
use crate::protocol::Error;
use crate::{command, config};

const DEEPEST_MACRO: usize = 16;
/// For one call and all that it calls, since macros multiply each other's lines and arguments.
const MOST_LINES: usize = 10_000;
const MOST_MEBIBYTES: usize = 8;

/// The name of the macro that holds it, its number there, and what it does.
pub type MacroStep = (String, usize, Input);

/// Parses a macro and those it calls, so that a slip in any line is found before the first runs.
pub fn expand_macro(services: &Services, call: &MacroCall) -> Result<Vec<MacroStep>> {
    let mut expansion = Expansion { config: &services.config(), steps: Vec::new(), lines: 0, bytes: 0 };
    expansion.add(call, &[], &MacroValues::default())?;
    Ok(expansion.steps)
}

pub fn place_of_step(name: &str, step: usize) -> String {
    format!("/{name}, step {step}")
}

struct Expansion<'a> {
    config: &'a Config,
    steps: Vec<MacroStep>,
    lines: usize,
    bytes: usize,
}

impl Expansion<'_> {
    fn add(&mut self, call: &MacroCall, callers: &[&str], callers_values: &MacroValues) -> Result<()> {
        let name = call.name.as_str();
        let loops = callers.contains(&name) || callers.len() >= DEEPEST_MACRO;
        ensure!(
            !loops,
            Error::invalid(format!("the macro /{name} calls itself, or macros nest deeper than {DEEPEST_MACRO}"))
        );
        let (_, lines) = config::lookup(&self.config.macros, "macro", name)?;
        let values = MacroValues::of_call(name, lines, &call.arguments, callers_values)?;
        let callers = [callers, &[name]].concat();
        for (step, line) in (1..).zip(lines) {
            self.count(line, &values, callers[0])?;
            let input = command::parse_step(line, self.config.macros.keys(), &values);
            match input.with_context(|| place_of_step(name, step))? {
                Input::Macro(inner) => self.add(&inner, &callers, &values)?,
                input => self.steps.push((name.into(), step, input)),
            }
        }
        Ok(())
    }

    /// A placeholder at a time, so that a line which is too long is never built.
    fn count(&mut self, line: &str, values: &MacroValues, outermost: &str) -> Result<()> {
        self.lines += 1;
        ensure!(self.lines <= MOST_LINES, "the macro /{outermost} expands to more than {MOST_LINES} lines");
        for piece in line.split_inclusive("}}") {
            self.bytes += values.fill(piece).len();
            ensure!(
                self.bytes <= MOST_MEBIBYTES << 20,
                "the macro /{outermost} expands to more than {MOST_MEBIBYTES} MiB"
            );
        }
        Ok(())
    }
}
