//! The three sources of `serve`'s settings: flags win over `WATCHCACHE_*` variables, which win
//! over the file. A key of the file is a flag's name, and its value is read by that flag's parser.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, Parser};
use serde_json::Value;

const SERVE: &str = "serve";
const CONFIG: &str = "config";

/// Parses the arguments, or exits with a message.
pub fn parse<T: Parser>(mut arguments: Vec<OsString>) -> T {
    let mut command = T::command().mut_subcommand(SERVE, |serve| serve.mut_args(settable));
    let mut matches = command.clone().get_matches_from(&arguments);
    if let Some(given) = matches.subcommand_matches(SERVE)
        && let Some(path) = given.get_one::<PathBuf>(CONFIG)
        && let Some(serve) = command.find_subcommand(SERVE)
    {
        let settings = read(path, serve).unwrap_or_else(|fault| {
            clap::Error::raw(
                ErrorKind::InvalidValue,
                format!("--config {path:?}: {fault}\n"),
            )
            .exit()
        });
        for (id, flag) in settings {
            if !matches!(
                given.value_source(&id),
                Some(ValueSource::CommandLine | ValueSource::EnvVariable)
            ) {
                arguments.push(flag.into());
            }
        }
        matches = command.clone().get_matches_from(&arguments);
    }
    T::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit())
}

/// Gives a flag its variable, and lets a switch take `=false` to undo a weaker source.
fn settable(mut arg: Arg) -> Arg {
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
    let name = arg
        .get_long()
        .unwrap_or_default()
        .replace('-', "_")
        .to_uppercase();
    arg.env(format!("WATCHCACHE_{name}")).hide_env(true)
}

/// The file's settings, each as its flag's id and `--flag=value`.
fn read(path: &Path, serve: &Command) -> Result<Vec<(String, String)>, String> {
    let text = text(&std::fs::read(path).map_err(|error| error.to_string())?)?;
    let settings =
        match serde_saphyr::from_str(&text).map_err(|error| format!("not valid YAML: {error}"))? {
            Value::Object(settings) => settings,
            Value::Null => return Ok(Vec::new()),
            _ => return Err("expected lines such as \"etcd-prefix: /registry\"".into()),
        };
    let known = || {
        serve
            .get_arguments()
            .filter(|arg| arg.get_id() != CONFIG)
            .filter_map(|arg| Some((arg.get_long()?, arg)))
    };
    let mut flags = Vec::new();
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
        let flag = format!("--{key}={value}");
        if let Err(error) = Command::new(SERVE)
            .arg(arg.clone())
            .try_get_matches_from([SERVE, &flag])
        {
            let text = error.to_string();
            let fault = text
                .split("\n\nFor more")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            return Err(format!("setting {key:?}: {fault}"));
        }
        flags.push((arg.get_id().to_string(), flag));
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
