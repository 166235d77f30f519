//! Fitting what the user has set to what a model takes.

use super::model::Model;
use super::quirks::OF_MODELS;
use crate::config::Reasoning;
use crate::session::{Api, Quirk, Setup, Think};

const SMALL_WINDOW_OF_CLAUDE: u64 = 200_000;

impl Model {
    fn wanted_think(&self, chosen: Option<Think>) -> Option<Think> {
        let default = match self.configured.reasoning {
            Some(Reasoning::Level(level)) => Some(level),
            _ => None,
        };
        chosen.or(default).filter(|_| self.may_think)
    }

    /// The effort in force, given a frame's own.
    pub fn think(&self, chosen: Option<Think>) -> Option<Think> {
        let wanted = self.wanted_think(chosen)?;
        Some(self.listed.map_or(wanted, |listed| listed.nearest_level(wanted)))
    }

    pub(super) fn temperature(&self, think: Option<Think>) -> Option<f64> {
        let listed = self.listed.unwrap_or_default();
        let is_refused =
            listed.refuses_temperature || listed.refuses_temperature_while_thinking && think != Some(Think::Off);
        self.configured.temperature.filter(|_| !is_refused)
    }

    pub(super) fn output_limit(&self) -> Option<u64> {
        Some(self.configured.max_output?.min(self.most_output.unwrap_or(u64::MAX)))
    }

    /// A sentence for each setting that is not sent as it was set.
    pub fn fitting_notes(&self, chosen: Option<Think>) -> Vec<String> {
        let id = &self.name.id;
        let think = self.think(chosen);
        let mut notes = Vec::new();
        if let Some((wanted, taken)) = self.wanted_think(chosen).zip(think).filter(|(wanted, taken)| wanted != taken) {
            notes.push(format!("{id} has no thinking level {}, so it gets {}.", wanted.name(), taken.name()));
        }
        if self.temperature(think) != self.configured.temperature {
            notes.push(format!("{id} takes no temperature, so none is sent."));
        }
        if let Some(most) = self.output_limit().filter(|most| Some(*most) != self.configured.max_output) {
            notes.push(format!("{id} writes at most {most} tokens, so that is its max_output."));
        }
        notes
    }

    pub(super) fn quirks(&self) -> Vec<Quirk> {
        let listed = self.listed.unwrap_or_default();
        let api = self.endpoint.api;
        let may_use_responses = api == Api::OpenaiResponses || listed.refuses_chat_tools_while_thinking;
        let is_claude_that_thinks = api == Api::Anthropic && listed.thinks_by_default;
        let by_catalogue = [
            (Quirk::AsksForSummary, self.may_think && (is_claude_that_thinks || may_use_responses && listed.reasons)),
            (Quirk::ThinkingBetweenTools, is_claude_that_thinks && listed.stops_thinking_between_tools),
            (Quirk::ThinkingDisabled, is_claude_that_thinks && !listed.stops_thinking_between_tools),
            (Quirk::PlainForeignReplies, may_use_responses),
            (Quirk::ExactLevel, api == Api::Gemini && listed.adaptive),
            (Quirk::ReplyAfterResults, api == Api::Gemini),
            (Quirk::ImagesInResults, api == Api::Gemini && self.abilities.adaptive && self.abilities.vision),
            (Quirk::CachedPreamble, may_use_responses || self.needs_cache_marks()),
            (Quirk::Breakpoints, api == Api::OpenaiResponses && listed.takes_breakpoints),
            (Quirk::LaterSystem, matches!(api, Api::OpenaiResponses | Api::Anthropic) && listed.takes_later_system),
            (Quirk::LaterSettings, api == Api::OpenaiResponses && listed.takes_later_settings),
            (Quirk::ManyPictures, self.needs_cache_marks() && self.context > Some(SMALL_WINDOW_OF_CLAUDE)),
        ];
        let mut quirks: Vec<Quirk> =
            by_catalogue.into_iter().filter(|(_, holds)| *holds).map(|(quirk, _)| quirk).collect();
        let id = self.name.id.to_lowercase();
        for (_, own) in OF_MODELS.iter().filter(|(marks, _)| marks.iter().any(|mark| id.contains(mark))) {
            quirks.extend(*own);
        }
        quirks
    }

    /// Whether Chat Completions would refuse this setup's tools, unless the model stops thinking.
    pub(super) fn must_fit_to_tools(&self, setup: &Setup) -> bool {
        let is_served_by_maker = matches!(setup.provider(), "openai" | "azure") && setup.api == Api::OpenaiChat;
        is_served_by_maker
            && !setup.tools.is_empty()
            && self.listed.is_some_and(|listed| listed.refuses_chat_tools_while_thinking)
    }

    /// A gateway may lack Responses, or pass the request on to it by itself. If it refuses, a workaround follows.
    pub(super) fn fit_to_tools(&self, setup: &mut Setup) {
        if self.endpoint.name == "azure" && !self.endpoint.is_api_set {
            setup.api = Api::OpenaiResponses;
        } else if setup.think.is_none() && self.think(Some(Think::Off)) == Some(Think::Off) {
            setup.think = Some(Think::Off);
        }
    }
}
