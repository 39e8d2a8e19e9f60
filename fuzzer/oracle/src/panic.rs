//! A panic or an uncaught exception that ended a span.

use spanfuzz_execute::Exchange;

use crate::{Site, Symptom, culprits};

/// Further down, a stack tells more of how the code was reached than of where it failed.
const FRAMES: usize = 8;

pub(crate) fn panicked(exchange: &Exchange) -> Option<Symptom> {
    let span = culprits(&exchange.trace).find(|span| !span.panics.is_empty())?;
    let panic = span.panics.first()?;
    let place = source_lines(&panic.stack).take(FRAMES).collect::<Vec<_>>().join(" ");
    Some(Symptom {
        kind: "panic",
        service: Some(span.service),
        status: span.status,
        site: if place.is_empty() { Site::Wording(String::new()) } else { Site::Code(place) },
        message: format!("{}\n{}", panic.message, panic.stack.trim_end()),
    })
}

/// The `file.ext:line` of each frame, which every language prints, without folders, addresses or arguments.
fn source_lines(stack: &str) -> impl Iterator<Item = String> {
    // The JDK refuses one bad argument from many lines.
    stack.lines().filter(|frame| !frame.contains("java.base/")).filter_map(|frame| {
        frame.split(|c: char| c.is_whitespace() || "()/".contains(c)).find_map(|word| {
            let mut parts = word.split(':');
            let (file, line) = (parts.next()?, parts.next()?.parse::<u32>().ok()?);
            let is_source =
                [".go", ".rs", ".java", ".kt", ".scala", ".groovy"].iter().any(|end| file.ends_with(end));
            is_source.then(|| format!("{file}:{line}"))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_found_in_each_language_without_what_varies() {
        let stack = "goroutine 71 [running]:\nmain.add({0xc000, 0x3})\n\t/src/shop/cart.go:41 +0x1d\n\
                     \tat java.base/java.net.URLDecoder.decode(URLDecoder.java:237)\n\
                     \tat shop.Cart.add(Cart.java:17)\n  3: shop::add\n      at ./src/cart.rs:9:5\ndial a.test:80";
        assert_eq!(source_lines(stack).collect::<Vec<_>>(), ["cart.go:41", "Cart.java:17", "cart.rs:9"]);
    }
}
