//! The local copy and its indexes: one writer, any number of readers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::subscription::Mailbox;
use super::{Key, Object};

pub(super) type IndexFunction<T> = Box<dyn Fn(&Object<T>) -> Vec<String> + Send + Sync>;

/// An informer's objects. Clones share them.
///
/// It is empty until the informer has synced, and a later list replaces its contents at once. It is
/// never older than an event that a subscription has yielded.
pub struct Store<T>(Arc<RwLock<Contents<T>>>);

struct Contents<T> {
    objects: BTreeMap<Key, Held<T>>,
    /// By name, then by value.
    indexes: HashMap<String, HashMap<String, BTreeSet<Key>>>,
    revision: i64,
    /// They are filled under the write lock, so each sees the changes as the store does.
    /// `None` once the writer is gone.
    mailboxes: Option<Vec<Weak<Mutex<Mailbox<T>>>>>,
}

struct Held<T> {
    object: Arc<Object<T>>,
    /// What each index function said, in the writer's order.
    indexed: Vec<Vec<String>>,
}

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Store<T> {
    /// The object with this key.
    pub fn get(&self, key: &Key) -> Option<Arc<Object<T>>> {
        Some(self.0.read().objects.get(key)?.object.clone())
    }

    /// Every object, in key order.
    pub fn list(&self) -> Vec<Arc<Object<T>>> {
        self.0.read().all().cloned().collect()
    }

    /// The objects for which the function of `index` gave `value`, in key order. `None` if the
    /// informer has no such index.
    pub fn by_index(&self, index: &str, value: &str) -> Option<Vec<Arc<Object<T>>>> {
        let contents = self.0.read();
        let keys = contents
            .indexes
            .get(index)?
            .get(value)
            .into_iter()
            .flatten();
        let held = keys.filter_map(|key| contents.objects.get(key));
        Some(held.map(|held| held.object.clone()).collect())
    }

    /// How many objects it holds.
    pub fn len(&self) -> usize {
        self.0.read().objects.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The revision of the last list, event or bookmark. Zero before the first list.
    pub fn revision(&self) -> i64 {
        self.0.read().revision
    }

    /// A mailbox that has the present objects, and will get every change.
    pub(super) fn open_mailbox(&self) -> Arc<Mutex<Mailbox<T>>> {
        let mut contents = self.0.write();
        let mut mailbox = Mailbox::default();
        for object in contents.all() {
            mailbox.post(None, Some(object));
        }
        let mailbox = Arc::new(Mutex::new(mailbox));
        match &mut contents.mailboxes {
            Some(mailboxes) => {
                mailboxes.retain(|mailbox| mailbox.strong_count() > 0);
                mailboxes.push(Arc::downgrade(&mailbox));
            }
            None => mailbox.lock().close(),
        }
        mailbox
    }

    pub(super) fn resync(&self, mailbox: &Mutex<Mailbox<T>>) {
        let contents = self.0.read();
        let mut mailbox = mailbox.lock();
        contents.all().for_each(|object| mailbox.remind(object));
    }
}

impl<T> Contents<T> {
    fn all(&self) -> impl Iterator<Item = &Arc<Object<T>>> {
        self.objects.values().map(|held| &held.object)
    }
}

/// The only way to change a store. Its end is the end of the subscriptions.
pub(super) struct Writer<T> {
    store: Store<T>,
    functions: Vec<(String, IndexFunction<T>)>,
}

impl<T> Writer<T> {
    pub fn new(functions: Vec<(String, IndexFunction<T>)>) -> (Self, Store<T>) {
        let names = functions.iter().map(|(name, _)| name.clone());
        let store = Store(Arc::new(RwLock::new(Contents {
            objects: BTreeMap::new(),
            indexes: names.map(|name| (name, HashMap::new())).collect(),
            revision: 0,
            mailboxes: Some(Vec::new()),
        })));
        let reader = store.clone();
        (Self { store, functions }, reader)
    }

    pub fn put(&mut self, object: Object<T>) {
        let (key, revision) = (object.key().clone(), object.revision());
        let held = self.hold(object);
        self.apply([(key, Some(held))], revision);
    }

    pub fn remove(&mut self, key: &Key, revision: i64) {
        self.apply([(key.clone(), None)], revision);
    }

    pub fn advance(&mut self, revision: i64) {
        self.apply([], revision);
    }

    /// Swaps in a whole list. What it lacks was deleted while nobody watched.
    pub fn replace(&mut self, objects: Vec<Object<T>>, revision: i64) {
        let mut missing: BTreeSet<_> = self.store.0.read().objects.keys().cloned().collect();
        let mut changes = Vec::new();
        for object in objects {
            missing.remove(object.key());
            changes.push((object.key().clone(), Some(self.hold(object))));
        }
        let deletions = missing.into_iter().map(|key| (key, None));
        self.apply(deletions.chain(changes), revision);
    }

    /// The caller's functions run here, outside the lock.
    fn hold(&self, object: Object<T>) -> Held<T> {
        Held {
            indexed: self.functions.iter().map(|(_, f)| f(&object)).collect(),
            object: Arc::new(object),
        }
    }

    fn apply(&self, changes: impl IntoIterator<Item = (Key, Option<Held<T>>)>, revision: i64) {
        let contents = &mut *self.store.0.write();
        contents.revision = revision;
        for (key, new) in changes {
            let old = contents.objects.get(&key);
            let digest = |held: &Held<T>| held.object.digest;
            if old.map(digest) == new.as_ref().map(digest) {
                continue;
            }
            for (place, (name, _)) in self.functions.iter().enumerate() {
                let Some(index) = contents.indexes.get_mut(name) else {
                    continue;
                };
                for value in old.iter().flat_map(|held| &held.indexed[place]) {
                    let keys = index.get_mut(value);
                    if keys.is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                        index.remove(value);
                    }
                }
                for value in new.iter().flat_map(|held| &held.indexed[place]) {
                    index.entry(value.clone()).or_default().insert(key.clone());
                }
            }
            let (before, after) = (old.map(|h| &h.object), new.as_ref().map(|h| &h.object));
            let mailboxes = contents.mailboxes.iter().flatten();
            for mailbox in mailboxes.filter_map(Weak::upgrade) {
                mailbox.lock().post(before, after);
            }
            match new {
                Some(held) => contents.objects.insert(key, held),
                None => contents.objects.remove(&key),
            };
        }
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        let mailboxes = self.store.0.write().mailboxes.take();
        for mailbox in mailboxes.iter().flatten().filter_map(Weak::upgrade) {
            mailbox.lock().close();
        }
    }
}
