use serde_json::json;

use super::*;
use crate::api::builtin;
use crate::api::fields::FieldSelector;

fn filter(selector: &str) -> Result<PathFilter, Status> {
    let pods = Arc::new(builtin::named("v1", "pods"));
    PathFilter::new(&pods, &FieldSelector::parse(selector)?.paths)
}

#[test]
fn each_kind_of_term_is_decided_on_the_served_object() {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "a", "creationTimestamp": "2026-03-01T10:00:00Z", "labels": {"example.com/team": "x,y", "empty": ""}},
        "spec": {
            "containers": [
                {"name": "first", "image": "nginx:1.27"},
                {"name": "second", "image": "app/log4j", "resources": {"limits": {"memory": "600Mi"}},
                 "ports": [{"containerPort": 80}], "livenessProbe": {"httpGet": {"port": "web"}}},
            ],
            "volumes": [{"name": "scratch", "emptyDir": {}}],
        },
        "status": {"conditions": [{"type": "Ready", "status": "False"}, {"type": "Other", "status": "True"}]},
    });
    let value = pod.to_string();
    for (selector, holds) in [
        (".spec.containers[*].image=nginx:1.27", true),
        (".spec.containers[*].image!=nginx:1.27", false),
        (".spec.containers[1].image == nginx:1.27", false),
        (".spec.containers[-1].image=~^app/", true),
        (".spec.containers[*].image!~log4j", false),
        (".spec.containers[*].image!=~log4j", false),
        (
            ".spec.containers[*].ports[0].containerPort in (80,443)",
            true,
        ),
        (".spec.containers[*].ports[*].protocol=TCP", true),
        (".spec.containers[*].resources.limits.memory>0.5Gi", true),
        (".spec.containers[*].resources.limits.memory>=1G", false),
        (".spec.containers[*].livenessProbe.httpGet.port<9", false),
        (".metadata.labels.empty<1", false),
        (".metadata.labels.empty", true),
        (".metadata.creationTimestamp>2026-03-01", true),
        (
            ".metadata.creationTimestamp>2026-03-01T09:30:00-01:00",
            false,
        ),
        (r".metadata.labels.example\.com/team=x\,y", true),
        (".metadata.labels.*=~^x", true),
        (".metadata.resourceVersion=7,.kind=Pod", true),
        (".metadata.namespace notin (a,b)", true),
        ("!.spec.containers[*].livenessProbe", false),
        ("!.spec.containers[*].startupProbe", true),
        (".spec.volumes[*].emptyDir,.spec.volumes[0].name", true),
        (".spec.containers[?(@.ports)].name=first", false),
        (
            r#".status.conditions[?(@.type=="Ready")].status=True"#,
            false,
        ),
        (
            r#".status.conditions[?(@.type!="Ready")].status=True"#,
            true,
        ),
        (".spec.nodeName,.spec", false),
    ] {
        let verdict = filter(selector)
            .unwrap()
            .matches(value.as_bytes().into(), 7);
        assert_eq!(verdict.unwrap(), holds, "{selector}");
    }
}

#[test]
fn what_no_object_can_satisfy_is_refused_with_its_cause() {
    for (selector, cause) in [
        (
            ".spec.containers[*].imgae=x",
            r#"Pod.spec.containers[*] has no field "imgae"; the nearest is "image""#,
        ),
        (".spec.nodename", r#"the nearest is "nodeName""#),
        (".spec.volumes[*].emptydir", r#"the nearest is "emptyDir""#),
        (
            r#".status.conditions[?(@.tpye=="Ready")]"#,
            r#"the nearest is "type""#,
        ),
        (
            ".spec.containers.image=x",
            "Pod.spec.containers is a list; write [*] before .image",
        ),
        (".metadata.finalizers=x", "is a list; write [*] after it"),
        (".metadata.labels=x", "is an object"),
        (".spec[0]", "Pod.spec is not a list"),
        (
            ".metadata.labels.example.com/team",
            r"a dot within a key is written \.",
        ),
        (".metadata.creationTimestamp<10m", "is a time"),
        (".spec.priority>high", "only a number"),
        (
            ".metadata.name=~(",
            "the pattern is malformed: unclosed group",
        ),
        (r".metadata.name=~(\w{99}){99}", "the pattern is too large"),
        (
            &format!(".metadata.name=~{}", "a".repeat(1025)),
            "at most 1024 bytes",
        ),
        (&".kind=~a,".repeat(5), "at most 4 terms may be patterns"),
    ] {
        let refusal = filter(selector).err().expect(selector);
        assert!(
            refusal.code == 400 && refusal.message.contains(cause),
            "{refusal:?}"
        );
    }
    assert!(filter(r".metadata.name=~(?i)^\w+-\w+\d{1\,5}$").is_ok());
}
