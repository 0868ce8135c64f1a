//! Lets lists that run at the same time hold one copy of the pages of matches that they have in common.

use std::num::NonZeroU64;
use std::sync::{Arc, Weak};

use quick_cache::sync::Cache;

use crate::store::Entry;

/// How many pages are remembered at a time: those of about a million objects.
const PAGES: usize = 4096;
/// A shorter page takes less than remembering it does.
const SHORTEST: usize = 128;

pub(super) type Page = Vec<Arc<Entry>>;

/// The latest page that began with each entry. It keeps no page alive.
pub(super) struct SharedPages(Cache<NonZeroU64, Weak<Page>>);

impl Default for SharedPages {
    fn default() -> Self {
        Self(Cache::new(PAGES))
    }
}

impl SharedPages {
    /// The same entries as `page`, in another list's copy if there is one.
    pub fn share(&self, page: Page) -> Arc<Page> {
        let first = page.first().filter(|_| page.len() >= SHORTEST);
        let Some(first) = first.and_then(|entry| entry.id()) else {
            return Arc::new(page);
        };
        let is_same = |other: &Arc<Page>| {
            let addresses = other.iter().map(Arc::as_ptr);
            addresses.eq(page.iter().map(Arc::as_ptr))
        };
        let known = self.0.get(&first).and_then(|other| other.upgrade());
        known.filter(is_same).unwrap_or_else(|| {
            let page = Arc::new(page);
            self.0.insert(first, Arc::downgrade(&page));
            page
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::testing::entries;

    #[tokio::test]
    async fn only_pages_of_the_very_same_entries_are_shared_and_none_is_kept_alive() {
        let pages = SharedPages::default();
        let page = entries(SHORTEST + 1);
        let mut rewritten = page.clone();
        rewritten[7] = entries(1).remove(0);
        for other in [rewritten, page[..SHORTEST].to_vec()] {
            let held = pages.share(page.clone());
            assert!(Arc::ptr_eq(&held, &pages.share(page.clone())));
            assert!(!Arc::ptr_eq(&held, &pages.share(other)));
        }
        assert!(page.iter().all(|entry| Arc::strong_count(entry) == 1));
    }
}
