//! Keeping this machine's folders, and the credentials in URLs, out of an export's columns.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_array};
use arrow::datatypes::DataType;
use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use crate::error::Result;
use crate::secrets::redact;
use crate::sources::store::{display_uri, is_url};

/// Fields that name a row or say what was spoken. What looks like a path in them is part of that.
const VERBATIM: [&str; 8] =
    ["key", "src_key", "root_key", "text", "txt", "sentence", "transcript", "word"];

/// `column`, with only the last part of each local path in it, at any depth.
pub fn publishable(name: &str, column: &ArrayRef) -> Result<ArrayRef> {
    let cleaned = |texts: &StringArray| {
        texts.iter().map(|text| Some(clean(name, text?))).collect::<StringArray>()
    };
    let names = match column.data_type() {
        DataType::Utf8 => return Ok(Arc::new(cleaned(column.as_string()))),
        other if other.is_string() => {
            let plain = publishable(name, &arrow::compute::cast(column, &DataType::Utf8)?)?;
            return Ok(arrow::compute::cast(&plain, other)?);
        }
        DataType::Struct(fields) => fields.iter().map(|field| field.name().as_str()).collect(),
        other if other.is_nested() => Vec::new(),
        _ => return Ok(Arc::clone(column)),
    };
    let data = column.to_data();
    let children = data.child_data().iter().zip(names.into_iter().chain(std::iter::repeat(name)));
    let children = children.map(|(child, name)| {
        publishable(name, &make_array(child.clone())).map(|child| child.to_data())
    });
    let children = children.try_collect()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

/// The value `text` of the field `name`.
fn clean<'a>(name: &str, text: &'a str) -> Cow<'a, str> {
    /// A path among other words, which ends at white space.
    static WITHIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(^|[\s'"=,(\[]|ark:|scp:)((?:file://|~)?/[^\s'",)\]]+|[A-Za-z]:\\[^\s'",)\]]+)"#,
        )
        .expect("a valid pattern")
    });
    if !text.contains(['/', '\\']) {
        return text.into();
    }
    if VERBATIM.contains(&name) {
        return redact(text);
    }
    if text.trim_start().starts_with(['{', '['])
        && let Ok(json) = serde_json::from_str::<Json>(text)
    {
        let cleaned = clean_json(name, &json);
        return if cleaned == json { text.into() } else { cleaned.to_string().into() };
    }
    // A shard's name is never fetched again, so it keeps no parameter that might be a credential.
    let text = if name.ends_with("shard") && is_url(text) {
        text.split('?').next().unwrap_or(text)
    } else {
        text
    };
    let has_one_path = text.matches(" /").next().is_none();
    let text = last_part(text).filter(|_| has_one_path).map_or_else(
        || {
            WITHIN.replace_all(text, |found: &Captures<'_>| {
                format!("{}{}", &found[1], last_part(&found[2]).unwrap_or_else(|| found[2].into()))
            })
        },
        Cow::Owned,
    );
    redact(&text).into_owned().into()
}

fn clean_json(name: &str, json: &Json) -> Json {
    match json {
        Json::String(text) => clean(name, text).into(),
        Json::Array(items) => items.iter().map(|item| clean_json(name, item)).collect(),
        Json::Object(fields) => Json::Object(
            fields
                .iter()
                .map(|(name, value)| (clean("", name).into(), clean_json(name, value)))
                .collect(),
        ),
        other => other.clone(),
    }
}

/// The last part of `text`, if that is a local path. Phonemes between slashes are not.
fn last_part(text: &str) -> Option<String> {
    let shown = if text.starts_with("file://") { display_uri(text) } else { text.into() };
    let parts = shown.split(['/', '\\']).filter(|part| !part.is_empty()).collect_vec();
    let last = *parts.last()?;
    let has_suffix = last
        .rsplit_once('.')
        .is_some_and(|(_, suffix)| suffix.starts_with(|c: char| c.is_ascii_alphabetic()));
    let is_rooted = || {
        parts.len() > 2
            || (parts.len() == 2 && (has_suffix || Path::new("/").join(parts[0]).is_dir()))
    };
    let is_path = text.starts_with("file://")
        || text.starts_with("~/")
        || (text.starts_with(|c: char| c.is_ascii_alphabetic())
            && matches!(text.get(1..3), Some(":\\" | ":/"))
            && !is_url(text))
        || (text.starts_with(['/', '\\']) && is_rooted());
    is_path.then(|| last.into())
}

#[cfg(test)]
mod tests {
    use super::clean;

    #[test]
    fn paths_lose_their_folders_and_other_text_stays() {
        for (text, public) in [
            ("/home/me/My Corpus/a b.wav", "a b.wav"),
            ("file:///data/a%20b/x.tar", "x.tar"),
            (r"C:\Users\me\a.flac", "a.flac"),
            ("ark:/mnt/me/feats.ark:17", "ark:feats.ark:17"),
            ("sox /home/me/a.sph -t wav /home/me/b.wav", "sox a.sph -t wav b.wav"),
            (
                r#"{"src": ["/srv/me/notes"], "text": "/a/b/c"}"#,
                r#"{"src":["notes"],"text":"/a/b/c"}"#,
            ),
            ("https://me:pw@host/a/b.wav?sig=1", "https://host/a/b.wav"),
        ] {
            assert_eq!(clean("note", text), public);
        }
        for text in [
            "/həˈloʊ/ /wɜːld/",
            "and/or 1/2",
            "s3://bucket/a/b.wav",
            "clips/a.wav",
            r#"{"a": "b/c"}"#,
        ] {
            assert_eq!(clean("note", text), text);
        }
    }
}
