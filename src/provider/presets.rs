//! The providers that need no entry in config.toml.

use crate::session::Api;

pub struct Preset {
    pub name: &'static str,
    pub api: Api,
    /// Empty if only the user can know it.
    pub base_url: &'static str,
    /// Where older installs listen.
    pub former_base_url: Option<&'static str>,
    /// Names another address.
    pub base_url_variable: Option<&'static str>,
    /// The first that is set wins.
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// What a user who has named no model gets, if this is the first such provider that has a key.
    pub default_model: Option<&'static str>,
}

/// Their values go in a bearer header, whatever the API's own header for keys is.
pub const BEARER_TOKEN_VARIABLES: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"];

/// They may be running on the user's machine without any setting.
pub const LOCAL_SERVERS: [&str; 2] = ["ollama", "llamacpp"];

/// What most providers are like.
const USUAL: Preset = Preset {
    name: "",
    api: Api::OpenaiChat,
    base_url: "",
    former_base_url: None,
    base_url_variable: None,
    key_variables: &[],
    needs_key: true,
    default_model: None,
};

pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        default_model: Some("claude-sonnet-5-5"),
        ..USUAL
    },
    Preset {
        name: "openai",
        api: Api::OpenaiResponses,
        base_url: "https://api.openai.com/v1",
        base_url_variable: Some("OPENAI_BASE_URL"),
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-6.2-sol"),
        ..USUAL
    },
    Preset {
        name: "gemini",
        api: Api::Gemini,
        base_url: "https://generativelanguage.googleapis.com",
        base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        default_model: Some("gemini-3.8-flash"),
        ..USUAL
    },
    Preset {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: Some("openai/gpt-6.2-sol"),
        ..USUAL
    },
    Preset {
        name: "groq",
        base_url: "https://api.groq.com/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        default_model: Some("openai/gpt-oss-120b"),
        ..USUAL
    },
    Preset {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: Some("deepseek-flash"),
        ..USUAL
    },
    Preset {
        name: "azure",
        base_url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
        // A deployment is named after its model, unless its owner chose otherwise.
        default_model: Some("gpt-6.2-sol"),
        ..USUAL
    },
    Preset {
        name: "ollama",
        base_url: "http://127.0.0.1:11434/v1",
        base_url_variable: Some("OLLAMA_HOST"),
        needs_key: false,
        ..USUAL
    },
    Preset {
        name: "llamacpp",
        base_url: "http://127.0.0.1:9931/v1",
        former_base_url: Some("http://127.0.0.1:8080/v1"),
        key_variables: &["LLAMA_API_KEY"],
        needs_key: false,
        ..USUAL
    },
    Preset { name: "local", api: Api::Local, needs_key: false, ..USUAL },
];

pub fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}
