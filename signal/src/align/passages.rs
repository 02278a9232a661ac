//! Finding the passages of a long text that a recogniser heard.
//!
//! Three heard words that the text has in a row are a seed. The seeds are chained so as to cover the most
//! words, with a price on each jump to another place, so passages may be skipped, repeated or out of order.
//! Edit distance fills in between the seeds. The time is linear in the heard words.

use std::ops::Range;

use itertools::Itertools;
use rapidfuzz::distance::levenshtein;

use super::source::{Break, SEED_WORDS, Source, key, plain_words};
use super::spelling::plain_letters;

/// Of a phrase that the text has more often than this, only the places just after the last seed are tried.
const MOST_PLACES: usize = 8;
/// The most words between two seeds of one passage.
const REACH: usize = 40;
/// Two seeds of one passage may have this many more words between them in the text than were heard, or fewer.
const MOST_DRIFT: usize = 10;
/// The words that a passage must have to be believed, if it is far from the last. Shorter phrases are in any book.
const JUMP_WORDS: f32 = 7.0;
/// The words that a passage must have if it is the next in the text but for up to [`NEAR`] words, or goes back by so many.
const SKIP_WORDS: f32 = 2.5;
const NEAR: usize = 400;
/// The most words by which a passage is extended beyond its first or last seed.
const EXTENSION: usize = 24;

/// A stretch of the text as it was heard: at least one pair, in the order of both.
pub(super) type Passage = Vec<Pair>;

/// A heard word, and the word of the text that it stands for.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub heard: usize,
    pub word: usize,
}

/// A seed, as the end of the best chain that leads to it.
struct Link {
    at: Pair,
    covered: f32,
    before: Option<usize>,
}

/// The passages of `source` in the `heard` words, in the order in which they were heard.
pub(super) fn find(source: &Source, heard: &[&str]) -> Vec<Passage> {
    let matcher = Matcher { source, heard };
    let seeds = chain(source, &heard.iter().map(|word| key(word)).collect_vec());
    let mut runs = seeds.chunk_by(|&a, &b| continues(a, b)).map(anchors).collect_vec();
    if runs.is_empty() && source.keys.len().max(heard.len()) <= EXTENSION {
        let all = matcher.align(
            &(0..heard.len()).collect_vec(),
            &(0..source.keys.len()).collect_vec(),
            End::Free,
        );
        runs.push(all);
    }
    runs.retain(|run| !run.is_empty());
    // A seed whose words its neighbours nearly all have was only a cheaper way to get from one to the other.
    let has_own_words = |n: usize| {
        let from = n
            .checked_sub(1)
            .and_then(|before| runs[before].last())
            .map_or(0, |last| last.heard + 1);
        let own = from..runs.get(n + 1).map_or(heard.len(), |next| next[0].heard);
        runs.len() == 1 || runs[n].iter().filter(|pair| own.contains(&pair.heard)).count() > 1
    };
    let runs = (0..runs.len()).filter(|&n| has_own_words(n)).map(|n| &runs[n][..]).collect_vec();

    let (mut passages, mut taken) = (Vec::new(), 0);
    for (n, run) in runs.iter().enumerate() {
        let run = &run[run.partition_point(|pair| pair.heard < taken)..];
        let next = runs.get(n + 1).copied().unwrap_or_default();
        let run = matcher.up_to(run, next);
        let Some(last) = run.last() else { continue };
        let end = next.first().map_or(heard.len(), |first| first.heard);
        let pairs = matcher.complete(&run, taken..end.max(last.heard + 1));
        taken = pairs[pairs.len() - 1].heard + 1;
        passages.push(pairs);
    }
    passages
}

/// Whether the seed `b` is in the same passage as the earlier seed `a`.
fn continues(a: Pair, b: Pair) -> bool {
    b.word > a.word && b.heard - a.heard <= REACH && drift(a, b) <= MOST_DRIFT
}

fn drift(a: Pair, b: Pair) -> usize {
    (b.word + a.heard).abs_diff(a.word + b.heard)
}

/// The starts of the seeds in the chain that covers the most `heard` words.
fn chain(source: &Source, heard: &[u64]) -> Vec<Pair> {
    // In a short clip, half of the words are enough.
    let jump = JUMP_WORDS.min(heard.len() as f32 / 2.0);
    let (mut links, mut leader) = (Vec::<Link>::new(), None::<usize>);
    for (position, seed) in heard.windows(SEED_WORDS).enumerate() {
        let (mut places, earlier) = (source.places(seed), links.len());
        if places.len() > MOST_PLACES {
            let last = leader.map_or(0, |leader| links[leader].at.word);
            places = &places[places
                .partition_point(|&at| at as usize <= last)
                .min(places.len() - MOST_PLACES)..][..MOST_PLACES];
        }
        let recent = links.partition_point(|link| link.at.heard + REACH < position)..earlier;
        for &word in places {
            let at = Pair { heard: position, word: word as usize };
            let after = |before: usize| {
                let Link { at: from, covered, .. } = links[before];
                let price = match from.word.abs_diff(at.word) {
                    _ if continues(from, at) => drift(from, at) as f32 / 4.0,
                    // Of two places that fit as well, the nearer wins.
                    distance @ ..NEAR => SKIP_WORDS.min(jump) + distance as f32 / NEAR as f32,
                    _ => jump + 1.0,
                };
                (covered + (at.heard - from.heard).min(SEED_WORDS) as f32 - price, Some(before))
            };
            let ways =
                recent.clone().chain(leader).map(after).chain([(SEED_WORDS as f32 - jump, None)]);
            let (covered, before) = ways.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            links.push(Link { at, covered, before });
        }
        for new in earlier..links.len() {
            if links[new].covered > leader.map_or(0.0, |leader| links[leader].covered) {
                leader = Some(new);
            }
        }
    }
    let mut seeds = std::iter::successors(leader, |&link| links[link].before)
        .map(|link| links[link].at)
        .collect_vec();
    seeds.reverse();
    seeds
}

/// The words of one passage's `seeds`, each once.
fn anchors(seeds: &[Pair]) -> Vec<Pair> {
    let mut pairs = Vec::<Pair>::new();
    for (seed, n) in seeds.iter().cartesian_product(0..SEED_WORDS) {
        let pair = Pair { heard: seed.heard + n, word: seed.word + n };
        if pairs.last().is_none_or(|last| last.heard < pair.heard && last.word < pair.word) {
            pairs.push(pair);
        }
    }
    pairs
}

/// Where an alignment of two lists of words ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    /// At the end of both.
    Fixed,
    /// Wherever it is best, which punctuation helps to be.
    Free,
    /// Like [`End::Free`], for lists that go back through the text.
    FreeBackwards,
}

struct Matcher<'a> {
    source: &'a Source,
    heard: &'a [&'a str],
}

impl Matcher<'_> {
    /// `run` up to where the `next` passage takes over. Words at the end of one may by chance also be those before
    /// the other, and then the change is where the two have the most punctuation.
    fn up_to(&self, run: &[Pair], next: &[Pair]) -> Vec<Pair> {
        let (Some(&last), Some(&first)) = (run.last(), next.first()) else { return run.into() };
        let further = (1..=EXTENSION).map(|n| Pair { heard: last.heard + n, word: last.word + n });
        let is_shared = |pair: &Pair| {
            (first.heard..next[next.len() - 1].heard).contains(&pair.heard)
                && self.source.keys.get(pair.word) == Some(&key(self.heard[pair.heard]))
        };
        let mut run = run.iter().copied().chain(further.take_while(is_shared)).collect_vec();
        let strength = |&len: &usize| {
            let last = run[len - 1];
            let after = next.get(next.partition_point(|pair| pair.heard <= last.heard));
            self.source.breaks[last.word + 1] as u8
                + after.map_or(0, |after| self.source.breaks[after.word] as u8)
        };
        let own = run.partition_point(|pair| pair.heard < first.heard).max(1);
        run.truncate((own..=run.len()).max_by_key(strength).unwrap_or(own));
        run
    }

    /// `anchors` with the pairs between them, and those before and after them among the `free` heard words.
    fn complete(&self, anchors: &[Pair], free: Range<usize>) -> Vec<Pair> {
        let (first, last) = (anchors[0], anchors[anchors.len() - 1]);
        let back = |words: Range<usize>| words.rev().take(EXTENSION).collect_vec();
        let on = |words: Range<usize>| words.take(EXTENSION).collect_vec();
        let mut pairs =
            self.align(&back(free.start..first.heard), &back(0..first.word), End::FreeBackwards);
        pairs.reverse();
        pairs.push(first);
        for (a, &b) in anchors.iter().tuple_windows() {
            if b.heard > a.heard + 1 && b.word > a.word + 1 {
                let [heard, words] = [a.heard + 1..b.heard, a.word + 1..b.word].map(Vec::from_iter);
                pairs.extend(self.align(&heard, &words, End::Fixed));
            }
            pairs.push(b);
        }
        pairs.extend(self.align(
            &on(last.heard + 1..free.end),
            &on(last.word + 1..self.source.keys.len()),
            End::Free,
        ));
        pairs
    }

    /// The pairs of the `heard` words and the `words` of the text that are most alike, in order.
    fn align(&self, heard: &[usize], words: &[usize], end: End) -> Vec<Pair> {
        const UNPAIRED: f32 = -0.6;
        let letters = |text: &str| plain_letters(text).collect_vec();
        let typed = |&word: &usize| {
            plain_words(self.source.typed(word..word + 1)).next().map_or("", |found| found.as_str())
        };
        let (rows, columns) = (
            heard.iter().map(|&word| letters(self.heard[word])).collect_vec(),
            words.iter().map(typed).map(letters).collect_vec(),
        );
        // From 1 for equal words down to -0.5.
        let likeness = |row: usize, column: usize| {
            1.5 * levenshtein::normalized_similarity(&rows[row], &columns[column]) as f32 - 0.5
        };
        let mut table = vec![vec![(0.0_f32, (0, 0)); words.len() + 1]; heard.len() + 1];
        for (row, column) in (0..=heard.len()).cartesian_product(0..=words.len()).skip(1) {
            let ways = [(1, 0), (0, 1), (1, 1)]
                .into_iter()
                .filter(|&(up, left)| up <= row && left <= column);
            let ways = ways.map(|(up, left)| {
                let gain = if up == left { likeness(row - 1, column - 1) } else { UNPAIRED };
                (table[row - up][column - left].0 + gain, (up, left))
            });
            table[row][column] = ways.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        }

        let worth = |&(row, column): &(usize, usize)| {
            let edge = match (end, column.checked_sub(1)) {
                (End::FreeBackwards, Some(last)) => words[last],
                (End::FreeBackwards, None) => words.first().map_or(0, |first| first + 1),
                (_, Some(last)) => words[last] + 1,
                (_, None) => words.first().copied().unwrap_or(0),
            };
            table[row][column].0 + if self.source.breaks[edge] > Break::None { 1.1 } else { 0.0 }
        };
        let ends = (0..=heard.len()).cartesian_product(0..=words.len());
        // A free end is a pair, so that the passage has a time there.
        let ends = ends.filter(|&(row, column)| table[row][column].1.0 == table[row][column].1.1);
        let best = (end != End::Fixed)
            .then(|| ends.max_by(|a, b| worth(a).total_cmp(&worth(b))))
            .flatten();
        let ((mut row, mut column), mut pairs) =
            (best.unwrap_or((heard.len(), words.len())), Vec::new());
        while row > 0 && column > 0 {
            let (up, left) = table[row][column].1;
            (row, column) = (row - up, column - left);
            pairs.extend((up == left).then(|| Pair { heard: heard[row], word: words[column] }));
        }
        pairs.reverse();
        pairs
    }
}
