//! What a server answered, and how two answers differ.

use std::time::Duration;

use memchr::memmem;
use reqwest::{RequestBuilder, Response};
use tokio::time::timeout;

/// The headers that clients act on.
const HEADERS: [&str; 5] = [
    "content-type",
    "content-encoding",
    "cache-control",
    "retry-after",
    "warning",
];
/// A stream that says nothing for this long has failed. It is reported with the other failures.
const SILENCE: Duration = Duration::from_secs(30);
/// How many bytes are shown on each side of the first difference.
const CONTEXT: usize = 120;

/// The part of a body that must be equal.
pub type Essence = fn(&[u8]) -> Option<Vec<u8>>;

/// How much of a body to read.
#[derive(Clone, Copy)]
pub enum Until {
    End,
    /// Through the first BOOKMARK event.
    Bookmark,
    /// This many more watch events.
    Events(usize),
}

#[derive(Default, PartialEq)]
pub struct Answer {
    pub code: u16,
    headers: Vec<String>,
    pub body: Vec<u8>,
    /// Why the body stopped, if it did not end cleanly or as asked.
    trouble: Option<String>,
}

/// An answer that is still arriving.
pub struct Reading {
    pub answer: Answer,
    pub cache_status: String,
    response: Option<Response>,
    unread: Vec<u8>,
    framed: bool,
}

impl Reading {
    pub async fn start(request: RequestBuilder) -> Self {
        let mut answer = Answer::default();
        let response = patiently(request.send()).await;
        let response = response
            .map_err(|trouble| answer.trouble = Some(trouble))
            .ok();
        let header = |name: &str| {
            let values = response
                .iter()
                .flat_map(|response| response.headers().get_all(name));
            values
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        answer.code = response
            .as_ref()
            .map_or(0, |response| response.status().as_u16());
        answer.headers = HEADERS
            .map(|name| format!("{name}: {}", header(name)))
            .into();
        Self {
            answer,
            cache_status: header("cache-status"),
            framed: header("content-type").ends_with("protobuf;stream=watch"),
            unread: Vec::new(),
            response,
        }
    }

    pub async fn read(mut self, until: Until) -> Self {
        let mut count = 0;
        while !matches!(until, Until::Events(wanted) if wanted == count) {
            let Some(event) = self.event().await else {
                break;
            };
            // In both encodings the type comes first.
            let bookmark = memmem::find(&event[..event.len().min(20)], b"BOOKMARK").is_some();
            // Each server has its own clock for the bookmarks that end nothing.
            let periodic = bookmark && memmem::find(&event, b"initial-events-end").is_none();
            if periodic && matches!(until, Until::Events(_)) {
                continue;
            }
            count += 1;
            self.answer.body.extend(&event);
            if bookmark && matches!(until, Until::Bookmark) {
                break;
            }
        }
        self
    }

    /// The next line or frame, or else what is left at the end.
    async fn event(&mut self) -> Option<Vec<u8>> {
        while let Some(response) = &mut self.response {
            let length = match self.unread.first_chunk() {
                Some(prefix) if self.framed => Some(4 + u32::from_be_bytes(*prefix) as usize),
                _ if self.framed => None,
                _ => memchr::memchr(b'\n', &self.unread).map(|end| end + 1),
            };
            if let Some(length) = length.filter(|&length| length <= self.unread.len()) {
                return Some(self.unread.drain(..length).collect());
            }
            match patiently(response.chunk()).await {
                Ok(Some(chunk)) => self.unread.extend_from_slice(&chunk),
                end => (self.response, self.answer.trouble) = (None, end.err()),
            }
        }
        Some(std::mem::take(&mut self.unread)).filter(|rest| !rest.is_empty())
    }
}

async fn patiently<T>(work: impl Future<Output = reqwest::Result<T>>) -> Result<T, String> {
    let outcome = timeout(SILENCE, work)
        .await
        .map_err(|_| format!("silent for {SILENCE:?}"))?;
    outcome.map_err(|error| format!("aborted: {:?}", error.without_url()))
}

impl Answer {
    /// Keeps only what `essence` makes of the body. A body that it cannot read is trouble.
    pub fn reduce(&mut self, essence: Essence) {
        match essence(&self.body) {
            Some(body) => self.body = body,
            None => self.trouble = Some("unreadable".to_owned()),
        }
    }

    /// Whether it came whole, with this code and with `text` in its body.
    pub fn says(&self, code: u16, text: &str) -> bool {
        self.trouble.is_none()
            && self.code == code
            && memmem::find(&self.body, text.as_bytes()).is_some()
    }

    /// Its code and the start of its body.
    pub fn summary(&self) -> String {
        format!(
            "{} {} {}",
            self.code,
            self.ending(),
            excerpt(&self.body, CONTEXT)
        )
    }

    /// How `self` differs from kube-apiserver's answer, if it does. Trouble is never agreement.
    pub fn difference(&self, reference: &Self) -> Option<String> {
        let mut report = String::new();
        let mut pair = |theirs: &str, ours: &str| {
            report += &format!("\n    kube-apiserver  {theirs}\n    watchcache      {ours}");
        };
        if self.code != reference.code {
            pair(
                &format!("status {}", reference.code),
                &format!("status {}", self.code),
            );
        }
        for (theirs, ours) in reference
            .headers
            .iter()
            .zip(&self.headers)
            .filter(|(a, b)| a != b)
        {
            pair(theirs, ours);
        }
        if self.trouble.is_some() || reference.trouble.is_some() {
            pair(reference.ending(), self.ending());
        }
        if self.body != reference.body {
            let at = reference
                .body
                .iter()
                .zip(&self.body)
                .take_while(|(a, b)| a == b)
                .count();
            let show =
                |body: &[u8]| format!("byte {at} of {:<6} {}", body.len(), excerpt(body, at));
            pair(&show(&reference.body), &show(&self.body));
        }
        (!report.is_empty()).then_some(report)
    }

    fn ending(&self) -> &str {
        self.trouble.as_deref().unwrap_or("complete")
    }
}

/// The bytes around `at`, on one line, with a mark there.
fn excerpt(body: &[u8], at: usize) -> String {
    let (before, after) = body.split_at(at.min(body.len()));
    let show = |bytes: &[u8]| bytes.escape_ascii().to_string().replace("\\\"", "\"");
    let before = show(&before[before.len().saturating_sub(CONTEXT)..]);
    format!("{before}▶{}", show(&after[..after.len().min(CONTEXT)]))
}

#[test]
fn a_difference_in_any_part_of_an_answer_is_shown() {
    let answer = || Answer {
        code: 200,
        headers: vec!["a: 1".into()],
        body: b"abc".into(),
        trouble: None,
    };
    assert_eq!(answer().difference(&answer()), None);
    for (other, shown) in [
        (
            Answer {
                code: 404,
                ..answer()
            },
            "status 404",
        ),
        (
            Answer {
                headers: vec!["a: 2".into()],
                ..answer()
            },
            "a: 2",
        ),
        (
            Answer {
                body: b"abc\n".into(),
                ..answer()
            },
            r"abc▶\n",
        ),
        (
            Answer {
                trouble: Some("aborted".into()),
                ..answer()
            },
            "aborted",
        ),
    ] {
        assert!(
            other.difference(&answer()).unwrap().ends_with(shown),
            "{shown}"
        );
    }
}
