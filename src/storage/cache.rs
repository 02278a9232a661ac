//! A cache bounded by weight, which drops what was used longest ago and computes a value only once.
//!
//! `lru` keeps the order, but counts entries, not their weight, and has no waiting for a value.
//! `quick_cache` has both, but resists scans: once full, it keeps old entries and evicts the blocks
//! of a shard between its listing and its decoding. It also refuses a value larger than itself, so a
//! very long recording would be decoded again for each slice.

use std::hash::Hash;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use crate::error::Result;

/// This many entries stay whatever they weigh, so a value larger than the cache is still of use.
const ALWAYS_KEPT: usize = 4;

pub struct Cache<K, V> {
    capacity: u64,
    weigh: fn(&V) -> u64,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    /// Each value with its weight.
    entries: LruCache<K, (Slot<V>, u64)>,
    weight: u64,
}

/// A value, locked while it is computed so that others who want it wait.
type Slot<V> = Arc<Mutex<Option<V>>>;

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(capacity: u64, weigh: fn(&V) -> u64) -> Self {
        let state = State { entries: LruCache::unbounded(), weight: 0 };
        Self { capacity, weigh, state: Mutex::new(state) }
    }

    /// The value of `key`. If another thread is computing it, this waits.
    pub fn get(&self, key: &K) -> Option<V> {
        let slot = Arc::clone(&self.state.lock().entries.get(key)?.0);
        slot.lock().clone()
    }

    /// The value of `key`, from `compute` if the cache lacks it. An error is not cached.
    pub fn get_or_compute(&self, key: &K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = self.slot(key);
        let mut value = slot.lock();
        if let Some(value) = &*value {
            return Ok(value.clone());
        }
        let computed = compute().inspect_err(|_| self.remove(key))?;
        self.set_weight(key, (self.weigh)(&computed));
        Ok(value.insert(computed).clone())
    }

    pub fn insert(&self, key: &K, value: V) {
        let weight = (self.weigh)(&value);
        *self.slot(key).lock() = Some(value);
        self.set_weight(key, weight);
    }

    pub fn remove(&self, key: &K) {
        let state = &mut *self.state.lock();
        state.weight -= state.entries.pop(key).map_or(0, |(_, weight)| weight);
    }

    pub fn clear(&self) {
        let state = &mut *self.state.lock();
        state.entries.clear();
        state.weight = 0;
    }

    fn slot(&self, key: &K) -> Slot<V> {
        Arc::clone(&self.state.lock().entries.get_or_insert_ref(key, Default::default).0)
    }

    /// Records what the value of `key` weighs, and evicts entries until the cache fits.
    fn set_weight(&self, key: &K, weight: u64) {
        let state = &mut *self.state.lock();
        if let Some((_, known)) = state.entries.peek_mut(key) {
            state.weight = state.weight - std::mem::replace(known, weight) + weight;
        }
        while state.weight > self.capacity && state.entries.len() > ALWAYS_KEPT {
            state.weight -= state.entries.pop_lru().map_or(0, |(_, (_, weight))| weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn the_entry_unused_for_longest_goes_first() {
        let cache = Cache::new(50, |&weight| weight);
        (0..5).for_each(|key| cache.insert(&key, 10));
        cache.get(&0);
        cache.insert(&5, 10);
        let kept: Vec<i32> = (0..6).filter(|key| cache.get(key).is_some()).collect();
        assert_eq!(kept, [0, 2, 3, 4, 5]);
    }

    #[test]
    fn threads_that_ask_together_compute_once() {
        let (cache, calls) = (Cache::new(1, |_| 1), AtomicUsize::new(0));
        let compute = || {
            std::thread::sleep(std::time::Duration::from_millis(20));
            Ok(calls.fetch_add(1, Ordering::SeqCst))
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(cache.get_or_compute(&"key", compute).unwrap(), 0));
            }
        });
    }
}
