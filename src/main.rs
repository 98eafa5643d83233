//! The `clawpost` binary. All of it is in the library, where tests can reach it.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    clawpost::cli::main()
}
