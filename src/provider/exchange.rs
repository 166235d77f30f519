//! One request, ready to send.

use std::sync::Arc;

use super::model::Model;
use super::payload::Payload;
use crate::session::Setup;

pub struct Exchange<'a> {
    pub model: &'a Model,
    pub setup: &'a Setup,
    pub body: Arc<Payload>,
    pub tokens: PromptTokens,
    /// Whose cache the in-process model keeps the result in: one per session and frame.
    #[cfg_attr(not(feature = "local"), allow(dead_code))]
    pub slot: String,
}

#[derive(Clone, Copy)]
pub struct PromptTokens {
    pub estimate: u64,
    /// How much of it the model has read before.
    pub counted: u64,
    /// If every byte that no server has counted yet were a token.
    pub most: u64,
}
