//! Functions of audio that a program adds to its session, such as a model in Python.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Gives a value for each clip, or says what has gone wrong.
pub type UserBody = Box<dyn FnMut(&[Vec<f32>]) -> Result<ArrayRef, String> + Send>;

/// A SQL function from mono samples to a value.
pub struct UserFunction {
    /// Its name in SQL, in lower case.
    pub name: &'static str,
    /// The type of its values.
    pub returns: DataType,
    /// The sample rate that it takes.
    pub rate: u32,
    /// The most clips in one call.
    pub batch_size: usize,
    /// It is locked during a call.
    pub body: Mutex<UserBody>,
}

impl UserFunction {
    pub(super) fn call(&self, clips: &[Vec<f32>]) -> Result<ArrayRef> {
        let values = self.body.lock()(clips).map_err(|why| Error::data(why).about(self.name))?;
        match values.len() == clips.len() {
            true => Ok(arrow::compute::cast(&values, &self.returns)?),
            false => Err(Error::invalid(format!(
                "{} gave {} values for {} clips",
                self.name,
                values.len(),
                clips.len()
            ))),
        }
    }
}

/// The functions that an engine's sessions, jobs and exports all have.
#[derive(Default)]
pub struct UserFunctions(Mutex<BTreeMap<&'static str, Arc<UserFunction>>>);

impl UserFunctions {
    /// Adds `function`, in place of any other of its name.
    pub fn add(&self, function: Arc<UserFunction>) {
        self.0.lock().insert(function.name, function);
    }

    pub fn all(&self) -> Vec<Arc<UserFunction>> {
        self.0.lock().values().cloned().collect()
    }

    /// Refuses `sql` for a cluster if it calls any of them. It is in the form that the parser prints.
    #[cfg(feature = "cluster")]
    pub fn refuse_in(&self, sql: &str) -> Result<()> {
        let sql = sql.to_lowercase();
        let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
        let is_called = |name: &&str| {
            sql.match_indices(&format!("{name}(")).any(|(at, _)| !sql[..at].ends_with(is_name))
        };
        self.0
            .lock()
            .keys()
            .copied()
            .find(is_called)
            .map_or(Ok(()), |name| Err(not_on_a_cluster(name)))
    }
}

#[cfg(feature = "cluster")]
pub fn not_on_a_cluster(name: &str) -> Error {
    Error::invalid(format!(
        "{name} is a function of this process, which a cluster's executors do not have; run without the cluster, and share a job with rank and world_size"
    ))
}
