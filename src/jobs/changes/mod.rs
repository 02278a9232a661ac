//! Changing a job's rows after it has run: correcting, relabelling, removing and undoing.
//!
//! Each change is one marker in the job's log, which gives new files to the parts whose rows it touches.

mod correct;
mod editor;
mod fixes;
mod history;
mod relabel;
mod remove;

pub use self::editor::Editor;
pub use self::fixes::Fixes;
pub use self::history::{Entry, History, Unmatched, history};
pub use self::relabel::Relabelling;
pub use self::remove::{Removal, Which};
