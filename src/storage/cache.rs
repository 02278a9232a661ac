//! A cache bounded by weight, which drops what was used longest ago and computes a value only once.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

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
    entries: HashMap<K, Entry<V>>,
    by_use: BTreeMap<u64, K>,
    clock: u64,
    weight: u64,
}

struct Entry<V> {
    /// Locked while the value is computed, so that others who want it wait.
    slot: Arc<Mutex<Option<V>>>,
    used: u64,
    weight: u64,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub fn new(capacity: u64, weigh: fn(&V) -> u64) -> Self {
        let state = State { entries: HashMap::new(), by_use: BTreeMap::new(), clock: 0, weight: 0 };
        Self { capacity, weigh, state: Mutex::new(state) }
    }

    /// Waits for the value if it is being computed.
    pub fn get(&self, key: &K) -> Option<V> {
        let slot = self.state.lock().touch(key)?;
        slot.lock().clone()
    }

    /// An error is not remembered.
    pub fn get_or_compute(&self, key: &K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        let slot = self.state.lock().touch_or_add(key);
        let mut value = slot.lock();
        if let Some(value) = &*value {
            return Ok(value.clone());
        }
        let computed = compute().inspect_err(|_| self.remove(key))?;
        self.account(key, (self.weigh)(&computed));
        Ok(value.insert(computed).clone())
    }

    pub fn insert(&self, key: &K, value: V) {
        let weight = (self.weigh)(&value);
        let slot = self.state.lock().touch_or_add(key);
        *slot.lock() = Some(value);
        self.account(key, weight);
    }

    pub fn remove(&self, key: &K) {
        self.state.lock().remove(key);
    }

    pub fn clear(&self) {
        let state = &mut *self.state.lock();
        (state.entries, state.by_use, state.weight) = Default::default();
    }

    fn account(&self, key: &K, weight: u64) {
        let state = &mut *self.state.lock();
        if let Some(entry) = state.entries.get_mut(key) {
            state.weight = state.weight - std::mem::replace(&mut entry.weight, weight) + weight;
        }
        while state.weight > self.capacity && state.entries.len() > ALWAYS_KEPT {
            let Some((_, oldest)) = state.by_use.pop_first() else { break };
            state.remove(&oldest);
        }
    }
}

impl<K: Clone + Eq + Hash, V> State<K, V> {
    fn touch(&mut self, key: &K) -> Option<Arc<Mutex<Option<V>>>> {
        let entry = self.entries.get_mut(key)?;
        self.clock += 1;
        let key = self.by_use.remove(&entry.used).unwrap_or_else(|| key.clone());
        self.by_use.insert(self.clock, key);
        entry.used = self.clock;
        Some(Arc::clone(&entry.slot))
    }

    fn touch_or_add(&mut self, key: &K) -> Arc<Mutex<Option<V>>> {
        self.touch(key).unwrap_or_else(|| {
            let slot = Arc::default();
            self.clock += 1;
            self.by_use.insert(self.clock, key.clone());
            self.entries.insert(
                key.clone(),
                Entry { slot: Arc::clone(&slot), used: self.clock, weight: 0 },
            );
            slot
        })
    }

    fn remove(&mut self, key: &K) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_use.remove(&entry.used);
            self.weight -= entry.weight;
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
