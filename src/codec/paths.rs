//! Decides a selector's path terms on the object as it is served.
//!
//! Of a built-in object, only the fields on the way to the paths are transcoded. A custom resource
//! is parsed whole, since its schema may prune or default any part of it.

mod check;
mod test;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

use self::test::Test;
use super::error::DecodeError;
use super::mask::Mask;
use super::stored::StoredValue;
use super::{convert, custom, to_json, tree};
use crate::api::fields::PathTerm;
use crate::api::jsonpath::{Move, Path};
use crate::api::resource::Resource;
use crate::api::status::Status;

const MOST_PATTERNS: usize = 4;

/// Path terms that the resource's schema can satisfy, ready to be tested.
pub struct PathFilter {
    resource: Arc<Resource>,
    /// Each with whether it is negated.
    terms: Vec<(Path, Test, bool)>,
    mask: Mask,
    /// How a built-in object's JSON begins: with its kind, only if a path may lead there.
    opening: Vec<u8>,
}

impl PathFilter {
    /// 400 for a path that the schema cannot have, or for an operand that is unfit.
    pub fn new(resource: &Arc<Resource>, terms: &[PathTerm]) -> Result<Self, Status> {
        let mut patterns = terms.iter().filter(|term| term.is_pattern());
        if let Some(term) = patterns.nth(MOST_PATTERNS) {
            return Err(term.refusal(&format!("at most {MOST_PATTERNS} terms may be patterns")));
        }
        let mut filter = Self {
            resource: resource.clone(),
            terms: Vec::new(),
            mask: Mask::default(),
            opening: b"{".to_vec(),
        };
        for term in terms {
            filter.add(term).map_err(|why| term.refusal(&why))?;
        }
        Ok(filter)
    }

    fn add(&mut self, term: &PathTerm) -> Result<(), String> {
        let resource = &self.resource;
        let message = convert::served_message(resource)
            .ok()
            .filter(|_| resource.custom.is_none());
        let test = Test::new(&term.test)?;
        let routes = term.path.routes().map_err(|fault| fault.to_string())?;
        for (index, route) in routes.iter().enumerate() {
            let test = if index == 0 { &test } else { &Test::Exists };
            check::route(resource, message, route, test)?;
            let known = route.iter().take_while(|step| **step != Move::Children);
            let keys = Vec::from_iter(known.filter_map(|step| match step {
                Move::Key(key) => Some(*key),
                Move::Items | Move::Children => None,
            }));
            if matches!(keys[..], [] | ["kind" | "apiVersion"]) {
                self.opening = to_json::opening(&resource.api_version(), &resource.kind);
            }
            if let Some(message) = message {
                self.mask.add(message, &keys);
            }
        }
        self.terms.push((term.path.clone(), test, term.negated));
        Ok(())
    }

    pub fn matches(
        &self,
        value: StoredValue<'_>,
        resource_version: i64,
    ) -> Result<bool, DecodeError> {
        let mut object = self.tree(value)?;
        if let Some(metadata) = object.get_mut("metadata").filter(|found| found.is_object()) {
            metadata["resourceVersion"] = resource_version.to_string().into();
        }
        let holds = |(path, test, negated): &(Path, Test, bool)| {
            path.any(&object, &|value| test.passes(value)) != *negated
        };
        Ok(self.terms.iter().all(holds))
    }

    fn tree(&self, value: StoredValue<'_>) -> Result<Value, DecodeError> {
        if let Some(definition) = &self.resource.custom {
            let text = super::Stored::open(value.bytes)?.json()?;
            return custom::to_served(&self.resource, definition, text);
        }
        let served = convert::to_served(&self.resource, value)?;
        let (minor, mut text) = (self.resource.minor(), Vec::with_capacity(512));
        to_json::masked(
            minor,
            served.message,
            &self.opening,
            &served.bytes,
            &self.mask,
            &mut text,
        )?;
        Ok(tree::parse(&text)?)
    }
}
