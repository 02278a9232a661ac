//! The report's layout. Every list and text in it has a limit, so its size does not grow with the corpus.

use datafusion::prelude::SessionContext;
use indicatif::HumanCount;
use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::histogram;
use super::facts::{ExampleClip, Facts, Group, gather};
use super::player::{SECONDS, player};
use super::text::shorten;
use crate::error::Result;
use crate::query::Engine;

/// A second guard, behind the escaping: the page can neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; media-src data:";

/// The report on the job in `folder`. It registers tables in `context`.
pub async fn report(folder: &str, context: &SessionContext, engine: &Engine) -> Result<String> {
    let facts = gather(folder, context).await?;
    let clips = facts.worst.iter().chain(&facts.typical);
    let players = clips.map(|clip| player(clip.audio.clone(), None, SECONDS, engine));
    let players = futures::future::try_join_all(players).await?;
    Ok(page(&facts, &players).into_string())
}

/// The report's markup. `players` has one for each of the worst clips, and then for each typical clip.
fn page(facts: &Facts, players: &[Markup]) -> Markup {
    let (worst, typical) = players.split_at(facts.worst.len());
    let recipe = facts.job.recipe.as_deref().unwrap_or("a recipe of your own");
    let has_wer = facts.worst.iter().any(|clip| clip.wer.is_some());
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (facts.name) " · earrow report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (facts.name) }
                    p { (std::iter::once(recipe.into()).chain(facts.job.models.iter().map(|model| model.to_string())).join(" · ")) }
                }
                (totals(facts))
                section.cards { @for chart in &facts.histograms { (histogram(chart)) } }
                section.cards {
                    @if !facts.languages.is_empty() { (languages(&facts.languages, &facts.kept)) }
                    (causes("Failures by cause", "No recording failed.", &facts.failures))
                    (causes("Empty recordings", "Every readable recording has rows.", &facts.empties))
                }
                (clips(
                    "Worst clips",
                    if has_wer { "Those with the most errors." } else { "Those that the model was least sure of." },
                    &facts.worst,
                    worst,
                ))
                (clips("Typical clips", "A sample from the middle of the range.", &facts.typical, typical))
                footer { "Made by earrow " (env!("CARGO_PKG_VERSION")) ". The clips are in this file, as Opus." }
            }
        }
    }
}

fn totals(facts: &Facts) -> Markup {
    let none = Group::default();
    let status = |name| facts.statuses.iter().find(|group| group.name == name).unwrap_or(&none);
    let seconds: f64 = facts.statuses.iter().map(|group| group.seconds).sum();
    let recordings = facts.statuses.iter().map(|group| group.count).sum();
    let (kept, empty, failed) = (&facts.kept, status("empty"), status("failed"));
    // Rows that say nothing of their length stand for their recordings.
    let kept_seconds = if kept.seconds > 0.0 { kept.seconds } else { status("ok").seconds };
    let share =
        (seconds > 0.0).then(|| format!(", {:.0}% of the audio", 100.0 * kept_seconds / seconds));
    let tiles = [
        ("In", seconds, counted(recordings, "recording")),
        ("Kept", kept_seconds, counted(kept.count, "row") + &share.unwrap_or_default()),
        ("Empty", empty.seconds, counted(empty.count, "recording")),
        ("Failed", failed.seconds, counted(failed.count, "recording")),
    ];
    html! {
        section.totals {
            @for (title, seconds, detail) in tiles {
                @let is_failure = title == "Failed" && failed.count > 0;
                div.bad[is_failure] {
                    small { (title) }
                    strong { @if is_failure && seconds == 0.0 { "? h" } @else { (hours(seconds)) } }
                    small { (detail) @if is_failure { "; the unreadable have no length" } }
                }
            }
        }
    }
}

fn languages(languages: &[Group], all: &Group) -> Markup {
    html! {
        div #languages {
            strong { "Languages" }
            table {
                @for language in languages {
                    tr {
                        th { (shorten(&language.name, 40)) }
                        td.wide { div.bar style={ "width:" (100 * language.count / all.count) "%" } {} }
                        td.number { (hours(language.seconds)) }
                        td.number { (counted(language.count, "row")) }
                    }
                }
            }
        }
    }
}

fn causes(title: &str, if_none: &str, causes: &[Group]) -> Markup {
    html! {
        div.causes {
            strong { (title) }
            @if causes.is_empty() { p { (if_none) } }
            table {
                @for cause in causes {
                    tr {
                        td.number { (HumanCount(cause.count)) }
                        td.wide {
                            (shorten(&cause.name, 300))
                            @if !cause.example.is_empty() { small { "such as " (shorten(&cause.example, 120)) } }
                        }
                    }
                }
            }
        }
    }
}

fn clips(title: &str, which: &str, clips: &[ExampleClip], players: &[Markup]) -> Markup {
    html! {
        @if !clips.is_empty() {
            section.clips {
                h2 { (title) small { (which) } }
                @for (clip, player) in clips.iter().zip(players) {
                    article {
                        (player)
                        div {
                            @match clip.text.as_deref() {
                                Some("") => p.none { "no text" },
                                Some(text) => p dir="auto" { (shorten(text, 1000)) },
                                None => {},
                            }
                            small { (details(clip)) }
                        }
                    }
                }
            }
        }
    }
}

fn details(clip: &ExampleClip) -> String {
    let details = [
        Some(shorten(&clip.key, 200)),
        clip.language.as_deref().map(|language| shorten(language, 40)),
        clip.seconds.map(|seconds| format!("{seconds:.1} s")),
        clip.wer.map(|wer| format!("WER {:.0}%", 100.0 * wer)),
        clip.confidence.map(|confidence| format!("confidence {confidence:.2}").replace('-', "−")),
        clip.rate.map(|rate| format!("{rate:.1} characters a second")),
    ];
    details.into_iter().flatten().join(" · ")
}

fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        hours if hours >= 100.0 => format!("{} h", HumanCount(hours.round() as u64)),
        hours if hours >= 0.1 => format!("{hours:.2} h"),
        _ if seconds == 0.0 => "0 h".into(),
        _ if seconds < 100.0 => format!("{seconds:.0} s"),
        _ => format!("{:.1} min", seconds / 60.0),
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
