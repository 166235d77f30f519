//! Server-sent events into a [`Draft`], however the bytes are cut.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use sse_stream::SseByteStream;

use super::{Draft, Failure, api};
use crate::session::{Api, one_line};

/// For one event, and for all that a reply holds.
pub const LARGEST_REPLY: usize = 16 << 20;
const OPENING_BYTES: usize = 2048;

/// Reads up to the stream's end marker.
pub async fn decode(
    api: Api,
    bytes: impl Stream<Item = Result<Bytes, Failure>>,
    draft: &mut Draft<'_>,
) -> Result<(), Failure> {
    let too_large = || Failure::fatal(format!("the reply is over the limit of {} MiB", LARGEST_REPLY >> 20));
    let (since_event, opening) = (Cell::new(0), RefCell::new(Vec::new()));
    let counted = bytes.and_then(|chunk| {
        let mut opening = opening.borrow_mut();
        let room = OPENING_BYTES - opening.len();
        opening.extend(&chunk[..room.min(chunk.len())]);
        since_event.set(since_event.get() + chunk.len());
        std::future::ready(if since_event.get() > LARGEST_REPLY { Err(too_large()) } else { Ok(chunk) })
    });
    // Some servers leave out the blank line that ends the last event.
    let is_at_end = Cell::new(false);
    let closing = stream::once(async {
        is_at_end.set(true);
        Ok(Bytes::from_static(b"\n\n"))
    });
    let mut events = pin!(SseByteStream::new(counted.chain(closing)));
    let (mut decoder, mut has_events) = (api::decoder(api), false);
    while let Some(event) = events.next().await {
        let event = match event {
            Ok(event) => event,
            // The reply is whole; only its usage report can be missing.
            Err(_) if draft.stop.is_some() => return Ok(()),
            Err(sse_stream::Error::Body(error)) => {
                return Err(error
                    .downcast()
                    .map_or_else(|error| Failure::fatal(error.to_string()), |failure| *failure));
            }
            Err(_) if is_at_end.get() => break,
            Err(error) => return Err(Failure::fatal(format!("the server's stream cannot be read: {error}"))),
        };
        let Some(data) = event.data.filter(|data| !data.trim().is_empty()) else { continue };
        has_events = true;
        since_event.set(0);
        if event.event.as_deref() == Some("error") {
            return Err(Failure::reported(&serde_json::from_str(&data).unwrap_or(Value::String(data)), None));
        }
        if is_at_end.get() && serde_json::from_str::<Value>(&data).is_err_and(|error| error.is_eof()) {
            break;
        }
        decoder.event(&data, draft)?;
        if draft.size > LARGEST_REPLY {
            return Err(too_large());
        }
        if draft.is_closed {
            return Ok(());
        }
    }
    let opening = String::from_utf8_lossy(&opening.borrow()).trim().to_owned();
    match serde_json::from_str::<Value>(&opening) {
        _ if draft.stop.is_some() => Ok(()),
        _ if has_events || opening.is_empty() || opening.starts_with([':', 'd', 'e']) => {
            Err(Failure::transient("the reply was cut off: the stream ended with no end marker"))
        }
        Ok(body) if !body["error"].is_null() => Err(Failure::reported(&body, None)),
        _ => Err(Failure::fatal(format!(
            "the answer is not an event stream; check the provider's base_url and api. It starts: {}",
            one_line(&opening, 120)
        ))),
    }
}
