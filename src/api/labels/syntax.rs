//! What a label's key and value may look like, and kube-apiserver's words when they do not.

const NAME_RULE: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start \
    and end with an alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex \
    used for validation is '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const PREFIX_RULE: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric \
    characters, '-' or '.', and must start and end with an alphanumeric character (e.g. \
    'example.com', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const VALUE_RULE: &str = "a valid label must be an empty string or consist of alphanumeric \
    characters, '-', '_' or '.', and must start and end with an alphanumeric character (e.g. \
    'MyValue',  or 'my_value',  or '12345', regex used for validation is \
    '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

/// What is wrong with `[PREFIX/]NAME`, if anything.
pub fn key_fault(key: &str) -> Option<String> {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(p, name)| (Some(p), name));
    if name.contains('/') {
        return Some(format!(
            "a qualified name {NAME_RULE} with an optional DNS subdomain prefix and '/' \
             (e.g. 'example.com/MyName')"
        ));
    }
    broken(&[
        (prefix == Some(""), "prefix part ", "must be non-empty"),
        (
            prefix.is_some_and(|p| p.len() > 253),
            "prefix part ",
            "must be no more than 253 characters",
        ),
        (
            prefix.is_some_and(|p| !p.is_empty() && !is_subdomain(p)),
            "prefix part ",
            PREFIX_RULE,
        ),
        (name.is_empty(), "name part ", "must be non-empty"),
        (
            name.len() > 63,
            "name part ",
            "must be no more than 63 characters",
        ),
        (!is_name(name, "-_."), "name part ", NAME_RULE),
    ])
}

/// What is wrong with a label's value, if anything.
pub fn value_fault(value: &str) -> Option<String> {
    broken(&[
        (value.len() > 63, "", "must be no more than 63 characters"),
        (!value.is_empty() && !is_name(value, "-_."), "", VALUE_RULE),
    ])
}

fn broken(rules: &[(bool, &str, &str)]) -> Option<String> {
    let faults: Vec<_> = rules
        .iter()
        .filter(|rule| rule.0)
        .map(|(_, part, rule)| format!("{part}{rule}"))
        .collect();
    (!faults.is_empty()).then(|| faults.join("; "))
}

/// Letters and digits, with `inner` allowed between them.
fn is_name(text: &str, inner: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

pub fn is_subdomain(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|part| is_name(part, "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_values_have_their_alphabets_and_lengths() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        for key in [
            "a",
            "A_b.c-9",
            "k8s.io/Name",
            &longest,
            &format!("{}/a", "a".repeat(253)),
        ] {
            assert_eq!(key_fault(key), None, "{key}");
        }
        for key in [
            "-a", "a.", "é", "/a", "a/", "A/a", "a..b/c", "a_b/c", "a/b/c", &too_long,
        ] {
            assert!(key_fault(key).is_some(), "{key}");
        }
        assert_eq!([value_fault(""), value_fault(&longest)], [None, None]);
        assert_eq!(value_fault("a/b").unwrap(), VALUE_RULE);
        assert_eq!(
            value_fault(&too_long).unwrap(),
            "must be no more than 63 characters"
        );
    }
}
