//! What only the Python package needs. It is no part of the API, and changes with that package.

mod inbox;
mod keywords;
mod session;
mod tables;

pub use self::inbox::Inbox;
pub use self::keywords::{Keyword, Keywords};
#[cfg(feature = "cluster")]
pub use self::session::distribute;
pub use self::session::{close, html, not_agreed, session, sql, text};
pub use self::tables::{create_function, save_as_input, with_references};
pub use crate::api::console::MessageKind;
pub use crate::pypi::use_python_path;
