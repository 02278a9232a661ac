//! The device that was asked for, and the hardware that this comes to.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::Precision;
use super::cuda::{self, Card};
use super::runtime::{Build, Place};
use crate::error::{About, Error, Result};
use crate::workers::{Pool, Workers};

/// Where models run. It is parsed from `auto`, `cpu`, `cuda`, or cards such as `cuda:0,1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// The first GPU if it is usable, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The NVIDIA GPUs with these numbers, all of which must be usable.
    Cuda(Vec<u32>),
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let cards = |numbers: &str| {
            let numbers: Option<Vec<u32>> = numbers.split(',').map(|n| n.parse().ok()).collect();
            numbers.filter(|numbers| numbers.iter().all_unique()).map(Self::Cuda)
        };
        let device = match name {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(vec![0])),
            _ => name.strip_prefix("cuda:").and_then(cards),
        };
        device.ok_or_else(|| {
            Error::invalid(format!(
                "unknown device '{name}'; give auto, cpu, cuda, or different cards such as cuda:0,1"
            ))
        })
    }
}

/// Somewhere that batches run, with the threads that run them.
#[derive(Clone)]
pub struct Lane {
    pub card: Option<Card>,
    pub workers: Workers,
}

impl Lane {
    pub fn place(&self) -> Place {
        self.card.as_ref().map_or(Place::Cpu, |card| Place::Card(card.number))
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.card, self.workers.threads()) {
            (Some(card), _) => card.fmt(f),
            (None, 1) => f.write_str("1 CPU thread"),
            (None, threads) => write!(f, "{threads} CPU threads"),
        }
    }
}

pub struct Hardware {
    pub build: Build,
    /// Each card has a thread of its own, which leaves all the workers to prepare its audio.
    cards: Vec<(Card, Pool)>,
}

impl Hardware {
    pub fn find(device: &Device) -> Result<Self> {
        let cards = match device {
            Device::Cuda(numbers) if numbers.is_empty() => {
                return Err(Error::invalid("cannot use CUDA: no card is named"));
            }
            Device::Cuda(numbers) => {
                let cards = numbers.iter().map(|&number| Card::open(number));
                cards.collect::<Result<_>>().about("cannot use CUDA")?
            }
            Device::Auto if Build::Cuda.is_obtainable() && cuda::has_driver() => {
                let explain = |why: &Error| tracing::info!("taking the CPU: {why}");
                Card::open(0).inspect_err(explain).into_iter().collect()
            }
            Device::Auto | Device::Cpu => Vec::new(),
        };
        let build = if cards.is_empty() { Build::Cpu } else { Build::Cuda };
        let cards = cards.into_iter().map(|card| Ok((card, Pool::new(1)?)));
        Ok(Self { build, cards: cards.collect::<Result<_>>()? })
    }

    /// For filling the caches of a machine with a GPU on one without.
    pub fn without_its_cards() -> Self {
        Self { build: Build::Cuda, cards: Vec::new() }
    }

    pub fn fastest(&self) -> Precision {
        if self.build == Build::Cuda { Precision::F16 } else { Precision::Int8 }
    }

    pub fn cards(&self) -> Vec<Lane> {
        let lane = |(card, pool): &(Card, Pool)| Lane {
            card: Some(card.clone()),
            workers: pool.workers().clone(),
        };
        self.cards.iter().map(lane).collect()
    }
}
