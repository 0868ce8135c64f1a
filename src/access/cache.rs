//! Remembers kube-apiserver's answers for a short time, within a budget.
//!
//! A question is known only by its SHA-256, so no token is kept, and a long selector takes no more
//! room than a short one.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN};
use quick_cache::Weighter;
use tokio::time::{Instant, timeout};

use crate::apiserver::{Error, PATIENCE};

const BUDGET: usize = 8 << 20;
const ENTRY_OVERHEAD: usize = 128;
/// Keeps an expiry within what a clock can count.
const LONGEST_LIFE: Duration = Duration::from_secs(365 * 24 * 3600);

pub type Digest = [u8; SHA256_OUTPUT_LEN];

pub fn digest(bytes: &[u8]) -> Digest {
    let mut digest = Digest::default();
    digest.copy_from_slice(aws_lc_rs::digest::digest(&SHA256, bytes).as_ref());
    digest
}

pub struct Answer<V> {
    pub value: V,
    pub life: Duration,
    /// The bytes that `value` holds on the heap.
    pub size: usize,
}

#[derive(Clone)]
struct Entry<V> {
    value: V,
    expires: Instant,
    size: usize,
}

#[derive(Clone)]
struct BySize;

impl<V> Weighter<Digest, Entry<V>> for BySize {
    fn weight(&self, _: &Digest, entry: &Entry<V>) -> u64 {
        (ENTRY_OVERHEAD + entry.size) as u64
    }
}

pub struct Cache<V>(quick_cache::sync::Cache<Digest, Entry<V>, BySize>);

impl<V: Clone> Cache<V> {
    pub fn new() -> Self {
        let entries = BUDGET / ENTRY_OVERHEAD;
        Self(quick_cache::sync::Cache::with_weighter(
            entries,
            BUDGET as u64,
            BySize,
        ))
    }

    /// The remembered answer, or else the one from `ask`, which concurrent callers share. An error
    /// is not remembered.
    pub async fn get<F>(&self, question: &Digest, ask: impl FnOnce() -> F) -> Result<V, Error>
    where
        F: Future<Output = Result<Answer<V>, Error>>,
    {
        let now = Instant::now();
        if let Some(entry) = self.0.get(question).filter(|entry| entry.expires > now) {
            return Ok(entry.value);
        }
        self.0.remove_if(question, |entry| entry.expires <= now);
        // Boxed, so that the futures of all requests need not have room for the rare miss.
        let shared = Box::pin(async {
            let entry = async {
                // Counted from before the question, so that a slow answer lives no longer.
                let Answer { value, life, size } = ask().await?;
                Ok(Entry {
                    value,
                    expires: now + life.min(LONGEST_LIFE),
                    size,
                })
            };
            // After an error the next in line asks again, so the wait needs a limit of its own.
            timeout(PATIENCE, self.0.get_or_insert_async(question, entry)).await
        });
        let entry = shared.await.unwrap_or(Err(Error::Silent))?;
        Ok(entry.value)
    }

    pub fn forget(&self, question: &Digest) {
        self.0.remove_if(question, |_| true);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const LIFE: Duration = Duration::from_secs(10);

    /// Takes a second, and answers with the number of questions so far.
    async fn count(asked: &Cell<u32>) -> Result<Answer<u32>, Error> {
        asked.set(asked.get() + 1);
        sleep(Duration::from_secs(1)).await;
        Ok(Answer {
            value: asked.get(),
            life: LIFE,
            size: 1000,
        })
    }

    #[tokio::test(start_paused = true)]
    async fn concurrent_misses_share_an_answer_that_ages_from_the_question() {
        let (cache, asked, question) = (Cache::new(), Cell::new(0), digest(b"q"));
        let get = async || cache.get(&question, || count(&asked)).await.unwrap();
        assert_eq!(join_all((0..20).map(|_| get())).await, [1; 20]);
        sleep(LIFE - Duration::from_millis(1500)).await;
        assert_eq!(get().await, 1);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(join_all((0..20).map(|_| get())).await, [2; 20]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_is_not_remembered_and_does_not_revive_an_old_answer() {
        let (cache, asked, question) = (Cache::new(), Cell::new(0), digest(b"q"));
        cache.get(&question, || count(&asked)).await.unwrap();
        sleep(LIFE).await;
        let failed = cache.get(&question, async || Err(Error::Garbled)).await;
        assert!(matches!(failed, Err(Error::Garbled)));
        assert_eq!(cache.get(&question, || count(&asked)).await.unwrap(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn memory_stays_within_the_budget() {
        let (cache, asked) = (Cache::new(), Cell::new(0));
        for question in 0..20_000_u32 {
            let question = digest(&question.to_le_bytes());
            cache.get(&question, || count(&asked)).await.unwrap();
        }
        assert!((1..=BUDGET / 1000).contains(&cache.0.len()));
    }
}
