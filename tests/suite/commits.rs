//! The commit protocol: kills, rival writers, and folders in every state that those leave.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use crate::support::{Ran, SECONDS, Scratch, sweep, tone};

const RUN: [&str; 7] = ["run", "seconds.sql", "in", "-o", "out", "--threads", "1"];
const RECORDINGS: usize = 60;

/// Enough audio for several parts: recordings of twelve seconds.
fn scratch() -> Scratch {
    let (scratch, audio) = (Scratch::new(), tone(12.0));
    (0..RECORDINGS).for_each(|n| _ = scratch.write(&format!("in/{n:02}.wav"), &audio));
    scratch.write("seconds.sql", SECONDS);
    scratch
}

fn run(scratch: &Scratch) -> Ran {
    Ran::from(scratch.command(&RUN).output().unwrap()).exits(0)
}

#[track_caller]
fn assert_complete(scratch: &Scratch) {
    let rows = RECORDINGS * 12;
    assert_eq!(
        scratch.rows(
            "SELECT count(*), count(DISTINCT src_key || '/' || second) FROM read_dataset('~/out')"
        ),
        [format!("{rows}|{rows}")]
    );
    assert_eq!(
        (scratch.plain_count("out/data"), scratch.plain_count("out/status")),
        (rows, RECORDINGS)
    );
}

#[test]
fn a_job_killed_at_any_moment_is_finished_by_the_same_command() {
    const KILLS: u32 = 12;
    let scratch = scratch();
    let started = Instant::now();
    run(&scratch);
    let whole = started.elapsed();
    for kill in sweep(&Vec::from_iter(1..KILLS), 4) {
        fs::remove_dir_all(scratch.path("out")).unwrap();
        let mut child = scratch.command(&RUN).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole * kill / KILLS);
        child.kill().unwrap();
        child.wait().unwrap();
        // Whatever other readers can see is whole files of whole recordings.
        assert_eq!(scratch.plain_count("out/data") % 12, 0);
        run(&scratch);
        assert_complete(&scratch);
    }
}

#[test]
fn writers_that_share_a_folder_commit_each_recording_once() {
    let scratch = scratch();
    // Parts are sized by the thread count, so these writers' parts overlap only in part.
    let spawn = |threads| {
        scratch.command(&[&RUN[..6], &[threads]].concat()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for child in ["1", "2", "3", "1"].map(spawn) {
        Ran::from(child.wait_with_output().unwrap()).exits(0);
    }
    assert_complete(&scratch);
    assert_eq!(scratch.files("out/_earrow/staging"), [""; 0]);
}

#[test]
fn a_part_that_was_committed_and_not_published_is_read_and_then_published() {
    let scratch = scratch();
    run(&scratch);
    let file = scratch.files("out/data").remove(0);
    fs::rename(
        scratch.path(&format!("out/data/{file}")),
        scratch.path(&format!("out/_earrow/staging/{file}.staged")),
    )
    .unwrap();
    assert_eq!(
        scratch.rows("SELECT count(label) FROM read_dataset('~/out')"),
        [(RECORDINGS * 12).to_string()]
    );
    run(&scratch).says("nothing new to do");
    assert_complete(&scratch);
}

#[test]
fn clean_up_takes_a_dead_writers_files_and_spares_a_live_ones() {
    let scratch = scratch();
    run(&scratch);
    scratch
        .write("out/_earrow/staging/part-dead-0.parquet.staged", "half")
        .write("out/_earrow/staging/part-live-0.parquet.staged", "half");
    let dead = fs::File::options()
        .append(true)
        .open(scratch.path("out/_earrow/staging/part-dead-0.parquet.staged"))
        .unwrap();
    dead.set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
    run(&scratch);
    assert_eq!(scratch.files("out/_earrow/staging"), ["part-live-0.parquet.staged"]);
    assert_complete(&scratch);
}

#[test]
fn a_lost_file_is_an_error_to_read_and_is_made_again() {
    let scratch = scratch();
    run(&scratch);
    fs::remove_file(scratch.path(&format!("out/data/{}", scratch.files("out/data")[0]))).unwrap();
    assert!(
        scratch
            .error("SELECT * FROM read_dataset('~/out')")
            .contains("is gone or has changed; run the job again")
    );
    run(&scratch).says("will be done again");
    assert_complete(&scratch);
}

#[test]
fn a_log_with_a_gap_or_from_a_newer_release_is_refused() {
    let scratch = scratch();
    run(&scratch);
    let marker = "out/_earrow/commits/0000000001.json";
    scratch
        .write(marker, r#"{"format": 4}"#)
        .earrow(&RUN.join(" "))
        .refuses("written in format 4, and this earrow reads up to 3");
    fs::remove_file(scratch.path(marker)).unwrap();
    scratch.earrow(&RUN.join(" ")).refuses("commit marker 1 is missing");
}
