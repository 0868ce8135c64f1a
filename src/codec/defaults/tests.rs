//! The table of defaults against the seeded objects, which the end-to-end tests also give to
//! kube-apiserver.

use std::cell::RefCell;
use std::collections::HashSet;

use fastrand::Rng;
use support::{SEED, SEEDED_RUNS, seeded};

use super::rule::Action;
use super::*;
use crate::api::builtin;
use crate::api::resource::Resource;
use crate::codec::convert::Source;
use crate::codec::schema::{self, Message, Shape};
use crate::codec::stored::Stored;
use crate::codec::{check, to_json, validate, wire};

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

/// Drops, empties or repeats one record, at any depth.
fn with_one_edit(message: &Message, bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut reader = wire::Reader::new(bytes);
    let records = Vec::from_iter(std::iter::from_fn(|| reader.read().unwrap()));
    // Larger records hold more, and are chosen more often.
    let (mut at, mut out) = (random.usize(..bytes.len().max(1)), Vec::new());
    for record in records {
        let start = out.len();
        wire::put_record(record, &mut out);
        let (chosen, len) = (at, out.len() - start);
        at = at.wrapping_sub(len);
        let Some((_, field)) = message.numbered(record.number).filter(|_| chosen < len) else {
            continue;
        };
        out.truncate(start);
        let empty: &[u8] = if record.wire_type == wire::VARINT {
            &[0]
        } else {
            &[]
        };
        let mut put =
            |payload: &[u8]| wire::put_record(wire::Record { payload, ..record }, &mut out);
        match (field.message(), random.u8(..3)) {
            (Some(inner), _) if field.shape != Shape::Map && random.u8(..8) > 0 => {
                put(&with_one_edit(inner, record.payload, random));
            }
            (_, 0) => {}
            (_, 1) => put(empty),
            _ => [record.payload, empty].into_iter().for_each(put),
        }
    }
    out
}

/// A seeded object lacks many defaults at once, so it would hide a survey that misses some.
#[test]
fn the_survey_finds_the_one_default_that_an_object_lacks() {
    let (mut random, mut outcomes) = (Rng::with_seed(1), [0; 2]);
    for (resource, value) in cases().into_iter().step_by(5) {
        let (settings, stored) = (&resource.settings, Stored::open(&value).unwrap());
        let mut whole = Source::open(&resource, stored, Nesting::MOST)
            .unwrap()
            .object;
        apply_all(&mut whole, settings);
        for _ in 0..10 {
            let edited = with_one_edit(whole.message, whole.bytes(), &mut random);
            let mut object = Draft::new(whole.message, &edited);
            let mut survey = Survey::new(&object, settings);
            if validate::message(whole.message, &edited, Nesting::MOST, &mut survey).is_ok() {
                let may_change = survey.may_change();
                apply_all(&mut object, settings);
                let shown = edited.escape_ascii();
                assert!(
                    may_change || !object.is_changed(),
                    "{}: {shown}",
                    resource.kind
                );
                outcomes[0] += usize::from(!may_change);
                outcomes[1] += usize::from(object.is_changed());
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count > 500), "{outcomes:?}");
}

fn may_change(object: &Draft<'_>) -> bool {
    let settings = Settings::default();
    let mut survey = Survey::new(object, &settings);
    validate::message(object.message, object.bytes(), Nesting::MOST, &mut survey).unwrap();
    survey.may_change()
}

#[test]
fn the_survey_finds_a_default_that_only_the_merged_parts_of_a_message_lack() {
    let pod = schema::find("v1", "Pod").unwrap();
    let parts = [
        ("spec.containers", r#"[{"ports":[{"containerPort":80}]}]"#),
        ("spec.hostNetwork", "true"),
    ];
    let parts = parts.map(|(path, value)| {
        let mut part = Draft::zero(pod);
        part.set(path, value);
        apply_all(&mut part, &Settings::default());
        assert!(!may_change(&part));
        part.into_bytes()
    });
    let mut merged = Draft::new(pod, parts.concat());
    assert!(may_change(&merged));
    apply_all(&mut merged, &Settings::default());
    assert_eq!(merged.number("spec.containers.ports.hostPort"), Some(80));
}

#[test]
fn the_survey_tries_the_rules_of_a_pod_on_its_parts_and_not_on_a_template() {
    let settings = &Settings::default();
    let (cpu, finer) = (r#"{"cpu":"1"}"#, r#"{"cpu":"100u"}"#);
    for (kind, spec, is_pod) in [
        ("Pod", "spec", true),
        ("PodTemplate", "template.spec", false),
    ] {
        let mut whole = Draft::zero(schema::find("v1", kind).unwrap());
        whole.edit(spec, &mut |it| it.set("containers", r#"[{"name":"a"}]"#));
        apply_all(&mut whole, settings);
        assert!(!may_change(&whole), "{kind}");
        let check = |expected: bool, edit: &dyn Fn(&mut Draft<'_>)| {
            let mut object = whole.clone();
            object.edit(spec, &mut |it| edit(it));
            assert_eq!(may_change(&object), expected, "{kind}");
        };
        check(is_pod, &|it| it.clear("enableServiceLinks"));
        check(is_pod, &|it| it.set("terminationGracePeriodSeconds", "-1"));
        check(is_pod, &|it| it.set("containers.resources.limits", cpu));
        check(false, &|it| it.set("containers.resources.requests", cpu));
        check(true, &|it| it.set("containers.resources.requests", finer));
    }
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
