//! What a rerun does and does not do.

use std::fs;

use crate::support::{SECONDS, Scratch, hf_parquet, tar, tone};

const RUN: &str = "run seconds.sql in -o out";
const PER_KEY: &str = "SELECT src_key, count(*) FROM read_dataset('~/out') GROUP BY 1 ORDER BY 1";

/// `a`, `b` and `c`, of one, two and three seconds.
fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("seconds.sql", SECONDS)
        .write("in/a.wav", tone(1.0))
        .write("in/b.wav", tone(2.0))
        .write("in/c.wav", tone(3.0));
    scratch
}

#[test]
fn a_limit_counts_recordings_and_a_later_run_carries_on() {
    let scratch = scratch();
    scratch.earrow(&format!("{RUN} --limit 2")).exits(0).says("done: 2 recordings");
    scratch.earrow(&format!("{RUN} --limit 2")).exits(0).says("nothing new to do");
    scratch.earrow(RUN).exits(0).says("done: 1 recordings");
    assert_eq!(scratch.rows(PER_KEY), ["a|1", "b|2", "c|3"]);
}

#[test]
fn the_same_input_spelled_another_way_or_copied_back_is_not_done_again() {
    let scratch = scratch();
    scratch.earrow(RUN).exits(0);
    scratch.write("in/b.wav", tone(2.0));
    let url = format!("file://{}", scratch.path("in").display());
    for input in ["./in/", "in/*.wav", "in/{a,c}.wav", "in/../in/b.wav in", &url] {
        scratch
            .earrow(&format!("run seconds.sql {input} -o out"))
            .exits(0)
            .says("nothing new to do");
    }
    assert_eq!(scratch.plain_count("out/data"), 6);
}

#[test]
fn new_and_changed_recordings_are_done_and_old_rows_go() {
    let scratch = scratch();
    scratch.earrow(RUN).exits(0);
    scratch.write("in/b.wav", tone(5.0)).write("in/d.wav", tone(4.0));
    scratch.earrow(RUN).exits(0).says("done: 2 recordings");
    assert_eq!(scratch.rows(PER_KEY), ["a|1", "b|5", "c|3", "d|4"]);
    assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (13, 4));
}

#[test]
fn a_cut_shard_keeps_its_earlier_samples_and_is_finished_once_replaced() {
    let whole = tar(&[("a.wav", &tone(1.0)), ("b.wav", &tone(2.0)), ("c.wav", &tone(3.0))]);
    let header_of_c =
        2 * 512 + tone(1.0).len().next_multiple_of(512) + tone(2.0).len().next_multiple_of(512);
    for (cut, failure) in
        [(header_of_c + 5000, "c|failed"), (header_of_c + 100, "|failed"), (header_of_c, "|failed")]
    {
        let scratch = Scratch::new();
        scratch.write("seconds.sql", SECONDS).write("in/x.tar", &whole[..cut]);
        scratch.earrow(RUN).exits(3).says("x.tar").says("the shard is cut off");
        assert_eq!(
            scratch.rows("SELECT key, status FROM read_status('~/out') ORDER BY position"),
            ["a|ok", "b|ok", failure]
        );
        scratch.write("in/x.tar", &whole).earrow(RUN).exits(0).says("done: 1 recordings");
        assert_eq!(scratch.rows(PER_KEY), ["a|1", "b|2", "c|3"]);
        assert_eq!(scratch.plain_count("out/status"), 3);
    }
}

#[test]
fn audio_that_moved_within_its_shard_is_done_again_so_that_its_references_hold() {
    let (scratch, a, b) = (Scratch::new(), tone(1.0), tone(2.0));
    scratch
        .write("seconds.sql", SECONDS)
        .write("in/x.parquet", hf_parquet(&[(Some(&b), "b.wav", "")]))
        .earrow(RUN)
        .exits(0);
    scratch
        .write("in/x.parquet", hf_parquet(&[(Some(&a), "a.wav", ""), (Some(&b), "b.wav", "")]))
        .earrow(RUN)
        .exits(0);
    assert_eq!(
        scratch.rows("SELECT count(*), sum(duration(audio)) FROM read_dataset('~/out')"),
        ["3|3.0"]
    );
}

#[test]
fn a_manifests_audio_that_is_away_keeps_its_rows_and_a_mended_line_is_no_failure() {
    let (scratch, run) = (scratch(), "run seconds.sql x.jsonl -o out");
    let line = |name| format!("{{\"audio_filepath\": \"in/{name}.wav\"}}\n");
    scratch.write("x.jsonl", line("a") + &line("b") + "{\n").earrow(run).exits(3).says("line 3");
    scratch.write("x.jsonl", line("a") + &line("b") + &line("c")).earrow(run).exits(0);
    fs::rename(scratch.path("in"), scratch.path("away")).unwrap();
    scratch.earrow(run).exits(0).says("recordings whose audio is gone keep their rows");
    assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (6, 3));
}

#[test]
fn a_bad_segment_does_not_fail_the_recording_that_it_lies_in() {
    let scratch = scratch();
    let lines = r#"{"audio_filepath": "in/a.wav"}
                   {"audio_filepath": "in/a.wav", "offset": 5, "duration": 1}"#;
    let recipe = "SELECT shard, key AS src_key, encode_audio(audio) AS file FROM recordings";
    scratch
        .write("x.jsonl", lines)
        .write("r.sql", recipe)
        .earrow("run r.sql x.jsonl -o out")
        .exits(3);
    assert_eq!(
        scratch.rows("SELECT status FROM read_status('~/out') ORDER BY position"),
        ["ok", "failed"]
    );
}

#[test]
fn a_damaged_part_that_a_commit_must_read_stops_the_job() {
    let scratch = scratch();
    let slow = "SELECT shard, key AS src_key, audio_stats(audio)['peak'] AS peak FROM recordings";
    scratch.write("seconds.sql", slow).earrow(RUN).exits(0);
    let file = scratch.path(&format!("out/data/{}", scratch.files("out/data")[0]));
    let whole = fs::read(&file).unwrap();
    // With its time and its last bytes as they were, the damage is not seen when the job starts.
    let written = fs::metadata(&file).unwrap().modified().unwrap();
    fs::write(&file, [&vec![0; whole.len() - 4][..], b"PAR1"].concat()).unwrap();
    fs::File::options().append(true).open(&file).unwrap().set_modified(written).unwrap();
    scratch
        .write("in/a.wav", tone(1.5))
        .write("in/a2.wav", tone(1.0))
        .write("in/z.wav", tone(60.0));
    scratch.earrow(&format!("{RUN} --commit-every 0.001")).exits(1).says(".parquet");
    fs::write(&file, whole).unwrap();
    scratch.earrow(RUN).exits(0).says("has 5 rows; recordings: 5 ok");
}

#[test]
fn failures_stand_until_they_are_retried() {
    let scratch = scratch();
    scratch.write("in/bad.wav", "").earrow(RUN).exits(3).says("bad failed: ");
    scratch.earrow(RUN).exits(3).says("nothing new to do");
    scratch.earrow(&format!("{RUN} --retry-failed")).exits(3).says("done: 1 recordings");
    assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (6, 4));
}

#[test]
fn a_different_job_is_refused_with_the_difference_unless_overwritten() {
    let scratch = scratch();
    scratch.earrow(RUN).exits(0);
    let before = scratch.files("out");
    scratch.earrow(&format!("{RUN} -p label=b")).refuses(r#"label is "a", not "b""#);
    scratch
        .earrow(&format!("{RUN} --partition-by label"))
        .refuses("partitioned by [], not [label]");
    scratch
        .write("other.sql", SECONDS.replace("second + 1", "second + 2"))
        .earrow("run other.sql in -o out")
        .refuses("second + 1)");
    scratch
        .write("same.sql", SECONDS.replace("FROM (", "-- a note\n  from ("))
        .earrow("run same.sql in -o out")
        .exits(0);
    assert_eq!(scratch.files("out"), before);

    scratch.write("out/notes.txt", "mine").write("out/data/mine.txt", "mine");
    scratch.earrow(&format!("{RUN} -p label=b --overwrite --limit 1")).exits(0);
    assert_eq!(scratch.rows("SELECT src_key, label FROM read_dataset('~/out')"), ["a|b"]);
    assert_eq!(scratch.files("out/data").len(), 2);
    assert!(scratch.path("out/notes.txt").exists() && scratch.path("out/data/mine.txt").exists());
}

#[test]
fn a_folder_that_is_not_a_job_is_left_alone() {
    let scratch = scratch();
    scratch.write("out/thesis.txt", "years of work");
    scratch.earrow(RUN).refuses("out is not empty (it has thesis.txt)");
    scratch.earrow(&format!("{RUN} --overwrite")).refuses("out is not empty");
    scratch.earrow("run seconds.sql in -o out/thesis.txt").refuses("is a file");
    assert_eq!(scratch.files("out"), ["thesis.txt"]);
    assert_eq!(
        scratch.error("SELECT * FROM read_dataset('~/out')"),
        "~/out is not the output folder of a job"
    );
}

#[test]
fn a_job_inside_its_input_does_not_read_itself() {
    let scratch = scratch();
    scratch.earrow("run seconds.sql in -o in/out").exits(0);
    scratch.earrow("run seconds.sql in -o in/out").exits(0).says("nothing new to do");
}

#[test]
fn partition_values_stay_text_and_stay_inside_the_folder() {
    for label in ["../../x", "a=b/c%2F'\"<i>", "", "é"] {
        let scratch = scratch();
        let assignment = format!("label={label}");
        let arguments = [
            "run",
            "seconds.sql",
            "in",
            "-o",
            "out",
            "--partition-by",
            "label,second",
            "-p",
            &assignment,
        ];
        assert!(scratch.command(&arguments).output().unwrap().status.success());
        // Carrying rows over into a new part reads the values back from the log.
        assert!(
            scratch
                .write("in/a.wav", tone(1.5))
                .command(&arguments)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_eq!(
            scratch.rows("SELECT label, second + 1 FROM read_dataset('~/out') WHERE second = 2"),
            [format!("{label}|3")]
        );
        assert!(scratch.files("out/data").iter().all(|file| file.matches('/').count() == 2));
        assert_eq!(scratch.plain_count("out/data"), 6);
    }
}

#[test]
fn stored_references_work_from_anywhere_and_notice_a_changed_source() {
    let scratch = Scratch::new();
    scratch
        .write("seconds.sql", SECONDS)
        .write("in/x.tar", tar(&[("a.wav", &tone(2.0))]))
        .earrow(RUN)
        .exits(0);
    let total =
        "SET earrow.on_error = 'fail';\nSELECT sum(duration(audio)) FROM read_dataset('~/out')";
    assert_eq!(scratch.rows(total), ["2.0"]);
    scratch.write("in/x.tar", tar(&[("new.wav", &tone(1.0)), ("a.wav", &tone(2.0))]));
    assert_eq!(scratch.rows(total), ["2.0"]);
    scratch.write("in/x.tar", tar(&[("a.wav", &tone(2.5))]));
    assert_eq!(scratch.error(total), "~/in/x.tar: a.wav: it has changed since it was first read");
    fs::remove_file(scratch.path("in/x.tar")).unwrap();
    assert_eq!(scratch.error(total), "~/in/x.tar: no such file or folder");
}

#[test]
fn audio_that_was_only_in_memory_is_saved_once() {
    let scratch = Scratch::new();
    let recipe = "SELECT shard, key AS src_key, [audio(bin)] AS clips FROM recordings";
    let shard = tar(&[
        ("a.wav", &tone(1.0)),
        ("a.bin", &tone(0.5)),
        ("b.wav", &tone(1.0)),
        ("b.bin", &tone(0.5)),
    ]);
    scratch
        .write("blob.sql", recipe)
        .write("x.tar", shard)
        .earrow("run blob.sql x.tar -o out")
        .exits(0);
    assert_eq!(
        scratch.rows("SELECT duration(clips[1]) FROM read_dataset('~/out')"),
        ["0.5", "0.5"]
    );
    assert_eq!(scratch.files("out/_earrow/blobs").len(), 1);
}
