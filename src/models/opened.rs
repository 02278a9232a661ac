//! The models that a session has opened. They stay loaded until another needs their memory.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;

use super::Precision;
use super::checkpoint::Stamp;

/// How a model is asked for.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub kind: TypeId,
    pub name: String,
    pub revision: Option<String>,
    /// `None` leaves it to the device.
    pub precision: Option<Precision>,
    pub variant: usize,
}

struct Entry {
    keys: Vec<Key>,
    stamp: Stamp,
    model: Arc<dyn Any + Send + Sync>,
}

#[derive(Default)]
pub struct Opened(Mutex<Vec<Entry>>);

impl Opened {
    /// A key without a revision means the files as they are now.
    pub fn get<T: Any + Send + Sync>(&self, key: &Key) -> Option<Arc<T>> {
        let entries = self.0.lock();
        let fits = |entry: &&Entry| {
            entry.keys.contains(key) && (key.revision.is_some() || entry.stamp.is_current())
        };
        Arc::clone(&entries.iter().rfind(fits)?.model).downcast().ok()
    }

    pub fn add(&self, keys: Vec<Key>, stamp: Stamp, model: Arc<dyn Any + Send + Sync>) {
        self.0.lock().push(Entry { keys, stamp, model });
    }

    /// Unloads the models that no query is using.
    pub fn close_idle(&self) {
        self.0.lock().retain(|entry| Arc::strong_count(&entry.model) > 1);
    }
}
