//! A macro's call as the steps that it stands for.

use anyhow::{Context, Result, ensure};

use super::core::Core;
use crate::command::{self, Input, MacroCall, MacroValues};
use crate::config::{self, Config};
use crate::protocol::{During, Problem};

const DEEPEST_MACRO: usize = 16;

/// The name of the macro that holds it, its number there, and what it does.
pub type MacroStep = (String, usize, Input);

impl Core {
    /// Parses a macro and those it calls, so that a slip in any line is found before the first runs.
    pub(super) fn expand_macro(&self, call: &MacroCall) -> Result<Vec<MacroStep>> {
        expand(&self.config(), call, &[], &MacroValues::default())
    }
}

fn expand(config: &Config, call: &MacroCall, callers: &[&str], callers_values: &MacroValues) -> Result<Vec<MacroStep>> {
    let name = call.name.as_str();
    let loops = callers.contains(&name) || callers.len() >= DEEPEST_MACRO;
    ensure!(!loops, Problem::MacroLoops { name: name.into(), deepest: DEEPEST_MACRO });
    let (_, lines) = config::lookup(&config.macros, "macro", name)?;
    let values = MacroValues::of_call(name, lines, &call.arguments, callers_values)?;
    let mut steps = Vec::new();
    for (step, line) in (1..).zip(lines) {
        let input = command::parse_step(line, config.macros.keys(), &values);
        match input.context(During::MacroStep { name: name.into(), step })? {
            Input::Macro(inner) => steps.extend(expand(config, &inner, &[callers, &[name]].concat(), &values)?),
            input => steps.push((name.into(), step, input)),
        }
    }
    Ok(steps)
}
