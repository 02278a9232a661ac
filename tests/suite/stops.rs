//! What a job has committed when it is stopped in the middle of a shard, or its source goes.

#![cfg(unix)]

use std::process::{Child, Stdio};
use std::time::Duration;

use itertools::Itertools;

use crate::support::{Ran, Scratch, sample, tar};

const CLIPS: usize = 24;
const JOB: &str = "transcribe x.tar -o out --model tiny --device cpu --vad none --language en --threads 1 --batch-size 1";

fn scratch() -> Scratch {
    let (scratch, clip) = (Scratch::new(), sample("station.flac"));
    let names = (0..CLIPS).map(|n| format!("{n:02}.flac")).collect_vec();
    scratch.write("x.tar", tar(&names.iter().map(|name| (&**name, &*clip)).collect_vec()));
    scratch
}

/// Starts the job, and waits until it has committed something.
fn begin(scratch: &Scratch) -> Child {
    let arguments = JOB.split(' ').chain(["--commit-every", "0.1"]).collect_vec();
    let mut child = scratch.command(&arguments).stderr(Stdio::piped()).spawn().unwrap();
    while scratch.files("out/status").is_empty() {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

#[track_caller]
fn assert_rerun_does_the_rest(scratch: &Scratch) {
    let done = scratch.plain_count("out/status");
    assert!((1..CLIPS).contains(&done), "{done}");
    scratch.earrow(JOB).exits(0).says(&format!("done: {} recordings", CLIPS - done));
    let counts =
        "SELECT count(*), count(DISTINCT key), count(DISTINCT text) FROM read_dataset('~/out')";
    assert_eq!(scratch.rows(counts), [format!("{CLIPS}|{CLIPS}|1")]);
}

#[test]
fn a_signal_in_the_middle_of_a_shard_keeps_what_is_finished() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let scratch = scratch();
        let child = begin(&scratch);
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        let ran = Ran::from(child.wait_with_output().unwrap()).exits(128 + signal);
        let done = scratch.plain_count("out/status");
        ran.says(&format!("stopped, with {done} more recordings committed"));
        assert_rerun_does_the_rest(&scratch);
    }
}

#[test]
fn a_filter_does_not_hold_commits_back() {
    let scratch = scratch();
    let recipe = "SELECT * FROM (SELECT shard, key AS src_key, transcribe(audio, {model: 'tiny'})['text'] AS text FROM recordings) WHERE text != ''";
    let run = "run r.sql x.tar -o out --limit 8 --commit-every 0.001 --threads 1 --batch-size 1";
    scratch.write("r.sql", recipe).earrow(run).exits(0);
    assert!(scratch.files("out/status").len() > 1);
}

#[test]
fn a_shard_that_shrinks_under_a_job_stops_it_and_fails_no_recording() {
    let scratch = scratch();
    let (child, whole) = (begin(&scratch), std::fs::read(scratch.path("x.tar")).unwrap());
    scratch.write("x.tar", "");
    Ran::from(child.wait_with_output().unwrap()).refuses("x.tar");
    assert_rerun_does_the_rest(scratch.write("x.tar", whole));
}
