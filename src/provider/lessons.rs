//! What a server's refusals teach about it. A lesson holds until digress ends, or the config is reloaded.

use std::cell::RefCell;
use std::collections::HashMap;

use super::api::DEFAULT_MAX_TOKENS;
use super::failure::{Failure, FailureKind};
use super::quirks::{COUNTS_OUTPUT, REFUSALS, Remedy};
use crate::session::{Api, Quirk, Setup, Think};

/// A smaller number in a refusal is its status, or some other limit.
const LEAST_OUTPUT_LIMIT: u64 = 1000;
/// Where the reply counts against the window, it gets one part in this many.
const WINDOW_PER_OUTPUT: u64 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Lesson {
    Remedy(Remedy),
    OutputLimit(u64),
    BadTool(String),
    BadLevel(Think),
}

impl Lesson {
    /// Those that `failure` may teach, the likeliest first.
    pub fn all_in(failure: &Failure, setup: &Setup) -> Vec<Self> {
        // A name such as `k2-thinking` says nothing of the cause.
        let own_words = failure.message.strip_prefix(&setup.model).unwrap_or(&failure.message);
        let is_name = |word: &&str| word.trim_matches(|c: char| !c.is_alphanumeric()) == setup.name();
        let message = own_words.split(' ').filter(|word| !is_name(word)).collect::<Vec<_>>().join(" ").to_lowercase();
        if let FailureKind::Overflow(Some(window)) = failure.kind {
            let most = window / WINDOW_PER_OUTPUT;
            let is_too_high = COUNTS_OUTPUT.is_in(&message) && setup.max_output > Some(most);
            return Vec::from_iter(is_too_high.then_some(Self::OutputLimit(most)));
        }
        if !failure.is_refusal() {
            return Vec::new();
        }
        let lesson = |remedy| match remedy {
            Remedy::LowerOutputLimit => named_output_limit(&message, setup).map(Self::OutputLimit),
            Remedy::NoThinkLevel => setup.think.map(Self::BadLevel),
            _ => Some(Self::Remedy(remedy)),
        };
        let remedies = REFUSALS.iter().filter(|(wording, _)| wording.is_in(&message)).map(|(_, remedy)| *remedy);
        named_tool(failure, setup).map(Self::BadTool).into_iter().chain(remedies.filter_map(lesson)).collect()
    }

    pub fn apply(&self, setup: &mut Setup) {
        match self {
            Self::BadTool(name) => setup.tools.retain(|tool| tool.name != *name),
            Self::OutputLimit(most) => setup.max_output = Some(setup.max_output.map_or(*most, |own| own.min(*most))),
            Self::Remedy(Remedy::Add(quirk)) if !setup.has(*quirk) => setup.quirks.push(*quirk),
            Self::Remedy(Remedy::UseResponses) if setup.api == Api::OpenaiChat => setup.api = Api::OpenaiResponses,
            Self::Remedy(Remedy::NoCacheKey) => setup.cache_key = None,
            Self::Remedy(Remedy::NoBreakpoints) => setup.quirks.retain(|quirk| *quirk != Quirk::Breakpoints),
            Self::Remedy(Remedy::NoLaterChanges) => {
                setup.earlier.clear();
                setup.quirks.retain(|quirk| ![Quirk::LaterSystem, Quirk::LaterSettings].contains(quirk));
            }
            Self::Remedy(Remedy::NoTemperature) => setup.temperature = None,
            Self::BadLevel(level) => setup.think = setup.think.filter(|think| think != level),
            Self::Remedy(Remedy::NoTools) => setup.tools.clear(),
            Self::Remedy(Remedy::NoImages) => setup.abilities.vision = false,
            Self::Remedy(Remedy::NoDocuments) => setup.abilities.documents = false,
            Self::Remedy(Remedy::Add(_) | Remedy::UseResponses | Remedy::LowerOutputLimit | Remedy::NoThinkLevel) => {}
        }
    }

    /// What the user does without from now on, if anything.
    pub fn loss(&self) -> Option<String> {
        Some(match self {
            Self::BadTool(name) => format!("without the tool {name}"),
            Self::OutputLimit(most) => format!("for at most {most} tokens"),
            Self::Remedy(Remedy::NoTemperature) => "without a temperature".into(),
            Self::BadLevel(_) => "without a thinking level".into(),
            Self::Remedy(Remedy::NoTools) => "without tools".into(),
            Self::Remedy(Remedy::NoImages) => "without images".into(),
            Self::Remedy(Remedy::NoDocuments) => "with PDFs as their text".into(),
            Self::Remedy(_) => return None,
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

/// By the model's id.
#[derive(Default)]
pub struct Lessons(RefCell<HashMap<String, Vec<Lesson>>>);

impl Lessons {
    pub fn about(&self, model: &str) -> Vec<Lesson> {
        self.0.borrow().get(model).cloned().unwrap_or_default()
    }

    pub fn keep(&self, model: &str, lessons: Vec<Lesson>) {
        self.0.borrow_mut().entry(model.into()).or_default().extend(lessons);
    }

    pub fn clear(&self) {
        self.0.take();
    }
}
