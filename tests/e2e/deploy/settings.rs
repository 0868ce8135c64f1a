//! The example file and the table of limits against the binary's own flags, and settings as people
//! type them.

use std::collections::BTreeMap;

use support::{Etcd, Port, Sidecar, run, watchcache};

use super::{path, read};
use crate::common::{CONFIGMAPS, config};

const EXAMPLE: &str = "config/watchcache.yaml";

struct Flag {
    heading: String,
    name: String,
    default: Option<String>,
}

/// Every flag of `serve` that the file can hold.
async fn flags() -> Vec<Flag> {
    let help = run(watchcache(&["serve", "--help"]), "").await.success();
    let (mut heading, mut entries) = ("", Vec::<(&str, String)>::new());
    for line in help.lines() {
        let indent = line.len() - line.trim_start().len();
        match (indent, entries.last_mut()) {
            (0, _) if line.ends_with(':') => heading = line,
            (1..=6, _) if line.trim_start().starts_with('-') => {
                entries.push((heading, line.into()))
            }
            (1.., Some((_, entry))) => *entry = format!("{entry} {}", line.trim()),
            _ => {}
        }
    }
    let flags = entries.iter().map(|(heading, entry)| {
        let between =
            |start, ends: &[char]| Some(entry.split_once(start)?.1.split(ends).next()?.to_owned());
        Flag {
            heading: heading.to_string(),
            name: between("--", &[' ', '[']).unwrap(),
            default: between("[default: ", &[']']),
        }
    });
    flags
        .filter(|flag| !["config", "help"].contains(&&*flag.name))
        .collect()
}

/// A setting is commented out as `#key: value`, and prose as `# Text`.
fn settings(example: &str) -> impl Iterator<Item = &str> {
    let commented = example.lines().filter_map(|line| line.strip_prefix('#'));
    commented.filter(|line| line.starts_with(char::is_alphabetic))
}

#[tokio::test]
async fn the_example_has_every_setting_with_its_default() {
    let example = read(EXAMPLE);
    let mut listed: BTreeMap<_, _> = settings(&example)
        .map(|line| line.split_once(": ").unwrap())
        .collect();
    // Some defaults are words, such as "any", and no value can be written for them.
    let is_example = |name: &str| {
        let before = example.split(&format!("\n#{name}: ")).next().unwrap();
        before.rsplit("\n# ").next().unwrap().starts_with("Example")
    };
    let mut edits = Vec::new();
    for Flag { name, default, .. } in flags().await {
        match (listed.remove(&*name), default) {
            (None, default) => edits.push(format!(
                "add #{name}: {}",
                default.as_deref().unwrap_or("AN EXAMPLE")
            )),
            (Some(shown), Some(default))
                if shown.trim_matches(['[', ']']) != default && !is_example(&name) =>
            {
                edits.push(format!(
                    "write #{name}: {default}, or begin its comment with Example"
                ));
            }
            _ => {}
        }
    }
    edits.extend(listed.keys().map(|name| format!("remove #{name}")));
    assert!(edits.is_empty(), "in {EXAMPLE}:\n{}", edits.join("\n"));
}

#[tokio::test]
async fn the_example_is_read_as_it_is_and_with_every_setting_on() {
    let etcd = Etcd::start().await;
    Sidecar::on(etcd.url())
        .flag(format!("--config={}", path(EXAMPLE)))
        .start()
        .await;

    let (file, nowhere) = (tempfile::NamedTempFile::new().unwrap(), Port::reserve());
    std::fs::write(
        &file,
        settings(&read(EXAMPLE)).collect::<Vec<_>>().join("\n"),
    )
    .unwrap();
    // It gets past the settings, and stops at a file that is not there.
    let mut command = watchcache(&["serve", "--etcd-cafile=/no/such.crt"]);
    command.arg(format!("--etcd-endpoints=https://{}", nowhere.address()));
    command.arg("--config").arg(file.path());
    let message = run(command, "").await.failure();
    assert!(message.contains("/no/such.crt"), "{message}");
}

#[tokio::test]
async fn the_manual_states_every_limit_with_its_default() {
    let manual = read("docs/operations.md");
    let mut limits = flags().await;
    limits.retain(|flag| flag.heading == "Limits:");
    assert!(limits.len() > 10);
    let rows = limits.iter().map(|flag| {
        format!(
            "| `--{}` | {} |",
            flag.name,
            flag.default.as_deref().unwrap_or("none")
        )
    });
    let missing: Vec<_> = rows.filter(|row| !manual.contains(row)).collect();
    assert!(
        missing.is_empty(),
        "docs/operations.md lacks these rows: {missing:#?}"
    );
}

#[tokio::test]
async fn endpoints_are_read_as_typed_from_every_source() {
    let (etcd, dead) = (Etcd::start().await, Port::reserve());
    etcd.store(&config("one")).await;
    let (live, dead) = (etcd.address(), dead.address());
    let file = tempfile::NamedTempFile::new().unwrap();
    for typed in [
        format!(" {dead} , http://{live}/ ,"),
        format!("http://{dead}/ {live}/"),
    ] {
        for source in ["flag", "variable", "file", "list in the file"] {
            let listen = Port::reserve();
            let mut command = watchcache(&[
                "serve",
                "--grpc-listen=off",
                "--feature-gates= WatchList = false, ",
            ]);
            command.arg(format!("--http-listen={}", listen.address()));
            command
                .env("WATCHCACHE_ETCD_ENDPOINTS", "")
                .arg("--config")
                .arg(file.path());
            let in_file = match source {
                "file" => typed.clone(),
                "list in the file" => format!("[{typed}]"),
                _ => dead.to_string(),
            };
            std::fs::write(
                &file,
                format!("metrics-listen:\u{a0}off\nlog-format: JSON\netcd-endpoints: {in_file}"),
            )
            .unwrap();
            match source {
                "flag" => command.args(["--etcd-endpoints", &typed]),
                "variable" => command.env("WATCHCACHE_ETCD_ENDPOINTS", &typed),
                _ => &mut command,
            };
            let (sidecar, http) = (
                support::Process::spawn(source, command),
                support::Http::new(&listen.url()),
            );
            sidecar
                .until("is ready", async || http.is_ok("/readyz").await)
                .await;
            assert_eq!(http.get(CONFIGMAPS).await.names(), ["a/one"]);
        }
    }
    // An empty list must not turn into the default.
    let message = run(
        watchcache(&["serve", "--etcd-endpoints=,", "--etcd-certfile=alone"]),
        "",
    )
    .await
    .failure();
    assert!(message.contains("write an endpoint as"), "{message}");
}
