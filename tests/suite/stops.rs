//! What a job has committed when it is stopped in the middle of a shard, or its source goes.

#![cfg(unix)]

use std::process::{Child, Stdio};
use std::time::Duration;

use itertools::Itertools;

use crate::support::{Ran, Scratch, sample, tar, wav};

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
fn a_kill_in_a_long_recording_keeps_its_models_results_unless_the_file_changes() {
    // Ten minutes, of which the model hears each 20 s.
    let recipe = "SELECT shard, key AS src_key, piece.i AS i, vad(slice(audio, piece.tstart, piece.tend)) AS speech,
            transcribe(slice(audio, piece.tstart, piece.tend), {model: 'tiny', language: 'en'})['text'] AS text
        FROM (SELECT *, unnest(fixed_windows(audio, 20)) AS piece FROM recordings)";
    let speech = Scratch::new()
        .write("a.flac", sample("station.flac"))
        .rows("SELECT unnest(samples(audio('~/a.flac'), 16000))");
    let speech = speech.iter().map(|sample| (sample.parse::<f32>().unwrap() * 32767.0) as i16);
    let samples = speech.pad_using(20 * 16_000 + 1, |_| 0).collect_vec().repeat(30);
    let scratch = Scratch::new();
    scratch.write("r.sql", recipe).write("a.wav", wav(16_000, 1, &samples));
    let kill = |folder: &str| {
        let line =
            format!("run r.sql a.wav -o {folder} --commit-every 0.05 --threads 1 --batch-size 1");
        let mut child =
            scratch.command(&line.split(' ').collect_vec()).stderr(Stdio::null()).spawn().unwrap();
        while scratch.files(&format!("{folder}/_earrow/unfinished")).len() < 4 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(
            scratch.rows(&format!("SELECT count(*) FROM read_dataset('~/{folder}')")),
            ["0"]
        );
    };
    let finish = |folder: &str| {
        let path = |name: &str| scratch.path(name).display().to_string();
        let (session, job) = (
            earrow::Session::new(Default::default()).unwrap(),
            earrow::Job::new(path("r.sql"), [path("a.wav")], path(folder)),
        );
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(job.run(Some(&session), &earrow::Monitor::default())).unwrap();
        assert!(scratch.files(&format!("{folder}/_earrow/unfinished")).is_empty());
        let rows = scratch
            .rows(&format!("SELECT i, speech, text FROM read_dataset('~/{folder}') ORDER BY i"));
        (session.usage().model_calls, rows)
    };

    let (all_calls, undisturbed) = finish("whole");
    kill("killed");
    kill("changed");
    let (calls, rows) = finish("killed");
    assert!(rows == undisturbed && calls <= all_calls - 3, "{calls} of {all_calls}");
    // An edit that the fingerprint, which only samples the file, does not show.
    scratch.edit("a.wav", |bytes| bytes[20_000..60_000].fill(0));
    assert_eq!(finish("changed").0, all_calls);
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
