//! The flags with which `get` and `watch` narrow down a resource.

use anyhow::bail;

use super::resolve::Resolved;
use crate::client::Query;
use crate::inspect::resources::Names;

#[derive(clap::Args)]
pub struct Selectors {
    /// Every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// A label selector, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// A field selector, such as spec.nodeName=n1
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
}

/// One list or one object to read.
pub struct Target {
    pub resource: Names,
    pub name: Option<String>,
    /// With a name, it selects just that object.
    pub query: Query,
    /// Whether its table has a column for the namespace.
    pub shows_namespace: bool,
}

impl Selectors {
    pub fn target(&self, mut subject: Resolved) -> anyhow::Result<Target> {
        let spans_namespaces = self.all_namespaces && subject.resource.namespaced;
        let fields = match (&subject.name, &self.field_selector) {
            (Some(_), fields) if fields.is_some() || self.selector.is_some() => {
                bail!("give a name or a selector, not both")
            }
            (Some(_), _) if spans_namespaces => {
                bail!("a name needs its namespace: give -n rather than -A")
            }
            (Some(name), _) => name_selector(name),
            (None, fields) => fields.clone().unwrap_or_default(),
        };
        if self.all_namespaces {
            subject.namespace.clear();
        }
        let labels = self.selector.clone().unwrap_or_default();
        Ok(Target {
            query: subject.query().labels(labels).fields(fields),
            resource: subject.resource,
            name: subject.name,
            shows_namespace: spans_namespaces,
        })
    }

    /// As in kubectl, once a table has the column for the namespace, the later ones have it too.
    pub fn targets(&self, subjects: Vec<Resolved>) -> anyhow::Result<Vec<Target>> {
        let mut targets: Vec<Target> = Vec::new();
        for subject in subjects {
            let mut target = self.target(subject)?;
            target.shows_namespace |= targets.last().is_some_and(|last| last.shows_namespace);
            targets.push(target);
        }
        Ok(targets)
    }
}

pub fn name_selector(name: &str) -> String {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    format!("metadata.name={escaped}")
}
