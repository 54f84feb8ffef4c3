fn main() -> std::process::ExitCode {
    maia_cli::main()
}
