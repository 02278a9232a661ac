//! What a tar file holds, from its headers alone. Whether it is gzip is found from its content.

use std::io::{Read, Seek};

use super::pattern::is_litter;
use super::reference::Kind;
use super::resolve::Resolver;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::extent::Extent;
use crate::storage::{Location, Meta, name_as_text};

const HEADER: u64 = 512;

#[derive(Clone)]
pub struct Member {
    /// Without a leading `./` or `/`.
    pub name: String,
    pub offset: u64,
    pub size: u64,
}

/// Where a tar stops making sense. Everything before it is sound.
pub struct Damage {
    pub why: String,
    /// Whether it is inside the last member, and not in a header after it.
    pub in_last_member: bool,
}

pub struct TarIndex {
    /// The tar itself, inflated.
    pub bytes: Extent,
    pub kind: Kind,
    pub members: Vec<Member>,
    pub damage: Option<Damage>,
}

impl TarIndex {
    pub fn read(resolver: &Resolver, location: &Location, meta: Meta) -> Result<Self> {
        let (bytes, kind) = resolver.open_inflated(location, meta)?;
        let mut index = Self { bytes, kind, members: Vec::new(), damage: None };
        let walked = index.walk();
        let reached = index.members.last().map_or(Ok(()), |last| index.reach_end_of(last));
        index.damage = match (walked, reached) {
            (Err(error), _) | (_, Err(error)) if error.kind() != ErrorKind::Data => {
                return Err(error);
            }
            (_, Err(error)) => Some(Damage { why: error.to_string(), in_last_member: true }),
            (Err(error), _) => Some(Damage { why: error.to_string(), in_last_member: false }),
            (Ok(()), Ok(())) => None,
        };
        Ok(index)
    }

    pub fn member(&self, member: &Member) -> Extent {
        self.bytes.slice(member.offset, member.size)
    }

    fn walk(&mut self) -> Result<()> {
        // The crate's own errors are about the data; ours come through it with their kind.
        let classify = |error: std::io::Error, members: &[Member]| match (
            error.get_ref().is_some_and(|inner| inner.is::<Error>()),
            members.last(),
        ) {
            (true, _) => Error::from(error),
            (false, None) => Error::data("not a tar file"),
            (false, Some(last)) => {
                Error::data(format!("the shard is cut off or damaged after {}", last.name))
            }
        };
        let mut archive = tar::Archive::new(self.bytes.clone());
        // Tars joined with `cat` have end markers in the middle.
        archive.set_ignore_zeros(true);
        let mut end = 0;
        for entry in archive.entries_with_seek()? {
            let entry = entry.map_err(|error| classify(error, &self.members))?;
            let name = tidy(&entry.path_bytes());
            end = entry
                .raw_file_position()
                .saturating_add(entry.size().div_ceil(HEADER).saturating_mul(HEADER));
            let kind = entry.header().entry_type();
            if is_litter(&name) {
                continue;
            }
            if kind.is_file() || kind.is_contiguous() {
                self.members.push(Member {
                    name,
                    offset: entry.raw_file_position(),
                    size: entry.size(),
                });
            } else if kind.is_hard_link() {
                let target = tidy(&entry.link_name_bytes().unwrap_or_default());
                let linked = self.members.iter().rfind(|member| member.name == target);
                self.members.extend(linked.map(|linked| Member { name, ..linked.clone() }));
            } else if kind.is_symlink() || kind.is_gnu_sparse() {
                tracing::warn!("{name} is a link or a sparse file in its tar, and is not read");
            }
        }
        if archive.into_inner().stream_position()? <= end {
            return Err(Error::data(if end == 0 {
                "the file is empty"
            } else {
                "the shard is cut off: it has no end marker"
            }));
        }
        Ok(())
    }

    fn reach_end_of(&self, member: &Member) -> Result<()> {
        const CUT: &str = "the shard is cut off or damaged inside this member";
        let Some(last_byte) = member.size.checked_sub(1) else { return Ok(()) };
        match self.member(member).slice(last_byte, 1).read(&mut [0]).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Data => Err(error.about(CUT)),
            Err(error) => Err(error),
            Ok(1..) if member.offset.saturating_add(member.size) <= self.bytes.len() => Ok(()),
            Ok(_) => Err(Error::data(CUT)),
        }
    }
}

fn tidy(name: &[u8]) -> String {
    let name = name_as_text(name);
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}
