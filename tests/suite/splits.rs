//! Splits by length and by stratum, as a corpus grows.

use std::ops::Range;

use crate::support::{Scratch, noise};

/// A quarter of the recordings are in German.
const RECIPE: &str = "SELECT key, shard, key AS src_key, audio, CASE WHEN key::INT % 4 = 0 THEN 'de' ELSE 'en' END AS language
    FROM recordings";

/// Adds recordings of one second, and exports all with `flags`.
fn grow(scratch: &Scratch, numbers: Range<u32>, flags: &str) {
    numbers.for_each(|n| _ = scratch.write(&format!("in/{n}.wav"), noise(n, 1)));
    scratch.write("r.sql", RECIPE).earrow("run r.sql in -o out").exits(0);
    scratch.earrow(&format!("export out -o hub --format hf --overwrite {flags}")).exits(0);
}

fn counts(scratch: &Scratch, by: &str) -> Vec<String> {
    scratch.rows(&format!(
        "SELECT {by}, count(*) FROM read_audio('~/hub') GROUP BY {by} ORDER BY {by}"
    ))
}

#[test]
fn a_split_has_the_length_asked_for_and_keeps_its_rows() {
    let (scratch, flags) = (Scratch::new(), "--split test=8s,validation=0.05m");
    let held_out =
        "SELECT split, key FROM read_audio('~/hub') WHERE split != 'train' ORDER BY 1, 2";
    grow(&scratch, 0..20, flags);
    assert_eq!(counts(&scratch, "split"), ["test|8", "train|9", "validation|3"]);
    let before = scratch.rows(held_out);
    grow(&scratch, 20..60, flags);
    assert_eq!(scratch.rows(held_out), before);
    scratch
        .earrow("export out -o more --format hf --split test=1h")
        .refuses("leaves nothing for train");
}

#[test]
fn each_stratum_gives_its_share_and_train_gives_up_nothing() {
    let (scratch, flags) = (Scratch::new(), "--split train=3,test=1 --stratify language");
    let splits = "SELECT split, key FROM read_audio('~/hub') WHERE key::INT < 16 ORDER BY 1, 2";
    grow(&scratch, 0..16, flags);
    assert_eq!(
        counts(&scratch, "split, language"),
        ["test|de|1", "test|en|3", "train|de|3", "train|en|9"]
    );
    let before = scratch.rows(splits);
    grow(&scratch, 16..48, flags);
    assert_eq!(
        counts(&scratch, "split, language"),
        ["test|de|3", "test|en|9", "train|de|9", "train|en|27"]
    );
    assert_eq!(scratch.rows(splits), before);
}

#[test]
fn copies_share_a_split_from_the_first_export_on() {
    let (scratch, flags) = (Scratch::new(), "--split test=4s");
    (0..8).for_each(|n| _ = scratch.write(&format!("in/{}.wav", 100 + n), noise(n, 1)));
    let test = "SELECT key::INT % 100 AS n, count(*) FROM read_audio('~/hub') WHERE split = 'test' GROUP BY n ORDER BY n";
    grow(&scratch, 0..8, flags);
    let before = scratch.rows(test);
    assert!(before.len() == 2 && before.iter().all(|row| row.ends_with("|2")), "{before:?}");
    grow(&scratch, 0..0, flags);
    assert_eq!(scratch.rows(test), before);
}
