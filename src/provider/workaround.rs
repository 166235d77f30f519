//! Reading a workaround from a server's refusal, and applying it to a setup.

use super::api::DEFAULT_MAX_TOKENS;
use super::failure::{Failure, FailureKind};
use super::quirks::{COUNTS_OUTPUT, REFUSALS, Workaround};
use crate::session::{Api, Quirk, Setup};

/// A smaller number in a refusal is its status, or some other limit.
const LEAST_OUTPUT_LIMIT: u64 = 1000;
/// Where the reply counts against the window, it gets one part in this many.
const WINDOW_PER_OUTPUT: u64 = 4;

impl Workaround {
    /// Those that `failure` suggests, the likeliest first.
    pub fn all_in(failure: &Failure, setup: &Setup) -> Vec<Self> {
        // A name such as `k2-thinking` says nothing of the cause.
        let own_words = failure.message.strip_prefix(&setup.model).unwrap_or(&failure.message);
        let is_name = |word: &&str| word.trim_matches(|c: char| !c.is_alphanumeric()) == setup.name();
        let message = own_words.split(' ').filter(|word| !is_name(word)).collect::<Vec<_>>().join(" ").to_lowercase();
        if let FailureKind::Overflow(Some(window)) = failure.kind {
            let most = window / WINDOW_PER_OUTPUT;
            let is_too_high = COUNTS_OUTPUT.is_in(&message) && setup.max_output > Some(most);
            return Vec::from_iter(is_too_high.then_some(Self::OutputLimit(Some(most))));
        }
        if !failure.is_refusal() {
            return Vec::new();
        }
        let matching = REFUSALS.iter().filter(|(pattern, _)| pattern.is_in(&message));
        let filled_in = matching.filter_map(|(_, workaround)| match workaround {
            Self::OutputLimit(_) => Some(Self::OutputLimit(Some(named_output_limit(&message, setup)?))),
            Self::NoThinkLevel(_) => Some(Self::NoThinkLevel(Some(setup.think?))),
            other => Some(other.clone()),
        });
        named_tool(failure, setup).map(Self::NoTool).into_iter().chain(filled_in).collect()
    }

    pub fn apply(&self, setup: &mut Setup) {
        match self {
            Self::NoTool(name) => setup.tools.retain(|tool| tool.name != *name),
            Self::OutputLimit(most) => setup.max_output = setup.max_output.into_iter().chain(*most).min(),
            Self::Add(quirk) if !setup.has(*quirk) => setup.quirks.push(*quirk),
            Self::UseResponses if setup.api == Api::OpenaiChat => setup.api = Api::OpenaiResponses,
            Self::NoCacheKey => setup.cache_key = None,
            Self::NoBreakpoints => setup.quirks.retain(|quirk| *quirk != Quirk::Breakpoints),
            Self::NoLaterChanges => {
                setup.earlier.clear();
                setup.quirks.retain(|quirk| ![Quirk::LaterSystem, Quirk::LaterSettings].contains(quirk));
            }
            Self::NoTemperature => setup.temperature = None,
            Self::NoThinkLevel(level) => setup.think = setup.think.filter(|_| setup.think != *level),
            Self::NoTools => setup.tools.clear(),
            Self::NoImages => setup.abilities.vision = false,
            Self::NoDocuments => setup.abilities.documents = false,
            Self::Add(_) | Self::UseResponses => {}
        }
    }

    /// What the user does without from now on, if anything.
    pub fn loss(&self) -> Option<String> {
        Some(match self {
            Self::NoTool(name) => format!("without the tool {name}"),
            Self::OutputLimit(Some(most)) => format!("for at most {most} tokens"),
            Self::NoTemperature => "without a temperature".into(),
            Self::NoThinkLevel(_) => "without a thinking level".into(),
            Self::NoTools => "without tools".into(),
            Self::NoImages => "without images".into(),
            Self::NoDocuments => "with PDFs as their text".into(),
            _ => return None,
        })
    }
}

fn named_output_limit(message: &str, setup: &Setup) -> Option<u64> {
    let sent = setup.max_output.or((setup.api == Api::Anthropic).then_some(DEFAULT_MAX_TOKENS))?;
    let numbers =
        message.split([' ', '[', ']', '(', ')', '`']).filter_map(|word| word.trim_end_matches([',', '.']).parse().ok());
    numbers.filter(|number| (LEAST_OUTPUT_LIMIT..sent).contains(number)).max()
}

fn named_tool(failure: &Failure, setup: &Setup) -> Option<String> {
    let is_quoted =
        |name: &str| ["'", "\"", "`"].iter().any(|quote| failure.message.contains(&format!("{quote}{name}{quote}")));
    let by_name = setup.tools.iter().find(|tool| failure.message.contains("schema") && is_quoted(&tool.name));
    // Gemini has one tool, which holds all the functions.
    let by_place = || setup.tools.get(failure.index_in(&["function_declarations"]).or(failure.index_in(&["tools"]))?);
    by_name.or_else(by_place).map(|tool| tool.name.clone())
}
