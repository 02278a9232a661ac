//! From a user's inputs to the shards that they mean, and those shards' columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::arbiter::{Settlement, settle};
use super::claim::{Layout, Mode};
use super::shard::Shard;
use crate::error::{Error, ErrorKind, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::record::AUDIO;
use crate::sources::reference::AudioRef;
use crate::storage::Tree;
use crate::storage::pattern::{self, OutputMarker};

/// What a session can recognise among its inputs.
pub struct Layouts {
    /// The layouts, in order of precedence.
    pub known: Vec<&'static dyn Layout>,
    /// The markers of the folders that earrow writes.
    pub outputs: Vec<OutputMarker>,
}

impl Layouts {
    /// The files of `inputs`, as a tree for each root, without the outputs that lie inside them.
    pub fn list(&self, inputs: &[String], resolver: &Resolver) -> Result<Vec<Tree>> {
        pattern::list(inputs, &self.outputs, &resolver.files)
    }

    fn named(&self, name: &str) -> Result<&'static dyn Layout> {
        self.known.iter().copied().find(|layout| layout.name() == name).ok_or_else(|| {
            let known = self.known.iter().map(|layout| layout.name()).sorted().join(", ");
            Error::invalid(format!("unknown layout '{name}'; there are {known}"))
        })
    }
}

/// The shards that some input means.
#[derive(Clone)]
pub struct Corpus {
    /// The shards, sorted by name, each with the name of its layout.
    shards: Vec<(&'static str, Arc<dyn Shard>)>,
}

impl Corpus {
    /// A corpus of `shards` that are all in one layout.
    pub fn of(shards: Vec<Arc<dyn Shard>>) -> Self {
        Self { shards: shards.into_iter().map(|shard| ("", shard)).collect() }
    }

    /// Finds the shards of `inputs`, in the layout called `forced` or else in any of `layouts`.
    pub fn find(
        inputs: &[String],
        layouts: &Layouts,
        forced: Option<&str>,
        resolver: &Arc<Resolver>,
    ) -> Result<Self> {
        let (asked, mode) = match forced {
            Some(name) => (&[layouts.named(name)?][..], Mode::Forced),
            None => (&layouts.known[..], Mode::Automatic),
        };
        let Settlement { shards, unclaimed } =
            settle(layouts.list(inputs, resolver)?, asked, mode, resolver)?;
        tracing::debug!("{} files are in no layout", unclaimed.iter().flat_map(Tree::ids).count());
        match shards.is_empty() {
            true => Err(Error::invalid(format!(
                "{}: no audio, shards or manifests found",
                inputs.join(", ")
            ))),
            false => Ok(Self { shards }),
        }
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = &Arc<dyn Shard>> {
        self.shards.iter().map(|(_, shard)| shard)
    }

    /// The fields of each layout's first sound shard. Reading every shard could take hours.
    pub fn columns(&self, resolver: &Resolver) -> Result<Columns> {
        /// After this many damaged shards, the rest are unlikely to be better.
        const TRIES: usize = 8;
        let (mut columns, mut unreadable) = (None::<Columns>, None);
        let mut tries: HashMap<&str, usize> = HashMap::new();
        for (layout, shard) in &self.shards {
            let left = tries.entry(layout).or_insert(TRIES);
            if *left == 0 {
                continue;
            }
            match shard.columns(resolver) {
                Ok(None) => {}
                Ok(Some(found)) => {
                    *left = if found.may_lack_some { *left - 1 } else { 0 };
                    columns.get_or_insert_default().extend(found);
                }
                Err(error) if error.kind() == ErrorKind::Data => {
                    unreadable = unreadable.or(Some(error))
                }
                Err(error) => return Err(error),
            }
        }
        // A manifest that cannot be read fails alone, unless it is all there is.
        columns.map_or_else(|| unreadable.map_or(Ok(Columns::default()), Err), Ok)
    }

    /// The schema of a table of these recordings, which has `audio` even if the first shards do not.
    pub fn recordings_schema(&self, resolver: &Resolver) -> Result<SchemaRef> {
        let mut columns = self.columns(resolver)?;
        columns.add(&AUDIO.into(), AudioRef::data_type());
        Ok(columns.into_schema())
    }
}
