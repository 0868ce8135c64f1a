//! Ends a forwarded watch at a drain, between two events, so that its client resumes elsewhere.

use async_stream::stream;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tower::BoxError;

use crate::api::options::Params;
use crate::api::path;

pub fn is_watch(request: &Parts) -> bool {
    let asks = || Params::from_query(request.uri.query().unwrap_or_default());
    request.method == Method::GET
        && matches!(path::parse(request.uri.path()), Ok(Some(path))
            if path.legacy_watch || (path.name.is_none() && asks().is_ok_and(|params| params.watch)))
}

pub fn until(draining: CancellationToken, headers: &HeaderMap, mut body: Incoming) -> Body {
    let mut framing = Framing::of(headers);
    Body::new(StreamBody::new(stream! {
        loop {
            let frame = tokio::select! {
                biased;
                () = draining.cancelled(), if !framing.is_within_event() => {
                    if framing == Framing::Opaque {
                        yield Err(BoxError::from("watchcache is shutting down"));
                    }
                    return;
                }
                frame = body.frame() => frame,
            };
            let Some(frame) = frame else { return };
            if let Some(data) = frame.as_ref().ok().and_then(|frame| frame.data_ref()) {
                framing.pass(data);
            }
            yield frame.map_err(BoxError::from);
        }
    }))
}

/// Where a stream stands in its current event.
#[derive(Debug, PartialEq, Eq)]
enum Framing {
    /// JSON: a newline ends each event.
    Lines { within: bool },
    /// Protobuf: `header` bytes of an event's length have passed, and `left` follow the fourth.
    Lengths { header: u8, left: usize },
    /// The ends of events cannot be seen, so the stream can only be broken off.
    Opaque,
}

impl Framing {
    fn of(headers: &HeaderMap) -> Self {
        let media = headers.get(CONTENT_TYPE).map(|media| media.as_bytes());
        match media.filter(|_| !headers.contains_key(CONTENT_ENCODING)) {
            Some(media) if media.starts_with(b"application/json") => Self::Lines { within: false },
            Some(media) if media.starts_with(b"application/vnd.kubernetes.protobuf") => {
                Self::Lengths { header: 0, left: 0 }
            }
            _ => Self::Opaque,
        }
    }

    fn is_within_event(&self) -> bool {
        matches!(
            self,
            Self::Lines { within: true } | Self::Lengths { header: 1.., .. }
        )
    }

    fn pass(&mut self, mut data: &[u8]) {
        match self {
            Self::Lines { within } => *within = data.last().map_or(*within, |&last| last != b'\n'),
            Self::Lengths { header, left } => {
                while let [first, rest @ ..] = data {
                    if *header < 4 {
                        (*header, *left, data) =
                            (*header + 1, *left << 8 | usize::from(*first), rest);
                    } else {
                        let taken = data.len().min(*left);
                        (*left, data) = (*left - taken, &data[taken..]);
                    }
                    if (*header, *left) == (4, 0) {
                        *header = 0;
                    }
                }
            }
            Self::Opaque => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_protobuf_events_are_found_however_the_stream_is_cut() {
        let stream = [&[0, 0, 1, 2][..], &[0; 258], &[0; 4], &[0, 0, 0, 1, 9]].concat();
        for size in 1..=stream.len() {
            let (mut framing, mut passed) = (Framing::Lengths { header: 0, left: 0 }, 0);
            for chunk in stream.chunks(size) {
                framing.pass(chunk);
                passed += chunk.len();
                let at_end = [262, 266, 271].contains(&passed);
                assert_eq!(framing.is_within_event(), !at_end, "{size} {passed}");
            }
        }
    }
}
