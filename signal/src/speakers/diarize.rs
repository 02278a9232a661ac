//! From a recording's pieces of speech and their embeddings to its speakers and their turns.

use std::ops::RangeInclusive;

use itertools::{Itertools, izip};

use super::clusters::Clusters;
use super::neighbours::IndexError;
use super::timeline::{LOCAL_SPEAKERS, Piece};
use super::voice::Voice;
use crate::segments::Segment;

/// Shorter pieces, in seconds, are given to a speaker but take no part in finding them.
const MIN_CLUSTERED: f32 = 0.8;
/// A cluster is a speaker if it has this share of the speech, or at any rate these seconds.
const MIN_SHARE: f32 = 0.01;
const MIN_SECONDS: RangeInclusive<f32> = 1.5..=10.0;
/// A cluster with under this share of the speech must stand out from each larger one by a margin beyond the
/// threshold. Otherwise it is mostly someone's laughter or shouting, of which a long recording has much.
const MINOR_SHARE: f32 = 0.05;
const MINOR_MARGIN: f32 = 0.05;
/// With more seconds of overlap, and over [`MIN_SHARE`] of it, a lone speaker has company that never talks alone.
const MIN_OVERLAP: f32 = 0.3;
/// The seconds from which a piece's embedding has its full say.
const RELIABLE_SECONDS: f32 = 1.6;
/// The say of the segmentation model in who speaks a piece, as a difference of cosines.
const VERDICT_WEIGHT: f32 = 0.05;
/// How often the pieces are given to their nearest speakers, whose voices then change.
const PASSES: usize = 2;
/// A speaker's shorter pause, in seconds, does not end their turn.
const MIN_PAUSE: f64 = 0.5;

/// How speakers are told apart.
#[derive(Clone, Debug)]
pub struct SpeakerRules {
    /// The lowest cosine of the mean embeddings of two long stretches of one speaker.
    pub threshold: f32,
    /// How many speakers there may be. There are never more than there are pieces with an embedding.
    pub count: RangeInclusive<usize>,
}

/// One speaker of a recording.
pub struct Speaker {
    /// When they talk, in order.
    pub turns: Vec<Segment>,
    /// Their mean embedding, at a length of 1. One who never talks alone has none.
    pub embedding: Option<Vec<f32>>,
}

/// The speakers of `pieces`, in the order in which they first talk. `embeddings` has one for each piece that is embedded.
pub fn find_speakers(
    pieces: &[Piece],
    embeddings: &[Vec<f32>],
    rules: &SpeakerRules,
) -> Result<Vec<Speaker>, IndexError> {
    let mut embeddings = embeddings.iter();
    let voice = |piece: &Piece| {
        let embedding = piece.is_embedded.then(|| embeddings.next())??;
        Some(Voice::new(embedding, piece.span().seconds() as f32).heard_in(&piece.presence))
    };
    let voices = pieces.iter().map(voice).collect_vec();
    let mut speakers = cluster(&voices.iter().flatten().collect_vec(), rules)?;
    let mut labels = Vec::new();
    for pass in 0..PASSES {
        let nearest =
            izip!(pieces, &voices).map(|(piece, own)| nearest(piece, own.as_ref(), &speakers));
        let nearest = nearest.collect_vec();
        let mut gathered = vec![None::<Voice<'_>>; speakers.len()];
        for (voice, &label) in
            izip!(&voices, &nearest).filter_map(|(voice, label)| Some((voice.clone()?, label)))
        {
            match &mut gathered[label] {
                Some(speaker) => speaker.absorb(voice),
                nobody => *nobody = Some(voice),
            }
        }
        let is_too_few = gathered.iter().flatten().count() < *rules.count.start();
        if pass == 0 || !is_too_few {
            labels = nearest;
            speakers = izip!(gathered, speakers).map(|(new, old)| new.unwrap_or(old)).collect();
        }
    }

    let overlap: f32 = pieces
        .iter()
        .filter(|piece| piece.is_overlap)
        .map(|piece| piece.span().seconds() as f32)
        .sum();
    let mut found = speakers
        .iter()
        .map(|voice| Speaker { turns: Vec::new(), embedding: Some(voice.embedding()) })
        .collect_vec();
    if found.len() == 1
        && overlap > MIN_OVERLAP.max(MIN_SHARE * speakers[0].seconds())
        && *rules.count.end() > 1
    {
        found.push(Speaker { turns: Vec::new(), embedding: None });
    }
    for (piece, label) in pieces.iter().zip(labels) {
        let labels = match piece.is_overlap {
            true => {
                by_activity(piece, &speakers).chain(speakers.len()..found.len()).take(2).collect()
            }
            false => vec![label],
        };
        for label in labels {
            let (span, turns) = (piece.span(), &mut found[label].turns);
            match turns.last_mut() {
                Some(last) if span.start - last.end < MIN_PAUSE => last.end = span.end,
                _ => turns.push(span),
            }
        }
    }
    found.retain(|speaker| !speaker.turns.is_empty());
    found.sort_by(|a, b| a.turns[0].start.total_cmp(&b.turns[0].start));
    Ok(found)
}

/// The voices of the speakers, those with the most speech first.
fn cluster<'a>(voices: &[&Voice<'a>], rules: &SpeakerRules) -> Result<Vec<Voice<'a>>, IndexError> {
    let (fewest, most) = (*rules.count.start(), *rules.count.end());
    let is_long = |voice: &&&Voice<'_>| voice.seconds() >= MIN_CLUSTERED;
    let long = voices.iter().filter(is_long).copied().collect_vec();
    let voices = if long.len() < fewest { voices } else { &long };
    let speech: f32 = voices.iter().map(|voice| voice.seconds()).sum();
    let enough = (MIN_SHARE * speech).clamp(*MIN_SECONDS.start(), *MIN_SECONDS.end());
    // The clusters at a threshold with the speakers first, and the number of those.
    let at = |threshold: f32| {
        let mut clusters = Clusters::new(voices.iter().copied().cloned());
        clusters.merge([Voice::average_cosine, Voice::similarity], threshold)?;
        let (mut speakers, mut others) = (Vec::<Voice<'_>>::new(), Vec::new());
        for voice in by_seconds(clusters) {
            let stands_out =
                |larger: &Voice<'_>| voice.similarity(larger) < threshold - MINOR_MARGIN;
            let is_speaker = voice.seconds() >= enough
                && (voice.seconds() >= MINOR_SHARE * speech || speakers.iter().all(stands_out));
            if is_speaker || speakers.is_empty() { &mut speakers } else { &mut others }.push(voice);
        }
        Ok((speakers.len(), [speakers, others].concat()))
    };

    let (mut count, mut clusters) = at(rules.threshold)?;
    let wanted = count.clamp(fewest, most);
    // For more speakers, a stricter threshold is tried before the small clusters are, which are often mere noise.
    let mut stricter = (1..=8).map(|step| rules.threshold + step as f32 * 0.02);
    while let Some(threshold) = stricter.next().filter(|_| count < fewest) {
        let split = at(threshold)?;
        if split.0 > count {
            (count, clusters) = split;
        }
    }
    let mut stricter = (1..=16).map(|step| rules.threshold + step as f32 * 0.1);
    while let Some(threshold) = stricter.next().filter(|_| clusters.len() < fewest) {
        clusters = at(threshold)?.1;
    }
    let mut kept = Clusters::new(clusters.into_iter().take(count.max(fewest)));
    // With the lowest threshold, a round ends early only where the index knows no more neighbours.
    for _ in wanted..count {
        kept.merge_by(Voice::similarity, f32::MIN, wanted)?;
    }
    Ok(by_seconds(kept))
}

fn by_seconds(clusters: Clusters<'_>) -> Vec<Voice<'_>> {
    clusters.into_voices().sorted_by(|a, b| b.seconds().total_cmp(&a.seconds())).collect()
}

/// The index of the speaker who is most like a `piece` and its `own` voice.
fn nearest(piece: &Piece, own: Option<&Voice<'_>>, speakers: &[Voice<'_>]) -> usize {
    let seconds = piece.span().seconds() as f32;
    let score = |speaker: &Voice<'_>| {
        let (same, different) = speaker.verdicts(piece.presence.iter().copied());
        own.map_or(0.0, |own| own.cosine(speaker)) * (seconds / RELIABLE_SECONDS).min(1.0)
            + VERDICT_WEIGHT * (same - different) / (same + different + seconds / 2.0)
    };
    speakers.iter().map(score).position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0)
}

/// The indices of all `speakers`, first those whose local speakers are the most active in `piece`.
fn by_activity(piece: &Piece, speakers: &[Voice<'_>]) -> impl Iterator<Item = usize> {
    let mut scores = vec![0.0; speakers.len()];
    for ((window, active), local) in piece.presence.iter().cartesian_product(0..LOCAL_SPEAKERS) {
        let shares =
            speakers.iter().map(|voice| voice.presence_in(*window).map_or(0.0, |own| own[local]));
        let total = shares.clone().sum::<f32>() + 0.05;
        scores
            .iter_mut()
            .zip(shares)
            .for_each(|(score, share)| *score += active[local] * share / total);
    }
    (0..speakers.len()).sorted_by(|&a, &b| f32::total_cmp(&scores[b], &scores[a]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::speakers::Timeline;

    /// The turns, in whole seconds, that are found when both models are right about these. A speaker's
    /// embedding is at an angle of as many radians as `angles` has for them.
    fn found(
        turns: &[(usize, usize, usize)],
        angles: &[f32],
        count: RangeInclusive<usize>,
    ) -> Vec<Vec<(usize, usize)>> {
        let talking = |sample: usize| {
            let now = turns
                .iter()
                .filter(move |(start, end, _)| (*start..*end).contains(&(sample / 16_000)));
            now.map(|turn| turn.2)
        };
        let mut timeline = Timeline::new(40 * 16_000);
        for start in timeline.starts() {
            let mut local = Vec::new();
            let classes = |frame: usize| {
                local.extend(talking(start + 495 + frame * 270));
                local = local.iter().copied().unique().collect();
                let bits = talking(start + 495 + frame * 270)
                    .map(|who| 1 << local.iter().position(|&known| known == who).unwrap());
                let bits: usize = bits.sum();
                [0, 1, 2, 4, 3, 5, 6].map(|class| f32::from(class == bits))
            };
            timeline.add(start, &(0..589).map(classes).collect_vec());
        }
        let pieces = timeline.pieces();
        let embed = |piece: &Piece| {
            let angle = angles[talking(piece.samples.start + 1000).next().unwrap()];
            vec![angle.cos(), angle.sin()]
        };
        let embeddings = pieces.iter().filter(|piece| piece.is_embedded).map(embed).collect_vec();
        let speakers =
            find_speakers(&pieces, &embeddings, &SpeakerRules { threshold: 0.85, count }).unwrap();
        let rounded = |turn: &Segment| (turn.start.round() as usize, turn.end.round() as usize);
        speakers.iter().map(|speaker| speaker.turns.iter().map(rounded).collect()).collect()
    }

    const ANY: RangeInclusive<usize> = 1..=usize::MAX;

    #[test]
    fn turns_overlap_and_a_speaker_is_known_again_after_a_long_time() {
        let turns = [(1, 8, 0), (6, 20, 1), (12, 13, 0), (21, 30, 2), (32, 40, 0)];
        let expected = [vec![(1, 8), (12, 13), (32, 40)], vec![(6, 20)], vec![(21, 30)]];
        assert_eq!(found(&turns, &[0.0, 1.0, 2.0], ANY), expected);
        assert_eq!(found(&[], &[], 2..=2), [[]; 0]);
    }

    #[test]
    fn the_bounds_split_and_join_the_most_similar_voices() {
        let (turns, angles) = ([(0, 8, 0), (15, 19, 1), (30, 40, 2)], [0.0, 1.5, 0.52]);
        let (two, three) =
            (vec![vec![(0, 8), (30, 40)], vec![(15, 19)]], [[(0, 8)], [(15, 19)], [(30, 40)]]);
        assert_eq!(found(&turns, &angles, ANY), two);
        assert_eq!(found(&turns, &angles, 3..=5), three);
        assert_eq!(found(&turns, &[0.0, 2.5, 1.0], 1..=2), two);
        assert_eq!(found(&turns, &angles, 1..=1), [[(0, 8), (15, 19), (30, 40)]]);
    }

    #[test]
    fn one_who_never_talks_alone_is_a_speaker_too() {
        let turns = [(0, 30, 0), (10, 13, 1)];
        assert_eq!(found(&turns, &[0.0], ANY), [[(0, 30)], [(10, 13)]]);
        assert_eq!(found(&turns, &[0.0], 1..=1), [[(0, 30)]]);
    }
}
