//! Label selectors: `app=web,tier in (front,back),!canary`.

mod parser;
mod syntax;

use std::borrow::Cow;
use std::fmt;

pub use self::syntax::is_subdomain;
use super::status::Status;

/// Requirements that must all hold, in the order of their keys. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Requirement {
    key: String,
    operator: Operator,
    /// Sorted and distinct: none for the two tests of existence, otherwise one or, in a set, more.
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Exists,
    Absent,
    Equals,
    DoubleEquals,
    NotEquals,
    In,
    NotIn,
    Greater,
    Less,
}

impl LabelSelector {
    /// Parses a selector as the default release does.
    pub fn parse(text: &str) -> Result<Self, Status> {
        Self::parse_in(text, super::builtin::DEFAULT_MINOR)
    }

    /// Parses a selector, or gives the 400 of Kubernetes 1.`minor`.
    pub fn parse_in(text: &str, minor: u32) -> Result<Self, Status> {
        let mut requirements = parser::parse(text, minor).map_err(Status::bad_request)?;
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(Self(requirements))
    }

    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it selects the object whose labels `label` looks up.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<Cow<'a, str>>) -> bool {
        self.0
            .iter()
            .all(|requirement| requirement.admits(label(&requirement.key).as_deref()))
    }

    /// The labels that every selected object has, with their values.
    pub fn equalities(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(
            |requirement| match (requirement.operator, &*requirement.values) {
                (Operator::Equals | Operator::DoubleEquals | Operator::In, [value]) => {
                    Some((requirement.key.as_str(), value.as_str()))
                }
                _ => None,
            },
        )
    }
}

impl Requirement {
    fn admits(&self, value: Option<&str>) -> bool {
        let listed =
            || value.is_some_and(|v| self.values.binary_search_by(|x| (**x).cmp(v)).is_ok());
        let against_bound = || {
            let (value, bound) = (
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse().ok()?,
            );
            Some(value.cmp(&bound))
        };
        match self.operator {
            Operator::Exists => value.is_some(),
            Operator::Absent => value.is_none(),
            Operator::Equals | Operator::DoubleEquals | Operator::In => listed(),
            Operator::NotEquals | Operator::NotIn => !listed(),
            Operator::Greater => against_bound().is_some_and(|order| order.is_gt()),
            Operator::Less => against_bound().is_some_and(|order| order.is_lt()),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Requirement {
                key,
                operator,
                values,
            },
        ) in self.0.iter().enumerate()
        {
            let (before, between, after) = match operator {
                Operator::Exists => ("", "", ""),
                Operator::Absent => ("!", "", ""),
                Operator::Equals => ("", "=", ""),
                Operator::DoubleEquals => ("", "==", ""),
                Operator::NotEquals => ("", "!=", ""),
                Operator::In => ("", " in (", ")"),
                Operator::NotIn => ("", " notin (", ")"),
                Operator::Greater => ("", ">", ""),
                Operator::Less => ("", "<", ""),
            };
            let comma = if index == 0 { "" } else { "," };
            write!(
                f,
                "{comma}{before}{key}{between}{}{after}",
                values.join(",")
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::seeded;

    fn selects(selector: &LabelSelector, labels: &[(&str, &str)]) -> bool {
        selector.matches(|key| {
            labels
                .iter()
                .find(|l| l.0 == key)
                .map(|l| Cow::Borrowed(l.1))
        })
    }

    #[test]
    fn a_set_may_end_in_two_commas_from_1_35() {
        assert!(LabelSelector::parse_in("a in (x,,)", 34).is_err());
        let selector = LabelSelector::parse_in("a in (x,,)", 35);
        assert_eq!(selector, Ok(LabelSelector::parse("a in (x,)").unwrap()));
    }

    #[test]
    fn every_operator_selects_as_in_kubernetes() {
        let labels = [("app", "web"), ("n", "10"), ("empty", ""), ("in", "notin")];
        let chosen = [
            "",
            " app == web ",
            "app in (db,web),n",
            "x!=1",
            "x notin (1)",
            "!x",
            "n>9",
            "n<011",
            "empty=",
            "empty in ()",
            "empty in (a,)",
            "in in (notin)",
        ];
        let passed = [
            "app=db", "app!=web", "!app", "x", "x=", "x in ()", "n>10", "app>1", "x<1",
        ];
        for text in chosen.iter().chain(&passed) {
            let selector = LabelSelector::parse(text).unwrap();
            assert_eq!(selects(&selector, &labels), chosen.contains(text), "{text}");
        }
    }

    #[test]
    fn only_single_values_can_use_an_index() {
        let selector = LabelSelector::parse("e==5,d in (4,4),c in (2,1),b!=1,a=").unwrap();
        assert_eq!(selector.to_string(), "a=,b!=1,c in (1,2),d in (4),e==5");
        assert_eq!(
            selector.equalities().collect::<Vec<_>>(),
            [("a", ""), ("d", "4"), ("e", "5")]
        );
    }

    #[test]
    fn faults_are_reported_in_the_words_of_kube_apiserver() {
        for (text, ending) in [
            ("a,", "found '', expected: identifier after ','"),
            (
                "=",
                "found '=', expected: !, identifier, or 'end of string'",
            ),
            ("!a=b", "found '=', expected: ',' or 'end of string'"),
            ("a b", ": found 'b', expected: in, notin, =, ==, !=, gt, lt"),
            ("a in b", ": found 'b' expected: '('"),
            ("a in (b", ": found '', expected: ',' or ')'"),
            ("a in (b,,)", ": found ')', expected: ',', or identifier"),
            (
                "a>x",
                r#": values[0]: Invalid value: "x": for 'Gt', 'Lt' operators, the value must be an integer"#,
            ),
        ] {
            let status = LabelSelector::parse(text).unwrap_err();
            assert!(
                status.code == 400 && status.message.ends_with(ending),
                "{text}: {status}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_is_refused_or_has_a_canonical_form(
            text in "(a|b|1|/|-|é| in | notin |[=!<>(), \0]){0,8}"
        ) {
            match LabelSelector::parse(&text) {
                Ok(parsed) => prop_assert_eq!(LabelSelector::parse(&parsed.to_string()), Ok(parsed)),
                Err(status) => prop_assert_eq!(status.code, 400),
            }
        }

        #[test]
        fn an_index_never_hides_a_match(
            text in r"[ab](=1|!=1|>0| in \(1\)| in \(1,2\)| notin \(2\))(,[ab](==[12])?)?",
            a in "[12]",
            b in "[12]",
        ) {
            let (selector, labels) = (LabelSelector::parse(&text).unwrap(), [("a", &*a), ("b", &*b)]);
            prop_assert!(!selects(&selector, &labels) || selector.equalities().all(|e| labels.contains(&e)));
        }
    }
}
