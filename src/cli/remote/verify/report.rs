//! What `verify` found. One cause makes the same difference in thousands of objects, so differences
//! are grouped by resource and field.

use std::collections::BTreeMap;

use serde::Serialize;

use super::compare::{Compared, Side};
use super::fields::{Field, Ignore};
use crate::cli::terminal::{BAD, GOOD, NOTE, PLAIN, Table, Terminal};

#[derive(Serialize)]
pub struct Report {
    pub compared: Vec<Compared>,
    /// What one side does not serve, or not to this caller.
    pub skipped: Vec<Left>,
    /// What should have been compared, and could not be.
    pub failed: Vec<Left>,
    differences: Vec<Group>,
    ignored: Vec<Ignored>,
}

#[derive(Serialize)]
pub struct Left {
    pub resource: String,
    pub reason: String,
}

/// The objects of one resource that differ in one field, or that only one side has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    only_in: Option<Side>,
    objects: usize,
    example: Example,
}

#[derive(Serialize)]
struct Example {
    key: String,
    #[serde(flatten)]
    field: Option<Field>,
}

/// In how many objects a value of `--ignore` hid a difference.
#[derive(Serialize)]
struct Ignored {
    path: String,
    objects: usize,
}

impl Report {
    pub fn new(skipped: Vec<Left>, ignore: &[Ignore]) -> Self {
        let ignored = ignore.iter().map(|ignore| Ignored {
            path: ignore.text.clone(),
            objects: 0,
        });
        Self {
            compared: Vec::new(),
            skipped,
            failed: Vec::new(),
            differences: Vec::new(),
            ignored: ignored.collect(),
        }
    }

    pub fn add(&mut self, compared: Compared) {
        let mut groups = BTreeMap::new();
        for object in &compared.differing {
            // An object counts once for a field, however many items of a list differ in it.
            let mut fields = BTreeMap::from_iter(object.only_in.map(|_| (None, None)));
            for field in &object.fields {
                fields.entry(Some(&field.pattern)).or_insert(Some(field));
            }
            for (pattern, field) in fields {
                let group = groups
                    .entry((pattern, object.only_in))
                    .or_insert_with(|| Group {
                        resource: compared.resource.clone(),
                        field: pattern.cloned(),
                        only_in: object.only_in,
                        objects: 0,
                        example: Example {
                            key: object.key.clone(),
                            field: field.cloned(),
                        },
                    });
                group.objects += 1;
            }
        }
        self.differences.extend(groups.into_values());
        for (ignored, objects) in self.ignored.iter_mut().zip(&compared.ignored) {
            ignored.objects += objects;
        }
        self.compared.push(compared);
    }

    /// How many objects differ.
    pub fn differing(&self) -> usize {
        self.compared.iter().map(|r| r.differing.len()).sum()
    }

    pub fn print(&self, terminal: &mut Terminal) {
        let mut table = Table::default();
        for (style, what, list) in [
            (NOTE, "skipped", &self.skipped),
            (BAD, "failed", &self.failed),
        ] {
            for left in list {
                table.row(style, &[what, &left.resource, &left.reason]);
            }
        }
        for ignored in &self.ignored {
            let effect = format!("differs in {}", objects(ignored.objects));
            table.row(NOTE, &["ignored", &ignored.path, &effect]);
        }
        table.print(terminal);
        for group in &self.differences {
            group.print(terminal);
        }
        let revisions = || self.compared.iter().map(|r| r.revision);
        let at = match revisions().min().zip(revisions().max()) {
            None => return,
            Some((first, last)) if first == last => format!("revision {first}"),
            Some((first, last)) => format!("revisions {first} to {last}"),
        };
        let objects: usize = self.compared.iter().map(|r| r.objects).sum();
        let (resources, differing) = (self.compared.len(), self.differing());
        terminal.line(
            if differing == 0 { GOOD } else { BAD },
            &format!(
                "Compared {objects} objects of {resources} resources at {at}: {differing} differ."
            ),
        );
    }
}

impl Group {
    fn print(&self, terminal: &mut Terminal) {
        let (what, how) = match (&self.example.field, self.only_in) {
            (Some(field), _) => (&*field.pattern, format!("differs at {field}")),
            (None, Some(Side::Watchcache)) => {
                ("only in watchcache", "is only in watchcache".into())
            }
            (None, _) => ("only in kube-apiserver", "is only in kube-apiserver".into()),
        };
        let (resource, key) = (&self.resource, &self.example.key);
        terminal.line(
            BAD,
            &format!("{resource} {what}: {}", objects(self.objects)),
        );
        terminal.line(PLAIN, &format!("  {resource} {key} {how}"));
    }
}

fn objects(count: usize) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}
