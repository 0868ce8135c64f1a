//! The words that the tables of defaults are written in, and what each does.

use super::Walk;
use crate::api::builtin::{Feature, Settings};
use crate::codec::draft::Draft;
use crate::codec::quantity;

type Path = &'static str;
type Texts = &'static [&'static str];

/// One change to a message, and when it is made.
#[derive(Debug, Clone, Copy)]
pub struct Rule {
    pub(super) action: Action,
    conditions: &'static [Condition],
    since: u32,
    until: u32,
    needs: Option<Feature>,
    unless: Option<Feature>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Action {
    Fill(Path, &'static str),
    Copy(Path, Path),
    Merge(Path, Path),
    Clear(Path),
    Round(Path),
    DropAnnotations(Texts),
    Each(Path, &'static [Rule]),
    Compute(Option<Path>, fn(&mut Draft<'_>, &Settings)),
}

#[derive(Debug, Clone, Copy)]
pub enum Condition {
    /// The string is one of these.
    Is(Path, Texts),
    Set(Path),
    Unset(Path),
}

const fn rule(action: Action) -> Rule {
    Rule {
        action,
        conditions: &[],
        since: 0,
        until: u32::MAX,
        needs: None,
        unless: None,
    }
}

/// Gives an unset field a value: the text of a string, or else JSON. Below a nil pointer it does
/// nothing.
pub const fn fill(path: Path, value: &'static str) -> Rule {
    rule(Action::Fill(path, value))
}

/// Gives an unset field the value of another.
pub const fn copy(to: Path, from: Path) -> Rule {
    rule(Action::Copy(to, from))
}

/// Gives a map the keys that only the other one has.
pub const fn merge(to: Path, from: Path) -> Rule {
    rule(Action::Merge(to, from))
}

pub const fn clear(path: Path) -> Rule {
    rule(Action::Clear(path))
}

/// Rounds the quantities of a ResourceList up to thousandths.
pub const fn round(name: Path) -> Rule {
    rule(Action::Round(name))
}

pub const fn drop_annotations(keys: Texts) -> Rule {
    rule(Action::DropAnnotations(keys))
}

/// Applies rules to the messages at a path, and not to others of their type.
pub const fn each(path: Path, rules: &'static [Rule]) -> Rule {
    rule(Action::Each(path, rules))
}

/// Rules that share a condition, which is then tested once.
pub const fn all(rules: &'static [Rule]) -> Rule {
    each("", rules)
}

/// For what the other words cannot say.
pub const fn compute(change: fn(&mut Draft<'_>, &Settings)) -> Rule {
    rule(Action::Compute(None, change))
}

/// Computes the value of a field, if that is unset.
pub const fn derive(path: Path, change: fn(&mut Draft<'_>, &Settings)) -> Rule {
    rule(Action::Compute(Some(path), change))
}

impl Rule {
    pub const fn when(self, conditions: &'static [Condition]) -> Self {
        Self { conditions, ..self }
    }

    pub const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }

    pub const fn until(self, until: u32) -> Self {
        Self { until, ..self }
    }

    pub const fn needs(self, feature: Feature) -> Self {
        Self {
            needs: Some(feature),
            ..self
        }
    }

    pub const fn unless(self, feature: Feature) -> Self {
        Self {
            unless: Some(feature),
            ..self
        }
    }

    pub(super) fn holds_in(&self, minor: u32, settings: &Settings) -> bool {
        (self.since..=self.until).contains(&minor)
            && self
                .needs
                .is_none_or(|feature| settings.is_on(feature, minor))
            && self
                .unless
                .is_none_or(|feature| !settings.is_on(feature, minor))
    }

    /// The field that must be unset for the rule to do anything.
    fn fills(&self) -> Option<Path> {
        match self.action {
            Action::Fill(path, _) | Action::Copy(path, _) => Some(path),
            Action::Compute(path, _) => path,
            _ => None,
        }
    }

    /// Whether it does nothing unless this field is set.
    pub(super) fn needs_set(&self, name: &str) -> bool {
        let is_asked = |it: &Condition| matches!(it, Condition::Set(path) if *path == name);
        matches!(self.action, Action::Round(path) | Action::Merge(_, path) if path == name)
            || self.conditions.iter().any(is_asked)
    }

    /// Whether it does nothing if this field is set.
    pub(super) fn needs_unset(&self, name: &str) -> bool {
        let is_asked = |it: &Condition| matches!(it, Condition::Unset(path) if *path == name);
        self.fills() == Some(name) || self.conditions.iter().any(is_asked)
    }

    /// Whether it holds for any message, in every release, whatever the gates.
    pub(super) fn is_unconditional(&self) -> bool {
        self.conditions.is_empty()
            && (self.since, self.until) == (0, u32::MAX)
            && self.needs.or(self.unless).is_none()
    }

    pub(super) fn apply(&self, draft: &mut Draft<'_>, walk: &Walk<'_>) {
        if !(walk.applies)(self)
            || self.fills().is_some_and(|path| draft.is_set(path))
            || !self
                .conditions
                .iter()
                .all(|condition| condition.holds(draft))
        {
            return;
        }
        match self.action {
            Action::Fill(path, value) => draft.set(path, value),
            Action::Copy(to, from) if draft.is_set(from) => {
                let before = draft.clone();
                draft.put(to, before.all(from));
            }
            Action::Copy(..) => {}
            Action::Merge(to, from) => {
                let before = draft.clone();
                draft.add_entries(to, before.entries(from));
            }
            Action::Clear(path) => draft.clear(path),
            Action::Round(name) => {
                if let Some(field) = draft.message.named(name) {
                    draft.rewrite(field, quantity::rounded);
                }
            }
            Action::DropAnnotations(keys) => {
                let is_dropped = |found: &[u8]| keys.iter().any(|key| key.as_bytes() == found);
                if draft.any_key("metadata.annotations", is_dropped) {
                    for key in keys {
                        draft.put_entry("metadata.annotations", key.as_bytes(), None);
                    }
                }
            }
            Action::Each("", rules) => rules.iter().for_each(|rule| rule.apply(draft, walk)),
            Action::Each(path, rules) => draft.edit(path, &mut |inner| {
                rules.iter().for_each(|rule| rule.apply(inner, walk));
            }),
            Action::Compute(_, change) => change(draft, walk.settings),
        }
    }
}

impl Condition {
    fn holds(&self, draft: &Draft<'_>) -> bool {
        match *self {
            Self::Is(path, texts) => {
                let found = draft.text(path);
                texts.iter().any(|text| text.as_bytes() == found)
            }
            Self::Set(path) => draft.is_set(path),
            Self::Unset(path) => !draft.is_set(path),
        }
    }
}
