//! A custom resource's metadata after its trip through Go's ObjectMeta.
//!
//! kube-apiserver decodes it into that struct and writes it out again. So unknown members go, a
//! null becomes a zero value, times are in UTC and whole seconds, and a member that cannot be
//! decoded is dropped whole.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde_json::{Map, Value};

use crate::api::go;
use crate::codec::schema::{self, Field, Message, Shape, Type};

/// The one field that is left out when it is the zero time. Before 1.34 the root has it as null.
pub const CREATED: &str = "creationTimestamp";

/// What is neither an object nor null is left as it is.
pub fn coerce(metadata: &mut Value) {
    if metadata.is_null() {
        *metadata = Map::new().into();
    }
    let known = schema::meta("ObjectMeta");
    if let Value::Object(members) = metadata {
        members.retain(|key, member| {
            let field = known.named(key);
            field.is_some_and(|field| coerce_field(field, member) == Ok(true))
        });
    }
}

/// Go cannot decode the value.
#[derive(PartialEq)]
struct Malformed;

/// Whether Go writes the field.
fn coerce_field(field: &Field, value: &mut Value) -> Result<bool, Malformed> {
    match (field.shape, value) {
        (Shape::Pointer | Shape::Repeated | Shape::Map, Value::Null) => Ok(false),
        (Shape::Repeated, Value::Array(items)) => coerce_all(field.ty, items.iter_mut()),
        (Shape::Map, Value::Object(entries)) => coerce_all(field.ty, entries.values_mut()),
        (Shape::Repeated | Shape::Map, _) => Err(Malformed),
        // The trip is made twice, so a zero time becomes null and then goes.
        (Shape::Pointer, value) => coerce_value(field.ty, value).map(|()| !value.is_null()),
        (Shape::Value, value) => {
            coerce_value(field.ty, value)?;
            let is_zero = value.is_null() || *value == "" || *value == 0;
            Ok(!(is_zero && (field.omit_empty || field.name == CREATED)))
        }
    }
}

/// Whether there are any.
fn coerce_all<'a>(
    ty: Type,
    mut values: impl Iterator<Item = &'a mut Value>,
) -> Result<bool, Malformed> {
    values.try_fold(false, |_, value| coerce_value(ty, value).map(|()| true))
}

fn coerce_value(ty: Type, value: &mut Value) -> Result<(), Malformed> {
    match (ty, &mut *value) {
        (Type::Json, _)
        | (Type::String, Value::String(_))
        | (Type::Bool, Value::Bool(_))
        | (Type::Time | Type::Int64, Value::Null) => {}
        (Type::String, Value::Null) => *value = "".into(),
        (Type::Int64, Value::Number(number)) if number.is_i64() => {}
        // Go prints `2.0` as `2` before it decodes it.
        (Type::Int64, Value::Number(number)) => {
            let digits = number.as_f64().unwrap_or(f64::NAN).to_string();
            *value = digits.parse::<i64>().map_err(|_| Malformed)?.into();
        }
        (Type::Time, Value::String(text)) => match go::parse_time(text).ok_or(Malformed)? {
            go::ZERO_TIME => *value = Value::Null,
            _ if text.len() == "2006-01-02T15:04:05Z".len() => {}
            time => *value = in_utc(time).ok_or(Malformed)?.into(),
        },
        (Type::Message(id), Value::Object(members)) => coerce_struct(id.get(), members)?,
        (Type::Message(_), Value::Null) => {
            *value = Map::new().into();
            coerce_value(ty, value)?;
        }
        _ => return Err(Malformed),
    }
    Ok(())
}

/// An OwnerReference or a ManagedFieldsEntry, which one bad member spoils.
fn coerce_struct(message: &Message, members: &mut Map<String, Value>) -> Result<(), Malformed> {
    let is_required = |field: &&Field| field.shape == Shape::Value && !field.omit_empty;
    for field in message.fields.iter().filter(is_required) {
        members.entry(field.name).or_insert(Value::Null);
    }
    let mut outcome = Ok(());
    members.retain(|key, member| {
        let field = message.named(key);
        let is_written = field.map_or(Ok(false), |field| coerce_field(field, member));
        is_written.unwrap_or_else(|fault| {
            outcome = Err(fault);
            false
        })
    });
    outcome
}

/// `None` outside the years that RFC 3339 can write.
fn in_utc(time: SignedDuration) -> Option<String> {
    let time = DateTime::checked_add(go::EPOCH, time).ok()?;
    (time.year() >= 0).then(|| format!("{time:.0}Z"))
}
