//! `audit.k8s.io/v1` events for the requests that the sidecar answers or refuses itself.
//!
//! Whether kube-apiserver answers instead is known only with the head of the reply. So the event
//! of `RequestReceived` is written then, with the time of the request's arrival.

mod arrival;
mod event;
mod policy;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

pub use self::arrival::Arrival;
pub use self::event::Outcome;
use self::event::{Annotations, Event};
pub use self::policy::Policy;
use self::policy::{Stage, Stages};
use super::identity::UserInfo;
use super::{Noted, RequestInfo, User};
use crate::api::go;
use crate::metrics;

/// Takes one whole line, and never blocks.
pub type Sink = Box<dyn Fn(&[u8]) + Send + Sync>;

pub struct Audit {
    policy: Policy,
    sink: Sink,
    anonymous: Arc<User>,
}

/// A request whose reply has begun. Dropping it writes its last event.
pub struct Audited {
    audit: Arc<Audit>,
    omitted: Stages,
    arrival: Arrival,
    info: RequestInfo,
    user: Option<Arc<User>>,
    decision: Option<(bool, String)>,
    outcome: Outcome,
}

impl Audit {
    pub fn new(policy: Policy, sink: Sink) -> Arc<Self> {
        let anonymous = User::new(UserInfo {
            username: "system:anonymous".to_owned(),
            groups: vec!["system:unauthenticated".to_owned()],
            ..UserInfo::default()
        });
        Arc::new(Self {
            policy,
            sink,
            anonymous,
        })
    }

    /// Writes the events up to the head of the reply. `None` if the policy wants none.
    pub fn begin(
        self: &Arc<Self>,
        arrival: Arrival,
        info: RequestInfo,
        noted: &mut Noted,
        outcome: Outcome,
    ) -> Option<Audited> {
        let is_unauthenticated = outcome.code == 401;
        let is_anonymous = !arrival.has_credentials && !is_unauthenticated;
        let user = noted.user.as_ref();
        let user = user.or(is_anonymous.then_some(&self.anonymous));
        let mut omitted = self.policy.judge(user.map(|user| &user.info), &info)?;
        // A failed authentication has only the one stage.
        if is_unauthenticated {
            omitted = omitted.with([Stage::RequestReceived, Stage::ResponseComplete]);
        } else if !is_long_running(&info) {
            omitted = omitted.with([Stage::ResponseStarted]);
        }
        let audited = Audited {
            audit: self.clone(),
            omitted,
            arrival,
            info,
            user: user.cloned(),
            decision: noted.decision.take(),
            outcome,
        };
        audited.write(Stage::RequestReceived);
        audited.write(Stage::ResponseStarted);
        Some(audited)
    }
}

fn is_long_running(info: &RequestInfo) -> bool {
    ["watch", "proxy"].contains(&&*info.verb)
        || ["attach", "exec", "proxy", "log", "portforward"].contains(&&*info.subresource)
}

impl Audited {
    fn write(&self, stage: Stage) {
        if self.omitted.contains(stage) {
            return;
        }
        let user = self.user.as_ref().map(|user| &user.info);
        let mut event = Event::new(stage, &self.arrival, &self.info, user);
        if stage != Stage::RequestReceived {
            event.stage_timestamp = event::time(Timestamp::now());
            event.response_status = Some(self.outcome.status());
            event.annotations = self.annotations(stage);
        }
        let line = go::to_json(&event) + "\n";
        metrics::AUDIT_EVENTS.inc();
        (self.audit.sink)(line.as_bytes());
    }

    fn annotations(&self, stage: Stage) -> Annotations<'_> {
        let mut annotations = Annotations::new();
        if let Some((allowed, reason)) = &self.decision {
            let decision = if *allowed { "allow" } else { "forbid" };
            annotations.insert("authorization.k8s.io/decision", decision);
            annotations.insert("authorization.k8s.io/reason", reason);
        }
        if stage == Stage::ResponseComplete && self.outcome.is_deprecated() {
            annotations.insert("k8s.io/deprecated", "true");
            let removal = self.outcome.removed_release(&self.info.group);
            annotations.extend(removal.map(|release| ("k8s.io/removed-release", release)));
        }
        annotations
    }
}

impl Drop for Audited {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return self.write(Stage::ResponseComplete);
        }
        self.outcome = Outcome::described(
            500,
            json!({"status": "Failure", "reason": "InternalError", "message": "watchcache panicked"}),
        );
        self.write(Stage::Panic);
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use http::Request;
    use parking_lot::Mutex;
    use serde_json::Value;

    use super::*;

    /// The stage, code and message of each event of a request whose caller left before any reply.
    fn abandoned(uri: &str, then: fn(Option<Audited>)) -> Vec<Value> {
        let text = b"{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}";
        let written = Arc::new(Mutex::new(Vec::new()));
        let kept = written.clone();
        let sink = move |line: &[u8]| {
            let event: Value = serde_json::from_slice(line).unwrap();
            let (stage, status) = (&event["stage"], &event["responseStatus"]);
            let brief = json!([stage, status["code"], status["message"]]);
            kept.lock().push(brief);
        };
        let audit = Audit::new(Policy::parse(text).unwrap().0, Box::new(sink));
        let request = Request::get(uri).body(()).unwrap();
        let info = RequestInfo::of(request.method(), request.uri());
        let (arrival, outcome) = (Arrival::of(&request), Outcome::closed_early());
        let audited = audit.begin(arrival, info, &mut Noted::default(), outcome);
        let _ = catch_unwind(AssertUnwindSafe(|| then(audited)));
        written.lock().clone()
    }

    #[test]
    fn a_caller_who_leaves_early_has_every_stage() {
        assert_eq!(
            abandoned("/api/v1/pods?watch", drop),
            [
                json!(["RequestReceived", null, null]),
                json!(["ResponseStarted", 200, "Connection closed early"]),
                json!(["ResponseComplete", 200, "Connection closed early"]),
            ]
        );
    }

    #[test]
    fn a_panic_is_the_last_stage() {
        assert_eq!(
            abandoned("/api/v1/pods", |_audited| panic!("on purpose")),
            [
                json!(["RequestReceived", null, null]),
                json!(["Panic", 500, "watchcache panicked"]),
            ]
        );
    }
}
