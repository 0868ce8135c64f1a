//! Finds out whether an object needs any default, in the pass that validates it.
//!
//! Until a rule has changed something, every rule sees the stored bytes. So the order does not
//! matter here, and each message can be tried alone as the pass leaves it.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::plan::{PLANS, Step, holders, mask};
use super::rule::{Action, Rule};
use super::{Walk, holds_in_any_release};
use crate::api::builtin::Settings;
use crate::codec::draft::Draft;
use crate::codec::quantity;
use crate::codec::schema::{self, Field, Message, MessageId, Shape};
use crate::codec::validate::{Fields, Observer};

/// In the order of [`schema::all`].
static CHECKS: LazyLock<Vec<Checks>> = LazyLock::new(checks);

/// What to look for in one message. Bit `i` stands for its `fields[i]`.
struct Checks {
    /// Its own rules, and those that outer messages have for it.
    trials: Box<[Trial]>,
    /// The fields that are neither arrays nor maps.
    singles: u64,
    /// The fields that are unset when they are zero.
    values: u64,
    /// The messages that exist in Go even when protobuf lacks them, and have trials within them.
    structs: u64,
}

struct Trial {
    step: Step,
    /// It is tried only within objects of this kind, which keeps a pod's rules off templates.
    only_in: Option<MessageId>,
}

pub struct Survey<'a> {
    object: &'a Draft<'a>,
    settings: &'a Settings,
    checks: &'static [Checks],
    has_found: bool,
}

impl<'a> Survey<'a> {
    pub fn new(object: &'a Draft<'a>, settings: &'a Settings) -> Self {
        Self {
            object,
            settings,
            checks: &CHECKS,
            has_found: false,
        }
    }

    /// After the pass: `false` only if [`apply_all`](super::apply_all) would leave the object as it is.
    pub fn may_change(mut self) -> bool {
        let (message, bytes) = (self.object.message, self.object.bytes());
        for rule in &PLANS[message.id.index()].decorators {
            self.attempt(rule, message, bytes);
        }
        self.has_found
    }

    #[inline(never)]
    fn attempt(&mut self, rule: &Rule, message: &'static Message, bytes: &[u8]) {
        if !self.has_found {
            let (settings, mut draft) = (self.settings, Draft::new(message, bytes));
            let applies = &|rule: &Rule| holds_in_any_release(rule, settings);
            rule.apply(&mut draft, &Walk { settings, applies });
            self.has_found = draft.is_changed();
        }
    }
}

impl Observer for Survey<'_> {
    #[inline]
    fn message(&mut self, message: &'static Message, bytes: &[u8], fields: Fields) {
        let checks = &self.checks[message.id.index()];
        // The rules see a field that occurs twice as merged, and an absent struct as empty. The pass
        // has seen neither so.
        self.has_found |= fields.repeated & checks.singles != 0;
        self.has_found |= checks.structs & !fields.present != 0;
        let set = fields.present & !(fields.zero & checks.values);
        for trial in &checks.trials {
            if trial.step.may_act(set)
                && trial.only_in.is_none_or(|id| id == self.object.message.id)
            {
                self.attempt(trial.step.rule, message, bytes);
            }
        }
    }

    fn quantity(&mut self, payload: &[u8]) {
        // This stands in for the rules that round, though not every quantity has one.
        self.has_found |= !quantity::is_plain(payload)
            && quantity::canonical(payload)
                .or_else(|| quantity::rounded(payload))
                .is_some();
    }
}

fn checks() -> Vec<Checks> {
    let fields = schema::all().flat_map(|message| &message.fields);
    let embedded: HashSet<_> = fields.filter_map(|it| Some(it.message()?.id)).collect();
    let mut trials = Vec::from_iter(schema::all().map(|_| Vec::new()));
    for (message, plan) in schema::all().zip(&*PLANS) {
        let only_in = Some(message.id).filter(|id| !embedded.contains(id));
        for step in &plan.steps {
            add_trials(step.rule, message, only_in, &mut trials);
        }
    }
    let nested = holders(|index| !trials[index].is_empty());
    let of_message = |((message, trials), nested): ((_, Vec<_>), u64)| {
        let having = |shape| mask(message, |field| field.shape == shape);
        Checks {
            trials: trials.into(),
            singles: having(Shape::Value) | having(Shape::Pointer),
            values: having(Shape::Value),
            structs: having(Shape::Value) & nested,
        }
    };
    schema::all()
        .zip(trials)
        .zip(nested)
        .map(of_message)
        .collect()
}

/// Rules for the messages at a path are tried on all of that type. That can only find too much, and
/// it spares a second way down to them.
fn add_trials(
    rule: &'static Rule,
    message: &'static Message,
    only_in: Option<MessageId>,
    trials: &mut [Vec<Trial>],
) {
    match rule.action {
        // The pass shows each quantity by itself.
        Action::Round(_) => {}
        Action::Each(path, rules) if rule.is_unconditional() && !path.is_empty() => {
            if let Some(inner) = message.at(path).and_then(Field::message) {
                for rule in rules {
                    add_trials(rule, inner, only_in, trials);
                }
            }
        }
        _ => trials[message.id.index()].push(Trial {
            step: Step::new(rule, message),
            only_in,
        }),
    }
}
