//! JSON-RPC's errors.

use serde_json::{Value, json};

use crate::protocol::Error;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const NO_SUCH_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
const FAILED: i32 = -32000;

pub struct RpcError(pub Value);

impl RpcError {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self(json!({"code": code, "message": message.into()}))
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        Self(json!({"code": FAILED, "message": error.to_string(), "data": {"kind": error.kind, "hint": error.hint}}))
    }
}
