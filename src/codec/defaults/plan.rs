//! The tables of rules, sorted by message, with masks that tell at a glance where there is no work.

use std::sync::LazyLock;

use super::rule::Rule;
use super::{Table, core, groups};
use crate::codec::schema::{self, Field, Message, Shape, Type};

/// In the order of [`schema::all`].
pub(super) static PLANS: LazyLock<Vec<Plan>> = LazyLock::new(plans);

/// What there is to do in one message. Bit `i` stands for its `fields[i]`.
#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<Step>,
    /// Rules for a whole object, which do not apply where another embeds it.
    pub decorators: Vec<&'static Rule>,
    pub quantities: u64,
    /// The messages that have steps or quantities within them.
    pub nested: u64,
    /// Those of them that exist in Go even when protobuf lacks them.
    pub structs: u64,
}

/// A rule, and the fields that must be set and unset for it to do anything.
pub(super) struct Step {
    pub rule: &'static Rule,
    set: u64,
    unset: u64,
}

impl Step {
    pub fn new(rule: &'static Rule, message: &Message) -> Self {
        Self {
            rule,
            set: mask(message, |field| rule.needs_set(field.name)),
            unset: mask(message, |field| rule.needs_unset(field.name)),
        }
    }

    /// `set` is the message's [`set_fields`](crate::codec::draft::Draft::set_fields).
    #[inline]
    pub fn may_act(&self, set: u64) -> bool {
        set & (self.set | self.unset) == self.set
    }
}

pub(super) fn mask(message: &Message, is_wanted: impl Fn(&Field) -> bool) -> u64 {
    let fields = message.fields.iter().enumerate();
    fields.fold(0, |mask, (index, field)| {
        mask | u64::from(is_wanted(field)) << index
    })
}

fn rules_for(table: Table, message: &Message) -> impl Iterator<Item = &'static Rule> {
    let group = schema::split_api_version(message.api_version).0;
    let rows = table.iter().filter(move |(scope, names, _)| {
        [group, message.api_version].contains(scope) && names.contains(&message.name)
    });
    rows.flat_map(|(.., rules)| *rules)
}

fn plans() -> Vec<Plan> {
    let own = |message: &'static Message| Plan {
        steps: rules_for(core::RULES, message)
            .chain(rules_for(groups::RULES, message))
            .map(|rule| Step::new(rule, message))
            .collect(),
        decorators: rules_for(core::DECORATORS, message).collect(),
        quantities: mask(message, |field| field.ty == Type::Quantity),
        ..Plan::default()
    };
    let mut plans: Vec<Plan> = schema::all().map(own).collect();
    let nested = holders(|at| !plans[at].steps.is_empty() || plans[at].quantities != 0);
    for ((plan, nested), message) in plans.iter_mut().zip(nested).zip(schema::all()) {
        plan.nested = nested;
        plan.structs = nested & mask(message, |field| field.shape == Shape::Value);
    }
    plans
}

/// For each message, the fields that lead to one whose index `has_work`, at any depth.
pub(super) fn holders(has_work: impl Fn(usize) -> bool) -> Vec<u64> {
    let mut masks = vec![0; schema::all().len()];
    // Work spreads outwards, a level at a time.
    let mut spreading = true;
    while std::mem::take(&mut spreading) {
        for message in schema::all() {
            let new = mask(message, |field| match field.ty {
                Type::Message(inner) => has_work(inner.index()) || masks[inner.index()] != 0,
                _ => false,
            });
            spreading |= std::mem::replace(&mut masks[message.id.index()], new) != new;
        }
    }
    masks
}
