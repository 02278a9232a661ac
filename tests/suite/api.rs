//! Jobs, exports and reports through the Rust API.

use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use earrow::datafusion::arrow::array::AsArray;
use earrow::datafusion::arrow::datatypes::Int64Type;
use earrow::{
    ErrorKind, Export, ExportFormat, Job, Monitor, Progress, Report, Resources, Session,
    Transcribe, Vad,
};

use crate::support::{HIGHEST, SAMPLE, SECONDS, Scratch, assert_contains, tone};

fn path(scratch: &Scratch, name: &str) -> String {
    scratch.path(name).to_str().unwrap().into()
}

/// A job of `recipe` over recordings of 2 s, 3 s and 0.5 s, and one that is broken.
fn job_over_tones(recipe: &str) -> (Scratch, Job) {
    let scratch = Scratch::new();
    scratch.write("in/a.wav", tone(2.0)).write("in/b.wav", tone(3.0)).write("in/c.wav", tone(0.5));
    scratch.write("in/d.wav", "<html>").write("r.sql", recipe);
    let job = Job::new(path(&scratch, "r.sql"), [path(&scratch, "in")], path(&scratch, "out"));
    (scratch, job)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_resumed_exported_and_reported() {
    let closing = "-- then: SELECT count(*) FROM output WHERE label = 'given'";
    let (scratch, mut job) = job_over_tones(&format!("{closing}\n{SECONDS}"));
    let (monitor, folder) = (Monitor::default(), job.output.clone());
    job.parameters.push(("label".into(), "given".into()));
    job.limit = Some(1);
    assert_eq!(job.run(None, &monitor).await.unwrap().rows, 2);
    job.limit = None;
    let done = job.run(None, &monitor).await.unwrap();
    assert_eq!((done.ok, done.empty, done.failed, done.rows, done.new), (2, 1, 1, 5, 3));
    assert_eq!(done.closing.unwrap().column(0).as_primitive::<Int64Type>().values(), &[5]);
    assert!(monitor.progress().is_none());

    let mut export = Export::new(&folder, path(&scratch, "set"), ExportFormat::WebDataset);
    export.condition = Some("second > 0".into());
    export.split = vec![("test".into(), 1.0)];
    let splits = export.run(None, &monitor).await.unwrap().splits;
    let [split] = &splits[..] else { panic!("{splits:?}") };
    assert_eq!((&*split.name, split.files, split.rows, split.seconds), ("test", 1, 3, 3.0));
    assert_eq!(split.bytes, scratch.path("set/test-000000.tar").metadata().unwrap().len());

    Report::new(folder, scratch.path("report.html")).run(None, &monitor).await.unwrap();
    assert_contains(&std::fs::read_to_string(scratch.path("report.html")).unwrap(), "5 rows");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operation_uses_the_session_that_it_is_given() {
    let (scratch, mut job) = job_over_tones(HIGHEST);
    let (session, monitor) = (Session::new(Resources::default()).unwrap(), Monitor::default());
    job.limit = Some(1);
    job.machine.threads = Some(NonZeroUsize::MIN);
    job.run(Some(&session), &monitor).await.unwrap();
    assert_eq!(session.usage().decodes, 0, "a job that asks for threads has its own");
    (job.limit, job.machine.threads) = (Some(3), None);
    job.run(Some(&session), &monitor).await.unwrap();
    assert_eq!(session.usage().decodes, 2);

    let rows = session.recipe(&job.recipe, &[], &[path(&scratch, "in/a.wav")], None).await.unwrap();
    session.context().register_table("mine", rows.into_view()).unwrap();
    let export = Export::new("SELECT * FROM mine", path(&scratch, "set"), ExportFormat::Nemo);
    assert_eq!(export.run(Some(&session), &monitor).await.unwrap().splits[0].seconds, 2.0);
    assert_contains(&export.run(None, &monitor).await.unwrap_err().to_string(), "not found");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_monitor_shows_a_jobs_progress_and_stops_it() {
    // A billion rows for each recording.
    let (_scratch, job) = job_over_tones(
        "WITH a AS (SELECT shard, key, unnest(range(0, 1000)) AS x FROM recordings),
              b AS (SELECT *, unnest(range(0, 1000)) AS y FROM a)
         SELECT shard, key AS src_key, x, y, unnest(range(0, 1000)) AS z FROM b",
    );
    let monitor = Monitor::default();
    let watcher = monitor.clone();
    let watching = tokio::spawn(async move {
        while watcher.progress().is_none() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let progress = watcher.progress();
        watcher.stop_token().cancel();
        progress
    });
    assert_eq!(job.run(None, &monitor).await.unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(matches!(watching.await.unwrap(), Some(Progress::Job { recordings: 0, .. })));
}

/// What to change in an operation's options, the same change as flags, and the error for it.
type Refusal<T> = (fn(&mut T), &'static str, &'static str);

#[tokio::test(flavor = "multi_thread")]
async fn the_api_and_the_command_refuse_bad_options_alike() {
    let (scratch, job) = job_over_tones(SECONDS);
    let monitor = Monitor::default();
    let expect = |error: earrow::Error, command: String, message| {
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_contains(&error.to_string(), message);
        scratch.earrow(&command).exits(2).says(&error.to_string());
    };

    let of_jobs: [Refusal<Job>; 4] = [
        (|job| job.rank = Some(0), "--rank 0", "needs '--world-size'"),
        (
            |job| (job.rank, job.world_size, job.overwrite) = (Some(0), NonZeroU64::new(2), true),
            "--rank 0 --world-size 2 --overwrite",
            "cannot be used with '--overwrite'",
        ),
        (|job| job.commit_every = Duration::ZERO, "--commit-every 0", "from 0.001"),
        (|job| job.machine.memory = Some(1 << 20), "--memory 1M", "at least 64M"),
    ];
    for (change, flags, message) in of_jobs {
        let mut job = job.clone();
        change(&mut job);
        let error = job.run(None, &monitor).await.unwrap_err();
        expect(error, format!("run r.sql in -o out {flags}"), message);
    }

    let of_transcribing: [Refusal<Transcribe>; 4] = [
        (|it| it.max_gap = Some(-1.0), "--max-gap=-1", "a number of seconds"),
        (|it| _ = it.decode_option("task", "sing"), "--task sing", "transcribe or translate"),
        (|it| _ = it.decode_option("beam_size", 0), "--beam-size 0", "from 1 to 16"),
        (
            |it| it.decode_option("language", "en").language_column = Some("locale".into()),
            "--language en --language-column locale",
            "cannot be used with '--language-column'",
        ),
    ];
    for (change, flags, message) in of_transcribing {
        let mut transcribe = Transcribe::default();
        change(&mut transcribe);
        let error = transcribe.job(["in"], "out").unwrap_err();
        expect(error, format!("transcribe in -o out {flags}"), message);
    }

    let of_exports: [Refusal<Export>; 7] = [
        (|it| it.split = vec![("all".into(), 1.0)], "--split all=1", "not 'all'"),
        (|it| it.split = vec![("a".into(), 0.0)], "--split a=0", "over 0"),
        (|it| it.split_by = Some("key".into()), "--split-by key", "needs '--split'"),
        (|it| it.sample_rate = Some(5), "--sample-rate 5", "1000 to 768000"),
        (|it| it.bits = Some(8), "--bits 8", "16 or 24"),
        (|it| it.loudness = Some(3.0), "--loudness 3", "-70 to 0"),
        (
            |it| (it.derived, it.keep_channels) = (Some("vad".into()), true),
            "--derived vad --keep-channels",
            "cannot be used with '--keep-channels'",
        ),
    ];
    for (change, flags, message) in of_exports {
        let mut export = Export::new("in", &job.output, ExportFormat::WebDataset);
        change(&mut export);
        let error = export.run(None, &monitor).await.unwrap_err();
        expect(error, format!("export in -o out --format webdataset {flags}"), message);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn the_command_finishes_a_transcription_that_the_api_began() {
    let scratch = Scratch::new();
    let mut transcribe = Transcribe::default();
    (transcribe.model, transcribe.vad) = (Some("tiny".into()), Vad::None);
    transcribe.decode_option("timestamps", "words").decode_option("fallback", false);
    let mut job = transcribe.job([SAMPLE], path(&scratch, "out")).unwrap();
    job.limit = Some(2);
    tokio::runtime::Runtime::new().unwrap().block_on(job.run(None, &Monitor::default())).unwrap();

    let command = format!("transcribe {SAMPLE} -o out --model tiny --vad none --timestamps words");
    scratch.earrow(&format!("{command} --seed 1")).refuses("seed is 0, not 1");
    scratch.earrow(&command).refuses("fallback is false, not true");
    scratch.earrow(&format!("{command} --no-fallback")).exits(0).says("done: 1 recordings");
    assert_eq!(
        scratch.rows(
            "SELECT key FROM read_dataset('~/out') WHERE cardinality(words) > 5 ORDER BY key"
        ),
        ["kitchen_000", "lighthouse_000", "station_000"]
    );
}

#[test]
fn a_copy_of_a_recipes_file_is_the_recipe_that_is_shown() {
    let scratch = Scratch::new();
    scratch.write("mine.sql", include_str!("../../sql/transcribe.sql"));
    let shown = scratch.earrow("run transcribe --show").exits(0).stdout;
    assert_contains(&shown, "beam_size: $beam_size");
    assert!(!shown.contains("-- include:"), "{shown}");
    assert_eq!(scratch.earrow("run mine.sql --show").exits(0).stdout, shown);
}

#[test]
fn a_session_takes_a_long_chain_of_conditions() {
    let chain = (0..5000).map(|n| format!("value = {}", 2 * n)).collect::<Vec<_>>().join(" OR ");
    let scratch = Scratch::new();
    assert_eq!(scratch.rows(&format!("SELECT count(*) FROM range(0, 10) WHERE {chain}")), ["5"]);
    assert_contains(
        &scratch.error(&format!("SELECT 1{}", " + 1".repeat(2000))),
        "a chain of more than",
    );
}
