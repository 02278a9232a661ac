//! Reading manifests and other text files, which may be gzip.

use std::io::Read;

use super::Resolver;
use crate::error::{About, Error, ErrorKind, Result};
use crate::sources::record::decode_text;
use crate::sources::reference::Kind;
use crate::storage::Location;

impl Resolver {
    /// The text of a file that must be whole.
    pub fn read_text(&self, location: &Location) -> Result<String> {
        let (text, cut) = self.read_whole_lines(location)?;
        cut.map_or(Ok(text), Err).about(location)
    }

    /// The text of a file. If that is cut off, the lines before the cut, and what shows it.
    pub fn read_whole_lines(&self, location: &Location) -> Result<(String, Option<Error>)> {
        let meta = self.meta(location, None)?;
        let read = || {
            let (bytes, kind) = self.open_inflated(location, meta)?;
            let (limit, mut text) = (self.budget.manifest() as u64, Vec::new());
            let is_too_long = kind != Kind::Gzip && bytes.len() > limit;
            let mut bytes = bytes.slice(0, if is_too_long { 0 } else { limit + 1 });
            text.reserve(if kind == Kind::Gzip { 0 } else { bytes.len() as usize });
            let cut = match bytes.read_to_end(&mut text).map_err(Error::from) {
                Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                Err(damage) => Some(damage),
                Ok(_) => ends_inside_a_character(&text)
                    .then(|| Error::data("it is cut off inside a character")),
            };
            if is_too_long || text.len() as u64 > limit {
                return Err(Error::invalid(format!(
                    "its text is over the limit of {}; split it, or raise --memory",
                    indicatif::HumanBytes(limit)
                )));
            }
            if cut.is_some() {
                text.truncate(
                    text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1),
                );
            }
            Ok((decode_text(text)?, cut))
        };
        read().about(location)
    }
}

fn ends_inside_a_character(text: &[u8]) -> bool {
    str::from_utf8(text).is_err_and(|error| error.error_len().is_none())
}
