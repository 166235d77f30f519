//! How servers differ from the APIs that they imitate, and the words in which they say so. All of it is data.

use crate::session::{Quirk, Think};

/// By a part of the model's id, in lower case.
pub const OF_MODELS: [(&[&str], &[Quirk]); 3] = [
    (&["deepseek:"], &[Quirk::ReasoningOnEveryReply]),
    (&["ollama:"], &[Quirk::ReasoningUnderShortName]),
    (
        &["mistral", "mixtral", "codestral", "devstral", "magistral", "ministral", "pixtral"],
        &[Quirk::ShortCallIds, Quirk::ReplyAfterResults],
    ),
];

/// A change to a request that a server has refused. In [`REFUSALS`], `None` stands for a value that the refusal gives.
#[derive(Clone, Debug, PartialEq)]
pub enum Workaround {
    Add(Quirk),
    UseResponses,
    OutputLimit(Option<u64>),
    NoCacheKey,
    NoBreakpoints,
    NoLaterChanges,
    NoTemperature,
    NoThinkLevel(Option<Think>),
    NoTool(String),
    NoTools,
    NoImages,
    NoDocuments,
}

/// It holds if a message has a phrase of each list.
pub struct ErrorPattern(pub &'static [&'static [&'static str]]);

impl ErrorPattern {
    /// Such a pattern is too particular to turn up by chance.
    pub fn is_one_phrase(&self) -> bool {
        self.0.len() == 1
    }

    /// `message` is in lower case.
    pub fn is_in(&self, message: &str) -> bool {
        self.0.iter().all(|phrases| phrases.iter().any(|phrase| message.contains(phrase)))
    }
}

const REFUSES: &[&str] = &[
    "unsupported",
    "not support",
    "n't support",
    "unrecognized",
    "unknown",
    "unexpected",
    "extra",
    "invalid",
    "not allowed",
    "not permitted",
    "deprecated",
    "must be",
    "should be",
    "only",
];
const IS_MISSING: &[&str] = &["missing", "passed back", "required"];

/// The first that changes the request is tried.
pub static REFUSALS: [(ErrorPattern, Workaround); 22] = [
    (ErrorPattern(&[&["stream_options", "include_usage"]]), Workaround::Add(Quirk::NoStreamOptions)),
    (
        ErrorPattern(&[&["v1/responses", "responses api", "chatcompletion operation does not work"]]),
        Workaround::UseResponses,
    ),
    (
        ErrorPattern(&[
            &["max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens"],
            &["too large", "at most", "less than", "maximum", "range", "exceed"],
        ]),
        Workaround::OutputLimit(None),
    ),
    (ErrorPattern(&[&["max_completion_tokens"], REFUSES]), Workaround::Add(Quirk::OtherOutputField)),
    (ErrorPattern(&[&["prompt_cache_key"]]), Workaround::NoCacheKey),
    (ErrorPattern(&[&["prompt_cache_breakpoint"]]), Workaround::NoBreakpoints),
    (ErrorPattern(&[&["additional_tools", "configuration_update", "allowed_tools"]]), Workaround::NoLaterChanges),
    (ErrorPattern(&[&["system", "developer"], &["role", "message"]]), Workaround::NoLaterChanges),
    (ErrorPattern(&[&["reasoning.summary", "reasoning summaries"]]), Workaround::Add(Quirk::NoSummary)),
    (ErrorPattern(&[&["reasoning_content"], IS_MISSING]), Workaround::Add(Quirk::ReasoningOnEveryReply)),
    (ErrorPattern(&[&["thought_signature"], IS_MISSING]), Workaround::Add(Quirk::SignedForeignCalls)),
    (
        ErrorPattern(&[
            &["reasoning_content", "signature", "encrypted content", "encrypted_content", "extra_content"],
            &["invalid", "not valid", "corrupted", "could not be", "unsupported", "extra", "unknown"],
        ]),
        Workaround::Add(Quirk::NoReasoningBack),
    ),
    (ErrorPattern(&[&["temperature"], REFUSES]), Workaround::NoTemperature),
    (
        ErrorPattern(&[
            &["reasoning_effort", "reasoning.effort", "output_config.effort", "reasoning value", "thinking"],
            REFUSES,
        ]),
        Workaround::NoThinkLevel(None),
    ),
    (ErrorPattern(&[&["after role 'tool'", "roles must alternate"]]), Workaround::Add(Quirk::ReplyAfterResults)),
    (ErrorPattern(&[&["tool call id"], &["length of 9", "length 9"]]), Workaround::Add(Quirk::ShortCallIds)),
    (
        ErrorPattern(&[&[
            "system role not supported",
            "does not support 'system'",
            "developer instruction is not enabled",
            "only user and assistant roles are supported",
        ]]),
        Workaround::Add(Quirk::SystemAsPrompt),
    ),
    (
        ErrorPattern(&[&["content"], &["got null", "<nil>", "cannot be null", "is required"]]),
        Workaround::Add(Quirk::NoNullContent),
    ),
    (
        ErrorPattern(&[&[
            "does not support tools",
            "tool calling is not supported",
            "function calling is not enabled",
            "that support tool use",
            "requires --jinja",
            "requires --enable-auto-tool-choice",
        ]]),
        Workaround::NoTools,
    ),
    (
        ErrorPattern(&[&[
            "image input is not supported",
            "support image",
            "not a multimodal model",
            "image_url is only supported",
            "unknown variant `image_url`",
            "missing data required for image input",
        ]]),
        Workaround::NoImages,
    ),
    (ErrorPattern(&[&["pdf pages", "support pdf", "support file", "support document"]]), Workaround::NoDocuments),
    (ErrorPattern(&[&["'file'", "`file`", "'document'", "'input_file'"], REFUSES]), Workaround::NoDocuments),
];

/// A prompt that does not fit. Each of these says so by itself, also as an error's code.
pub const OVERFLOW: ErrorPattern = ErrorPattern(&[&[
    "context_length_exceeded",
    "context_window_exceeded",
    "contextwindowexceeded",
    "exceed_context_size_error",
    "model_max_prompt_tokens_exceeded",
    "request_too_large",
    "request body too large",
    "tokens_limit_reached",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "input token count",
    "reduce the length",
    "maximum context length",
    "maximum prompt length",
    "maximum input length",
    "loaded with context length of only",
    "context the overflows",
    "range of input length",
    "`inputs` tokens + `max_new_tokens`",
    "while limit is",
]]);

/// Most other wordings name the room, and say that it is passed.
pub const OVERFLOW_IN_OTHER_WORDS: ErrorPattern = ErrorPattern(&[
    &[
        "context length",
        "context window",
        "context size",
        "context limit",
        "context overflow",
        "n_ctx",
        "max_model_len",
        "model length",
        "sequence length",
        "input length",
        "input tokens",
        "prompt length",
        "prompt token",
        "prompt exceeds",
        "token limit",
        "many tokens",
    ],
    &[
        "exceed",
        "too long",
        "too large",
        "too many",
        "longer than",
        "greater than",
        "larger than",
        "not fit",
        "overflow",
        " >= ",
    ],
]);

/// An overflow that counts the room asked for the reply.
pub const COUNTS_OUTPUT: ErrorPattern = ErrorPattern(&[&[
    "max_tokens",
    "max_completion_tokens",
    "max_new_tokens",
    "in the completion",
    "in the output",
    "output tokens",
]]);

/// A refusal that is about the account or the settings.
pub const BLAMES_NO_MESSAGE: ErrorPattern = ErrorPattern(&[&[
    "credit",
    "balance",
    "billing",
    "api key",
    "streaming",
    "not a valid model",
    "invalid model",
    "model not found",
]]);

/// A limit on tokens a minute can be worded like an overflow.
pub const RATE_LIMIT: ErrorPattern = ErrorPattern(&[&["rate limit", "per minute", "throttl", "please wait", "quota"]]);

/// The size of the window follows.
pub const BEFORE_WINDOW: [&str; 11] = [
    "maximum context length is ",
    "maximum context length of ",
    "maximum prompt length is ",
    "maximum allowed input length of ",
    "context length of only ",
    "context length only supports ",
    "available context size (",
    "model token limit: ",
    "too large for model with ",
    "tokens > ",
    "tokens allowed (",
];

/// For an error inside a stream, which has no status.
pub const TRANSIENT: ErrorPattern = ErrorPattern(&[&[
    "overloaded",
    "rate_limit",
    "server_error",
    "api_error",
    "unavailable",
    "resource_exhausted",
    "timeout",
]]);

/// These come with a 429, though no wait helps.
pub const OUT_OF_CREDIT: ErrorPattern = ErrorPattern(&[&["insufficient_quota", "enforced_spend_limit_reached"]]);
