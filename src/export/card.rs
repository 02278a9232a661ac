//! The dataset card, and the types of columns in the two notations of the `datasets` library.

use std::fmt::Write;

use arrow::datatypes::{DataType, TimeUnit};
use serde_json::{Value as Json, json};

use super::format::Split;

/// The name of the dataset card's file.
pub const CARD: &str = "README.md";

pub enum Feature {
    Audio(Option<u32>),
    Value(String),
    List(Box<Feature>),
    Struct(Vec<(String, Feature)>),
}

impl Feature {
    pub fn of(data_type: &DataType) -> Option<Self> {
        let name = match data_type {
            DataType::List(item) => return Some(Self::List(Box::new(Self::of(item.data_type())?))),
            DataType::Struct(fields) => {
                return fields
                    .iter()
                    .map(|field| Some((field.name().clone(), Self::of(field.data_type())?)))
                    .collect::<Option<_>>()
                    .map(Self::Struct);
            }
            DataType::Utf8 => "string".into(),
            DataType::Boolean => "bool".into(),
            DataType::Binary | DataType::Null | DataType::Date32 => {
                data_type.to_string().to_lowercase()
            }
            number if number.is_integer() || number.is_floating() => {
                number.to_string().to_lowercase()
            }
            DataType::Decimal128(precision, scale) => format!("decimal128({precision}, {scale})"),
            DataType::Timestamp(
                unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond | TimeUnit::Nanosecond),
                zone,
            ) => {
                let unit = unit.to_string().replace('µ', "u");
                format!(
                    "timestamp[{unit}{}]",
                    zone.iter().map(|zone| format!(", tz={zone}")).collect::<String>()
                )
            }
            _ => return None,
        };
        Some(Self::Value(name))
    }

    /// The notation of a Parquet file's metadata. A list is an array of one, because version 3 knows no `List`.
    fn to_json(&self) -> Json {
        match self {
            Self::Audio(None) => json!({"_type": "Audio"}),
            Self::Audio(Some(rate)) => json!({"sampling_rate": rate, "_type": "Audio"}),
            Self::Value(dtype) => json!({"dtype": dtype, "_type": "Value"}),
            Self::List(item) => json!([item.to_json()]),
            Self::Struct(fields) => features_json(fields),
        }
    }

    /// The notation of the dataset card: the key for its kind, and the details.
    fn to_yaml(&self) -> (&'static str, Json) {
        match self {
            Self::Audio(None) => ("dtype", "audio".into()),
            Self::Audio(Some(rate)) => ("dtype", json!({"audio": {"sampling_rate": rate}})),
            Self::Value(dtype) => ("dtype", dtype.as_str().into()),
            Self::List(item) => match item.to_yaml() {
                ("list", inner) => ("list", json!({"list": inner})),
                (_, inner) => ("list", inner),
            },
            Self::Struct(fields) => ("struct", features_yaml(fields).into()),
        }
    }
}

pub fn features_json(features: &[(String, Feature)]) -> Json {
    Json::Object(features.iter().map(|(name, feature)| (name.clone(), feature.to_json())).collect())
}

fn features_yaml(features: &[(String, Feature)]) -> Vec<Json> {
    features
        .iter()
        .map(|(name, feature)| (name, feature.to_yaml()))
        .map(|(name, (kind, details))| json!({"name": name, kind: details}))
        .collect()
}

/// `value` as YAML. JSON is valid YAML, except for characters that YAML forbids or takes for line ends.
fn yaml(value: &Json) -> String {
    let escaped = |c: char| match c {
        '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        plain => plain.into(),
    };
    value.to_string().chars().map(escaped).collect()
}

/// The text of `README.md`. `files_of` gives the pattern of a split's files.
///
/// With `features` it states the sizes too, and `datasets` then refuses to load the export unless its counts are exact.
pub fn card(
    splits: &[Split],
    files_of: fn(&str) -> String,
    features: Option<&[(String, Feature)]>,
    provenance: &str,
) -> String {
    let splits = || splits.iter().filter(|split| split.rows > 0);
    let items = |values: Vec<Json>| {
        values.iter().map(|value| format!("  - {}\n", yaml(value))).collect::<String>()
    };
    let files = items(
        splits().map(|split| json!({"split": split.name, "path": files_of(&split.name)})).collect(),
    );
    let mut card = format!("---\nconfigs:\n- config_name: default\n  data_files:\n{files}");
    if let Some(features) = features {
        let sizes = items(splits().map(|split| json!({"name": split.name, "num_bytes": split.bytes, "num_examples": split.rows})).collect());
        let (columns, bytes) =
            (items(features_yaml(features)), splits().map(|split| split.bytes).sum::<u64>());
        let _ = write!(
            card,
            "dataset_info:\n  features:\n{columns}  splits:\n{sizes}  download_size: {bytes}\n  dataset_size: {bytes}\n"
        );
    }
    card += "tags:\n- audio\n- earrow\n---\n\n# Speech dataset\n\n| Split | Rows | Hours |\n|---|---|---|\n";
    for split in splits() {
        let _ =
            writeln!(card, "| {} | {} | {:.3} |", split.name, split.rows, split.seconds / 3600.0);
    }
    card + "\n## How it was made\n\n" + provenance + "\n"
}
