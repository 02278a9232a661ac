//! Jobs and queries on an Apache DataFusion Ballista cluster.
//!
//! The client plans, and submits a physical plan. Whatever of that plan is earrow's own is a
//! [`step::StepExec`], which only describes its work; an executor's [`worker::Worker`] does it with
//! the code that a local run has. Ballista divides nothing but file scans and rows in memory between
//! tasks, so a step that reads a corpus takes its [`assignment::Assignment`]s as rows in memory.

mod assignment;
mod auth;
mod client;
mod codec;
mod errors;
mod job;
mod queries;
mod rewrite;
mod servers;
mod step;
mod worker;

pub use self::client::{Client, USUAL_PORT};
pub use self::job::run;
pub use self::queries::distribute;
pub use self::servers::{Executor, Scheduler};
