//! From what a user types to a resource and a name, by kubectl's rules.

use std::collections::HashSet;

use anyhow::{anyhow, bail, ensure};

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

/// Any number of resources and names, as `kubectl get` takes them.
#[derive(clap::Args)]
pub struct Subjects {
    /// Resources, such as pods, deploy,svc or all, and then any names; or RESOURCE/NAME for each object
    #[arg(required = true, value_name = "RESOURCE")]
    words: Vec<String>,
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
        let all = resources(client).await?.resources;
        let (typed, name) = split_name(&self.resource, self.name)?;
        ensure!(
            !typed.contains(','),
            "name one resource; only get takes several"
        );
        Ok(Resolved::new(find(&all, typed)?, &self.namespace, name))
    }
}

impl Subjects {
    /// Each list or object, in the order in which it was named.
    pub fn among(&self, all: &[Names]) -> anyhow::Result<Vec<Resolved>> {
        let resolved = |resource: &Names, name: Option<&str>| {
            Resolved::new(resource, &self.namespace, name.map(String::from))
        };
        if self.words.iter().any(|word| word.contains('/')) {
            let object = |word: &String| match word.split_once('/') {
                Some((typed, name)) if !typed.contains(',') => {
                    Ok(resolved(find(all, typed)?, Some(name)))
                }
                _ => bail!(
                    "write RESOURCE,RESOURCE NAME NAME or RESOURCE/NAME RESOURCE/NAME, not both"
                ),
            };
            return self.words.iter().map(object).collect();
        }
        let mut resources = Vec::new();
        for typed in self.words[0].split(',') {
            match category(all, typed) {
                members if members.is_empty() => resources.push(find(all, typed)?),
                members => resources.extend(members),
            }
        }
        let mut seen = HashSet::new();
        resources.retain(|it| seen.insert((&it.group, &it.version, &it.plural)));
        let mut subjects = Vec::new();
        for resource in resources {
            let names = &self.words[1..];
            subjects.extend(names.is_empty().then(|| resolved(resource, None)));
            subjects.extend(names.iter().map(|name| resolved(resource, Some(name))));
        }
        Ok(subjects)
    }
}

/// The resources of a category such as `all`, each in its preferred version.
fn category<'a>(all: &'a [Names], typed: &str) -> Vec<&'a Names> {
    let mut seen = HashSet::new();
    all.iter()
        .filter(|it| it.categories.iter().any(|name| name == typed))
        .filter(|it| seen.insert((&it.group, &it.plural)))
        .collect()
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
    fn new(resource: &Names, namespace: &str, name: Option<String>) -> Self {
        Self {
            resource: resource.clone(),
            namespace: if resource.namespaced { namespace } else { "" }.into(),
            name,
        }
    }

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
