//! Converts a message to another version, field by field, as [`versions`] says.

use std::sync::LazyLock;

use fnv::{FnvHashMap, FnvHashSet};

use super::versions::{self, Finish};
use crate::api::builtin::OLDEST_MINOR;
use crate::codec::draft::{self, Draft};
use crate::codec::schema::{self, Field, Message, MessageId, Shape, Type, split_api_version};

type Pair = (MessageId, MessageId);

/// For any two versions of a message in a group that has conversions.
static MAPPINGS: LazyLock<FnvHashMap<Pair, Mapping>> = LazyLock::new(|| {
    let group = |message: &Message| split_api_version(message.api_version).0;
    schema::all()
        .filter(|message| {
            versions::CONVERTIBLE
                .iter()
                .any(|row| row.0 == group(message))
        })
        .flat_map(|from| schema::versions(from.name).map(move |to| (from, to)))
        .filter(|(from, to)| from.id != to.id && group(from) == group(to))
        .map(|(from, to)| ((from.id, to.id), Mapping::new(from, to)))
        .collect()
});

#[derive(Default)]
struct Mapping {
    /// The same bytes mean the same in both.
    is_same: bool,
    /// Paths in the source, and in the result.
    moves: Vec<(String, String)>,
    /// Fields of the source that the result has no place for.
    unplaced: Vec<&'static str>,
    finish: Option<Finish>,
}

/// Whether the bytes of one message can stand for the other.
pub fn is_same(from: &Message, to: &Message) -> bool {
    from.id == to.id
        || MAPPINGS
            .get(&(from.id, to.id))
            .is_some_and(|mapping| mapping.is_same)
}

/// The message `to`, as Kubernetes 1.`minor` makes it of `from`; or why that is not known.
pub fn convert(
    from: &Draft<'_>,
    to: &'static Message,
    minor: u32,
) -> Result<Vec<u8>, &'static str> {
    const UNPLACED: &str = "it has a field that only kube-apiserver can convert";
    if is_same(from.message, to) {
        return Ok(from.bytes().to_vec());
    }
    let mapping = MAPPINGS.get(&(from.message.id, to.id)).ok_or(UNPLACED)?;
    if mapping.unplaced.iter().any(|name| from.is_set(name)) {
        return Err(UNPLACED);
    }
    let mut result = Draft::zero(to);
    for (source, target) in mapping
        .moves
        .iter()
        .filter(|(source, _)| from.is_set(source))
    {
        let (old, new) = from.message.at(source).zip(to.at(target)).ok_or(UNPLACED)?;
        let value = |payload: &[u8]| match old.message().zip(new.message()) {
            Some((old, new)) => convert(&Draft::new(old, payload), new, minor),
            None => Ok(payload.to_vec()),
        };
        let payloads: Result<Vec<_>, _> = match old.shape {
            Shape::Repeated => from.all(source).into_iter().map(value).collect(),
            Shape::Map => {
                let entries = from.entries(source).into_iter();
                entries
                    .map(|(key, payload)| Ok(draft::entry(key, &value(payload)?)))
                    .collect()
            }
            _ if old.ty.merges() => value(&from.all(source).concat()).map(|one| vec![one]),
            _ => value(from.text(source)).map(|one| vec![one]),
        };
        if let Some((parent, _)) = target
            .rsplit_once('.')
            .filter(|(parent, _)| !result.is_set(parent))
        {
            result.set(parent, "{}");
        }
        result.put(target, payloads?);
    }
    mapping
        .finish
        .map_or(Ok(()), |finish| finish(from, &mut result, minor))?;
    Ok(result.into_bytes().into_owned())
}

impl Mapping {
    fn new(from: &'static Message, to: &'static Message) -> Self {
        if fits(from, to, &mut FnvHashSet::default()) {
            return Self {
                is_same: true,
                ..Self::default()
            };
        }
        let (mut mapping, mut unmatched) = (Self::default(), &[][..]);
        if let Some((change, is_up)) = versions::change(from, to) {
            (mapping.finish, unmatched) = (
                if is_up { change.up } else { change.down },
                change.unmatched,
            );
            for &(old, new) in change.moves {
                let (source, target) = if is_up { (old, new) } else { (new, old) };
                // The side that has a name before its `*` has the message that was inlined.
                let inlined = [(from, source), (to, target)]
                    .into_iter()
                    .find_map(|(message, path)| message.at(path.strip_suffix(".*")?)?.message());
                let names = inlined.map_or(vec![""], |inner| {
                    inner.fields.iter().map(|f| f.name).collect()
                });
                let paths = |name: &str| (source.replace('*', name), target.replace('*', name));
                mapping.moves.extend(names.into_iter().map(paths));
            }
        }
        for field in from
            .fields
            .iter()
            .filter(|field| !unmatched.contains(&field.name))
        {
            let is_moved = |(source, _): &(String, _)| source.split('.').next() == Some(field.name);
            match to.named(field.name) {
                _ if mapping.moves.iter().any(is_moved) => {}
                Some(like) if is_like(field, like) => {
                    mapping.moves.push((field.name.into(), field.name.into()))
                }
                _ => mapping.unplaced.push(field.name),
            }
        }
        mapping
    }
}

/// Whether one field can hold the other's value. A zero that moves into a pointer becomes nil.
fn is_like(ours: &Field, theirs: &Field) -> bool {
    let is_single = |field: &Field| matches!(field.shape, Shape::Value | Shape::Pointer);
    (ours.shape == theirs.shape || is_single(ours) && is_single(theirs))
        && (ours.ty == theirs.ty || ours.message().is_some() && theirs.message().is_some())
}

/// Every field of `from` must have its twin in `to`. What only `to` has must be optional or newer, for the
/// bytes will lack it. `assumed` ends the recursion of types that hold themselves.
fn fits(from: &Message, to: &Message, assumed: &mut FnvHashSet<Pair>) -> bool {
    if from.id == to.id || !assumed.insert((from.id, to.id)) {
        return true;
    }
    let mut has_twin = |field: &Field| {
        to.numbered(field.number).is_some_and(|(_, twin)| {
            (field.name, field.shape) == (twin.name, twin.shape)
                && match (field.ty, twin.ty) {
                    (Type::Message(ours), Type::Message(theirs)) => {
                        fits(ours.get(), theirs.get(), assumed)
                    }
                    (ours, theirs) => ours == theirs,
                }
        })
    };
    let is_optional =
        |field: &Field| field.shape != Shape::Value || !field.releases.contains(&OLDEST_MINOR);
    from.form == to.form
        && versions::change(from, to).is_none()
        && from.fields.iter().all(&mut has_twin)
        && to
            .fields
            .iter()
            .all(|field| is_optional(field) || from.numbered(field.number).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::builtin::{self, NEWEST_MINOR};

    /// The fields of Kubernetes 1.`minor` that would be refused, at any depth.
    fn unplaced(from: &Message, to: &Message, minor: u32, found: &mut Vec<String>) {
        if is_same(from, to) {
            return;
        }
        let mapping = &MAPPINGS[&(from.id, to.id)];
        let is_known = |name: &&&str| from.named(name).unwrap().releases.contains(&minor);
        let names = mapping.unplaced.iter().filter(is_known);
        found.extend(names.map(|name| {
            format!(
                "{} {}.{name} in {}",
                from.api_version, from.name, to.api_version
            )
        }));
        for (source, target) in &mapping.moves {
            let inner = [from.at(source), to.at(target)].map(|field| field.map(Field::message));
            match inner {
                [Some(Some(from)), Some(Some(to))] => unplaced(from, to, minor, found),
                [Some(_), None] => {
                    found.push(format!("{} {}.{source}", from.api_version, from.name))
                }
                _ => {}
            }
        }
    }

    /// The releases that the tests cannot run have no other check of this.
    #[test]
    fn every_field_has_a_place_in_the_other_versions_that_its_release_serves() {
        let mut found = Vec::new();
        for minor in OLDEST_MINOR..=NEWEST_MINOR {
            let resources = builtin::all_resources(minor);
            let messages = resources
                .iter()
                .map(|resource| crate::codec::convert::served_message(resource).unwrap());
            let served = Vec::from_iter(messages);
            for (from, to) in served
                .iter()
                .flat_map(|from| served.iter().map(move |to| (from, to)))
            {
                if from.name == to.name && versions::is_convertible(from, to) {
                    unplaced(from, to, minor, &mut found);
                }
            }
        }
        assert!(found.is_empty(), "{found:#?}");
    }
}
