//! The hardware that one operation uses.

use std::num::NonZeroUsize;

use indicatif::HumanBytes;

use super::values::{invalid_value, refuse_with};
use crate::error::Result;
use crate::nn::{Device, Precision};
use crate::query::{Resources, Settings};
use crate::session::Session;

const LEAST_MEMORY: usize = 64 << 20;

/// The hardware and arithmetic of a job or an export.
///
/// With `device`, `threads` or `memory` set, the operation starts threads and loads models of its
/// own, even if it is given a session.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Machine {
    /// Where models run. The default is the first GPU if there is one.
    pub device: Option<Device>,
    /// The default is int8 on the CPU and f16 on a GPU, or what a resumed job began with.
    pub precision: Option<Precision>,
    /// The clips that each thread or GPU decodes together. The default depends on the memory.
    pub batch_size: Option<NonZeroUsize>,
    /// Threads for decoding and models. The default is one per core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes for models, audio and queries together, at least 64 MiB. The default is three quarters
    /// of what the process can have.
    pub memory: Option<usize>,
}

impl Machine {
    /// Refuses bad values. On a cluster, each executor has its own device, threads and memory.
    pub(crate) fn check(&self, is_on_cluster: bool) -> Result<()> {
        if let Some(bytes) = self.memory.filter(|&bytes| bytes < LEAST_MEMORY) {
            let expected = "expected a size of at least 64M, such as 4G";
            return Err(invalid_value("memory", HumanBytes(bytes as u64), expected));
        }
        if is_on_cluster { refuse_with("cluster", &self.resource_options()) } else { Ok(()) }
    }

    /// The options that need an engine of their own, each with whether it is set.
    fn resource_options(&self) -> [(&'static str, bool); 3] {
        let Self { device, threads, memory, .. } = self;
        [("device", device.is_some()), ("threads", threads.is_some()), ("memory", memory.is_some())]
    }

    pub(crate) fn resources(&self) -> Resources {
        let device = match self.device.clone().unwrap_or_default() {
            // int8 has no use for a GPU, or for the large runtime that goes with one.
            Device::Auto if self.precision == Some(Precision::Int8) => Device::Cpu,
            device => device,
        };
        Resources { threads: self.threads, memory: self.memory, device }
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings { precision: self.precision, ..Settings::default() };
        if let Some(size) = self.batch_size {
            settings.set("batch_size", &size.to_string())?;
        }
        Ok(settings)
    }

    /// A new session for one operation, on the threads and models of `shared` unless others are asked for.
    pub(crate) fn session(&self, shared: Option<&Session>) -> Result<Session> {
        let engine = match shared {
            Some(shared) if self.resource_options().iter().all(|(_, is_set)| !is_set) => {
                shared.engine().clone()
            }
            _ => {
                let engine = Session::start_engine(self.resources())?;
                let functions =
                    shared.into_iter().flat_map(|shared| shared.engine().user_functions.all());
                functions.for_each(|function| engine.user_functions.add(function));
                engine
            }
        };
        Session::on(engine, self.settings()?)
    }
}
