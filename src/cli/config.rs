//! The three sources of `serve`'s settings: flags win over `WATCHCACHE_*` variables, which win
//! over the file. A key of the file is a flag's name, and its value is read by that flag's parser.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::builder::ValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, Id, Parser};
use serde_json::Value;

const SERVE: &str = "serve";
const CONFIG: &str = "config";
const ENDPOINTS: &str = "etcd_endpoints";

/// Parses the arguments, or exits with a message.
pub fn parse<T: Parser>(mut arguments: Vec<OsString>) -> T {
    let command = T::command().mut_subcommand(SERVE, |serve| {
        serve.mut_args(|arg| switchable(arg).ignore_case(true))
    });
    // A first pass gathers the three sources as text, so that all of them are read the same way.
    let gathering = command
        .clone()
        .mut_subcommand(SERVE, |serve| serve.mut_args(gathered));
    if let Some(given) = gathering
        .get_matches_from(&arguments)
        .subcommand_matches(SERVE)
        && let Some(serve) = command.find_subcommand(SERVE)
    {
        arguments.truncate(1);
        arguments.push(SERVE.into());
        arguments.extend(merged(serve, given));
    }
    let matches = command.clone().get_matches_from(&arguments);
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command.clone()).exit())
}

/// Every setting that some source gives, as flags.
fn merged(serve: &Command, given: &ArgMatches) -> Vec<OsString> {
    let values = |id: &str| {
        let values = given.get_raw(id).into_iter().flatten();
        let values = values.filter(|value| match given.value_source(id) {
            Some(ValueSource::CommandLine) => true,
            // Templates leave a variable empty to mean that it is not set.
            Some(ValueSource::EnvVariable) => !value.is_empty(),
            _ => false,
        });
        values.collect::<Vec<_>>()
    };
    let mut file = values(CONFIG).first().map_or_else(HashMap::new, |path| {
        read(Path::new(path), serve).unwrap_or_else(|fault| {
            clap::Error::raw(
                ErrorKind::InvalidValue,
                format!("--config {path:?}: {fault}\n"),
            )
            .exit()
        })
    });
    let mut flags = Vec::new();
    for arg in serve.get_arguments() {
        match &values(arg.get_id().as_str())[..] {
            [] => flags.extend(file.remove(arg.get_id())),
            values => flags.extend(values.iter().map(|value| flag(arg, value))),
        }
    }
    flags
}

/// `--name=value`. A list loses its empty items, unless it has no others.
fn flag(arg: &Arg, value: &OsStr) -> OsString {
    let mut flag = OsString::from(format!("--{}=", arg.get_long().unwrap_or_default()));
    let list = value
        .to_str()
        .filter(|_| arg.get_value_delimiter().is_some());
    // A name may hold a space, but a URL cannot.
    let separates = |c: char| c == ',' || (c.is_whitespace() && arg.get_id() == ENDPOINTS);
    let items = list.into_iter().flat_map(|list| list.split(separates));
    let items: Vec<_> = items
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .collect();
    match items.is_empty() {
        true => flag.push(value),
        false => flag.push(items.join(",")),
    }
    flag
}

/// Gives a flag its variable, and leaves a value unparsed unless `--help` lists its choices.
fn gathered(arg: Arg) -> Arg {
    let name = arg
        .get_long()
        .unwrap_or_default()
        .replace('-', "_")
        .to_uppercase();
    let arg = arg.env(format!("WATCHCACHE_{name}")).hide_env(true);
    let choices = arg.get_possible_values();
    let listed = !choices.is_empty() && !arg.is_hide_possible_values_set();
    match listed {
        true => arg,
        false => arg
            .value_delimiter(None)
            .value_parser(ValueParser::os_string()),
    }
}

/// Lets a switch take `=false` to undo a weaker source.
fn switchable(mut arg: Arg) -> Arg {
    if matches!(arg.get_action(), ArgAction::SetTrue) {
        arg = arg
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL");
        arg = arg
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true);
        arg = arg.value_parser(clap::builder::BoolishValueParser::new());
    }
    arg
}

/// The file's settings, each as a flag under its id.
fn read(path: &Path, serve: &Command) -> Result<HashMap<Id, OsString>, String> {
    let text = text(&std::fs::read(path).map_err(|error| error.to_string())?)?;
    // Text that is copied from a web page has no-break spaces.
    let text = text.replace('\u{a0}', " ");
    // `off` is an address here, and `007` a name.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
    };
    let settings = match serde_saphyr::from_str_with_options(&text, options)
        .map_err(|error| format!("not valid YAML: {error}"))?
    {
        Value::Object(settings) => settings,
        Value::Null => return Ok(HashMap::new()),
        _ => return Err("expected lines such as \"etcd-prefix: /registry\"".into()),
    };
    let known = || {
        serve
            .get_arguments()
            .filter(|arg| arg.get_id() != CONFIG)
            .filter_map(|arg| Some((arg.get_long()?, arg)))
    };
    let mut flags = HashMap::new();
    for (key, value) in settings {
        let Some((_, arg)) = known().find(|(name, _)| *name == key) else {
            let nearest = known()
                .map(|(name, _)| name)
                .min_by_key(|name| strsim::damerau_levenshtein(name, &key.to_lowercase()));
            return Err(format!(
                "unknown setting {key:?}; the nearest is {:?}",
                nearest.unwrap_or_default()
            ));
        };
        let Some(value) = flatten(&value) else {
            continue;
        };
        let flag = flag(arg, value.as_ref());
        if let Err(error) = Command::new(SERVE)
            .arg(arg.clone())
            .try_get_matches_from([SERVE.as_ref(), flag.as_os_str()])
        {
            let text = error.to_string();
            let fault = text
                .split("\n\nFor more")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            return Err(format!("setting {key:?}: {fault}"));
        }
        flags.insert(arg.get_id().clone(), flag);
    }
    Ok(flags)
}

/// UTF-8, or whatever a byte-order mark says.
fn text(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, odd) = rest.as_chunks();
        String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| odd.is_empty())
    };
    let decoded = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
    };
    decoded.ok_or_else(|| "not text; save it as UTF-8".into())
}

/// A value as a flag would give it: lists with commas, maps as `key=value`. `None` if it is empty.
fn flatten(value: &Value) -> Option<String> {
    let parts: Vec<String> = match value {
        Value::Null => return None,
        Value::String(text) => return Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => return Some(value.to_string()),
        Value::Array(items) => items.iter().filter_map(flatten).collect(),
        Value::Object(pairs) => pairs
            .iter()
            .map(|(key, value)| format!("{key}={}", flatten(value).unwrap_or_default()))
            .collect(),
    };
    (!parts.is_empty()).then(|| parts.join(","))
}
