//! The `earrow` command.

fn main() -> std::process::ExitCode {
    earrow::cli::main(std::env::args_os()).into()
}
