//! What kube-apiserver changes in an object each time that it reads one from etcd.
//!
//! That is the defaults of the stored version, what a trip through the internal type evens out,
//! and the storage's decorator. The facts are in [`core`] and [`groups`]. A [`Survey`] finds out
//! whether a value needs anything by trying those same rules.

mod core;
mod groups;
mod image;
mod plan;
mod pod;
mod rule;
mod service;
mod survey;
#[cfg(test)]
mod tests;

pub use self::groups::AUTOSCALER_ANNOTATIONS;
use self::plan::PLANS;
use self::rule::Rule;
pub use self::survey::Survey;
use super::draft::Draft;
use super::quantity;
use super::schema::Type;
use crate::api::builtin::{NEWEST_MINOR, OLDEST_MINOR, Settings};
use crate::api::nesting::Nesting;

/// Rules for the messages that have one of these names, in a group or one of its versions.
type Table = &'static [(&'static str, &'static [&'static str], &'static [Rule])];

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
        for step in &plan.steps {
            if draft.is_changed() || step.may_act(set) {
                step.rule.apply(draft, self);
            }
        }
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
}
