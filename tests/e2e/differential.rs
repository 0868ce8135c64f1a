//! The same requests to a real kube-apiserver and to watchcache, on one etcd, must get the same
//! status, headers and bytes. To add a request, add a line to [`cases`].

mod answer;
mod case;
mod cases;
mod changes;
mod discovery;
pub mod lists;
mod paths;
mod resources;
mod scenarios;
mod seeded;
mod upgrade;
mod views;
mod world;

use futures_util::{StreamExt, stream};

use self::world::World;

/// Most cases spend their time waiting for a timeout.
const AT_ONCE: usize = 48;

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "older releases are built for Linux only"
)]
async fn every_resource_reads_as_on_1_32() {
    compare_resources(32).await;
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "older releases are built for Linux only"
)]
async fn every_resource_reads_as_on_1_33() {
    compare_resources(33).await;
}

/// The compact comparison: what an older release may answer in its own way.
async fn compare_resources(minor: u32) {
    let world = World::start(minor).await;
    let mut cases = resources::compact_cases(&world);
    cases.extend(views::streams_of_metadata());
    let verdicts = stream::iter(&cases).map(|case| case.judge(&world));
    let mut failures = verdicts.buffer_unordered(AT_ONCE).concat().await;
    failures.extend(discovery::lists_the_same_resources(&world).await);
    report(failures, cases.len());
}

#[tokio::test]
async fn watchcache_answers_as_kube_apiserver_does() {
    let world = World::start(34).await;
    let past = world.etcd.revision().await;
    let mut failures = scenarios::watches_see_changes_as_they_happen(&world, past).await;
    let now = world.etcd.revision().await;

    let mut cases = cases::all(past, now);
    cases.extend(views::cases(past));
    cases.extend(views::streams_of_metadata());
    cases.extend(resources::cases(&world).await);
    world.settle().await;
    let verdicts = stream::iter(&cases).map(|case| case.judge(&world));
    failures.extend(verdicts.buffer_unordered(AT_ONCE).concat().await);

    failures.extend(discovery::lists_the_same_resources(&world).await);
    failures.extend(paths::select_as_a_filter_over_json_does(&world).await);
    failures.extend(scenarios::tokens_cross_between_the_servers(&world).await);
    failures.extend(scenarios::changing_a_crd_ends_its_watches(&world).await);
    report(failures, cases.len());
}

fn report(mut failures: Vec<String>, cases: usize) {
    failures.sort();
    assert!(
        failures.is_empty(),
        "{}\n\n{} answers differ, in {} cases and the scenarios",
        failures.join("\n\n"),
        failures.len(),
        cases,
    );
}
