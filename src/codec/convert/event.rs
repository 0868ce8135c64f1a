//! Events are stored in the core group. events.k8s.io has the same fields under other numbers, and
//! some under other names.

use crate::codec::error::Fault;
use crate::codec::schema::Message;
use crate::codec::wire::{self, Reader, Record};

/// The name in events.k8s.io, and the name in the core group.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
];

/// The core group's name for a field of events.k8s.io.
pub fn stored_name(served: &str) -> &str {
    RENAMED
        .iter()
        .find(|(name, _)| *name == served)
        .map_or(served, |(_, stored)| stored)
}

/// Appends `bytes` as a `served` message. Returns whether any field had no place there.
pub fn renumber(
    stored: &Message,
    served: &Message,
    bytes: &[u8],
    out: &mut Vec<u8>,
) -> Result<bool, Fault> {
    let mut records = Vec::with_capacity(stored.fields.len());
    let mut reader = Reader::new(bytes);
    while let Some(record) = reader.read()? {
        records.push(record);
    }
    let mut written = 0;
    for field in served.in_wire_order() {
        let Some(source) = stored.named(stored_name(field.name)) else {
            continue;
        };
        for record in records
            .iter()
            .filter(|record| record.number == source.number)
        {
            wire::put_record(
                Record {
                    number: field.number,
                    ..*record
                },
                out,
            );
            written += 1;
        }
    }
    Ok(written < records.len())
}
