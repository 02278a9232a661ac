//! The rows that subtitles are made of.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::functions::crypto::expr_fn::md5;
use datafusion::functions::string::expr_fn::concat_ws;
use datafusion::logical_expr::{cast, ident, lit};
use datafusion::prelude::DataFrame;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::export::format::SubtitleFormat;
use crate::jobs::SRC_KEY;
use crate::sources::record::{KEY, LANGUAGE, SHARD, SPEAKER, TEXT};

const TURNS: &str = "turns";

/// `rows` with the columns of a [`Row`](super::row::Row) and those that judge it, in the order of their recordings and times.
pub fn select(mut rows: DataFrame, format: SubtitleFormat) -> Result<DataFrame> {
    let is_rttm = format == SubtitleFormat::Rttm;
    let is_turns = |field: &&FieldRef| field.name().ends_with(TURNS) && field.data_type().is_list();
    let turns = rows
        .schema()
        .fields()
        .iter()
        .find(is_turns)
        .filter(|_| is_rttm)
        .map(|field| ident(field.name()));
    if let Some(turns) = turns.clone() {
        // The times are in the list. A row whose list is NULL has no turn.
        rows = rows.filter(turns.clone().is_not_null())?.with_column(TURNS, turns)?;
        rows = rows.with_column("tstart", lit(0.0))?.with_column("tend", lit(0.0))?;
    }
    let fields = rows.schema().fields().clone();
    let has = |name: &&str| fields.find(name).is_some();
    let key = [SRC_KEY, KEY].into_iter().find(has);
    // Who speaks does not depend on a transcript, so an RTTM takes nothing that judges one.
    let (content, texts, others): (_, &[&str], &[&str]) = match is_rttm {
        true if turns.is_some() => (TURNS, &[SPEAKER], &[TURNS]),
        true => (SPEAKER, &[SPEAKER], &[]),
        false => (TEXT, &[TEXT, SPEAKER], &["words", "segments", "suspect", "keep"]),
    };
    let Some(key) = key.filter(|_| ["tstart", "tend", content].iter().all(has)) else {
        let or_turns = if is_rttm { ", or a list called turns" } else { "" };
        return Err(Error::invalid(format!(
            "this format needs the columns tstart, tend and {content}{or_turns}, and src_key or key for the recording",
        )));
    };
    let typed = |name: &str, data_type| cast(ident(name), data_type).alias(name);
    // The rows of `read_subtitles` may have several files, languages and tiers for one key.
    let is_read = key == KEY && has(&"file");
    let joined = |separator: &str, names: &[&str]| {
        let parts = names.iter().copied().filter(has).map(|name| cast(ident(name), DataType::Utf8));
        cast(concat_ws(lit(separator), parts.collect()), DataType::Utf8)
    };
    let (identity, name): (&[&str], &[&str]) = if is_read {
        (&["file", KEY, "tier"], &[KEY, LANGUAGE, "tier"])
    } else {
        (&[SHARD, key], &[key])
    };
    let columns = [
        cast(md5(joined("\n", identity)), DataType::Utf8).alias("recording"),
        joined(".", name).alias(SRC_KEY),
    ];
    let columns = itertools::chain!(
        columns,
        ["tstart", "tend", "total_seconds"]
            .into_iter()
            .filter(has)
            .map(|name| typed(name, DataType::Float64)),
        texts.iter().copied().filter(has).map(|name| typed(name, DataType::Utf8)),
        others.iter().copied().filter(has).map(ident),
    );
    let order = [SRC_KEY, "recording", "tstart", "tend"]
        .into_iter()
        .chain(texts.iter().copied().take(1).filter(has))
        .map(ident);
    Ok(rows.select(columns.collect_vec())?.sort_by(order.collect())?)
}
