//! The steady state on one verified connection: the watch, the probes and a heartbeat.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::{Cause, Step};
use crate::store::mirror::writer::Writer;
use crate::store::mirror::{Mirror, Phase};
use crate::store::origin::{Connection, Error, Update, Watch};

/// etcd drops a progress request while the watch catches up, so it is repeated.
const PROGRESS_REPEAT: Duration = Duration::from_millis(10);
/// While this many readers are busy with probes, the next probe waits for all of them...
const CROWD: usize = 4;
/// ...but only this long, which the timer rounds up to its next millisecond.
const GATHERING: Duration = Duration::from_millis(1);
/// How many events are published together at most, if they have all arrived.
const EVENTS_AT_ONCE: usize = 64;
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A watch that is behind and has said nothing for this long is given up.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// Returns when the mirror must be listed again, or the connection fails.
pub async fn run(connection: &dyn Connection, writer: &mut Writer) -> Result<Step, Error> {
    let mirror = writer.mirror.clone();
    let heard = Mutex::new(Instant::now());
    tokio::select! {
        step = apply_events(connection, writer, &heard) => step,
        Err(error) = answer_probes(connection, &mirror) => Err(error),
        Err(error) = heartbeat(&mirror, &heard) => Err(error),
    }
}

async fn apply_events(
    connection: &dyn Connection,
    writer: &mut Writer,
    heard: &Mutex<Instant>,
) -> Result<Step, Error> {
    let mirror = writer.mirror.clone();
    let mut watch = connection
        .watch(
            mirror.settings.range.clone(),
            mirror.state().revision(),
            false,
        )
        .await?;
    let mut housekeeping = interval(HEARTBEAT);
    housekeeping.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // The revision for which progress was last requested, until it is time to ask again.
    let mut requested = None;
    let mut repeat = std::pin::pin!(sleep(PROGRESS_REPEAT));
    loop {
        let awaited = mirror
            .freshness
            .awaited_above(mirror.state.load().revision());
        if awaited.is_some() && awaited != requested {
            watch.request_progress().await?;
            repeat.as_mut().reset(Instant::now() + PROGRESS_REPEAT);
        }
        requested = awaited;
        tokio::select! {
            message = watch.next() => {
                *heard.lock() = Instant::now();
                match apply_arrived(message, &mut *watch, writer) {
                    Ok(()) => {}
                    Err(Error::Compacted(_)) => return Ok(Step::List(Cause::Compaction)),
                    Err(error) => return Err(error),
                }
                if mirror.state.load().snapshot.footprint() > mirror.settings.max_bytes {
                    return Ok(Step::Overflow);
                }
            }
            () = mirror.freshness.progress_wanted() => {}
            () = &mut repeat, if requested.is_some() => requested = None,
            () = mirror.quarantined.notified() => {
                if mirror.state().phase() == Phase::Quarantined {
                    return Ok(Step::List(Cause::Mismatch));
                }
            }
            _ = housekeeping.tick() => writer.trim(),
        }
    }
}

/// Applies `first` and the messages that wait behind it as one update, so that a follower that
/// has fallen behind pays once for publishing them.
fn apply_arrived(
    first: Result<Option<Update>, Error>,
    watch: &mut dyn Watch,
    writer: &mut Writer,
) -> Result<(), Error> {
    let Some(mut update) = first? else {
        return Ok(());
    };
    let mut outcome = Ok(());
    while update.events.len() < EVENTS_AT_ONCE {
        match watch.next().now_or_never() {
            Some(Ok(Some(mut next))) => {
                update.events.append(&mut next.events);
                update.revision = next.revision;
            }
            Some(Ok(None)) | None => break,
            Some(Err(error)) => {
                outcome = Err(error);
                break;
            }
        }
    }
    writer.apply(update);
    outcome
}

/// One probe at a time. Everyone who arrives meanwhile shares the next.
async fn answer_probes(connection: &dyn Connection, mirror: &Mirror) -> Result<Infallible, Error> {
    loop {
        let round = mirror.freshness.take_round().await;
        let known = mirror.state.load().revision();
        let header = connection.probe().await?;
        mirror.metrics.probes.inc();
        // Only a proxy that has switched to another etcd behind one connection can cause this.
        if header.revision < known || header.cluster_id != mirror.state.load().build.cluster_id {
            return Err(Error::Call(
                "another etcd answered on the same connection".into(),
            ));
        }
        let readers = round.receiver_count() + mirror.freshness.waiting_for_probe();
        round.send_replace(Some(header));
        // A probe costs as much as several reads, and busy readers come straight back.
        if readers >= CROWD {
            _ = timeout(GATHERING, mirror.freshness.gather(readers)).await;
        }
    }
}

/// A consistent read of nothing: it measures the lag, and notices a watch that has gone quiet.
async fn heartbeat(mirror: &Mirror, heard: &Mutex<Instant>) -> Result<Infallible, Error> {
    loop {
        let asked = Instant::now();
        let revision = mirror.probe().await.revision;
        while timeout(HEARTBEAT, mirror.reach(revision)).await.is_err() {
            if heard.lock().max(asked).elapsed() > SILENCE_LIMIT {
                return Err(Error::WatchEnded(format!(
                    "it is behind, and was silent for {SILENCE_LIMIT:?}"
                )));
            }
        }
        if mirror.state.load().revision() >= revision {
            mirror.freshness.confirm(asked);
        }
        sleep(HEARTBEAT).await;
    }
}
