//! Running a job: planning its recipe, feeding it the recordings still to do, and committing the parts.

mod carried;
mod changes;
mod definition;
#[cfg(feature = "cluster")]
mod distributed;
mod driver;
mod feed;
mod fields;
mod job;
mod moves;
mod nested;
mod observations;
mod outcomes;
mod part;
mod plan;
mod presence;
mod progress;
mod revision;
mod roots;
mod running;
mod saved;
mod sides;
mod work;

#[cfg(feature = "cluster")]
pub use self::distributed::LogFollower;
pub use self::job::JobSpec;
pub use self::plan::preview;
pub use self::presence::list_present;
pub use self::progress::{FolderTotals, ProgressSnapshot, ProgressTracker};
pub use self::revision::revise;
pub use self::roots::{ROOT_KEY, is_job_output};
#[cfg(feature = "cluster")]
pub use self::running::RunningJob;
pub use self::saved::{SavedResult, SavedResults};
