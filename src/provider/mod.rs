//! Talking to models: which they are, what they are sent, and how their answers arrive.

pub mod api;
pub mod catalogue;
mod client;
mod draft;
mod ending;
mod endpoint;
mod failure;
mod json;
#[cfg(feature = "local")]
pub mod local;
mod model;
mod network;
mod payload;
mod repair;
mod retry;
mod stray_lines;
pub mod stream;
mod think_tags;

pub use client::{Client, Exchange, KEY_REMOVED, http_client};
pub use draft::{Delta, Draft};
pub use endpoint::{Endpoint, check_provider, provider_names, public_address};
pub use failure::{Failure, Kind};
pub use model::{LOCAL, LOCAL_LARGE, LOCAL_SMALL, Model, default_model, model_name, usable_models};
pub use payload::Payload;
pub use repair::Said;
pub use think_tags::after_lone_closing;
