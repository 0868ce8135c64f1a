//! The codec's tests.

use super::*;

#[test]
#[ignore = "needs WATCHCACHE_FIXTURES: a folder of NAME.pb and NAME.json from kubernetes/api's testdata"]
fn upstream_fixtures_decode_to_their_json() {
    let folder =
        std::env::var("WATCHCACHE_FIXTURES").expect("WATCHCACHE_FIXTURES names the folder");
    let paths = std::fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "pb"))
        .collect();
    assert!(!paths.is_empty(), "no fixtures in {folder}");
    for path in &paths {
        let (stored, expected) = (
            std::fs::read(path).unwrap(),
            std::fs::read(path.with_extension("json")).unwrap(),
        );
        let name = path.display();
        assert_eq!(
            check(None, &stored),
            Ok(Checked {
                unknown_fields: false
            }),
            "{name}"
        );
        let mut indented = Vec::new();
        Pretty::default().push(&decode(&stored).unwrap(), &mut indented);
        assert_eq!(
            String::from_utf8(indented).unwrap(),
            str::from_utf8(&expected).unwrap().trim_end(),
            "{name}"
        );
    }
    println!("{} fixtures decoded", paths.len());
}
