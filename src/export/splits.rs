//! Splits of a given length or with given strata, which stay as they were when the corpus grows.
//!
//! No hash can promise that, since whatever joins a full split would push something out. So what went where is
//! recorded, in the folders of the jobs that the rows come from.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{About, Error, Result};
use crate::jobs::unique_id;
use crate::storage::{Depth, Location};

/// How large a split is to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Weight(f64),
    Hours(f64),
    /// Whatever the others leave.
    Rest,
}

/// What the choice of a row's split goes by. All but its length are hashes.
#[derive(Clone, Copy)]
pub struct Member {
    /// Rows of one group stay together. Groups are taken in the order of this.
    pub group: u64,
    pub stratum: u64,
    /// Its stretch of audio, by which it is known after its speaker has been renamed.
    pub sound: u64,
    pub seconds: f64,
}

/// What one export has decided beyond those before it.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The sizes that were asked for.
    sizes: String,
    /// By the split's name.
    groups: BTreeMap<String, Vec<u64>>,
    /// By the split's name. Those of the split that takes the rest are left out.
    sounds: BTreeMap<String, Vec<u64>>,
}

pub struct SplitPlan {
    /// The names and the sizes. The largest weight takes the rest, if none is [`Size::Rest`].
    pub sizes: Vec<(String, Size)>,
    /// The folders of the records.
    pub records: Vec<Location>,
    pub seed: u64,
}

#[derive(Default)]
struct Group {
    stratum: u64,
    seconds: f64,
    /// The position of its split, once that is settled.
    split: Option<usize>,
    /// Whether an earlier export has given it to the rest.
    was_rest: bool,
}

/// The split of each row, and what is to be recorded of that.
pub struct Assignment {
    pub splits: Vec<u32>,
    record: Option<Record>,
}

impl SplitPlan {
    fn rest(&self) -> usize {
        let rank = |at: &usize| match self.sizes[*at].1 {
            Size::Rest => f64::INFINITY,
            Size::Weight(weight) => weight,
            Size::Hours(_) => 0.0,
        };
        (0..self.sizes.len()).rev().max_by(|a, b| rank(a).total_cmp(&rank(b))).unwrap_or(0)
    }

    pub fn assign(&self, members: &[Member]) -> Result<Assignment> {
        let (rest, sizes, earlier) = (self.rest(), format!("{:?}", self.sizes), self.read()?);
        let names_by = |lists: fn(&Record) -> &BTreeMap<String, Vec<u64>>| -> HashMap<u64, &str> {
            let lists = earlier.iter().flat_map(lists);
            lists
                .flat_map(|(name, hashes)| hashes.iter().map(|&hash| (hash, name.as_str())))
                .collect()
        };
        let (known_groups, known_sounds) =
            (names_by(|record| &record.groups), names_by(|record| &record.sounds));
        let position = |name: &&str| self.sizes.iter().position(|(known, _)| known == name);

        let (mut groups, joined) = (BTreeMap::<u64, Group>::new(), join_copies(members));
        let root = |group: u64| joined.get(&group).copied().unwrap_or(group);
        for member in members {
            let group = groups
                .entry(root(member.group))
                .or_insert(Group { stratum: member.stratum, ..Group::default() });
            let [by_group, by_sound] =
                [known_groups.get(&member.group), known_sounds.get(&member.sound)];
            group.seconds += member.seconds;
            group.was_rest |= by_group.is_some();
            group.split = group.split.or([by_group, by_sound]
                .into_iter()
                .flatten()
                .filter_map(position)
                .find(|&at| at != rest));
        }
        // A model may have been trained on the rest, so that only gives rows up for sizes that are new.
        let may_take_rest = earlier.last().is_none_or(|last| last.sizes != sizes);
        self.fill(&mut groups.values_mut().collect_vec(), may_take_rest)?;

        let split_of = |group: &Group| group.split.unwrap_or(rest);
        let mut record = Record { sizes, ..Record::default() };
        for hash in members.iter().map(|member| member.group).unique() {
            let group = &groups[&root(hash)];
            // A split that is not asked for this time keeps its rows for the next.
            let (name, known) = (&self.sizes[split_of(group)].0, known_groups.get(&hash));
            if known.is_none() || (group.split.is_some() && known != Some(&name.as_str())) {
                record.groups.entry(name.clone()).or_default().push(hash);
            }
        }
        for member in members.iter().filter(|member| !known_sounds.contains_key(&member.sound)) {
            if let Some(at) = groups[&root(member.group)].split {
                record.sounds.entry(self.sizes[at].0.clone()).or_default().push(member.sound);
            }
        }
        let is_news = may_take_rest || !record.groups.is_empty() || !record.sounds.is_empty();
        let splits =
            members.iter().map(|member| split_of(&groups[&root(member.group)]) as u32).collect();
        Ok(Assignment { splits, record: is_news.then_some(record) })
    }

    /// Gives each split free `groups` of each stratum, for as long as they bring it nearer to its share of that.
    fn fill(&self, groups: &mut [&mut Group], may_take_rest: bool) -> Result<()> {
        let (rest, total) = (self.rest(), groups.iter().map(|group| group.seconds).sum::<f64>());
        let weight = |(_, size): &(String, Size)| {
            if let Size::Weight(weight) = size { *weight } else { 0.0 }
        };
        let share = |size: &(String, Size)| match size.1 {
            Size::Hours(hours) => hours * 3600.0 / total,
            _ => weight(size) / self.sizes.iter().map(weight).sum::<f64>(),
        };
        let shares = self
            .sizes
            .iter()
            .enumerate()
            .filter(|(at, _)| *at != rest)
            .map(|(at, size)| (at, share(size)))
            .collect_vec();
        let asked: f64 = shares.iter().map(|(_, share)| share).sum();
        if !(..1.0).contains(&asked) {
            return Err(Error::invalid(format!(
                "--split asks for {:.3} h of the {:.3} h that there are, which leaves nothing for {}",
                asked * total / 3600.0,
                total / 3600.0,
                self.sizes[rest].0
            )));
        }
        groups.sort_by_key(|group| (group.stratum, group.was_rest));
        let mut taken_from_rest = 0;
        for stratum in groups.chunk_by_mut(|a, b| a.stratum == b.stratum) {
            let whole: f64 = stratum.iter().map(|group| group.seconds).sum();
            for &(at, share) in &shares {
                let held: f64 = stratum
                    .iter()
                    .filter(|group| group.split == Some(at))
                    .map(|group| group.seconds)
                    .sum();
                let is_free =
                    |group: &Group| group.split.is_none() && (may_take_rest || !group.was_rest);
                let (mut lacking, mut left) = (
                    share * whole - held,
                    stratum.iter().filter(|group| group.split.is_none()).count(),
                );
                // Groups that fit come first, so that one long speaker does not overshoot where short ones would do.
                for slack in [1.0, 2.0] {
                    for group in stratum.iter_mut().filter(|group| is_free(group)) {
                        if group.seconds < slack * lacking && left > 1 {
                            (group.split, lacking, left) =
                                (Some(at), lacking - group.seconds, left - 1);
                            taken_from_rest += usize::from(group.was_rest);
                        }
                    }
                }
                // A split that is too small for any group gets the shortest.
                let is_empty = stratum.iter().all(|group| group.split != Some(at));
                let free =
                    stratum.iter_mut().filter(|group| is_empty && left > 1 && is_free(group));
                if let Some(shortest) = free.min_by(|a, b| {
                    (a.was_rest, a.seconds)
                        .partial_cmp(&(b.was_rest, b.seconds))
                        .unwrap_or(std::cmp::Ordering::Equal)
                }) {
                    shortest.split = Some(at);
                    taken_from_rest += usize::from(shortest.was_rest);
                }
            }
        }
        if taken_from_rest > 0 {
            tracing::warn!(
                "for these sizes, {taken_from_rest} groups of rows leave {}, where an earlier export had them",
                self.sizes[rest].0
            );
        }
        Ok(())
    }

    /// The records, from the oldest on.
    fn read(&self) -> Result<Vec<Record>> {
        let files: Vec<_> = self
            .records
            .iter()
            .map(|folder| folder.list(Depth::Children))
            .flatten_ok()
            .try_collect()?;
        let files = files
            .into_iter()
            .filter(|file| file.name.ends_with(".json"))
            .sorted_by(|a, b| a.name.cmp(&b.name));
        files
            .map(|file| {
                serde_json::from_slice(&file.location.read()?)
                    .map_err(Error::data)
                    .about(&file.location)
            })
            .collect()
    }

    pub fn save(&self, assignment: &Assignment) -> Result<()> {
        let Some(record) = &assignment.record else { return Ok(()) };
        let (name, json) =
            (format!("{}.json", unique_id()), serde_json::to_vec(record).map_err(Error::internal)?);
        let save = |folder: &Location| folder.join(&name)?.create(&json).map(drop);
        self.records.iter().try_for_each(save).about("cannot record the splits")
    }
}

/// For groups that have a sound in common, and so must share a split, the one that stands for them all.
fn join_copies(members: &[Member]) -> HashMap<u64, u64> {
    let (mut first_groups, mut parents) = (HashMap::new(), HashMap::new());
    let root = |parents: &HashMap<u64, u64>, group: u64| {
        std::iter::successors(Some(group), |group| parents.get(group).copied())
            .last()
            .unwrap_or(group)
    };
    for member in members {
        let first = *first_groups.entry(member.sound).or_insert(member.group);
        let [theirs, own] = [first, member.group].map(|group| root(&parents, group));
        if theirs != own {
            parents.insert(own, theirs);
        }
    }
    parents.keys().map(|&group| (group, root(&parents, group))).collect()
}
