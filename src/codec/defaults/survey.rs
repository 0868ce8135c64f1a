//! Finds out whether an object needs any default, in the pass that validates it.
//!
//! Until a rule has changed something, every rule sees the stored bytes. So the order does not
//! matter here, and each message can be tried alone as the pass leaves it.

use super::rule::Rule;
use super::{PLANS, Plan, Walk, holds_in_any_release};
use crate::api::builtin::Settings;
use crate::api::nesting::Nesting;
use crate::codec::draft::Draft;
use crate::codec::quantity;
use crate::codec::schema::Message;
use crate::codec::validate::{Fields, Observer};

pub struct Survey<'a> {
    settings: &'a Settings,
    plans: &'static [Plan],
    has_found: bool,
}

impl<'a> Survey<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self {
            settings,
            plans: &PLANS,
            has_found: false,
        }
    }

    /// `false` only if [`apply_all`](super::apply_all) would leave the observed `object` as it is.
    pub fn may_change(mut self, object: &Draft<'_>) -> bool {
        self.attempt(object.message, object.bytes(), |walk, draft| {
            walk.decorate(draft)
        });
        self.has_found
    }

    fn attempt(
        &mut self,
        message: &'static Message,
        bytes: &[u8],
        change: impl FnOnce(&Walk<'_>, &mut Draft<'_>),
    ) {
        if !self.has_found {
            let (settings, mut draft) = (self.settings, Draft::new(message, bytes));
            let applies = &|rule: &Rule| holds_in_any_release(rule, settings);
            change(&Walk { settings, applies }, &mut draft);
            self.has_found = draft.is_changed();
        }
    }
}

impl Observer for Survey<'_> {
    #[inline]
    fn message(&mut self, message: &'static Message, bytes: &[u8], fields: Fields) {
        let plan = &self.plans[message.id.index()];
        // Go writes no such bytes, and the pass has not seen these messages as the rules do.
        if fields.repeated & plan.merging != 0 || plan.structs & !fields.present != 0 {
            self.attempt(message, bytes, |walk, it| walk.message(it, Nesting::MOST));
        } else if !plan.steps.is_empty() {
            self.attempt(message, bytes, |walk, it| walk.own(it, plan, fields.set));
        }
    }

    fn quantity(&mut self, payload: &[u8]) {
        self.has_found |= quantity::canonical(payload).is_some();
    }
}
