//! What a rerun makes of a corpus that has been edited, moved or reached in another way.

use std::fs;

use crate::support::{HIGHEST, SECONDS, Scratch, noise, tar};

const NAMES: &str = "SELECT DISTINCT shard, src_key FROM read_dataset('~/out') ORDER BY 1, 2";

fn scratch(recipe: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("in/a.wav", noise(1, 1))
        .write("in/show/b.wav", noise(2, 2))
        .write("r.sql", recipe);
    scratch
}

/// Sets a sample that the fingerprint does not read to half of full scale and more.
fn click(wav: &mut [u8]) {
    let at = wav.len() / 4 / 2 * 2;
    wav[at..at + 2].copy_from_slice(&24_576_i16.to_le_bytes());
}

#[test]
fn an_edit_that_keeps_the_size_is_redone_and_a_touch_is_not() {
    let (scratch, mut clicked) = (scratch(HIGHEST), noise(3, 3));
    let write = |audio: &[u8]| {
        scratch
            .write("in/loose.wav", audio)
            .write("in/x.tar", tar(&[("member.wav", audio), ("other.wav", &noise(4, 1))]));
        scratch
            .write("listed/row.wav", audio)
            .write("listed/m.jsonl", r#"{"audio_filepath": "row.wav"}"#);
        scratch.earrow("run r.sql in listed -o out").exits(0)
    };
    write(&clicked).says("done: 6 recordings");
    write(&clicked).says("nothing new");
    click(&mut clicked);
    write(&clicked).says("done: 3 recordings").says("has 6 rows");
    assert_eq!(
        scratch.rows("SELECT src_key FROM read_dataset('~/out') WHERE highest = 0.75 ORDER BY 1"),
        ["loose", "member", "row"]
    );
}

#[test]
fn a_changed_side_input_redoes_the_recordings_that_it_bears_on() {
    let scratch = scratch(
        "SELECT shard, key AS src_key, speaker FROM recordings JOIN read_rttm('t.rttm') AS t USING (key)",
    );
    let run = |speaker: &str| {
        let turn = |key, speaker| format!("SPEAKER {key} 1 0 1 <NA> <NA> {speaker} <NA> <NA>\n");
        scratch
            .write("t.rttm", turn("a", "one") + &turn("show/b", speaker))
            .earrow("run r.sql in -o out")
            .exits(0)
    };
    run("two").says("done: 2 recordings");
    run("two").says("nothing new");
    run("six").says("done: 1 recordings");
    assert_eq!(
        scratch.rows("SELECT speaker FROM read_dataset('~/out') ORDER BY src_key"),
        ["one", "six"]
    );

    scratch.write("keep.txt", "a").write("voice.wav", noise(5, 1)).write(
        "r.sql",
        "SELECT shard, key AS src_key, duration('voice.wav') AS s FROM recordings WHERE key IN (SELECT line FROM read_lines('keep.txt'))",
    );
    let run = || scratch.earrow("run r.sql in -o kept").exits(0);
    let rows = || scratch.rows("SELECT src_key, s FROM read_dataset('~/kept')");
    run();
    scratch.write("keep.txt", "show/b");
    run();
    assert_eq!(rows(), ["show/b|1.0"]);
    scratch.write("voice.wav", noise(5, 2));
    run();
    assert_eq!(rows(), ["show/b|2.0"]);
}

#[test]
fn recordings_that_have_moved_have_their_rows_once() {
    let scratch = scratch(SECONDS);
    scratch
        .write("in/x.tar", tar(&[("c.wav", &noise(3, 1))]))
        .earrow("run r.sql in -o out")
        .exits(0);
    scratch
        .rename("in/a.wav", "in/z.wav")
        .earrow("run r.sql in -o out")
        .exits(0)
        .says("done: 1 recordings");
    scratch.rename("in", "new").earrow("run r.sql new -o out").exits(0).says("has 4 rows");
    assert_eq!(
        scratch.rows(NAMES),
        ["file://~/new|show/b", "file://~/new|z", "file://~/new/x.tar|c"]
    );
    assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (4, 3));
    scratch.earrow("export out -o hub --format hf").exits(0).says("has 4 rows");
}

#[test]
fn a_copy_beside_its_original_is_another_recording() {
    let scratch = scratch(HIGHEST);
    scratch.earrow("run r.sql in -o out").exits(0);
    // The original is not among these inputs, but is still there.
    scratch
        .write("in/twin.wav", noise(1, 1))
        .earrow("run r.sql in/twin.wav -o out")
        .exits(0)
        .says("has 3 rows");
    scratch
        .write("copy/b.wav", noise(2, 2))
        .earrow("run r.sql copy -o out")
        .exits(0)
        .says("warning: b has the same audio as show/b")
        .says("has 4 rows");
}

#[test]
fn a_folder_and_one_inside_it_give_their_recordings_once() {
    for (first, second, new) in
        [("in", "in/show", "nothing new"), ("in/show", "in", "done: 1 recordings")]
    {
        let scratch = scratch(SECONDS);
        scratch.earrow(&format!("run r.sql {first} -o out")).exits(0);
        let run = || scratch.earrow(&format!("run r.sql {second} -o out")).exits(0);
        run().says(new).says("has 3 rows");
        scratch.write("in/show/b.wav", noise(2, 5));
        run().says("done: 1 recordings").says("has 6 rows");
    }
}

#[test]
fn a_recipe_that_combines_recordings_never_loses_rows_to_a_limit_or_a_missing_disk() {
    let scratch = scratch("SELECT key FROM recordings WHERE duration(audio) > 0 ORDER BY key");
    let lines = |paths: &[&str]| {
        paths.iter().map(|path| format!("{{\"audio_filepath\": \"{path}\"}}\n")).collect::<String>()
    };
    scratch
        .write("in/m.jsonl", lines(&["a.wav", "show/b.wav"]))
        .earrow("run r.sql in/m.jsonl -o out")
        .exits(0);
    scratch
        .write("in/a.wav", noise(9, 1))
        .earrow("run r.sql in/m.jsonl -o out --limit 1")
        .exits(0)
        .says("has 2 rows");
    fs::remove_file(scratch.path("in/show/b.wav")).unwrap();
    scratch.earrow("run r.sql in/m.jsonl -o out").refuses("show/b.wav: no such file");
    assert_eq!(scratch.rows("SELECT key FROM read_dataset('~/out')"), ["a", "show/b"]);
}

#[test]
fn a_float_of_seventeen_digits_is_the_same_parameter_again() {
    let scratch = scratch("-- $x = 1.0\nSELECT shard, key AS src_key, $x AS x FROM recordings");
    for x in ["12.008000000000001", "10.860000000000001"] {
        let run = || scratch.earrow(&format!("run r.sql in -o out{x} -p x={x}")).exits(0);
        run();
        run().says("nothing new");
    }
}

#[test]
fn a_value_too_long_for_a_folder_fails_its_recording_alone() {
    let scratch = scratch("SELECT shard, key AS src_key, text FROM recordings");
    scratch.write("in/a.txt", "語".repeat(29)).write("in/show/b.txt", "short");
    scratch
        .earrow("run r.sql in -o out --partition-by text")
        .exits(3)
        .says("a failed: a value of text is too long");
    assert_eq!(scratch.rows("SELECT src_key, text FROM read_dataset('~/out')"), ["show/b|short"]);
}

#[test]
fn later_passes_keep_the_original_recording_and_the_place_in_it() {
    let scratch = Scratch::new();
    let halves = "SELECT key || '_' || half AS key, shard, key AS src_key, half * s AS tstart, (half + 1) * s AS tend, slice(audio, half * s, (half + 1) * s) AS audio
        FROM (SELECT shard, key, audio, duration(audio) / 2 AS s, unnest([0, 1]) AS half FROM recordings)";
    scratch.write("in/a.wav", noise(1, 8)).write("r.sql", halves);
    for (input, output) in [("in", "one"), ("one", "two"), ("two", "three")] {
        scratch.earrow(&format!("run r.sql {input} -o {output}")).exits(0);
    }
    let expected: Vec<_> =
        (0..8).map(|second| format!("file://~/in|a|{second}.0|{}.0", second + 1)).collect();
    assert_eq!(scratch.rows("SELECT root_shard, root_key, root_tstart, root_tend FROM read_dataset('~/three') ORDER BY key"), expected);
    let pass_on = "SELECT * EXCEPT (audio, src_key), key AS src_key, slice(audio, 0, 0.5) AS audio FROM recordings";
    scratch.write("r.sql", pass_on).earrow("run r.sql three -o four").exits(0);
    assert_eq!(scratch.rows("SELECT max(root_tend) FROM read_dataset('~/four')"), ["7.5"]);
    let ran = scratch.earrow("export three -o hub --format nemo --split a=1,b=1,c=1,d=1").exits(0);
    ran.says("has 8 rows");
}

#[test]
fn clips_that_differ_only_where_the_fingerprint_does_not_look_are_not_taken_for_a_move() {
    for recipe in [HIGHEST, SECONDS] {
        let (scratch, mut clicked) = (Scratch::new(), noise(1, 3));
        scratch
            .write("r.sql", recipe)
            .write("one/a.wav", &clicked)
            .earrow("run r.sql one -o out")
            .exits(0);
        fs::remove_dir_all(scratch.path("one")).unwrap();
        click(&mut clicked);
        scratch.write("two/b.wav", clicked).earrow("run r.sql two -o out").exits(0).says("2 ok");
    }
}

#[test]
fn renumbered_twins_and_failures_follow_their_files() {
    let scratch = scratch(HIGHEST);
    (0..20).for_each(|n| _ = scratch.write(&format!("in/twin{n}.wav"), noise(7, 1)));
    scratch.write("in/bad.wav", "<html>").earrow("run r.sql in -o out").exits(3);
    scratch.rename("in/show/b.wav", "in/a.wav").rename("in/bad.wav", "in/worse.wav");
    (0..5)
        .for_each(|n| _ = scratch.rename(&format!("in/twin{n}.wav"), &format!("in/other{n}.wav")));
    scratch.earrow("run r.sql in -o out").exits(3).says("21 ok, 0 empty, 1 failed");
}

#[test]
fn a_file_has_rows_once_whether_a_manifest_or_a_folder_gives_it() {
    for inputs in [["in", "in/show"], ["in/show", "in"]] {
        let scratch = scratch(SECONDS);
        scratch.write("in/metadata.csv", "file_name,text\na.wav,one\nshow/b.wav,two");
        inputs
            .iter()
            .cycle()
            .take(3)
            .for_each(|input| _ = scratch.earrow(&format!("run r.sql {input} -o out")).exits(0));
        assert_eq!(
            scratch.rows(NAMES),
            ["file://~/in/metadata.csv|a", "file://~/in/metadata.csv|show/b"]
        );
    }
}

#[test]
fn a_second_pass_drops_the_rows_that_the_first_has_withdrawn_and_no_others() {
    let scratch = scratch(SECONDS);
    let both = |flags: &str| {
        scratch.earrow(&format!("run r.sql in -o first{flags}")).exits(0);
        scratch.earrow("run r.sql first -o out").exits(0)
    };
    both("").says("has 3 rows");
    scratch.write("in/show/b.wav", noise(9, 1));
    both("").says("has 2 rows");
    both(" --overwrite --limit 1").says("has 2 rows");
}

#[test]
fn a_job_keeps_to_its_fields_when_a_result_gains_one() {
    let recipe = "SELECT shard, key AS src_key, r, [r] AS rs, unnest(r)
        FROM (SELECT *, {old: 1} AS r FROM recordings)";
    let scratch = scratch(recipe);
    scratch.earrow("run r.sql in -o out").exits(0);
    // This is what the same query would give with a function of a later release.
    for file in ["r.sql", "out/_earrow/commits/0000000000.json"] {
        let text = fs::read_to_string(scratch.path(file)).unwrap();
        scratch.write(file, text.replace("{old: 1}", "{old: 2, new: 3}"));
    }
    scratch.write("in/c.wav", noise(3, 1)).earrow("run r.sql in -o out").exits(0);
    assert_eq!(
        scratch.rows("SELECT * EXCEPT (shard) FROM read_dataset('~/out') WHERE src_key = 'c'"),
        ["c|{old: 2}|[{old: 2}]|2"]
    );
}

#[test]
fn a_table_of_paths_that_gains_a_copy_keeps_the_original() {
    let scratch = scratch(HIGHEST);
    scratch.write("in/copy.wav", noise(1, 1));
    for paths in ["'~/in/a.wav'", "'~/in/a.wav', '~/in/copy.wav'"] {
        scratch.rows(&format!("COPY (SELECT unnest([{paths}]) AS audio) TO '~/in/t.parquet'"));
        scratch.earrow("run r.sql in/t.parquet -o out").exits(0);
    }
    for table in ["read_audio('~/in/t.parquet')", "read_status('~/out')"] {
        assert_eq!(scratch.rows(&format!("SELECT key FROM {table} ORDER BY 1")), ["a", "copy"]);
    }
}
