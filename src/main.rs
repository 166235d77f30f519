fn main() -> std::process::ExitCode {
    digress::cli::main()
}
