//! How a command ends.

use crate::error::Error;

/// A command's exit status, or why it failed.
pub type Exit<T = u8> = Result<T, Failure>;

pub const DONE: u8 = 0;
pub const ERROR: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
const SOME_FAILED: u8 = 3;

/// An error, and the exit status that it calls for.
pub struct Failure(pub Error, pub u8);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error, ERROR)
    }
}

pub fn wrong_usage(error: Error) -> Failure {
    Failure(error, WRONG_USAGE)
}

/// The status of a command that is done, and left so many `failed` recordings.
pub fn done_with(failed: u64) -> u8 {
    if failed > 0 { SOME_FAILED } else { DONE }
}
