//! Selectors on paths, which kube-apiserver lacks, against a plain filter over its JSON.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use super::world::World;

const TERMS_PER_RESOURCE: usize = 30;

enum Step {
    Key(String),
    Index(usize),
    Each,
    /// The items whose member of this name is this text.
    Where(String, String),
}

/// A term, and the test of the values at its path.
struct Term {
    text: String,
    path: Vec<Step>,
    holds: Box<Holds>,
}

type Holds = dyn Fn(Vec<&Value>) -> bool;

pub async fn select_as_a_filter_over_json_does(world: &World) -> Vec<String> {
    let (mut random, mut failures, mut divided) = (Rng::with_seed(16), Vec::new(), 0);
    for served in &world.served {
        let list = world.reference.get(&served.collection()).await;
        let (names, list) = (list.names(), list.json());
        let items = list["items"].as_array().unwrap();
        for _ in 0..TERMS_PER_RESOURCE.min(items.len() * 10) {
            let count = 1 + usize::from(random.u8(..4) == 0);
            let terms = Vec::from_iter((0..count).map(|_| term(items, &mut random)));
            let selects = |item| {
                terms
                    .iter()
                    .all(|term| (term.holds)(find(item, &term.path)))
            };
            let selected = items.iter().zip(&names).filter(|(item, _)| selects(item));
            let expected = Vec::from_iter(selected.map(|(_, name)| name.clone()));
            divided += usize::from((1..names.len()).contains(&expected.len()));

            let selector = Vec::from_iter(terms.iter().map(|term| &*term.text)).join(",");
            let query = String::from_iter(form_urlencoded::byte_serialize(selector.as_bytes()));
            let revision = list["metadata"]["resourceVersion"].as_str().unwrap();
            let path = format!(
                "{}?resourceVersion={revision}&resourceVersionMatch=Exact&fieldSelector={query}",
                served.collection()
            );
            let reply = world.mirrored.get(&path).await;
            if reply.status != 200 || reply.names() != expected {
                let (resource, text) = (served.collection(), reply.text());
                failures.push(format!(
                    "{resource} by {selector}: not {expected:?} but {text:.300}"
                ));
            }
        }
    }
    assert!(divided > 400, "only {divided} selectors told objects apart");
    failures
}

fn find<'a>(object: &'a Value, path: &[Step]) -> Vec<&'a Value> {
    let mut found = vec![object];
    for step in path {
        let below = |value: &'a Value| -> Vec<&'a Value> {
            let items = value.as_array().into_iter().flatten();
            match step {
                Step::Key(key) => value.get(key).into_iter().collect(),
                Step::Index(index) => value.get(index).into_iter().collect(),
                Step::Each => items.collect(),
                Step::Where(key, text) => items.filter(|item| item[key] == **text).collect(),
            }
        };
        found = found.into_iter().flat_map(below).collect();
    }
    found.retain(|value| !value.is_null());
    found
}

/// A random way down one of the objects, and the value at its end.
fn descend<'a>(items: &'a [Value], random: &mut Rng) -> (Vec<Step>, &'a Value) {
    let (mut path, mut value) = (Vec::new(), random.choice(items).unwrap());
    // kubectl's notation cannot name these.
    let is_plain =
        |text: &str| !text.is_empty() && text.is_ascii() && !text.contains(['\\', '"', '\n']);
    while path.is_empty() || random.u8(..12) > 0 {
        let members = value.as_object().into_iter().flatten();
        let members = Vec::from_iter(members.filter(|(key, _)| is_plain(key)));
        let list = value.as_array().map_or(&[][..], Vec::as_slice);
        if let Some((key, member)) = random.choice(members) {
            path.push(Step::Key(key.clone()));
            value = member;
        } else if let Some(index) = random.choice(0..list.len()) {
            value = &list[index];
            let texts = value.as_object().into_iter().flatten();
            let texts = texts.filter_map(|(key, text)| Some((key, text.as_str()?)));
            let texts =
                texts.filter(|(key, text)| key.chars().all(char::is_alphabetic) && is_plain(text));
            path.push(
                match (random.u8(..3), random.choice(Vec::from_iter(texts))) {
                    (0, _) => Step::Index(index),
                    (1, Some((key, text))) => Step::Where(key.clone(), text.to_owned()),
                    _ => Step::Each,
                },
            );
        } else {
            break;
        }
    }
    (path, value)
}

fn escaped(text: &str, special: &str) -> String {
    let each = |c| special.contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(each).collect()
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The size of a number, of a usual quantity or of a time, and whether it is a time.
fn size(value: &Value) -> Option<(f64, bool)> {
    let text = scalar(value)?;
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some((time.as_microsecond() as f64, true));
    }
    let units = [
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("Ki", 1024.0),
        ("Mi", 1048576.0),
        ("Gi", 1073741824.0),
        ("", 1.0),
    ];
    let (digits, unit) = units
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    let number = digits
        .parse::<f64>()
        .ok()
        .filter(|number| number.abs() < 1e15)?;
    Some((number * unit, false))
}

fn term(items: &[Value], random: &mut Rng) -> Term {
    let (path, value) = descend(items, random);
    let written = String::from_iter(path.iter().map(|step| match step {
        Step::Key(key) => format!(".{}", escaped(key, ".,[]$@{}=!<> *")),
        Step::Index(index) => format!("[{index}]"),
        Step::Each => "[*]".to_owned(),
        Step::Where(key, text) => format!(r#"[?(@.{key}=="{text}")]"#),
    }));
    let negated = random.bool();
    let sign = |plain: &'static str, not| if negated { not } else { plain };
    let text = scalar(value)
        .filter(|text| text.trim() == text && text.len() < 300 && !text.starts_with('~'));
    type Test = Box<dyn Fn(&Value) -> bool>;
    let (text, test, negated): (_, Test, _) = match (random.u8(..5), text, size(value)) {
        (0 | 1, Some(text), Some((bound, is_time))) => {
            let test = move |value: &Value| {
                size(value).is_some_and(|own| {
                    own.1 == is_time
                        && if negated {
                            own.0 < bound
                        } else {
                            own.0 > bound
                        }
                })
            };
            (
                format!("{written}{}{text}", sign(">", "<")),
                Box::new(test),
                false,
            )
        }
        (0 | 2, Some(text), _) => (
            format!("{written}{}{}", sign("==", "!="), escaped(&text, ",\\")),
            Box::new(move |value| scalar(value).as_ref() == Some(&text)),
            negated,
        ),
        (1 | 3, Some(text), _) if random.bool() => (
            format!(
                "{written} {} (none, {})",
                sign("in", "notin"),
                escaped(&text, ",\\)")
            ),
            Box::new(move |value| scalar(value).is_some_and(|own| own == text || own == "none")),
            negated,
        ),
        (1 | 3, Some(text), _) => {
            let word = text
                .rsplit(|c: char| !c.is_ascii_alphanumeric())
                .next()
                .unwrap()
                .to_owned();
            (
                format!("{written}{}{word}$", sign("=~", "!~")),
                Box::new(move |value| scalar(value).is_some_and(|own| own.ends_with(&word))),
                negated,
            )
        }
        _ => (
            format!("{}{written}", sign("", "!")),
            Box::new(|_| true),
            negated,
        ),
    };
    Term {
        text,
        path,
        holds: Box::new(move |values| values.into_iter().any(&test) != negated),
    }
}
