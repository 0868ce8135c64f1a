//! The criterion benchmarks. They measure private code, so they live in the library, behind a
//! feature that only `make microbench` turns on.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput};

use crate::api::builtin;
use crate::api::fields::FieldSelector;
use crate::api::labels::LabelSelector;
use crate::api::nesting::Nesting;
use crate::api::resource::Resource;
use crate::catalog::{Layout, ObjectIndexer, node_term};
use crate::codec::{self, Encoder, Format, Object, Pretty};
use crate::memory::Meters;
use crate::metrics::StoreMetrics;
use crate::store::origin::{Event, Header, Update};
use crate::store::{BareMirror, Filter, MirrorSettings, Phase, Snapshot};
use crate::store::{Key, KeyValue, Revision};

const PODS: i64 = 20_000;

/// Runs them all. `pod` is a Pod as JSON.
pub fn run(criterion: &mut Criterion, pod: &[u8]) {
    let layout =
        Arc::new(Layout::new("/registry", builtin::resources(34), &[]).expect("no exclusions"));
    let pods = layout
        .resources()
        .iter()
        .find(|resource| resource.plural == "pods")
        .expect("pods")
        .clone();
    let (encoder, mut item, mut stored) = (
        Encoder::new(pods.clone(), Format::Protobuf),
        Vec::new(),
        Vec::new(),
    );
    encoder.item(pod, 1, &mut item).expect("a pod");
    Encoder::new(pods.clone(), Format::Protobuf).object(&item, 1, &mut stored);
    transcoder(criterion, &pods, &stored, pod);
    selectors(criterion, &pods, &stored);
    mirror(criterion, layout, stored);
}

fn transcoder(criterion: &mut Criterion, pods: &Arc<Resource>, stored: &[u8], json: &[u8]) {
    let (mut group, mut out) = (criterion.benchmark_group("transcoder"), Vec::new());
    group.throughput(Throughput::Bytes(stored.len() as u64));
    group.bench_function("check", |b| {
        b.iter(|| codec::check(Some(pods), black_box(stored), Nesting::DEFAULT).expect("a pod"))
    });
    for (name, format) in [("to JSON", Format::Json), ("to protobuf", Format::Protobuf)] {
        let encoder = Encoder::new(pods.clone(), format);
        group.bench_function(name, |b| {
            b.iter(|| {
                out.clear();
                encoder
                    .item(black_box(stored), 12345, &mut out)
                    .expect("a pod");
            });
        });
    }
    group.throughput(Throughput::Bytes(json.len() as u64));
    group.bench_function("indent", |b| {
        b.iter(|| {
            out.clear();
            Pretty::default().push(black_box(json), &mut out);
        });
    });
}

fn selectors(criterion: &mut Criterion, pods: &Resource, stored: &[u8]) {
    const LABELS: &str = "tier in (frontend,backend),app!=db,!canary";
    let labels = LabelSelector::parse(LABELS).expect("a selector");
    let fields = FieldSelector::parse("spec.nodeName!=,status.phase=Running")
        .and_then(|f| f.bind(pods))
        .expect("a selector");
    let open = || Object::open(Some(pods), black_box(stored)).expect("a pod");
    let mut group = criterion.benchmark_group("selectors");
    group.bench_function("parse labels", |b| {
        b.iter(|| LabelSelector::parse(black_box(LABELS)))
    });
    group.bench_function("match labels", |b| {
        b.iter(|| {
            let object = open();
            assert!(labels.matches(|key| object.label(key)));
        });
    });
    group.bench_function("match fields", |b| {
        b.iter(|| {
            let object = open();
            assert!(fields.matches(|field| object.field(field)));
        });
    });
}

fn mirror(criterion: &mut Criterion, layout: Arc<Layout>, stored: Vec<u8>) {
    let range = layout.range();
    let settings = MirrorSettings {
        range: range.clone(),
        excluded: Vec::new(),
        max_bytes: usize::MAX,
        history_age: Duration::MAX,
        history_bytes: 128 << 20,
    };
    let (mirror, follower) = BareMirror::new(
        settings,
        ObjectIndexer(layout),
        Meters::default(),
        StoreMetrics::new(""),
    );
    let (mut writer, value) = (follower.into_writer(), bytes::Bytes::from(stored));
    writer.replace(Snapshot::default(), Header::default(), Phase::Ready);
    let mut revision = Revision(0);
    let mut update = || {
        revision = revision.next();
        let key = Key::new(format!(
            "/registry/pods/load/web-{:07}",
            revision.0 * 7919 % PODS
        ));
        let kv = KeyValue {
            key: key.clone(),
            value: value.clone(),
            mod_revision: revision,
            ..KeyValue::default()
        };
        Update {
            events: vec![Event {
                key,
                revision,
                value: Some(kv),
                previous: None,
            }],
            revision,
        }
    };
    (0..PODS).for_each(|_| writer.apply(update()));

    let mut group = criterion.benchmark_group("mirror");
    let state = mirror.state();
    group.bench_function("walk 20,000 keys", |b| {
        b.iter(|| assert_eq!(state.snapshot().range(&range).count(), PODS as usize))
    });
    group.bench_function("rewind 1,000 revisions", |b| {
        b.iter(|| state.at(Revision(PODS - 1000)).expect("a held revision"))
    });
    for (name, watchers) in [
        ("apply a write", 0),
        ("apply a write beside 5,000 node watchers", 5000),
    ] {
        let filter = |node| Filter {
            range: range.clone(),
            term: Some(node_term(&format!("node-{node:05}"))),
        };
        let _watchers: Vec<_> = (0..watchers)
            .map(|node| {
                mirror.subscribe(
                    &Arc::new(filter(node)),
                    mirror.state().revision(),
                    mirror.state().generation(),
                )
            })
            .collect();
        group.bench_function(name, |b| {
            b.iter_batched(
                &mut update,
                |update| writer.apply(update),
                BatchSize::SmallInput,
            )
        });
    }
}
