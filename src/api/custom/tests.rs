//! CRDs in the shapes that etcd holds, and the resources that they define.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::api::seeded;

fn resources(stored: &[u8]) -> Result<Vec<Resource>, CrdError> {
    super::resources(stored, Nesting::DEFAULT)
}

fn stored() -> Value {
    let names =
        json!({"plural": "widgets", "singular": "widget", "kind": "Widget", "listKind": "Widgets"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "spec": {
            "group": "example.com",
            "names": names,
            "scope": "Namespaced",
            "validation": {"openAPIV3Schema": {"type": "object"}},
            "additionalPrinterColumns": [{"name": "Size", "type": "integer", "JSONPath": ".spec.size"}],
            "versions": [
                {"name": "v1alpha1", "served": false},
                {"name": "v1beta1", "served": true, "deprecated": true},
                {"name": "v1", "served": true, "subresources": {"status": {}}, "selectableFields": [{"jsonPath": ".spec.size"}]},
            ],
            "conversion": {"strategy": "None"},
            "preserveUnknownFields": false,
        },
        "status": {
            "conditions": [{"type": "Established", "status": "True"}],
            "acceptedNames": names,
            "storedVersions": ["v1"],
        },
    })
}

fn edited(pointer: &str, value: Value) -> Result<Vec<Resource>, CrdError> {
    let mut crd = stored();
    *crd.pointer_mut(pointer).unwrap() = value;
    resources(crd.to_string().as_bytes())
}

fn labels(resource: &Resource) -> Vec<&str> {
    resource.fields.iter().map(|field| &*field.label).collect()
}

#[test]
fn each_served_version_gets_its_own_parts_and_the_shared_ones() {
    let [v1, beta] = &resources(stored().to_string().as_bytes()).unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (&*v1.version, &*v1.directory, &*v1.list_kind),
        ("v1", "example.com/widgets", "Widgets")
    );
    assert_eq!(
        labels(v1),
        ["metadata.name", "metadata.namespace", "spec.size"]
    );
    assert_eq!(labels(beta), ["metadata.name", "metadata.namespace"]);
    assert!(v1.has_status && !beta.has_status && v1.deprecation.is_none());
    assert_eq!(
        beta.deprecation.as_deref(),
        Some("example.com/v1beta1 Widget is deprecated; use example.com/v1 Widget")
    );
    let custom = beta.custom.as_ref().unwrap();
    assert_eq!(
        (custom.schemas.len(), &*custom.columns[0].json_path),
        (3, ".spec.size")
    );
    assert!(!custom.preserve_unknown_fields && beta.needs_conversion.is_none());
}

#[test]
fn a_cluster_scoped_resource_has_no_namespace_to_select_by() {
    let resources = edited("/spec/scope", json!("Cluster")).unwrap();
    assert!(!resources[1].namespaced);
    assert_eq!(labels(&resources[1]), ["metadata.name"]);
}

#[test]
fn nothing_is_served_before_the_names_are_accepted() {
    assert!(
        edited("/status/conditions", Value::Null)
            .unwrap()
            .is_empty()
    );
    assert!(
        edited("/status/conditions/0/status", json!("False"))
            .unwrap()
            .is_empty()
    );
}

#[test]
fn a_webhook_leaves_only_the_stored_version_readable() {
    let resources = edited("/spec/conversion/strategy", json!("Webhook")).unwrap();
    assert!(resources[0].needs_conversion.is_none() && resources[1].needs_conversion.is_some());
}

#[test]
fn unknown_fields_are_preserved_by_default_in_v1beta1_only() {
    for (version, preserved) in [("v1beta1", true), ("v1", false)] {
        let mut crd = stored();
        crd["apiVersion"] = json!(format!("apiextensions.k8s.io/{version}"));
        crd["spec"]["preserveUnknownFields"] = Value::Null;
        let resources = resources(crd.to_string().as_bytes()).unwrap();
        assert_eq!(
            resources[0]
                .custom
                .as_ref()
                .unwrap()
                .preserve_unknown_fields,
            preserved
        );
    }
}

#[test]
fn a_broken_definition_is_an_error() {
    assert!(matches!(
        resources(b"k8s:enc:aescbc"),
        Err(CrdError::Json(_))
    ));
    assert!(matches!(
        edited("/apiVersion", json!("v2")),
        Err(CrdError::ApiVersion(_))
    ));
    assert!(matches!(
        edited("/spec/group", json!("")),
        Err(CrdError::Directory(_))
    ));
    assert!(matches!(
        edited("/spec/names/plural", json!("a/b")),
        Err(CrdError::Directory(_))
    ));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_definition_is_refused_or_has_one_folder(at: prop::sample::Index, byte: u8) {
        let mut json = stored().to_string().into_bytes();
        *at.get_mut(&mut json) = byte;
        for resource in resources(&json).unwrap_or_default() {
            prop_assert_eq!(resource.directory.matches('/').count(), 1);
        }
    }
}
