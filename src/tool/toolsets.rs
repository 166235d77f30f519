//! The built-in tools by toolset, and as a model is told of them.

use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::built_in::{RECALL, TOOLS};
use super::definition::Definition;
use super::permission::Toolset;
use crate::format::words;
use crate::session::{ToolSpec, Tools};

static TOOLSETS: LazyLock<Vec<Toolset>> = LazyLock::new(|| {
    let mut toolsets: Vec<Toolset> = Vec::new();
    for tool in TOOLS {
        match toolsets.iter_mut().find(|toolset| toolset.name == tool.toolset) {
            Some(toolset) => toolset.tools.push(tool.name),
            None => toolsets.push(Toolset { name: tool.toolset, tools: vec![tool.name] }),
        }
    }
    toolsets
});

pub fn toolsets() -> &'static [Toolset] {
    &TOOLSETS
}

pub fn toolset(name: &str) -> Result<&'static Toolset> {
    let found = toolsets().iter().find(|toolset| toolset.name.eq_ignore_ascii_case(name));
    found.with_context(|| words::unknown("toolset", name, toolsets().iter().map(|toolset| toolset.name)))
}

/// The loaded built-in tools, always in one order, so that loading order cannot spoil a cache.
pub fn specs(loaded: &Tools) -> Vec<ToolSpec> {
    TOOLS.iter().filter(|tool| is_loaded(tool, loaded)).map(|tool| (tool.spec)()).collect()
}

fn is_loaded(tool: &Definition, loaded: &Tools) -> bool {
    match loaded.toolsets.get(tool.toolset) {
        None => false,
        Some(None) => true,
        Some(Some(selected)) => selected.contains(tool.name),
    }
}

pub fn definition(name: &str) -> Option<&'static Definition> {
    TOOLS.iter().chain([&RECALL]).find(|tool| tool.name == name)
}

pub fn recall_spec() -> ToolSpec {
    (RECALL.spec)()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Other bytes would spoil every cached prompt.
    #[test]
    fn the_specs_keep_their_bytes() {
        let mut loaded = Tools::default();
        loaded.toolsets.extend(toolsets().iter().map(|toolset| (toolset.name.into(), None)));
        let json = serde_json::to_string_pretty(&[specs(&loaded), vec![recall_spec()]].concat()).unwrap();
        assert_eq!(json, include_str!("../../tests/fixtures/tool-specs.json").trim_end());
    }
}
