//! Under one policy, the same requests to the sidecar and to kube-apiserver give the same events.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use futures_util::future::join_all;
use serde_json::{Value, json};
use support::{ADMIN, ApiServer, Etcd, Http, Sidecar, eventually, run, tool};

use super::{Log, flags, only, stages};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const BETA: &str = "--runtime-config=storage.k8s.io/v1beta1=true";
const OBJECTS: &str = "---
{apiVersion: v1, kind: List, items: [
  {apiVersion: v1, kind: ConfigMap, metadata: {name: one}},
  {apiVersion: v1, kind: ConfigMap, metadata: {name: leader}},
  {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {password: hunter2}},
  {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}},
  {apiVersion: v1, kind: Endpoints, metadata: {name: old}},
  {apiVersion: v1, kind: Node, metadata: {name: n1}},
  {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: c, image: i}]}},
  {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: fast},
   driverName: d, parameters: {a: b}},
  {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com},
   spec: {group: example.com, scope: Cluster, names: {plural: things, kind: Thing},
          versions: [{name: v1, served: true, storage: true, deprecated: true,
                      schema: {openAPIV3Schema: {type: object}}}]}},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: read},
   rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]},
  {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: read},
   roleRef: {kind: Role, name: read, apiGroup: rbac.authorization.k8s.io},
   subjects: [{kind: User, name: robot}, {kind: Group, name: ops}, {kind: ServiceAccount, name: app}]}]}
";

const READS: [&str; 33] = [
    "/api/v1/configmaps",
    "/api/v1/namespaces/default/configmaps?limit=1&labelSelector=a%3Db",
    "/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name%3Done",
    "/api/v1/namespaces/default/configmaps?fieldSelector=metadata.name=leader",
    "/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=1",
    "/api/v1/namespaces/default/configmaps?watch=false",
    "/api/v1/watch/namespaces/default/configmaps/one?timeoutSeconds=1",
    "/api/v1/namespaces/default/configmaps/one",
    "/api/v1/namespaces/default/configmaps/%6Fne/",
    "/api/v1/namespaces/default/configmaps/leader",
    "/api/v1/namespaces/default/configmaps/%3Cabsent%0A%22%C3%A9",
    "/api/v1/namespaces/kube-public/configmaps",
    "/api/v1/namespaces/default/secrets/key",
    "/api/v1/namespaces/default/pods/web",
    "/api/v1/namespaces/default/pods/web/status",
    "/api/v1/namespaces/default/pods?watch=true&timeoutSeconds=1",
    "/api/v1/namespaces/default/endpoints/old",
    "/api/v1/namespaces/default/endpoints/absent",
    "/api/v1/namespaces/default/endpoints?watch=true&timeoutSeconds=1",
    "/api/v1/namespaces",
    "/api/v1/namespaces/default",
    "/api/v1/namespaces/default/status",
    "/api/v1/namespaces/kube-public",
    "/api/v1/nodes?watch=true&timeoutSeconds=1",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/namespaces/default/deployments/absent",
    "/apis/batch/v1/namespaces/default/jobs/absent",
    "/apis/storage.k8s.io/v1beta1/volumeattributesclasses/fast",
    "/apis/example.com/v1/things",
    "/api",
    "/apis/apps/v1",
    "/apis/batch/v1",
    "/api/v1/namespaces/default/configmaps?limit=many",
];

/// The sidecar refuses these itself when the caller has a certificate, so the outcomes differ.
const UNFORWARDABLE: [(&str, &str); 9] = [
    ("POST", MAPS),
    ("DELETE", MAPS),
    ("DELETE", "/api/v1/namespaces/default/configmaps/one"),
    ("PUT", "/api/v1/namespaces/default/finalize"),
    ("PATCH", "/apis/apps/v1/namespaces/a/deployments/b/scale"),
    ("POST", "/api/v1/namespaces/a/pods/b/exec?command=ls"),
    ("GET", "/api/v1/proxy/namespaces/a/services/b/more"),
    ("GET", "/api/v1/configmaps?watch=1&limit=many"),
    ("GET", "/openapi/v3/apis/apps/v1"),
];

struct World {
    sidecar: Sidecar,
    apiserver: ApiServer,
    ours: Log,
    theirs: Log,
    _kept: (Etcd, tempfile::TempDir),
}

#[tokio::test]
async fn the_events_are_kube_apiservers_on_http_and_grpc() {
    let world = World::start().await;
    world.compare_http().await;
    world.compare_grpc().await;
    let log = std::fs::read_to_string(&world.ours.0).unwrap();
    assert!(!log.contains("aHVudGVyMg") && !log.contains("made-up"));
    assert_eq!(world.sidecar.logged("written as Metadata")[0]["rules"], 2);
}

impl World {
    async fn start() -> Self {
        let (etcd, folder) = (Etcd::start().await, tempfile::tempdir().unwrap());
        let [ours, theirs] = ["new/ours", "theirs"].map(|name| Log(folder.path().join(name)));
        let apiserver = ApiServer::on(etcd.url()).flag(BETA);
        let apiserver = apiserver.user("robot", &[]).user("shy", &["quiet"]);
        let [policy, log] = flags(&theirs.0);
        let apiserver = apiserver.flag(policy).flag(log).start().await;
        apiserver.kubectl().apply(OBJECTS).await.success();
        let (admin, things) = (apiserver.http(), "/apis/example.com/v1/things");
        let thing =
            json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "t"}});
        let created = async || admin.send("POST", things, Some(&thing)).await.status == 201;
        eventually("a thing is created", created).await;
        let robot = admin.token("robot");
        eventually("the binding holds", async || robot.is_ok(MAPS).await).await;
        let [policy, log] = flags(&ours.0);
        let sidecar = Sidecar::on(etcd.url()).rbac(&apiserver).await;
        Self {
            sidecar: sidecar.flag(BETA).flag(policy).flag(log).start().await,
            apiserver,
            ours,
            theirs,
            _kept: (etcd, folder),
        }
    }

    /// Each caller's clients of the sidecar and of kube-apiserver. The last has a certificate.
    async fn callers(&self) -> Vec<[Http; 2]> {
        let issue = "/api/v1/namespaces/default/serviceaccounts/app/token";
        let issued = self.apiserver.create(issue, json!({"spec": {}})).await;
        let account = issued["status"]["token"].as_str().unwrap();
        let identity = self.apiserver.pki.client("carol", Some("ops"));
        let direct = Http::new(&self.apiserver.url()).trust(&self.apiserver.pki.ca());
        let both = [self.sidecar.http().http2(), direct.http2()];
        let each = |set: &dyn Fn(&Http) -> Http| both.each_ref().map(set);
        let proxied = |http: &Http| {
            let http = http.header("x-forwarded-for", "192.0.2.1, junk, 2001:db8::1");
            let http = http.header("x-real-ip", "192.0.2.2").token(ADMIN);
            http.header("user-agent", &"long ".repeat(300).replace(' ', "-"))
        };
        vec![
            each(&proxied),
            each(&|http| http.token("robot")),
            each(&|http| http.token("shy")),
            each(&|http| http.token(account)),
            each(&|http| http.token("made-up")),
            each(&|http| http.identity(&identity)),
        ]
    }

    async fn compare_http(&self) {
        let callers = self.callers().await;
        let mut cases = Vec::new();
        for (number, clients) in callers.iter().enumerate() {
            cases.extend(READS.map(|path| (number, clients, "GET", path, true)));
        }
        let certified = callers.last().unwrap();
        cases.extend(UNFORWARDABLE.map(|(verb, path)| (9, certified, verb, path, false)));
        let ask = async |(caller, clients, method, path, is_exact): (_, &[Http; 2], _, _, _)| {
            let case = format!("{caller} {method} {path}");
            let send = async |http: &Http, id: String| {
                let reply = http.header("audit-id", &id).send(method, path, None).await;
                assert_eq!(Vec::from_iter(reply.headers.get_all("audit-id")), [&id]);
                reply
            };
            let (reply, _) = tokio::join!(
                send(&clients[0], format!("sidecar {case}")),
                send(&clients[1], format!("direct {case}"))
            );
            let was_forwarded = reply.header("cache-status").contains("apiserver-");
            (case, was_forwarded, is_exact)
        };
        let cases = join_all(cases.into_iter().map(ask)).await;
        for (log, http) in [&self.ours, &self.theirs].into_iter().zip(&callers[0]) {
            http.header("audit-id", "last").get(MAPS).await.success();
            log.of("last", 2).await;
        }

        let (ours, theirs) = (by_id(&self.ours), by_id(&self.theirs));
        let (mut seen, mut compared, mut faults) = (BTreeSet::new(), 0, Vec::new());
        for (case, was_forwarded, is_exact) in cases {
            let find = |log: &BTreeMap<String, Vec<Value>>, side| {
                let events = log.get(&format!("{side} {case}")).into_iter().flatten();
                let request = ["stage", "requestURI", "verb", "user", "objectRef"];
                Vec::from_iter(events.map(|event| match is_exact {
                    true => event.clone(),
                    false => only(event, &request),
                }))
            };
            let (logger, silent) = match was_forwarded {
                true => (&theirs, &ours),
                false => (&ours, &theirs),
            };
            let (found, expected) = (find(logger, "sidecar"), find(&theirs, "direct"));
            assert_eq!(find(silent, "sidecar").len(), 0, "{case} is logged twice");
            if was_forwarded {
                assert_eq!(stages(&found), stages(&expected), "{case}");
                seen.insert("forwarded".to_owned());
                continue;
            }
            if found != expected {
                let (found, expected) = (json!(found), json!(expected));
                faults.push(format!("{case}\n  ours: {found}\ntheirs: {expected}"));
            }
            compared += found.len();
            for event in &found {
                let code = &event["responseStatus"]["code"];
                seen.insert(format!("{} {code}", event["stage"].as_str().unwrap()));
                let annotations = event["annotations"].as_object().into_iter().flatten();
                seen.extend(annotations.map(|(name, _)| name.clone()));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
        println!("compared {compared} events");
        assert!(compared > 200, "{compared}");
        for kind in [
            "forwarded",
            "RequestReceived null",
            "ResponseStarted 200",
            "ResponseStarted 401",
            "ResponseStarted 403",
            "ResponseComplete 200",
            "ResponseComplete 403",
            "ResponseComplete 404",
            "authorization.k8s.io/reason",
            "k8s.io/removed-release",
        ] {
            assert!(seen.contains(kind), "nothing had {kind}: {seen:?}");
        }
    }

    /// A call is logged as kube-apiserver logs the same read, but for its URI and its client.
    async fn compare_grpc(&self) {
        let direct = by_id(&self.theirs);
        let maps = r#""resource": "configmaps", "version": "v1", "namespace": "default""#;
        let watch = "?watch=1&timeoutSeconds=1";
        for (caller, token, method, more, path) in [
            (1, "robot", "Get", r#""name": "one""#, "/one"),
            (2, "shy", "Get", r#""name": "one""#, "/one"),
            (1, "robot", "List", r#""limit": 1"#, "?watch=false"),
            (0, ADMIN, "Watch", r#""timeoutSeconds": 1"#, watch),
            (2, "shy", "Watch", r#""timeoutSeconds": 1"#, watch),
        ] {
            let expected = &direct[&format!("direct {caller} GET {MAPS}{path}")];
            let id = format!("{token}-{method}");
            let mut command = Command::new(tool("grpcurl"));
            let protos = concat!(env!("CARGO_MANIFEST_DIR"), "/proto/watchcache/v1");
            command
                .args(["-import-path", protos, "-proto", "watchcache.proto"])
                .args(["-v", "-cacert", &self.apiserver.pki.ca()])
                .args(["-H", &format!("authorization: Bearer {token}")])
                .args(["-H", &format!("audit-id: {id}")])
                .args(["-d", &format!("{{{maps}, {more}}}")])
                .arg(self.sidecar.address("grpc"))
                .arg(format!("watchcache.v1.WatchCache/{method}"));
            let shown = run(command, "").await.stdout;
            // Once as it was sent, and once in the reply.
            assert_eq!(shown.matches(&format!("audit-id: {id}")).count(), 2);
            let found = self.ours.of(&id, expected.len()).await;
            let uri = format!("/watchcache.v1.WatchCache/{method}");
            assert_eq!(found[0]["requestURI"], uri);
            let shared = |events: &[Value]| {
                let fields = "stage verb user objectRef responseStatus annotations";
                let fields = Vec::from_iter(fields.split(' '));
                Vec::from_iter(events.iter().map(|event| only(event, &fields)))
            };
            assert_eq!(shared(&found), shared(expected), "{id}");
        }
    }
}

/// The events of each request, without ids, times and bodies.
fn by_id(log: &Log) -> BTreeMap<String, Vec<Value>> {
    let mut requests = BTreeMap::<_, Vec<_>>::new();
    for mut event in log.events() {
        let fields = event.as_object_mut().unwrap();
        for name in ["requestReceivedTimestamp", "stageTimestamp"] {
            let time = fields.remove(name).unwrap();
            let time = time.as_str().unwrap();
            assert_eq!(time.len(), "2026-01-05T10:00:00.000000Z".len());
            time.parse::<jiff::Timestamp>().unwrap();
        }
        if log.0.ends_with("theirs") {
            fields["level"] = "Metadata".into();
            fields.remove("responseObject");
            if let Some(Value::Object(annotations)) = fields.get_mut("annotations") {
                annotations.retain(|name, _| !name.starts_with("apiserver.latency.k8s.io/"));
            }
        }
        let id = fields.remove("auditID").unwrap();
        let events = requests.entry(id.as_str().unwrap().to_owned());
        events.or_default().push(event);
    }
    requests
}
