//! Discovery is kube-apiserver's, less what cannot be read here.

use serde_json::{Value, json};
use support::Http;

use super::resources::DISCOVERY;
use super::world::World;

pub async fn lists_the_same_resources(world: &World) -> Option<String> {
    let (theirs, ours) = (facts(&world.reference).await, facts(&world.mirrored).await);
    let (theirs, ours) = (theirs.join("\n"), ours.join("\n"));
    let difference = similar::TextDiff::from_lines(&theirs, &ours);
    (theirs != ours).then(|| format!("discovery\n{}", difference.unified_diff().context_radius(0)))
}

/// A line for each group, in order, and then for each of its watchable resources, in both forms.
async fn facts(server: &Http) -> Vec<String> {
    let each = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let watchable = |list: &Value| {
        each(&list["resources"])
            .into_iter()
            .filter(|r| each(&r["verbs"]).contains(&"watch".into()))
    };
    let mut facts = Vec::new();
    for prefix in ["/api", "/apis"] {
        let document = server.accept(DISCOVERY).get(prefix).await.success();
        facts.push(document.header("content-type").to_owned());
        for group in each(&document.json()["items"]) {
            let name = group["metadata"]["name"].as_str().unwrap_or_default();
            for version in each(&group["versions"]) {
                let root = format!("{prefix}/{name}/{}", version["version"].as_str().unwrap())
                    .replace("//", "/");
                let legacy = server.get(&root).await.success().json();
                let mut lines = Vec::new();
                for mut resource in watchable(&version).chain(watchable(&legacy)) {
                    let status =
                        format!("{}/status", resource["name"].as_str().unwrap_or_default());
                    let has_status = each(&resource["subresources"])
                        .iter()
                        .any(|sub| sub["subresource"] == "status")
                        || each(&legacy["resources"])
                            .iter()
                            .any(|other| other["name"] == status);
                    for key in ["verbs", "subresources", "storageVersionHash"] {
                        resource.as_object_mut().unwrap().remove(key);
                    }
                    lines.push(
                        json!([root, legacy["groupVersion"], has_status, resource]).to_string(),
                    );
                }
                // kube-apiserver lists a group's CRDs in no fixed order.
                lines.sort();
                facts.append(&mut lines);
            }
        }
    }
    for path in [
        "/apis/apps",
        "/apis/example.com/",
        "/apis/apps/v9",
        "/apis/absent.example.com",
        "/api/v2",
    ] {
        let reply = server.get(path).await;
        let body = serde_json::from_slice(&reply.body).unwrap_or_else(|_| json!(reply.text()));
        facts.push(format!("{path} {} {body}", reply.status));
    }
    facts
}
