fn main() -> std::process::ExitCode {
    thirdshift::cli::main()
}
