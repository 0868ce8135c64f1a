//! The table of defaults against the seeded objects, which the end-to-end tests also give to
//! kube-apiserver.

use std::cell::RefCell;
use std::collections::HashSet;

use support::{SEED, SEEDED_RUNS, seeded};

use super::rule::Action;
use super::*;
use crate::api::builtin;
use crate::api::resource::Resource;
use crate::codec::convert::Source;
use crate::codec::stored::Stored;
use crate::codec::{check, to_json};

/// Each seeded value with the resource that it is served as, in every run.
fn cases() -> Vec<(Resource, Vec<u8>)> {
    let mut cases = Vec::new();
    for (minor, gates) in SEEDED_RUNS.into_iter().rev() {
        let settings = Settings::new(|name| {
            let mut values = gates
                .split(',')
                .filter_map(|gate| gate.strip_prefix(name)?.strip_prefix('='));
            values.next().map(|value| value != "false")
        });
        let resources = builtin::all_resources(minor);
        for object in seeded(minor, SEED) {
            let all = resources
                .iter()
                .filter(|resource| resource.kind == object.kind);
            let served = all.filter(|resource| resource.needs_conversion.is_none());
            cases.extend(served.map(|resource| {
                (
                    Resource {
                        settings,
                        ..resource.clone()
                    },
                    object.value.clone(),
                )
            }));
        }
    }
    cases
}

/// The JSON that is served if only the rules that `keep` passes exist.
fn serve((resource, value): &(Resource, Vec<u8>), keep: impl Fn(&Rule) -> bool) -> Vec<u8> {
    let mut source = Source::open(resource, Stored::open(value).unwrap(), Nesting::MOST).unwrap();
    let (settings, mut json) = (&resource.settings, Vec::new());
    let applies = &|rule: &Rule| rule.holds_in(resource.minor(), settings) && keep(rule);
    Walk { settings, applies }.object(&mut source.object);
    let served = source.convert(resource).unwrap();
    to_json::served(served.message, &served.bytes, &mut json).unwrap();
    json
}

/// The rules that some release up to 1.34, the newest that the tests can run, may apply.
fn testable(rules: &'static [Rule], all: &mut Vec<&'static Rule>) {
    let settings = Settings::new(|name| Some(name.starts_with("All")).filter(|all| *all));
    for rule in rules
        .iter()
        .filter(|rule| (32..=34).any(|minor| rule.holds_in(minor, &settings)))
    {
        all.push(rule);
        if let Action::Each(_, inner) = rule.action {
            testable(inner, all);
        }
    }
}

#[test]
fn taking_any_default_out_of_the_table_changes_a_seeded_object() {
    let mut rules = Vec::new();
    for (.., row) in [core::RULES, core::DECORATORS, groups::RULES].concat() {
        testable(row, &mut rules);
    }
    assert!(rules.len() > 200, "{}", rules.len());
    for case in cases() {
        let is_left = |rule: &Rule| rules.iter().any(|left| std::ptr::eq(*left, rule));
        let reached = RefCell::new(HashSet::new());
        let whole = serve(&case, |rule| {
            reached
                .borrow_mut()
                .extend(is_left(rule).then_some(std::ptr::from_ref(rule)));
            true
        });
        // Most objects need none of the rules that are left, and one more pass shows that.
        let reached = reached.into_inner();
        if reached.is_empty() || serve(&case, |rule| !is_left(rule)) == whole {
            continue;
        }
        rules.retain(|&rule| {
            !reached.contains(&std::ptr::from_ref(rule))
                || serve(&case, |other| !std::ptr::eq(other, rule)) == whole
        });
        if rules.is_empty() {
            break;
        }
    }
    assert!(rules.is_empty(), "no seeded object needs {rules:?}");
}

#[test]
fn a_value_that_passes_as_needing_nothing_is_changed_by_no_release() {
    let mut outcomes = [0; 2];
    for (resource, value) in cases().into_iter().step_by(7) {
        let needs_defaults = check(Some(&resource), &value, Nesting::DEFAULT)
            .unwrap()
            .needs_defaults;
        outcomes[usize::from(needs_defaults)] += 1;
        let source = Source::open(&resource, Stored::open(&value).unwrap(), Nesting::MOST).unwrap();
        for minor in (OLDEST_MINOR..=NEWEST_MINOR).filter(|_| !needs_defaults) {
            let mut object = source.object.clone();
            apply(&mut object, minor, &resource.settings);
            assert!(
                !object.is_changed(),
                "1.{minor} changes a {}",
                resource.kind
            );
        }
    }
    assert!(outcomes.iter().all(|count| *count > 200), "{outcomes:?}");
}

/// The seeded objects cannot show this for the releases that are only read.
#[test]
fn every_rule_names_a_message_and_a_field_that_takes_its_value() {
    fn fits(rule: &Rule, message: &'static Message) -> bool {
        match rule.action {
            Action::Each("", inner) => inner.iter().all(|rule| fits(rule, message)),
            Action::Each(path, inner) => {
                let holder = message.at(path).and_then(|field| field.message());
                holder.is_some_and(|holder| inner.iter().all(|rule| fits(rule, holder)))
            }
            Action::Fill(path, value) => {
                Draft::zero(message).set(path, value);
                message.at(path).is_some()
            }
            Action::Round(path) => message.at(path).is_some(),
            _ => true,
        }
    }
    for (scope, names, rules) in [core::RULES, core::DECORATORS, groups::RULES].concat() {
        for (name, rule) in names
            .iter()
            .flat_map(|name| rules.iter().map(move |rule| (name, rule)))
        {
            let mut messages =
                schema::versions(name).filter(|message| message.api_version.starts_with(scope));
            assert!(
                messages.any(|message| fits(rule, message)),
                "{scope} {name}: {rule:?}"
            );
        }
    }
}
