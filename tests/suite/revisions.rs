//! A recipe's second query, which revises the rows across recordings.

use crate::support::{Scratch, tone};

/// Ranks the recordings by length, and keeps the longest `$top`.
const RANKS: &str = "-- $top = 2
-- partition by: keep
SELECT shard, key AS src_key, key, audio, duration(audio) AS seconds, 0 AS rank, true AS keep FROM recordings;
SELECT shard, src_key, key, place AS rank, place <= $top AS keep
FROM (SELECT *, row_number() OVER (ORDER BY seconds DESC) AS place FROM output) WHERE place != rank";
const ROWS: &str = "SELECT key, rank, keep FROM read_dataset('~/out') ORDER BY key";

fn corpus(recipe: &str) -> Scratch {
    let scratch = Scratch::new();
    for (name, seconds) in [("a", 1.0), ("b", 3.0), ("c", 2.0)] {
        scratch.write(&format!("in/{name}.wav"), tone(seconds));
    }
    scratch.write("r.sql", recipe);
    scratch
}

#[test]
fn the_rows_follow_the_corpus_as_it_grows_and_only_parts_that_change_are_written() {
    let scratch = corpus(RANKS);
    scratch.earrow("run r.sql in -o out --limit 2").exits(0);
    assert_eq!(scratch.rows(ROWS), ["a|2|true", "b|1|true"]);
    scratch.earrow("run r.sql in -o out").exits(0).says("done: 1 recordings");
    assert_eq!(scratch.rows(ROWS), ["a|3|false", "b|1|true", "c|2|true"]);
    assert_eq!(
        [scratch.plain_count("out/data"), scratch.plain_count("out/data/keep=false")],
        [3, 1]
    );

    let (files, markers) = (scratch.files("out/data"), scratch.files("out/_earrow/commits"));
    assert!(!scratch.earrow("run r.sql in -o out").exits(0).stderr.contains("revising"));
    assert_eq!(scratch.files("out/_earrow/commits"), markers);
    scratch.write("in/d.wav", tone(0.5)).earrow("run r.sql in -o out").exits(0);
    assert_eq!(scratch.rows(ROWS)[3], "d|4|false");
    assert!(files.iter().all(|file| scratch.files("out/data").contains(file)));
}

#[test]
fn ranks_and_a_preview_give_the_same_rows() {
    let scratch = corpus(RANKS);
    for rank in 0..2 {
        scratch
            .earrow(&format!("run r.sql in -o out --rank {rank} --world-size 2 -p top=1"))
            .exits(0);
    }
    assert_eq!(scratch.rows(ROWS), ["a|3|false", "b|1|true", "c|2|false"]);
    let preview = scratch.earrow("run r.sql in -p top=1 --format csv").exits(0).stdout;
    let ends: Vec<_> =
        preview.lines().skip(1).map(|line| line.rsplit_once(".0,").unwrap().1).collect();
    assert_eq!(ends, ["3,false", "1,true", "2,false"]);
}

#[test]
fn rows_that_await_their_revision_are_safe_and_are_not_exported() {
    let scratch = corpus(
        &RANKS
            .replace("place AS rank", "place / (count - 3) AS rank")
            .replace("AS place", "AS place, count(*) OVER () AS count"),
    );
    scratch
        .earrow("run r.sql in -o out")
        .refuses("all recordings are committed, but revising their rows failed");
    assert_eq!(scratch.rows(ROWS), ["a|0|true", "b|0|true", "c|0|true"]);
    scratch.earrow("export out -o hub --format hf").refuses("run the job's command again");
    scratch
        .write("in/d.wav", tone(0.5))
        .earrow("run r.sql in -o out")
        .exits(0)
        .says("done: 1 recordings");
    scratch.earrow("export out -o hub --format hf").exits(0).says("train has 2 rows");
}

#[test]
fn a_fault_in_the_second_query_is_found_before_any_work() {
    for (right, wrong, message) in [
        ("place AS rank", "place AS position", "no column position to change"),
        ("SELECT shard, src_key, key,", "SELECT key,", "need the columns shard, src_key and key"),
        ("FROM output", "FROM outputs", "outputs"),
        ("FROM recordings", "FROM recordings LIMIT 2", "move that into the second"),
    ] {
        let scratch = corpus(&RANKS.replace(right, wrong));
        scratch.earrow("run r.sql in -o out").refuses(message);
        assert!(!scratch.path("out").exists());
    }
}
