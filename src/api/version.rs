//! The order of API versions: `v2`, `v1`, `v1beta2`, `v1beta1`, `v1alpha1`, then any other name.

use std::cmp::Ordering;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Maturity {
    Alpha,
    Beta,
    Stable,
}

/// Orders the version that clients should prefer before the other.
pub fn preferred_first(a: &str, b: &str) -> Ordering {
    rank(b).cmp(&rank(a)).then(a.cmp(b))
}

/// Whether this is `v1`, `v2` or the like.
pub fn is_stable(version: &str) -> bool {
    matches!(rank(version), Some((Maturity::Stable, ..)))
}

fn rank(version: &str) -> Option<(Maturity, u64, u64)> {
    let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with('+'));
    let rest = version.strip_prefix('v')?;
    for (word, maturity) in [("alpha", Maturity::Alpha), ("beta", Maturity::Beta)] {
        if let Some((major, minor)) = rest.split_once(word) {
            return Some((maturity, number(major)?, number(minor)?));
        }
    }
    Some((Maturity::Stable, number(rest)?, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maturity_counts_before_numbers_and_odd_names_come_last() {
        let order = [
            "v10",
            "v2",
            "v1",
            "v11beta2",
            "v3beta1",
            "v12alpha1",
            "v1alpha2",
            "a1",
            "vbeta",
        ];
        let mut versions = order;
        versions.sort_unstable();
        versions.sort_by(|a, b| preferred_first(a, b));
        assert_eq!(versions, order);
    }
}
