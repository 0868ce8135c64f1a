//! One request, and the judgement of what each server makes of it.

use std::fmt;

use support::{Http, PROTOBUF};
use tokio::sync::Semaphore;

use super::answer::{Essence, Reading, Until};
use super::world::World;

/// How often a case is tried while kube-apiserver's own answer keeps changing.
const ATTEMPTS: usize = 4;
/// Stays below the number of lists that a sidecar sends to etcd at once.
static FORWARDED: Semaphore = Semaphore::const_new(8);

/// `get!(200, "/path?resourceVersion={past}")`: a request, and the code that it must get.
macro_rules! get {
    ($code:expr, $($path:tt)*) => {
        $crate::differential::case::Case::new($code, format!($($path)*))
    };
}
pub(super) use get;

pub struct Case {
    code: u16,
    method: &'static str,
    path: String,
    headers: Vec<(&'static str, &'static str)>,
    until: Until,
    essence: Option<Essence>,
    /// What watchcache's body holds, where that is not kube-apiserver's.
    own_answer: Option<&'static str>,
    /// How the `Cache-Status` of the forwarding sidecar starts; `None` if that one is not asked.
    forwarding: Option<&'static str>,
}

const HIT: &str = "watchcache; hit";
const FORWARD: &str = "watchcache; fwd=";

impl Case {
    pub fn new(code: u16, path: String) -> Self {
        let watch = ["?watch", "/watch/"].iter().any(|mark| path.contains(mark));
        Self {
            code,
            method: "GET",
            path,
            headers: Vec::new(),
            until: Until::End,
            essence: None,
            own_answer: None,
            forwarding: (!watch).then_some(FORWARD),
        }
    }

    pub fn method(self, method: &'static str) -> Self {
        Self { method, ..self }
    }

    pub fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }

    pub fn accept(self, media: &'static str) -> Self {
        self.header("accept", media)
    }

    pub fn protobuf(self) -> Self {
        self.accept(PROTOBUF)
    }

    /// Compares a watch only through its first bookmark.
    pub fn until_bookmark(self) -> Self {
        Self {
            until: Until::Bookmark,
            ..self
        }
    }

    /// For a body whose bytes may differ.
    pub fn compared_as(self, essence: Essence) -> Self {
        Self {
            essence: Some(essence),
            ..self
        }
    }

    /// The mirror answers this whatever the feature gates say.
    pub fn cached(self) -> Self {
        Self {
            forwarding: Some(HIT),
            ..self
        }
    }

    /// etcd would give another answer, so the forwarding sidecar is not asked.
    pub fn mirror_only(self) -> Self {
        Self {
            forwarding: None,
            ..self
        }
    }

    /// kube-apiserver is not the measure here: the code is watchcache's, and its body holds `text`.
    pub fn answers(self, text: &'static str) -> Self {
        Self {
            own_answer: Some(text),
            ..self
        }
    }

    pub async fn send(&self, server: &Http) -> Reading {
        let server = self
            .headers
            .iter()
            .fold(server.clone(), |s, (name, value)| s.header(name, value));
        Reading::start(server.request(self.method, &self.path)).await
    }

    async fn ask(&self, server: &Http) -> Reading {
        let mut reading = self.send(server).await.read(self.until).await;
        if let Some(essence) = self.essence {
            reading.answer.reduce(essence);
        }
        reading
    }

    /// Every fault in the sidecars' answers. They get another try only if etcd or kube-apiserver's
    /// answer has changed meanwhile, so a sidecar that is wrong now and then does not pass.
    pub async fn judge(&self, world: &World) -> Vec<String> {
        let mut faults = Vec::new();
        for _ in 0..ATTEMPTS {
            let revision = world.settle().await;
            let forwarded = async {
                let route = self.forwarding?;
                let _permit = FORWARDED.acquire().await;
                Some((self.ask(&world.forwarding).await, route))
            };
            let (reference, mirrored, forwarded) = tokio::join!(
                self.ask(&world.reference),
                self.ask(&world.mirrored),
                forwarded
            );

            // Both sidecars share most code, and one report of a fault is enough.
            faults = Vec::from_iter(self.fault(&reference, &mirrored, HIT).or_else(|| {
                let (forwarded, route) = forwarded.as_ref()?;
                Some(self.fault(&reference, forwarded, route)? + "\n    (with the gates off)")
            }));
            if faults.is_empty()
                || (world.etcd.revision().await == revision
                    && self.ask(&world.reference).await.answer == reference.answer)
            {
                break;
            }
        }
        faults
    }

    /// What is wrong with a sidecar's answer, which should have come by `route`.
    fn fault(&self, reference: &Reading, sidecar: &Reading, route: &str) -> Option<String> {
        self.difference(reference, sidecar).or_else(|| {
            let (routed, said) = (
                self.code == 200 && self.forwarding.is_some(),
                &sidecar.cache_status,
            );
            (routed && !said.starts_with(route))
                .then(|| format!("{self}\n    Cache-Status is {said:?}, not {route:?}"))
        })
    }

    pub fn difference(&self, reference: &Reading, sidecar: &Reading) -> Option<String> {
        let (code, theirs, ours) = (self.code, &reference.answer, &sidecar.answer);
        let report = match self.own_answer {
            Some(text) if ours.says(code, text) => return None,
            Some(text) => format!(
                "\n    expected {code} with {text}\n    got {}",
                ours.summary()
            ),
            None if theirs.code != code => {
                format!(
                    "\n    the case expects {code}, but kube-apiserver says {}",
                    theirs.summary()
                )
            }
            None => ours.difference(theirs)?,
        };
        Some(format!("{self}{report}"))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)?;
        self.headers
            .iter()
            .try_for_each(|(name, value)| write!(f, "  [{name}: {value}]"))
    }
}
