//! From what a user types to a resource and a name, by kubectl's rules.

use anyhow::{anyhow, bail};

use super::server::ask;
use crate::client::{Client, Query};
use crate::inspect::resources::{Names, Resources};
use crate::proto::v1::ResourcesRequest;

/// A misspelling is at most this many edits from the name that is suggested.
const NEAR: usize = 2;

#[derive(clap::Args)]
pub struct Subject {
    /// A plural, a singular, a short name or a kind, such as pods, deploy or widgets.example.com; or RESOURCE/NAME
    resource: String,
    /// One object's name
    name: Option<String>,
    /// The namespace
    #[arg(short, long, default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: String,
}

pub struct Resolved {
    pub resource: Names,
    /// Empty for all of them, and for a cluster-scoped resource.
    pub namespace: String,
    pub name: Option<String>,
}

impl Subject {
    pub async fn resolve(self, client: &Client) -> anyhow::Result<Resolved> {
        self.among(&resources(client).await?.resources)
    }

    pub fn among(self, all: &[Names]) -> anyhow::Result<Resolved> {
        let (typed, name) = split_name(&self.resource, self.name)?;
        let resource = find(all, typed)?.clone();
        let namespace = Some(self.namespace).filter(|_| resource.namespaced);
        Ok(Resolved {
            resource,
            namespace: namespace.unwrap_or_default(),
            name,
        })
    }
}

/// The resource and the name of `RESOURCE`, `RESOURCE NAME` or `RESOURCE/NAME`.
pub fn split_name(typed: &str, name: Option<String>) -> anyhow::Result<(&str, Option<String>)> {
    match (typed.split_once('/'), name) {
        (Some(_), Some(_)) => bail!("write RESOURCE NAME or RESOURCE/NAME, not both"),
        (Some((typed, name)), None) => Ok((typed, Some(name.to_owned()))),
        (None, name) => Ok((typed, name)),
    }
}

impl Resolved {
    pub fn query(&self) -> Query {
        Query::new(&self.resource.group, &self.resource.plural)
            .version(&self.resource.version)
            .namespace(&self.namespace)
    }
}

pub async fn resources(client: &Client) -> anyhow::Result<Resources> {
    let request = ResourcesRequest::default();
    ask(client, async |stub, r| stub.resources(r).await, request).await
}

/// `name`, or `name.group`.
pub fn qualified(name: &str, group: &str) -> String {
    format!("{name}.{group}").trim_end_matches('.').into()
}

/// `typed` is `NAME`, `NAME.GROUP` or `NAME.VERSION.GROUP`. The first in discovery's order wins,
/// and a full name wins over a short one.
pub fn find<'a>(all: &'a [Names], typed: &str) -> anyhow::Result<&'a Names> {
    let lower = typed.to_lowercase();
    let (name, qualifier) = lower.split_once('.').unwrap_or((&lower, ""));
    let whole = |r: &&Names| {
        qualifier.is_empty()
            || qualifier == r.group
            || qualifier.trim_end_matches('.') == qualified(&r.version, &r.group)
    };
    let begun = |r: &&Names| r.group.starts_with(&format!("{qualifier}."));
    let candidates = || all.iter().filter(whole).chain(all.iter().filter(begun));
    let found = candidates()
        .find(|r| {
            [&r.plural, &r.singular, &r.kind]
                .iter()
                .any(|n| n.eq_ignore_ascii_case(name))
        })
        .or_else(|| candidates().find(|r| r.short_names.iter().any(|short| short == name)));
    found.ok_or_else(|| {
        let distance = |r: &Names| strsim::damerau_levenshtein(&r.plural, name);
        let nearest = all
            .iter()
            .min_by_key(|r| distance(r))
            .filter(|r| distance(r) <= NEAR);
        match nearest.map(|r| qualified(&r.plural, &r.group)) {
            Some(nearest) => {
                anyhow!("the server has no resource {typed:?}; the nearest is {nearest}")
            }
            None => {
                anyhow!("the server has no resource {typed:?}, or has it in --exclude-resources")
            }
        }
    })
}
