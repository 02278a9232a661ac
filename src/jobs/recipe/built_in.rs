//! The recipes in `sql/`, and the pieces of SQL that any recipe can include.

use itertools::Itertools;

use crate::models::asr::{DecodeOption, DecodeOptions, Values};

/// Pairs each name with the text of its file in `folder`.
macro_rules! sql_files {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../", $folder, "/", $name, ".sql")))),*]
    };
}

pub const BUILT_IN: &[(&str, &str)] = sql_files!(
    "sql":
    "transcribe",
    "transcribe_clips",
    "transcribe_shards",
    "transcribe_speakers",
    "curate",
    "vad",
    "chunks",
    "wav2vec2",
    "evaluate",
    "cloning",
    "codec_tokens",
    "token_accuracy",
    "audit",
    "inventory",
    "suspects",
    "duplicates",
    "disagreements",
    "single_speaker",
    "align",
    "diarize",
    "voices",
    "speakers"
);

const INCLUDED_FILES: &[(&str, &str)] = sql_files!(
    "sql/include":
    "diarize_options",
    "diarize_parameters",
    "normalized_texts",
    "speaker_prefix",
    "transcribe_columns",
    "transcribe_parameters",
    "transcribe_query"
);

/// `sql`, with each line `-- include: NAME` replaced by that piece. With any other name, the line is a comment.
pub fn expand_includes(sql: &str) -> String {
    let expand = |line: &str| {
        let options = DecodeOptions::DECLARED.iter();
        match line.trim().strip_prefix("-- include:")?.trim() {
            "decode_parameters" => Some(options.map(declaration).collect()),
            "decode_options" => {
                // The query passes the language itself, because it may come from a column.
                let names = options.map(|option| option.name).filter(|&name| name != "language");
                Some(names.map(|name| format!("    {name}: ${name}")).join(",\n") + "\n")
            }
            name => {
                let (_, text) = INCLUDED_FILES.iter().find(|(known, _)| *known == name)?;
                Some(expand_includes(text))
            }
        }
    };
    sql.split_inclusive('\n').map(|line| expand(line).unwrap_or_else(|| line.into())).collect()
}

/// The line that declares a decoding option as a parameter.
fn declaration(DecodeOption { name, values, default, help }: &DecodeOption) -> String {
    let assignment = match values {
        Values::Choice(_) | Values::Text => format!("${name} = '{default}'"),
        Values::Integer(_) | Values::Switch => format!("${name} = {default}"),
    };
    format!("-- {assignment:<21} -- {help}\n")
}
