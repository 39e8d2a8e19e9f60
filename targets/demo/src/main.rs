//! The demo service on its own, to fuzz with `spanfuzz run`.

fn main() -> std::io::Result<()> {
    spanfuzz_demo::serve()
}
