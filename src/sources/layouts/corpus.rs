//! From a user's inputs to the shards that they mean, and those shards' columns.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::arbiter::{Settlement, settle};
use super::built_in::{ARCHIVE, FOLDER, TRANSCRIPTS, WEBDATASET};
use super::claim::{Context, Layout};
use super::shard::{Explanation, Shard};
use crate::error::{Error, Result};
use crate::sources::Resolver;
use crate::sources::columns::Columns;
use crate::sources::record::AUDIO;
use crate::sources::reference::AudioRef;
use crate::storage::Tree;
use crate::storage::pattern::{self, OutputMarker};

/// What a session can recognise among its inputs.
#[derive(Clone)]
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

    pub fn names(&self) -> Vec<String> {
        self.known.iter().map(|layout| layout.name().into()).collect()
    }

    /// Only the layouts that have one of these `names`.
    pub fn among(&self, names: &[String]) -> Self {
        let mut layouts = self.clone();
        layouts.known.retain(|layout| names.iter().any(|name| name == layout.name()));
        layouts
    }

    fn named(&self, name: &str) -> Result<&'static dyn Layout> {
        self.known.iter().copied().find(|layout| layout.name() == name).ok_or_else(|| {
            let known = self.names().iter().sorted().join(", ");
            Error::invalid(format!("unknown layout '{name}'; there are {known}"))
        })
    }
}

/// The shards that some input means.
#[derive(Clone)]
pub struct Corpus {
    /// The input, as messages call it.
    input: String,
    settlement: Settlement,
}

impl Corpus {
    /// A corpus of `shards` that are all in one layout.
    pub fn of(shards: Vec<Arc<dyn Shard>>) -> Self {
        let shards = shards.into_iter().map(|shard| (None, shard)).collect();
        Self { input: String::new(), settlement: Settlement { shards, ..Settlement::default() } }
    }

    /// Finds the shards of `inputs`, in the layout called `forced` or else in any of `layouts`.
    pub fn find(
        inputs: &[String],
        layouts: &Layouts,
        forced: Option<&str>,
        resolver: &Arc<Resolver>,
    ) -> Result<Self> {
        let forced = forced.map(|name| layouts.named(name)).transpose()?;
        // A forced layout is also that of the archives that are named, unless it says how to read those.
        let (outside, inside) = match forced {
            None => (layouts.known.clone(), layouts.known.clone()),
            Some(layout) if [ARCHIVE, WEBDATASET].iter().any(|own| own.name() == layout.name()) => {
                (vec![layout], layouts.known.clone())
            }
            // Lists only describe audio, which the folder's layout reads.
            Some(layout) if layout.name() == TRANSCRIPTS.name() => {
                (vec![layout, ARCHIVE, FOLDER], vec![layout, ARCHIVE, FOLDER])
            }
            Some(layout) => (vec![ARCHIVE, layout], vec![ARCHIVE, layout]),
        };
        let is_forced = forced.is_some_and(|layout| layout.name() != ARCHIVE.name());
        let context = Context {
            is_forced,
            layouts: inside.into(),
            lists: Arc::default(),
            resolver: Arc::clone(resolver),
        };
        let settlement = settle(layouts.list(inputs, resolver)?, &outside, context)?;
        let corpus = Self { input: inputs.iter().take(3).join(", "), settlement };
        if corpus.settlement.shards.is_empty() {
            return Err(corpus.has_no_recordings(resolver));
        }
        if forced.is_none() {
            corpus.settlement.unread.warn(&corpus.input);
        }
        Ok(corpus)
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = &Arc<dyn Shard>> {
        self.settlement.shards.iter().map(|(_, shard)| shard)
    }

    /// The fields of each layout's first sound shard.
    pub fn columns(&self, resolver: &Resolver) -> Result<Columns> {
        Ok(self.settlement.columns(resolver)?.unwrap_or_default())
    }

    /// The schema of a table of these recordings, which has `audio` even if the first shards do not.
    pub fn recordings_schema(&self, resolver: &Resolver) -> Result<SchemaRef> {
        let mut columns =
            self.settlement.columns(resolver)?.ok_or_else(|| self.has_no_recordings(resolver))?;
        columns.add(&AUDIO.into(), AudioRef::data_type());
        Ok(columns.into_schema())
    }

    /// Which layouts were found and why, and which files are not read.
    pub fn explain(&self, resolver: &Resolver) -> Result<Explanation> {
        self.settlement.explain(resolver)
    }

    /// The error for a corpus without recordings, which says what there is instead.
    fn has_no_recordings(&self, resolver: &Resolver) -> Error {
        let Explanation { mut notes, ignored } = self.explain(resolver).unwrap_or_default();
        let what = if notes.is_empty() {
            "no audio, shards or manifests found"
        } else {
            "no recordings found"
        };
        if ignored.count > 0 {
            notes.push(format!("no layout reads {ignored}"));
        }
        Error::invalid(format!(
            "{}: {}",
            self.input,
            [what].into_iter().chain(notes.iter().map(|note| note.trim())).join("; ")
        ))
    }
}
