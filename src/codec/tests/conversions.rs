//! Built-in objects that are not stored as they are served.

use super::*;

#[test]
fn a_claim_without_a_phase_is_pending() {
    let claims = resource("v1", "PersistentVolumeClaim");
    for (stored, served) in [("", "Pending"), ("Bound", "Bound")] {
        let value = store(
            "v1",
            &claims.kind,
            &format!(r#"{{"status":{{"phase":"{stored}"}}}}"#),
        );
        assert!(serve(&claims, &value).ends_with(&format!(r#""status":{{"phase":"{served}"}}}}"#)));
    }
}

#[test]
fn claim_templates_are_served_with_their_kind() {
    let value = store(
        "apps/v1",
        "StatefulSet",
        r#"{"spec":{"volumeClaimTemplates":[{}]}}"#,
    );
    let served = serve(&resource("apps/v1", "StatefulSet"), &value);
    assert!(served.contains(r#"[{"kind":"PersistentVolumeClaim","apiVersion":"v1","metadata":{}"#));
    assert!(
        String::from_utf8(decode(&value).unwrap())
            .unwrap()
            .contains(r#"[{"metadata":{}"#)
    );
}

#[test]
fn a_core_event_is_served_under_the_names_of_its_newer_group() {
    let core = r#"{"involvedObject":{"name":"web"},"message":"hi","count":2,"reportingComponent":"me","source":{"host":"n"}}"#;
    let (events, value) = (
        resource("events.k8s.io/v1", "Event"),
        store("v1", "Event", core),
    );
    let expected = concat!(
        r#"{"metadata":{"resourceVersion":"7"},"eventTime":null,"reportingController":"me","#,
        r#""regarding":{"name":"web"},"note":"hi","deprecatedSource":{"host":"n"},"#,
        r#""deprecatedFirstTimestamp":null,"deprecatedLastTimestamp":null,"deprecatedCount":2}"#
    );
    assert_eq!(serve(&events, &value), expected);
    assert_eq!(check(Some(&events), &value), Ok(Checked::default()));
    assert_eq!(select(&events, &value, &["regarding.name"], ""), "web");

    let encoder = encoder(&events, Format::Protobuf);
    let item = written(|out| encoder.item(&value, 7, out).unwrap());
    assert_eq!(
        written(|out| encoder.object(&item, 7, out)),
        store("events.k8s.io/v1", "Event", expected)
    );
}

#[test]
fn a_definition_is_served_as_v1() {
    let stored = r#"{"kind":"CustomResourceDefinition","apiVersion":"apiextensions.k8s.io/v1beta1","metadata":{},
        "spec":{"group":"g","version":"v1","names":{"plural":"ws","kind":"W"},"scope":"Cluster",
        "validation":{"openAPIV3Schema":{"default":{"a":1},"maximum":1e+22,"items":{"additionalProperties":false}}},
        "subresources":{"status":{}},"additionalPrinterColumns":[{"name":"A","type":"date","JSONPath":".a"}],
        "versions":[{"name":"v1","served":true,"storage":true}],"preserveUnknownFields":false,
        "conversion":{"strategy":"Webhook","webhookClientConfig":{"caBundle":"YQ=="},"conversionReviewVersions":["v1"]}}}"#;
    let expected = concat!(
        r#"{"metadata":{"resourceVersion":"7"},"spec":{"group":"g","names":{"plural":"ws","singular":"w","kind":"W","listKind":"WList"},"#,
        r#""scope":"Cluster","versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":"#,
        r#"{"default":{"a":1},"maximum":1e+22,"items":{"additionalProperties":false}}},"subresources":{"status":{}},"#,
        r#""additionalPrinterColumns":[{"name":"A","type":"date","jsonPath":".a"}]}],"conversion":{"strategy":"Webhook","#,
        r#""webhook":{"clientConfig":{"caBundle":"YQ=="},"conversionReviewVersions":["v1"]}}},"#,
        r#""status":{"conditions":null,"acceptedNames":{"plural":"","kind":""},"storedVersions":["v1"]}}"#
    );
    let definitions = resource("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    assert_eq!(serve(&definitions, stored.as_bytes()), expected);
    assert_eq!(
        check(Some(&definitions), stored.as_bytes()),
        Ok(Checked {
            unknown_fields: false,
            needs_defaults: true
        })
    );
    let newer = stored.replace(r#""scope""#, r#""novelty":1,"scope""#);
    assert_eq!(
        check(Some(&definitions), newer.as_bytes()),
        Ok(Checked {
            unknown_fields: true,
            needs_defaults: true
        })
    );
}

#[test]
fn every_built_in_resource_of_every_release_is_in_the_schema() {
    for minor in 32..=37 {
        for resource in crate::api::builtin::resources(minor) {
            let found = convert::served_message(&resource);
            assert!(found.is_ok(), "1.{minor}: {found:?}");
        }
    }
}
