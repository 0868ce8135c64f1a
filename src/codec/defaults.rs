//! What kube-apiserver changes in an object each time that it reads one from etcd.
//!
//! That is the defaults of the stored version, what a trip through the internal type evens out,
//! and the storage's decorator. The facts are in [`core`] and [`groups`]. A [`Survey`] finds out
//! whether a value needs anything by trying those same rules.

mod core;
mod groups;
mod image;
mod pod;
mod rule;
mod service;
mod survey;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use self::groups::AUTOSCALER_ANNOTATIONS;
use self::rule::Rule;
pub use self::survey::Survey;
use super::draft::Draft;
use super::quantity;
use super::schema::{self, Message, Shape, Type};
use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR, Settings};
use crate::api::nesting::Nesting;

/// Rules for the messages that have one of these names, in a group or one of its versions.
type Table = &'static [(&'static str, &'static [&'static str], &'static [Rule])];

static PLANS: LazyLock<Vec<Plan>> = LazyLock::new(plans);

/// What there is to do in one message. Bit `i` stands for its `fields[i]`.
#[derive(Default)]
struct Plan {
    steps: Vec<Step>,
    /// Rules for a whole object, which do not apply where another embeds it.
    decorators: Vec<&'static Rule>,
    quantities: u64,
    /// The messages that have work within them.
    nested: u64,
    /// Those of them that exist in Go even when protobuf lacks them.
    structs: u64,
    /// Those of them whose occurrences merge into one message.
    merging: u64,
}

/// A rule, with what tells at a glance that it has nothing to do.
struct Step {
    rule: &'static Rule,
    fills: u64,
    alters: u64,
}

/// Applies the defaults of Kubernetes 1.`minor`.
pub fn apply(object: &mut Draft<'_>, minor: u32, settings: &Settings) {
    let applies = &|rule: &Rule| rule.holds_in(minor, settings);
    Walk { settings, applies }.object(object);
}

/// Applies the defaults of all supported releases at once. If that changes nothing, then no rule
/// found anything to do, and so no single release would.
pub fn apply_all(object: &mut Draft<'_>, settings: &Settings) {
    let applies = &|rule: &Rule| holds_in_any_release(rule, settings);
    Walk { settings, applies }.object(object);
}

fn holds_in_any_release(rule: &Rule, settings: &Settings) -> bool {
    (OLDEST_MINOR..=NEWEST_MINOR).any(|minor| rule.holds_in(minor, settings))
}

struct Walk<'a> {
    settings: &'a Settings,
    applies: &'a dyn Fn(&Rule) -> bool,
}

impl Walk<'_> {
    fn object(&self, object: &mut Draft<'_>) {
        self.message(object, Nesting::MOST);
        self.decorate(object);
    }

    fn decorate(&self, object: &mut Draft<'_>) {
        for rule in &PLANS[object.message.id.index()].decorators {
            rule.apply(object, self);
        }
    }

    /// As in Go, a message's own rules come before those of the messages within it.
    fn message(&self, draft: &mut Draft<'_>, depth: Nesting) {
        // What is nested deeper than this is refused by whatever reads it next.
        let Ok(depth) = depth.descend() else { return };
        let (message, mut set) = (draft.message, draft.set_fields());
        let plan = &PLANS[message.id.index()];
        self.own(draft, plan, set);
        if draft.is_changed() {
            set = draft.set_fields();
        }
        let mut pending = set & (plan.quantities | plan.nested) | plan.structs;
        while pending != 0 {
            let field = &message.fields[pending.trailing_zeros() as usize];
            pending &= pending - 1;
            match field.ty {
                Type::Quantity => draft.rewrite(field, quantity::canonical),
                _ => draft.edit_field(field, &mut |inner| self.message(inner, depth)),
            }
        }
    }

    /// The rules of the message itself, whose fields in `set` are set.
    fn own(&self, draft: &mut Draft<'_>, plan: &Plan, set: u64) {
        for step in &plan.steps {
            if draft.is_changed() || (set & step.fills == 0 && set & step.alters == step.alters) {
                step.rule.apply(draft, self);
            }
        }
    }
}

fn rules_for(table: Table, message: &Message) -> impl Iterator<Item = &'static Rule> {
    let group = schema::split_api_version(message.api_version).0;
    let rows = table.iter().filter(move |(scope, names, _)| {
        [group, message.api_version].contains(scope) && names.contains(&message.name)
    });
    rows.flat_map(|(.., rules)| *rules)
}

fn plans() -> Vec<Plan> {
    let mask = |message: &Message, wanted: &dyn Fn(&schema::Field) -> bool| {
        let fields = message.fields.iter().enumerate();
        fields.fold(0, |mask, (index, field)| {
            mask | u64::from(wanted(field)) << index
        })
    };
    let own = |message: &'static Message| Plan {
        steps: rules_for(core::RULES, message)
            .chain(rules_for(groups::RULES, message))
            .map(|rule| Step {
                rule,
                fills: mask(message, &|field| rule.fills() == Some(field.name)),
                alters: mask(message, &|field| rule.alters() == Some(field.name)),
            })
            .collect(),
        decorators: rules_for(core::DECORATORS, message).collect(),
        quantities: mask(message, &|field| field.ty == Type::Quantity),
        ..Plan::default()
    };
    let mut plans: Vec<Plan> = schema::all().map(own).collect();
    // Work spreads outwards, a level at a time, to the messages that hold it.
    let mut spreading = true;
    while std::mem::take(&mut spreading) {
        for message in schema::all() {
            let nested = mask(message, &|field| {
                let inner = field.message().map(|inner| &plans[inner.id.index()]);
                inner.is_some_and(|plan| {
                    !plan.steps.is_empty() || plan.quantities | plan.nested != 0
                })
            });
            let plan = &mut plans[message.id.index()];
            spreading |= plan.nested != nested;
            plan.nested = nested;
            plan.structs = nested & mask(message, &|field| field.shape == Shape::Value);
            plan.merging = plan.structs | nested & mask(message, &|it| it.shape == Shape::Pointer);
        }
    }
    plans
}
