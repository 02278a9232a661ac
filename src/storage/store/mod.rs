//! The local file system and object stores, behind one blocking interface.

mod aws;
mod connect;
mod hub;
pub mod keyring;
mod local;
mod location;
mod meta;
mod remote;
mod requests;
mod sample;
mod transport;
mod web;

pub use self::connect::store_at;
pub use self::local::DRAFT;
pub use self::location::{File, Location, display_uri, is_url};
pub use self::meta::{Depth, Meta};
pub use self::requests::{concurrently, unless_missing};
