//! Which wire format each API's name stands for.

use super::wire::Wire;
use super::{anthropic, chat, gemini, responses};
use crate::session::Api;

pub fn wire(api: Api) -> &'static Wire {
    match api {
        Api::OpenaiChat | Api::Local => &chat::WIRE,
        Api::OpenaiResponses => &responses::WIRE,
        Api::Anthropic => &anthropic::WIRE,
        Api::Gemini => &gemini::WIRE,
    }
}
