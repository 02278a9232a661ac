//! NeMo manifests, and other JSON lines with a field that names an audio file.

use std::sync::Arc;

use super::json::{self, Object};
use super::manifest::{Parse, Rows, adopt};
use super::table::PATH_COLUMNS;
use super::{Choice, Entries, Layout, Shard};
use crate::error::Result;
use crate::sources::Resolver;
use crate::sources::pattern::Listing;
use crate::sources::record::Entry;
use crate::sources::reference::Stretch;

pub struct Nemo;

impl Layout for Nemo {
    fn name(&self) -> &'static str {
        "nemo"
    }

    fn claim(
        &self,
        listing: &mut Listing,
        resolver: &Resolver,
        how: Choice,
    ) -> Result<Vec<Arc<dyn Shard>>> {
        let mut found = json::candidates(listing, resolver, how)?;
        found.retain(|(file, head)| match listing.named.contains(&file.name) {
            true => {
                how == Choice::Forced
                    || PATH_COLUMNS.iter().any(|name| json::mentions(&head.to_lowercase(), name))
            }
            false => json::mentions(head, "audio_filepath"),
        });
        adopt(
            listing,
            found.into_iter().map(|(file, _)| (file, Arc::new(parse) as Parse)).collect(),
            None,
            resolver,
        )
    }
}

pub fn parse(mut rows: Rows, _: &Resolver) -> Result<Entries> {
    Ok(Box::new(json::objects(rows.take_text(), &rows.manifest)?.map(move |(number, object)| {
        Ok(object
            .and_then(|object| entry(&rows, &object))
            .unwrap_or_else(|why| rows.bad_line(number, why)))
    })))
}

fn entry(rows: &Rows, object: &Object) -> Result<Entry, String> {
    let text = |wanted: &str| {
        object.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_str()
    };
    let path =
        PATH_COLUMNS.into_iter().find_map(text).ok_or("it has no audio_filepath or file_name")?;
    // Without an offset, `duration` is only the file's length, rounded.
    let stretch = json::seconds(object, "offset").and_then(|offset| {
        let Some(start) = offset else { return Ok(Stretch::default()) };
        Stretch::default().slice(
            start,
            json::seconds(object, "duration")?.map_or(f64::INFINITY, |seconds| start + seconds),
        )
    });
    let key = match (text("key"), &stretch) {
        (Some(key), _) => key.to_owned(),
        (None, Ok(stretch)) if stretch.start > 0.0 => {
            format!("{}-{:08}", rows.paths.key(path), (stretch.start * 1000.0).round())
        }
        (None, _) => rows.paths.key(path),
    };
    let used: &[&str] = if text("key").is_some() { &["key"] } else { &[] };
    Ok(json::with_fields(rows.entry(key, path, stretch), object, used))
}
