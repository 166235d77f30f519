//! Talking to models: which they are, what they are sent, and how their answers arrive.

pub mod api;
mod catalogue;
mod client;
mod draft;
mod ending;
mod endpoint;
mod exchange;
mod extras;
mod failure;
mod family;
mod fitting;
mod json;
mod keys;
mod listing;
#[cfg(feature = "local")]
pub mod local;
mod media;
mod model;
mod model_name;
mod network;
mod ollama;
mod payload;
mod presets;
mod price;
mod quirks;
mod repair;
mod retry;
mod stray_lines;
pub mod stream;
mod surrogates;
mod think_tags;
mod tool_name;
mod tool_schema;
mod transport;
mod windows;
mod workaround;

pub use client::ModelClient;
pub use draft::{Delta, Draft};
pub use endpoint::{Endpoint, check_provider, provider_names, public_address};
pub use exchange::{Exchange, PromptTokens};
pub use failure::{Failure, FailureKind};
pub use keys::{KEY_REMOVED, Redactor, is_no_placeholder, key_variables};
pub use model::Model;
pub use model_name::{LOCAL, default_model, is_model_named, model_name, usable_models};
#[cfg(feature = "local")]
pub use model_name::{LOCAL_LARGE, LOCAL_SMALL};
pub use network::{NetworkError, http_client, whole_body};
pub use presets::LOCAL_SERVERS;
pub use price::CacheRates;
pub use quirks::Workaround;
pub use repair::HistoryEntry;
pub use think_tags::after_lone_closing;
pub use tool_name::tool_name;
pub use tool_schema::tool_schema;
