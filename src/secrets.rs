//! Passwords and signatures in URLs, which are never stored, exported or printed.
//!
//! A URL without them is its public form, and names the same file whoever signed it and when.

use std::borrow::Cow;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Captures, Regex};

/// In HTTP a user's name alone may be a token. Azure's `abfss://container@account` has no secret,
/// so other schemes count only with a password, in which AWS allows slashes.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let http = r#"(?<http>https?://)[^/\s?#"]*@"#;
    let other = r#"(?<other>(?:s3a?|gc?s|az|azure|abfss?|hf|s?ftps?)://)[^/\s:@"]+:[^\s@"]*@"#;
    Regex::new(&format!("(?i){http}|{other}")).expect("a valid pattern")
});

/// A URL up to its query, and the query. That ends at the `::` of a list of inputs, and before
/// the punctuation of a sentence.
static QUERY: LazyLock<Regex> = LazyLock::new(|| {
    let query = r#"(?:[:,;.)]?[^\s'"`<>\\#:,;.)]|[,;.)]+[^\s'"`<>\\#:,;.)])*"#;
    Regex::new(&format!(r#"(?i)(https?://[^?\n"]*)\?({query})"#)).expect("a valid pattern")
});

/// A parameter with one of these in its name is a credential, or changes along with one.
const MARKS: [&str; 19] = [
    "sig",
    "token",
    "secret",
    "auth",
    "credential",
    "pass",
    "pwd",
    "expir",
    "policy",
    "hmac",
    "hash",
    "jwt",
    "session",
    "accessid",
    "accesskey",
    "apikey",
    "keypair",
    "xamz",
    "xgoog",
];
/// The other parts of an Azure shared access signature.
const AZURE_PARTS: [&str; 21] = [
    "sv", "ss", "srt", "sp", "se", "st", "spr", "sip", "sr", "si", "sdd", "ses", "skoid", "sktid",
    "skt", "ske", "sks", "skv", "saoid", "suoid", "scid",
];

/// `text`, with each URL in it in its public form.
pub fn redact(text: &str) -> Cow<'_, str> {
    if !text.contains("://") {
        return text.into();
    }
    let without_logins = LOGIN.replace_all(text, "$http$other");
    let public =
        QUERY.replace_all(&without_logins, |url: &Captures<'_>| match split_query(&url[2]) {
            (_, secret) if secret.is_empty() => url[0].to_owned(),
            (public, _) if public.is_empty() => url[1].to_owned(),
            (public, _) => format!("{}?{public}", &url[1]),
        });
    if public == text { text.into() } else { public.into_owned().into() }
}

/// The parameters of `query` that say which file is meant, such as `id=5`, and those that open it.
pub fn split_query(query: &str) -> (String, String) {
    let is_azure = query.split('&').any(|parameter| parameter.starts_with("sig="));
    let is_public = |parameter: &&str| {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let name = name.to_ascii_lowercase().replace(['-', '_'], "");
        // `key` is an API key, unless it is an object's name.
        let is_key = (name.ends_with("key") || name == "code") && !value.contains(['.', '/']);
        let is_marked = name != "author" && MARKS.iter().any(|mark| name.contains(mark));
        !(is_key || is_marked || (is_azure && AZURE_PARTS.contains(&name.as_str())))
    };
    let (public, secret): (Vec<_>, Vec<_>) = query.split('&').partition(is_public);
    (public.into_iter().join("&"), secret.into_iter().join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_what_names_the_file_stays() {
        for (text, public) in [
            ("https://me:p%40ss@host:81/a@b.tar", "https://host:81/a@b.tar"),
            ("http://token@host/a?id=5&access_token=x", "http://host/a?id=5"),
            ("https://h/a?X-Amz-Date=1&X-Amz-Signature=f: denied", "https://h/a: denied"),
            ("https://h/a?sv=1&se=2026-01-01T00:00:00Z&sig=a%2B&v=2", "https://h/a?v=2"),
            ("https://h/a?Expires=1&Key-Pair-Id=2::https://h/b?key=3", "https://h/a::https://h/b"),
            (
                "read_audio('https://h/x {0..3}.tar?token=a.b.c')",
                "read_audio('https://h/x {0..3}.tar')",
            ),
            (r#"{"u": "s3://id:se/cret@b/k"}"#, r#"{"u": "s3://b/k"}"#),
        ] {
            assert_eq!(redact(text), public);
        }
        for text in ["abfss://box@acct/a", "hf://datasets/o/n@v1/a", "http://h/get?key=a.wav&se=1"]
        {
            assert_eq!(redact(text), text);
        }
    }
}
