fn main() -> std::process::ExitCode {
    spanfuzz::main(spanfuzz::Extensions::default())
}
