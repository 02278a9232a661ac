//! The models that a session has opened. They stay loaded until another needs their memory.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;

use super::checkpoint::Checkpoint;
use super::id::Precision;

/// One way in which a model is asked for.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub kind: TypeId,
    pub name: String,
    /// `None` means the files as they are now.
    pub revision: Option<String>,
    /// `None` leaves it to the device.
    pub precision: Option<Precision>,
    pub variant: usize,
}

/// An `Arc` of any model, trait objects included.
trait SharedModel: Any + Send + Sync {
    fn is_in_use(&self) -> bool;
}

impl<T: ?Sized + Send + Sync + 'static> SharedModel for Arc<T> {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

struct Entry {
    keys: Vec<Key>,
    checkpoint: Checkpoint,
    model: Box<dyn SharedModel>,
}

#[derive(Default)]
pub struct OpenModels(Mutex<Vec<Entry>>);

impl OpenModels {
    pub fn get<T: ?Sized + 'static>(&self, key: &Key) -> Option<Arc<T>> {
        let entries = self.0.lock();
        let fits = |entry: &&Entry| {
            entry.keys.contains(key) && (key.revision.is_some() || entry.checkpoint.is_current())
        };
        let model: &dyn Any = &*entries.iter().rfind(fits)?.model;
        model.downcast_ref().cloned()
    }

    pub fn add<T: ?Sized + Send + Sync + 'static>(
        &self,
        keys: Vec<Key>,
        checkpoint: Checkpoint,
        model: &Arc<T>,
    ) {
        self.0.lock().push(Entry { keys, checkpoint, model: Box::new(Arc::clone(model)) });
    }

    /// Unloads the models that no query is using.
    pub fn close_idle(&self) {
        self.0.lock().retain(|entry| entry.model.is_in_use());
    }
}
