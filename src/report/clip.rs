//! A clip on the page: its player, its texts, and what `review.js` needs to let one change them.

use std::collections::HashMap;

use itertools::Itertools;
use maud::{Markup, html};

use super::examples::{ExampleClip, Examples};
use super::text::shorten;
use crate::query::Word;
use crate::text::{English, disputed};

/// A word with a lower probability is marked.
const DOUBTFUL: f64 = 0.8;
/// A longer text is cut, and so cannot be edited here.
const MOST_CHARACTERS: usize = 1000;

/// The section for `examples`, with one of the `players` for each clip.
pub fn section(
    Examples { title, which, clips }: &Examples,
    players: &[Markup],
    is_reviewed: bool,
) -> Markup {
    // Without the table of British spellings, which would have to be fetched.
    let english =
        clips.iter().any(|clip| clip.given.is_some()).then(|| English::new(HashMap::new()));
    html! {
        @if !clips.is_empty() {
            section.clips {
                h2 { (title) small { (which) } }
                @for (clip, player) in clips.iter().zip(players) {
                    @let row = is_reviewed.then(|| row(clip));
                    article data-row=[&row] tabindex=[row.as_ref().map(|_| 0)] .dropped[is_reviewed && !clip.keep] {
                        (player)
                        div {
                            @match clip.given.as_deref().zip(english.as_ref()) {
                                Some((given, english)) => (compared(given, clip.text.as_deref(), english)),
                                None => (label(clip, is_reviewed)),
                            }
                            small { (details(clip)) }
                        }
                        @if is_reviewed { button.keep type="button" tabindex="-1" { @if clip.keep { "Kept" } @else { "Dropped" } } }
                    }
                }
            }
        }
    }
}

/// The clip's name and present values, as JSON.
fn row(ExampleClip { key, shard, times: [tstart, tend], keep, .. }: &ExampleClip) -> String {
    serde_json::json!({"key": key, "shard": shard, "tstart": tstart, "tend": tend, "keep": keep})
        .to_string()
}

fn label(clip: &ExampleClip, is_reviewed: bool) -> Markup {
    html! {
        @if let Some(text) = &clip.text {
            @let shown = shorten(text, MOST_CHARACTERS);
            @let editing = (is_reviewed && shown == *text).then_some("plaintext-only");
            p.text dir="auto" contenteditable=[editing] tabindex=[editing.map(|_| -1)] { (doubts_marked(&shown, &clip.words)) }
        }
    }
}

/// The `given` text above what was `heard`, each with the words marked that the other lacks.
fn compared(given: &str, heard: Option<&str>, english: &English) -> Markup {
    let (given, heard) =
        (shorten(given, MOST_CHARACTERS), heard.map(|heard| shorten(heard, MOST_CHARACTERS)));
    let marked = |text: &str, other: Option<&str>| {
        let words = text.split_whitespace().collect_vec();
        let differs =
            other.map_or(vec![false; words.len()], |other| disputed(&words, other, english));
        html! {
            @for (n, (word, differs)) in words.iter().zip(differs).enumerate() {
                @if n > 0 { " " }
                @if differs { mark { (word) } } @else { (word) }
            }
        }
    };
    html! {
        p.text.given dir="auto" { (marked(&given, heard.as_deref())) }
        @if let Some(heard) = &heard { p.text.heard dir="auto" { (marked(heard, Some(&given))) } }
    }
}

/// `text`, with those of its `words` marked that are in doubt.
fn doubts_marked(mut text: &str, words: &[Word]) -> Markup {
    let mut pieces = Vec::new();
    for word in words {
        let own = word.text.as_deref().unwrap_or_default();
        let Some((before, after)) = text.split_once(own) else { break };
        pieces.push((before, own, word.probability.filter(|&chance| chance < DOUBTFUL)));
        text = after;
    }
    html! {
        @for (before, word, doubt) in pieces {
            (before)
            @match doubt {
                Some(chance) => mark title=(format!("probability {chance:.2}")) { (word) },
                None => (word),
            }
        }
        (text)
    }
}

fn details(clip: &ExampleClip) -> String {
    let details = [
        Some(shorten(&clip.key, 200)),
        clip.reason.as_deref().map(|reason| shorten(reason, 40)),
        clip.language.as_deref().map(|language| shorten(language, 40)),
        clip.seconds.map(|seconds| format!("{seconds:.1} s")),
        clip.wer.map(|wer| format!("WER {:.0}%", 100.0 * wer)),
        clip.confidence.map(|confidence| format!("confidence {confidence:.3}").replace('-', "−")),
        clip.rate.map(|rate| format!("{rate:.1} characters a second")),
    ];
    details.into_iter().flatten().join(" · ")
}
