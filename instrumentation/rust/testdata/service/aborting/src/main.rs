//! Takes each line of its input as a message, and aborts on any that is not empty.

fn main() {
    let agent = spanfuzz_agent::mqtt();
    println!("listening on stdin");
    for line in std::io::stdin().lines().map_while(Result::ok) {
        agent.delivery("lines", line.as_bytes(), []).run(|| assert!(line.is_empty(), "cannot take {line}"));
    }
}
