//! `watchcache export`: reads the objects of one moment, and prints those that should be created
//! again. It prints nothing unless it has read them all.

mod manifest;
mod omit;

use std::collections::{BTreeMap, HashSet};

use anyhow::bail;
use serde_json::{Value, json};

use super::past::{self, Past, say};
use super::print::parse;
use super::resolve::{find, qualified, split_name};
use super::select::name_selector;
use super::server::Server;
use crate::access::UNDECIDED;
use crate::cli::terminal::{Data, PLAIN, Terminal, progress};
use crate::client::{self, ErrorKind, ListOptions, Query};
use crate::inspect::past::Moment;
use crate::inspect::resources::Names;

const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
/// A line about what was left out names this many objects, and counts the rest.
const NAMES_IN_A_LINE: usize = 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  watchcache export -n shop --at 10m | kubectl create -f -
  watchcache export -n shop --at 4711 deploy web")]
pub struct Args {
    /// A plural, a singular, a short name or a kind; or RESOURCE/NAME [default: the whole namespace]
    resource: Option<String>,
    /// One object's name
    name: Option<String>,
    /// The namespace
    #[arg(short, long, default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: String,
    /// The objects as they were: a revision, a duration such as 10m, or a time [default: now]
    #[arg(long, value_name = "WHEN", value_parser = past::moment)]
    at: Option<Moment>,
    /// The format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Data,
    #[command(flatten)]
    server: Server,
}

struct Export<'a> {
    past: &'a Past,
    namespace: &'a str,
    /// Each with its resource's qualified name.
    manifests: Vec<(String, Value)>,
    /// The names of objects, by their resource and the reason.
    left_out: BTreeMap<(String, &'static str), Vec<String>>,
    notes: Vec<String>,
}

pub async fn run(args: Args, terminal: &mut Terminal) -> anyhow::Result<()> {
    let past = Past::locate(args.server.client()?, args.at, &args.namespace).await?;
    let mut export = Export {
        past: &past,
        namespace: &args.namespace,
        manifests: Vec::new(),
        left_out: BTreeMap::new(),
        notes: Vec::new(),
    };
    let spinner = progress("reading", None);
    let etcd = match &args.resource {
        Some(typed) => export.one_resource(typed, args.name).await?,
        None => export.whole_namespace().await.map(|()| 0)?,
    };
    drop(spinner);
    export.report();
    let (revision, reach) = (past.revision(etcd)?, past::reach(&past.point(etcd)?.reach));
    let mut manifests = export.manifests;
    if manifests.is_empty() {
        bail!(
            "there is nothing to export at revision {revision}. To find the revision before a deletion, run `watchcache changes`. {reach}"
        );
    }
    manifests.sort_by_key(|(resource, _)| manifest::rank(resource));
    let objects = Vec::from_iter(manifests.into_iter().map(|(_, object)| object));
    let count = objects.len();
    if args.output == Data::Json {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        terminal.lines(&Data::Json.text(&list)?);
    } else {
        for object in &objects {
            terminal.line(PLAIN, "---");
            terminal.lines(&Data::Yaml.text(object)?);
        }
    }
    terminal.flush();
    say(&format!(
        "Exported: {count}, at revision {revision}. {reach}"
    ));
    Ok(())
}

/// A list's objects, or why the server would not give them.
type Listed = Result<Vec<Value>, client::Error>;

impl Export<'_> {
    async fn whole_namespace(&mut self) -> anyhow::Result<()> {
        let past = self.past;
        for resource in past.located.resources.iter().filter(|it| it.is_preferred) {
            let names = &resource.names;
            let name = qualified(&names.plural, &names.group);
            let only = (name == "namespaces").then_some(self.namespace);
            if !names.namespaced && only.is_none() {
                continue;
            }
            let is_wanted = omit::resource(&name).is_none();
            if resource.etcd != 0 && (past.is_revision() || !is_wanted) {
                let why = "another etcd holds them, with revisions of its own; give --at a time";
                self.notes
                    .extend(is_wanted.then(|| format!("left out all {name}: {why}")));
                continue;
            }
            match self
                .list(names, only, past.revision(resource.etcd)?)
                .await?
            {
                Ok(objects) => self.add(names, objects).await?,
                Err(error) => match error.kind() {
                    ErrorKind::NotFound if resource.is_deleted => {}
                    ErrorKind::Denied | ErrorKind::Unservable => {
                        self.notes.push(format!("left out all {name}: {error}"));
                    }
                    ErrorKind::Unavailable if error.to_string().contains(UNDECIDED) => {
                        self.notes.push(format!("left out all {name}: {UNDECIDED}"));
                    }
                    _ => return Err(past.explain(error, names)),
                },
            }
        }
        Ok(())
    }

    /// Returns the number of the resource's etcd.
    async fn one_resource(&mut self, typed: &str, name: Option<String>) -> anyhow::Result<usize> {
        let (past, (typed, name)) = (self.past, split_name(typed, name)?);
        let all = past.names();
        let names = find(&all, typed)?;
        let etcd = past.etcd_of(names);
        let listed = self.list(names, name.as_deref(), past.revision(etcd)?);
        let objects = listed.await?.map_err(|error| past.explain(error, names))?;
        if names.namespaced && !objects.is_empty() && (etcd == 0 || !past.is_revision()) {
            self.add_namespace_if_gone().await?;
        }
        self.add(names, objects).await?;
        Ok(etcd)
    }

    async fn add_namespace_if_gone(&mut self) -> anyhow::Result<()> {
        let (past, name) = (self.past, Some(self.namespace));
        let Some(names) = past.resource("", "namespaces").map(|it| &it.names) else {
            return Ok(());
        };
        let now = self
            .list(names, name, past.point(0)?.reach.revision)
            .await?;
        if now.is_ok_and(|found| found.iter().all(manifest::is_terminating))
            && let Ok(then) = self.list(names, name, past.revision(0)?).await?
        {
            self.add(names, then).await?;
        }
        Ok(())
    }

    async fn list(&self, of: &Names, name: Option<&str>, revision: i64) -> anyhow::Result<Listed> {
        let query = Query::new(&of.group, &of.plural)
            .version(&of.version)
            .namespace(if of.namespaced { self.namespace } else { "" })
            .fields(name.map(name_selector).unwrap_or_default());
        let (request, mut items) = (query.list(&ListOptions::default()), Vec::new());
        let read = async {
            let mut parts = self.past.list(request, revision).await?;
            while let Some(part) = parts.message().await.map_err(self.past.client.failed())? {
                items.extend(part.items);
            }
            Ok(())
        };
        match read.await {
            Ok(()) => Ok(Ok(items.iter().map(parse).collect::<Result<_, _>>()?)),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Takes the objects of one resource, and the CRD that they need if it is gone.
    async fn add(&mut self, names: &Names, objects: Vec<Value>) -> anyhow::Result<()> {
        let (resource, before) = (qualified(&names.plural, &names.group), self.manifests.len());
        let selecting = match &*resource {
            "endpoints" if !objects.is_empty() => self.services_with_selector().await?,
            _ => HashSet::new(),
        };
        for object in objects {
            self.take(&resource, object, &selecting);
        }
        let found = self.past.resource(&names.group, &names.plural);
        if self.manifests.len() > before && found.is_some_and(|it| it.is_deleted) {
            self.add_definition(&resource).await?;
        }
        Ok(())
    }

    fn take(&mut self, resource: &str, mut object: Value, selecting: &HashSet<String>) {
        let name = manifest::name(&object).to_owned();
        let reason = omit::reason(resource, &object, selecting);
        let warnings = manifest::warnings(resource, &object, reason.is_none()).into_iter();
        self.notes
            .extend(warnings.map(|text| format!("warning: {resource}/{name} {text}")));
        match reason {
            Some(reason) => {
                let names = self.left_out.entry((resource.into(), reason));
                names.or_default().push(name);
            }
            None => {
                manifest::clean(resource, &mut object);
                self.manifests.push((resource.into(), object));
            }
        }
    }

    async fn add_definition(&mut self, name: &str) -> anyhow::Result<()> {
        let (past, (group, plural)) = (self.past, DEFINITIONS);
        let Some(names) = past.resource(group, plural).map(|it| &it.names) else {
            return Ok(());
        };
        let note = match self.list(names, Some(name), past.revision(0)?).await? {
            Ok(found) => {
                for object in found {
                    self.take(&qualified(plural, group), object, &HashSet::new());
                }
                "is exported too. kubectl knows its kind only on a later run, so create the output twice".into()
            }
            Err(error) if error.kind() == ErrorKind::Denied => format!("is left out: {error}"),
            Err(error) => return Err(past.explain(error, names)),
        };
        self.notes.push(format!(
            "warning: the CRD {name} has been deleted, and {note}"
        ));
        Ok(())
    }

    /// Empty if Services cannot be read.
    async fn services_with_selector(&self) -> anyhow::Result<HashSet<String>> {
        let Some(services) = self.past.resource("", "services") else {
            return Ok(HashSet::new());
        };
        let revision = self.past.revision(services.etcd)?;
        let found = self.list(&services.names, None, revision).await?;
        let selecting = found.iter().flatten();
        let selecting = selecting.filter(|service| service["spec"]["selector"].is_object());
        Ok(selecting.map(|it| manifest::name(it).into()).collect())
    }

    fn report(&self) {
        for ((resource, reason), names) in &self.left_out {
            let named = &names[..names.len().min(NAMES_IN_A_LINE)];
            let more = match names.len() - named.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            say(&format!(
                "left out {resource} {}{more}: {reason}",
                named.join(", ")
            ));
        }
        self.notes.iter().for_each(|note| say(note));
    }
}
