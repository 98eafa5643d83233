#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    clawpost::cli::main()
}
