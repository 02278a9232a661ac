//! Keeping this machine's folders, and the credentials in URLs, out of an export's columns.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use crate::secrets::redact;
use crate::storage::{display_uri, is_url};

/// Fields that name a row or say what was spoken. What looks like a path in them is part of that.
const VERBATIM: [&str; 9] =
    ["key", "src_key", "root_key", "text", "txt", "sentence", "transcript", "word", "heard"];

/// The value `text` of the field `name`, with only the last part of each local path in it.
pub fn clean<'a>(name: &str, text: &'a str) -> Cow<'a, str> {
    /// A path among other words. It ends at white space, unless it is between quotes.
    static WITHIN: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"(?:(?:file:/{0,2}|~)?/[^/\s]|[A-Za-z]:\\|\\\\\w)";
        let quoted = format!(r#"(['"`])({start}[^'"`\n]*)"#);
        let bare = format!(r#"(^|[^-\w/\\.~*}}\])])({start}[^\s'"`,;|<>)\]]*)"#);
        Regex::new(&format!("{quoted}|{bare}")).expect("a valid pattern")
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
    let shorten = |found: &Captures<'_>| {
        let [before, path] = found.extract().1;
        format!("{before}{}", last_part(path).unwrap_or_else(|| path.into()))
    };
    let is_one_path = !text.contains(" /") && !text.contains([',', ';', '|', '\n']);
    match last_part(text).filter(|_| is_one_path) {
        Some(last) => last.into(),
        None => redact(&WITHIN.replace_all(text, shorten)).into_owned().into(),
    }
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

/// The last part of `text`, if that is a local path. Phonemes or markup between slashes are not.
fn last_part(text: &str) -> Option<String> {
    const USUAL_ROOTS: [&str; 14] = [
        "Users",
        "Volumes",
        "content",
        "data",
        "export",
        "gpfs",
        "home",
        "lustre",
        "media",
        "mnt",
        "nfs",
        "scratch",
        "srv",
        "workspace",
    ];
    let shown = if text.starts_with("file:") { display_uri(text) } else { text.into() };
    let parts = shown.split(['/', '\\']).filter(|part| !part.is_empty()).collect_vec();
    let (first, last) = (*parts.first()?, *parts.last()?);
    let is_suffix = |suffix: &str| {
        (2..=8).contains(&suffix.len())
            && suffix.starts_with(|c: char| c.is_ascii_alphabetic())
            && suffix.chars().all(|c| c.is_ascii_alphanumeric())
    };
    let is_file = last.rsplit_once('.').is_some_and(|(_, suffix)| is_suffix(suffix));
    let is_rooted =
        || is_file || USUAL_ROOTS.contains(&first) || Path::new("/").join(first).is_dir();
    let has_drive = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && matches!(text.get(1..3), Some(":\\" | ":/"));
    let is_path = ["file:/", "~/"].iter().any(|start| text.starts_with(start))
        || (has_drive && !is_url(text))
        || (text.starts_with("\\\\") && parts.len() > 2)
        || (text.starts_with('/') && parts.len() > 1 && is_rooted());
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
            ("from:/home/me/a.wav;<f>/x/y/b.wav</f>", "from:a.wav;<f>b.wav</f>"),
            ("cat '/home/me/My Corpus/a.wav' |", "cat 'a.wav' |"),
            ("https://me:pw@host/a/b.wav?sig=1", "https://host/a/b.wav"),
        ] {
            assert_eq!(clean("note", text), public);
        }
        for text in [
            "/həˈloʊ/ /wɜːld/",
            "/laughs/ and/or 5 km/h",
            "/k/æ/t/",
            r"\alpha + \beta = \gamma",
            "s3://bucket/a/b.wav",
            "clips/a.wav",
            r#"{"a": "b/c"}"#,
        ] {
            assert_eq!(clean("note", text), text);
        }
    }
}
