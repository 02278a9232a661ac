//! The `earrow` command.

/// Without it, ONNX Runtime starts its telemetry before its API can turn that off.
const NO_TELEMETRY: &str = "ORT_DISABLE_TELEMETRY";

fn main() -> std::process::ExitCode {
    if std::env::var_os(NO_TELEMETRY).is_none() {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(NO_TELEMETRY, "1") };
    }
    earrow::cli::main(std::env::args_os()).into()
}
