//! Parquet as the `datasets` library and the Hub's viewer want it.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, StringArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use serde_json::json;

use super::card::{self, Feature};
use super::format::{FileFormat, Split, SplitWriter};
use super::rows::SpilledRows;
use super::sample::{Sample, SampleAudio};
use crate::error::{Error, Result};
use crate::jobs::unwritable;

/// The rows in a row group. The Hub's viewer reads one group at a time.
const GROUP_ROWS: usize = 100;
const GROUP_BYTES: usize = 100 << 20;

pub struct HuggingFace {
    schema: SchemaRef,
    /// The position of the audio column.
    audio: Option<usize>,
    features: Vec<(String, Feature)>,
    provenance: String,
}

/// The fields of an audio column. They must be exactly these, or the column loads as a plain struct.
fn audio_fields() -> Fields {
    vec![Field::new("bytes", DataType::Binary, true), Field::new("path", DataType::Utf8, true)]
        .into()
}

impl HuggingFace {
    /// Only a `rate` that all clips have is declared, because readers resample to it.
    pub fn new(rows: &SpilledRows, rate: Option<u32>, provenance: String) -> Result<Self> {
        let mut fields = rows.schema.fields().to_vec();
        if let Some((name, at)) = &rows.audio {
            fields.insert(*at, Arc::new(Field::new(name, DataType::Struct(audio_fields()), true)));
        }
        let feature = |field: &Arc<Field>| {
            let feature =
                if *field.data_type() == DataType::Struct(audio_fields()) {
                    Some(Feature::Audio(rate.filter(|_| {
                        rows.audio.as_ref().is_some_and(|(name, _)| name == field.name())
                    })))
                } else {
                    Feature::of(field.data_type())
                };
            let refuse = || {
                Error::invalid(format!(
                    "`datasets` has no type for the column {} ({}); cast it, or leave it out with --columns",
                    field.name(),
                    field.data_type()
                ))
            };
            feature.map(|feature| (field.name().clone(), feature)).ok_or_else(refuse)
        };
        let features: Vec<_> = fields.iter().map(feature).try_collect()?;
        let metadata = json!({"info": {"features": card::features_json(&features)}});
        let schema = Schema::new_with_metadata(
            fields,
            [("huggingface".into(), metadata.to_string())].into(),
        );
        Ok(Self {
            schema: Arc::new(schema),
            audio: rows.audio.as_ref().map(|(_, at)| *at),
            features,
            provenance,
        })
    }
}

impl FileFormat for HuggingFace {
    fn path(&self, split: &str, index: usize, count: usize) -> String {
        format!("data/{split}-{index:05}-of-{count:05}.parquet")
    }

    fn begin(&self, file: File) -> Result<Box<dyn SplitWriter>> {
        let metadata = self
            .schema
            .metadata()
            .iter()
            .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_key_value_metadata(Some(metadata.collect()));
        if let Some(at) = self.audio {
            let bytes = ColumnPath::new(vec![self.schema.field(at).name().clone(), "bytes".into()]);
            properties = properties
                .set_column_compression(bytes.clone(), Compression::UNCOMPRESSED)
                .set_column_dictionary_enabled(bytes.clone(), false)
                .set_column_statistics_enabled(bytes, EnabledStatistics::None);
        }
        let writer = ArrowWriter::try_new(file, Arc::clone(&self.schema), Some(properties.build()))
            .map_err(unwritable)?;
        Ok(Box::new(ParquetShard { writer, schema: Arc::clone(&self.schema), audio: self.audio }))
    }

    fn descriptions(&self, splits: &[Split]) -> Vec<(String, String)> {
        let files_of = |split: &str| format!("data/{split}-*");
        vec![(
            card::CARD.into(),
            card::card(splits, files_of, Some(&self.features), &self.provenance),
        )]
    }
}

struct ParquetShard {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    audio: Option<usize>,
}

impl SplitWriter for ParquetShard {
    fn has_room(&self, sample: &Sample, limit: u64) -> Result<bool> {
        let audio = if let Some(SampleAudio::Embedded(clip)) = &sample.sound {
            clip.bytes.len()
        } else {
            0
        };
        Ok((self.writer.bytes_written() + self.writer.in_progress_size() + audio) as u64 <= limit)
    }

    fn write(&mut self, sample: Sample) -> Result<()> {
        let mut columns = sample.fields.columns().to_vec();
        if let (Some(at), Some(SampleAudio::Embedded(clip))) = (self.audio, sample.sound) {
            let parts: Vec<ArrayRef> = vec![
                Arc::new(BinaryArray::from(vec![&clip.bytes[..]])),
                Arc::new(StringArray::from(vec![format!("{}.{}", sample.name, clip.suffix)])),
            ];
            columns.insert(at, Arc::new(StructArray::new(audio_fields(), parts, None)));
        }
        self.writer
            .write(&RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
            .map_err(unwritable)?;
        if self.writer.in_progress_size() >= GROUP_BYTES {
            self.writer.flush().map_err(unwritable)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<File> {
        self.writer.into_inner().map_err(unwritable)
    }
}
