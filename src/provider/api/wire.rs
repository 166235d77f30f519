//! All that differs between the APIs on the way to a server and back.

use reqwest::Url;
use serde_json::Value;

use crate::provider::draft::Draft;
use crate::provider::failure::Failure;
use crate::provider::json::Json;
use crate::provider::repair::RepairedTurn;
use crate::session::Setup;

pub struct Wire {
    /// The provider under whose name the catalogue lists this API's models.
    pub maker: &'static str,
    /// Turns a provider's base URL into the address that requests for a model go to.
    pub complete_url: fn(base: &mut Url, model: &str),
    /// The same for its list of models.
    pub list_url: fn(base: &mut Url),
    /// The header that carries the key, if it is not sent as a bearer token.
    pub key_header: Option<&'static str>,
    /// Sent with every request.
    pub headers: &'static [(&'static str, &'static str)],
    pub request: for<'a> fn(&'a Setup, &'a [RepairedTurn]) -> Json<'a>,
    pub decoder: fn() -> Box<dyn Decoder>,
}

/// Reads one reply.
pub trait Decoder {
    /// `data` is that of one server-sent event.
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure>;

    /// For a server that sends the reply as one JSON value, and not as a stream.
    fn whole(&mut self, reply: &Value, draft: &mut Draft) -> Result<(), Failure> {
        self.event(&reply.to_string(), draft)
    }

    /// After the last event.
    fn finish(&mut self, _draft: &mut Draft) {}
}

pub fn extend_path(url: &mut Url, segments: &[&str]) {
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
}

/// Whether a base URL already ends in `v1`, `v1beta` or the like.
pub fn ends_in_version(url: &Url) -> bool {
    url.path().trim_end_matches('/').rsplit('/').next().is_some_and(|last| last.starts_with("v1"))
}
