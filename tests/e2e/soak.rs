//! Writers, listers and watchers on two replicas under random faults, judged against etcd's own
//! history. `make soak` runs the first test for longer.

mod driver;
mod faults;
mod load;
mod oracle;
mod readers;

use std::time::Duration;

use self::driver::{Defect, Soak};
use self::oracle::Invariant;

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

#[tokio::test]
async fn the_invariants_hold_under_random_faults() {
    let seed = setting("SOAK_SEED").map_or(1, |text| text.parse().expect("SOAK_SEED is a number"));
    let duration = setting("SOAK_DURATION").map_or(Duration::from_secs(15), |text| {
        humantime::parse_duration(&text).expect("SOAK_DURATION is a number and a unit, such as 10m")
    });
    println!("soak: seed {seed}, at least {duration:?}");
    let soak = Soak::start(seed, None).await;
    let outcome = soak.run(duration).await;
    println!("{:#?}", soak.tally.borrow());
    let memory = outcome.unwrap_or_else(|violation| panic!("seed {seed}: {violation:?}"));

    // Refusing everything would break no invariant.
    for (what, least) in [
        ("writes", 300),
        ("lists: consistent, from the mirror", 20),
        ("lists: paged", 5),
        ("lists: exact", 5),
        ("lists: any", 5),
        ("lists: streaming", 2),
        ("events: ADDED", 100),
        ("events: MODIFIED", 100),
        ("events: DELETED", 100),
        ("events: BOOKMARK", 5),
        ("watches: resumed", 10),
        ("watches: resumed in a crowd", 10),
    ] {
        assert!(soak.counted(what) >= least, "fewer than {least} {what}");
    }
    for fault in faults::ALL {
        assert!(soak.counted(&fault.name()) > 0, "{fault:?} never struck");
    }

    // The first quarter fills the budgets. After it the allocator still keeps a few MiB more.
    let median = |quarter: usize| {
        let mut part = memory[memory.len() * quarter / 4..][..memory.len() / 4].to_vec();
        part.sort_unstable();
        part[part.len() / 2]
    };
    let quarters = [0, 1, 2, 3].map(median);
    println!("resident KiB in each quarter: {quarters:?}");
    assert!(quarters[3] <= quarters[1] + (16 << 10), "memory grew");
}

#[tokio::test]
async fn the_oracle_catches_a_defect_in_each_invariant() {
    for (defect, broken) in [
        (Defect::AlteredValue, Invariant::RightAnswer),
        (Defect::StaleReads, Invariant::ConsistentRead),
        (Defect::SkippedRevisions, Invariant::CompleteWatch),
    ] {
        let soak = Soak::start(1, Some(defect)).await;
        let violation = soak.run(Duration::ZERO).await.unwrap_err();
        println!("{defect:?}: {}", violation.1);
        assert_eq!(violation.0, broken);
    }
}
