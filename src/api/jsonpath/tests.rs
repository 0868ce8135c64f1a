//! What the end-to-end comparison of printer columns cannot show: every match, and the limits.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::api::seeded;

#[test]
fn a_path_finds_every_match_in_order() {
    let object =
        json!({"a": [{"n": 1, "b": [7]}, {"n": 2, "b": []}, {"n": 3, "b": [8]}], "x.y": true});
    for (path, expected) in [
        (".a[*].n", json!([1, 2, 3])),
        (".a[::2].n", json!([1, 3])),
        (".a[-1,0].n", json!([3, 1])),
        (".a[?(@.n >= 2)].n", json!([2, 3])),
        ("..n", json!([1, 2, 3])),
        (".a[*].b[*]", json!([7])),
        (r"['x\.y']", json!([true])),
        (".absent[0]", json!([])),
        (".a[3]", Value::Null),
        (".a[?(@.n = 2)]", Value::Null),
    ] {
        let found = json!(path.parse::<Path>().unwrap().find(&object));
        assert_eq!(found, expected, "{path}");
    }
}

#[test]
fn a_path_that_multiplies_its_matches_fails() {
    let object = (0..40).fold(json!(1), |inner, _| json!([inner]));
    let find = |steps| {
        let path: Path = "[0,0]".repeat(steps).parse().unwrap();
        path.find(&object).map(|all| all.len())
    };
    assert_eq!((find(10), find(40)), (Some(1024), None));
}

#[test]
fn a_template_has_room_for_a_large_list_and_bounds_its_ranges() {
    let list = json!({"items": vec![json!({"image": "a"}); MOST_MATCHES + 1]});
    let template: OutputTemplate = "{..image}".parse().unwrap();
    let parts = template.evaluate(&list).unwrap();
    assert_eq!(parts.iter().map(Vec::len).max(), Some(MOST_MATCHES + 1));

    let nested = "{range .a}".repeat(10_000).parse::<OutputTemplate>();
    assert_eq!(nested.unwrap_err().0, "its ranges nest too deeply");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_escaped_key_finds_itself(key in r"[a-c*.,\[\]$@{} /é'-]{1,6}") {
        let (object, path) = (json!({&key: 1, "other": 2}), format!(".{}", escape(&key)));
        prop_assert_eq!(json!(path.parse::<Path>().unwrap().find(&object)), json!([1]));
    }

    #[test]
    fn what_parses_as_a_path_gives_the_same_as_a_column(
        text in r#"(\.a|\.\.|\[\?\(|\)\]|[\[\]{}@*:,'"\\=<é 01-]){0,12}"#
    ) {
        let object = json!({"a": [{"a": 1}, {"a": ["é"]}]});
        if let Ok(path) = text.parse::<Path>() {
            let first = path.find(&object).and_then(|all| all.first().copied());
            let template: Template = text.parse().unwrap();
            prop_assert_eq!(template.first(&object), first);
        }
    }
}
