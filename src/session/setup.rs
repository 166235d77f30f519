//! What a request to a model was made of, besides the history.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NodeId, Text, Think, estimate_tokens, is_default};

/// The tool that returns what a request leaves out.
pub const RECALL_TOOL: &str = "recall";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Local,
}

/// Everything besides the history that decides a request's bytes. It is journalled when it
/// changes, so that any past request can be rebuilt without the config of its day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub api: Api,
    /// `PROVIDER:NAME`.
    pub model: String,
    #[serde(skip_serializing_if = "is_default")]
    pub system: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<ToolSpec>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_output: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub think: Option<Think>,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_key: Option<String>,
    /// Read through [`Setup::cache_time`].
    #[serde(skip_serializing_if = "is_default")]
    pub cache: Option<CacheTime>,
    /// For the API's own structured output.
    #[serde(skip_serializing_if = "is_default")]
    pub reply_schema: Option<Value>,
    pub abilities: Abilities,
    #[serde(skip_serializing_if = "is_default")]
    pub quirks: Vec<Quirk>,
    /// Oldest first. The request opens with the first, and each later change is appended where it was made.
    #[serde(skip_serializing_if = "is_default")]
    pub earlier: Vec<EarlierPreamble>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierPreamble {
    /// The length of the branch at the first request that had another.
    pub until: u32,
    pub system: Option<String>,
    pub tools: Vec<ToolSpec>,
    pub think: Option<Think>,
}

/// A way in which a request differs for one model or server.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// It thinks without being told to, and shows nothing of that unless it is asked.
    AsksForSummary,
    NoSummary,
    /// Claude's two ways to stop thinking.
    ThinkingDisabled,
    ThinkingBetweenTools,
    /// The level is one that it takes, so it needs no rounding.
    ExactLevel,
    /// A user's words cannot follow a tool's result directly.
    ReplyAfterResults,
    /// Just nine letters and digits.
    ShortCallIds,
    /// A reply without an id from Responses goes back as a plain message.
    PlainForeignReplies,
    ReasoningOnEveryReply,
    /// As `reasoning`, and not as `reasoning_content`.
    ReasoningUnderShortName,
    NoReasoningBack,
    /// Gemini behind Chat Completions wants a signature on calls that it did not make.
    SignedForeignCalls,
    NoStreamOptions,
    /// `max_tokens` for `max_completion_tokens`, or the reverse.
    OtherOutputField,
    SystemAsPrompt,
    NoNullContent,
    /// The system prompt and the tools are sent so that the provider caches them.
    CachedPreamble,
    /// OpenAI's explicit cache breakpoints.
    Breakpoints,
    /// It takes a system message in the middle of a conversation.
    LaterSystem,
    /// It takes new tools and another effort in the middle of a conversation.
    LaterSettings,
    /// A tool's image goes inside its result.
    ImagesInResults,
    /// Claude with a window of over 200,000 tokens takes more images and PDF pages.
    ManyPictures,
}

/// How long a provider is asked to hold a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CacheTime {
    /// Nothing will follow it, so a write would only cost more.
    #[serde(rename = "none")]
    NotAtAll,
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    AnHour,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Abilities {
    pub vision: bool,
    pub reasons: bool,
    /// Thinking is steered by an effort level, not by a budget of tokens.
    pub adaptive: bool,
    /// It takes a PDF as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub documents: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl Setup {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn provider(&self) -> &str {
        self.model.split_once(':').map_or(&self.model, |(provider, _)| provider)
    }

    pub fn name(&self) -> &str {
        self.model.split_once(':').map_or(&self.model, |(_, name)| name)
    }

    /// `None` if the request carries no cache marks.
    pub fn cache_time(&self) -> Option<CacheTime> {
        let by_default = (self.api == Api::Anthropic).then_some(CacheTime::FiveMinutes);
        self.cache.or(by_default).filter(|time| *time != CacheTime::NotAtAll)
    }

    /// Whether the places at which the provider should cache are the request's to choose.
    pub fn takes_marks(&self) -> bool {
        self.cache_time().is_some() || self.has(Quirk::Breakpoints)
    }

    /// Estimated tokens of the system prompt and the tools.
    pub fn overhead(&self) -> u64 {
        let tool = |tool: &ToolSpec| tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
        estimate_tokens(self.system.as_ref().map_or(0, String::len) + self.tools.iter().map(tool).sum::<usize>())
    }
}

/// One request to a model, made under the latest [`Setup`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelRequest {
    pub head: Option<NodeId>,
    /// The prompt of a summary or title, which is not in the tree. It follows the history, if there is a head.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt: Option<Text>,
    /// How many messages from the start of the branch were trimmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trimmed: u32,
    /// The messages before the last that carried a cache mark.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks: Vec<NodeId>,
    pub digest: String,
}
