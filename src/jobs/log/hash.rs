//! The hashes and ids that markers hold.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A 64-bit hash. It is stored in hexadecimal, because JSON's numbers do not hold 64 bits everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hash(pub u64);

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// A name that no other writer will choose, and that sorts by time.
pub fn unique_id() -> String {
    uuid::Uuid::now_v7().simple().to_string()
}
