//! A Status as a reply or as a watch's last event.

use super::frame::Frame;
use crate::api::accept::Format;
use crate::api::nesting::Nesting;
use crate::codec::{json, schema, to_protobuf, wire};

/// The body of a reply, from a meta/v1 Status in compact JSON.
pub fn status(format: Format, status: &[u8], out: &mut Vec<u8>) {
    let (frame, item) = status_item(format, status);
    frame.body(&item, 0, out);
}

/// A framed ERROR event, from a meta/v1 Status in compact JSON.
pub fn error_event(format: Format, status: &[u8], out: &mut Vec<u8>) {
    let (frame, item) = status_item(format, status);
    frame.event("ERROR", &item, 0, out);
}

fn status_item(format: Format, status: &[u8]) -> (Frame, Vec<u8>) {
    let mut item = Vec::new();
    if format == Format::Json {
        // This gives the text Go's escapes.
        if json::write_raw(status, &mut item).is_err() {
            item.extend_from_slice(status);
        }
        return (Frame::custom("v1", "Status"), item);
    }
    if to_protobuf::message(schema::meta("Status"), status, Nesting::MOST, &mut item).is_err() {
        // The client still learns of a failure, with the text as its message.
        item.clear();
        wire::put_bytes(2, b"Failure", &mut item);
        wire::put_bytes(3, status, &mut item);
        wire::put_number(6, 500, &mut item);
    }
    (Frame::builtin(format, "v1", "Status"), item)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::builtin;
    use crate::api::status::Status;

    #[test]
    fn a_status_in_protobuf_keeps_its_empty_fields() {
        let (absent, mut out) = (
            Status::not_found(&builtin::named("v1", "pods"), "x"),
            Vec::new(),
        );
        status(Format::Protobuf, &absent.to_json(), &mut out);
        assert_eq!(
            out,
            b"k8s\0\x0a\x0c\x0a\x02v1\x12\x06Status\x12\x43\x0a\x06\x0a\0\x12\0\x1a\0\
              \x12\x07Failure\x1a\x12pods \"x\" not found\x22\x08NotFound\
              \x2a\x0f\x0a\x01x\x12\0\x1a\x04pods\x28\0\x32\0\x30\x94\x03\x1a\0\x22\0"
        );
    }
}
