//! Rows to look at and listen to: a job's report, a notebook's table, and tables of plain text.
//!
//! The HTML is self-contained, and its one script is `review.js`. All markup comes from `maud`'s templates, which
//! escape every value, so a transcript is never anything but text.

mod audit;
mod chart;
mod clip;
mod examples;
mod facts;
mod page;
mod player;
mod query;
mod table;
pub mod text;
mod timeline;
mod tradeoff;

pub use self::facts::Subject;
pub use self::page::report;
pub use self::table::html_table;
