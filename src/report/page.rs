//! The report's layout. Every list and text in it has a limit, so its size does not grow with the corpus.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use datafusion::prelude::SessionContext;
use indicatif::HumanCount;
use itertools::{Itertools, chain};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::chart::histogram;
use super::facts::{Facts, Group, Purpose, Subject, gather};
use super::player::{SECONDS, player};
use super::text::{hours, shorten};
use super::{audit, clip};
use crate::error::Result;
use crate::query::Engine;

const SCRIPT: &str = include_str!("review.js");

/// The report on `subject`. It registers tables in `context`.
pub async fn report(
    subject: &Subject,
    context: &SessionContext,
    engine: &Engine,
) -> Result<String> {
    let facts = gather(subject, context).await?;
    let faults = if facts.purpose == Purpose::Audit {
        audit::cards(context).await?
    } else {
        html! {}
    };
    let mut sections = Vec::new();
    for examples in &facts.examples {
        let players =
            examples.clips.iter().map(|clip| player(clip.audio.clone(), None, SECONDS, engine));
        let players = futures::future::try_join_all(players).await?;
        sections.push(clip::section(examples, &players, facts.review.is_some()));
    }
    Ok(page(&facts, &faults, &sections).into_string())
}

/// A second guard, behind the escaping: the page can fetch nothing, and run nothing but its own script.
fn policy() -> String {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; style-src 'unsafe-inline'; media-src data:; script-src 'sha256-{script}'"
    )
}

/// The report's markup, with the lists of `faults` near its start and the sections of `examples` at its end.
fn page(facts: &Facts, faults: &Markup, examples: &[Markup]) -> Markup {
    let recipe = facts.job.recipe.as_deref().unwrap_or("a recipe of your own");
    let review = facts
        .review
        .as_ref()
        .filter(|_| facts.examples.iter().any(|examples| !examples.clips.is_empty()));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy());
                title { (facts.name) " · earrow report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (facts.name) }
                    p { (std::iter::once(recipe.into()).chain(facts.job.models.iter().map(|model| model.to_string())).join(" · ")) }
                }
                (totals(facts))
                @if !facts.dropped.is_empty() || facts.tradeoff.is_some() {
                    section.cards {
                        (outcomes(facts))
                        @if let Some(tradeoff) = &facts.tradeoff { (tradeoff.chart()) (tradeoff.table()) }
                    }
                }
                (faults)
                section.cards { @for chart in &facts.histograms { (histogram(chart)) } }
                section.cards {
                    (bars("languages", "Languages", facts.languages.iter()))
                    (bars("speakers", &counted(facts.speaker_count, "speaker"), facts.speakers.iter()))
                    (causes("Failures by cause", "No recording failed.", &facts.failures))
                    @if facts.purpose != Purpose::Faults {
                        (causes("Empty recordings", "Every readable recording has rows.", &facts.empties))
                    }
                }
                @if let Some(store) = review {
                    div #review data-store=(store) {
                        small {
                            kbd { "↓" } " " kbd { "↑" } " next and previous · " kbd { "Space" } " listen · " kbd { "Enter" } " edit · "
                            kbd { "K" } " keep · " kbd { "D" } " drop · then run " code { "earrow correct DIR fixes.csv" }
                        }
                        output {}
                        button type="button" { "Save fixes.csv" }
                    }
                }
                @for section in examples { (section) }
                footer { "Made by earrow " (env!("CARGO_PKG_VERSION")) ". The clips are in this file, as Opus." }
                @if review.is_some() { script { (PreEscaped(SCRIPT)) } }
            }
        }
    }
}

/// What the page calls the rows whose `keep` is not false, and the recordings without rows.
fn titles(purpose: Purpose) -> [&'static str; 2] {
    match purpose {
        Purpose::Dataset => ["Kept", "Empty"],
        Purpose::Audit => ["No fault found", "Empty"],
        Purpose::Scores => ["Scored", "Not scored"],
        Purpose::Faults => ["Faulty", "Not faulty"],
    }
}

fn totals(facts: &Facts) -> Markup {
    let none = Group::default();
    let status = |name| facts.statuses.iter().find(|group| group.name == name).unwrap_or(&none);
    let seconds: f64 = facts.statuses.iter().map(|group| group.seconds).sum();
    let recordings = facts.statuses.iter().map(|group| group.count).sum();
    let (kept, empty, failed) = (&facts.kept, status("empty"), status("failed"));
    // Rows that say nothing of their length stand for their recordings.
    let kept_seconds = if kept.seconds > 0.0 || !facts.dropped.is_empty() {
        kept.seconds
    } else {
        status("ok").seconds
    };
    let share =
        (seconds > 0.0).then(|| format!(", {:.0}% of the audio", 100.0 * kept_seconds / seconds));
    let [kept_title, empty_title] = titles(facts.purpose);
    let tiles = [
        ("In", seconds, counted(recordings, "recording")),
        (kept_title, kept_seconds, counted(kept.count, "row") + &share.unwrap_or_default()),
        (empty_title, empty.seconds, counted(empty.count, "recording")),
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

/// What became of the audio of the recordings that have rows.
fn outcomes(facts: &Facts) -> Markup {
    let heard = facts.statuses.iter().find(|group| group.name == "ok").map_or(0.0, |ok| ok.seconds);
    let seconds = heard - facts.kept.seconds - facts.dropped_seconds;
    let between = Group { name: "between clips".into(), seconds, ..Group::default() };
    let dropped = facts.dropped.iter().sorted_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let is_audit = facts.purpose == Purpose::Audit;
    let kept = Group {
        name: if is_audit { "no fault" } else { "kept" }.into(),
        example: String::new(),
        ..facts.kept
    };
    let groups =
        chain!([&kept], dropped, [&between]).filter(|group| group.count > 0 || group.seconds > 0.5);
    bars("outcomes", if is_audit { "Faults" } else { "Kept, and lost to each reason" }, groups)
}

/// A card with a bar for the length of each of `groups`, or for its rows if they have no length.
fn bars<'a>(id: &str, title: &str, groups: impl Iterator<Item = &'a Group> + Clone) -> Markup {
    let has_lengths = groups.clone().any(|group| group.seconds > 0.0);
    let size = |group: &Group| if has_lengths { group.seconds } else { group.count as f64 };
    html! {
        @if let Some(largest) = groups.clone().map(size).reduce(f64::max) {
            div id=(id) {
                strong { (title) }
                table.bars {
                    @for group in groups {
                        tr {
                            th title=(shorten(&group.name, 200)) { (shorten(&group.name, 40)) }
                            td.wide { div.bar style={ "width:" ((100.0 * size(group) / largest).round()) "%" } {} }
                            td.number { (hours(group.seconds)) }
                            td.number { @if group.count > 0 { (counted(group.count, "row")) } }
                        }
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

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
