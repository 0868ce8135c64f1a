//! The few messages of etcd's API that the port looks into, with only the fields that it knows.

use etcd_client::proto::PbResponseHeader;
use prost::{Message, Oneof};

use crate::store::origin::Header;
use crate::store::{Key, KeyRange};

/// In a reply: no watch, or every watch of the stream.
pub const NO_WATCH: i64 = -1;
/// An event's type. The filter that drops such events has the same number.
pub const PUT: i32 = 0;
pub const DELETE: i32 = 1;

/// Whether `message` is all that `payload` says. Decoding skips unknown fields in silence.
pub fn is_all_of(message: &impl Message, payload: &[u8]) -> bool {
    message.encode_to_vec() == payload
}

/// The keys that a request names. `None` for the odd cases, which are left to etcd.
pub fn key_range(key: &[u8], range_end: &[u8]) -> Option<KeyRange> {
    let start = Key::new(key);
    let range = match range_end {
        [] => KeyRange::single(start),
        [0] => KeyRange { start, end: None },
        end => KeyRange {
            start,
            end: Some(Key::new(end)),
        },
    };
    (!key.is_empty() && !range.is_empty()).then_some(range)
}

pub fn header(header: Header) -> Option<PbResponseHeader> {
    Some(PbResponseHeader {
        cluster_id: header.cluster_id,
        member_id: header.member_id,
        revision: header.revision.0,
        raft_term: header.raft_term,
    })
}

/// Sorting, and bounds on the keys' revisions, are left out: such a request goes to etcd.
#[derive(Clone, Message)]
pub struct RangeRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub limit: i64,
    #[prost(int64, tag = "4")]
    pub revision: i64,
    /// 0 is none and 1 is ascending, which by key are the same.
    #[prost(int32, tag = "5")]
    pub sort_order: i32,
    #[prost(bool, tag = "7")]
    pub serializable: bool,
    #[prost(bool, tag = "8")]
    pub keys_only: bool,
    #[prost(bool, tag = "9")]
    pub count_only: bool,
}

#[derive(Clone, Message)]
pub struct WatchRequest {
    #[prost(oneof = "Action", tags = "1, 2, 3")]
    pub action: Option<Action>,
}

#[derive(Clone, Oneof)]
pub enum Action {
    #[prost(message, tag = "1")]
    Create(Create),
    #[prost(message, tag = "2")]
    Cancel(Cancel),
    #[prost(message, tag = "3")]
    Progress(()),
}

impl From<Action> for WatchRequest {
    fn from(action: Action) -> Self {
        Self {
            action: Some(action),
        }
    }
}

#[derive(Clone, Message)]
pub struct Create {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub range_end: Vec<u8>,
    /// The first revision to deliver, or 0 for whatever comes next.
    #[prost(int64, tag = "3")]
    pub start_revision: i64,
    #[prost(bool, tag = "4")]
    pub progress_notify: bool,
    #[prost(int32, repeated, tag = "5")]
    pub filters: Vec<i32>,
    #[prost(bool, tag = "6")]
    pub prev_kv: bool,
    /// 0 leaves the choice to the server.
    #[prost(int64, tag = "7")]
    pub watch_id: i64,
    #[prost(bool, tag = "8")]
    pub fragment: bool,
}

#[derive(Clone, Message)]
pub struct Cancel {
    #[prost(int64, tag = "1")]
    pub watch_id: i64,
}

#[derive(Clone, Message)]
pub struct WatchReply {
    #[prost(message, optional, tag = "1")]
    pub header: Option<PbResponseHeader>,
    #[prost(int64, tag = "2")]
    pub watch_id: i64,
    #[prost(bool, tag = "3")]
    pub created: bool,
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(int64, tag = "5")]
    pub compact_revision: i64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    #[prost(bool, tag = "7")]
    pub fragment: bool,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<EventOutline>,
}

impl WatchReply {
    /// As it stands, a progress message.
    pub fn new(at: Header, watch_id: i64) -> Self {
        Self {
            header: header(at),
            watch_id,
            ..Self::default()
        }
    }
}

/// An event's revision, read without a copy of its values.
#[derive(Clone, Message)]
pub struct EventOutline {
    #[prost(message, optional, tag = "2")]
    pub kv: Option<ValueOutline>,
}

#[derive(Clone, Message)]
pub struct ValueOutline {
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
}
