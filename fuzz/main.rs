//! libFuzzer's entry to the target that `EARROW_FUZZ` names. `fuzz/run` builds and runs it.

#![no_main]

use std::sync::LazyLock;

const OWN_CODE: [&str; 2] = ["src/", "signal/src/"];

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    // earrow catches the panics of the libraries that it parses with. One that escapes still aborts.
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.location() {
        Some(place) if OWN_CODE.iter().any(|folder| place.file().starts_with(folder)) => {
            abort(panic)
        }
        _ => eprintln!("{panic}"),
    }));
    let name = std::env::var("EARROW_FUZZ").unwrap_or_default();
    earrow::fuzzing::target(&name).expect("EARROW_FUZZ names a target")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
