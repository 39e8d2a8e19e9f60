//! Parses the stack traces that Go, Java and Rust print.

/// Any further frames are ignored.
const MAX_FRAMES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Frame<'a> {
    /// This is empty for the location in the header of a Rust panic.
    pub function: &'a str,
    /// The file as it appears at the end of an edge key, which in Go and Java is under its package. It is empty if
    /// the stack has no line numbers.
    pub file: String,
    pub line: u64,
    /// Whether it is in the language's runtime or standard library.
    pub standard: bool,
    /// Whether it may not be the caller of the frame before it, because the stack is abridged or a cause ends there.
    pub follows_gap: bool,
}

/// Returns whether this is the stack of a Java exception, which starts with the exception's text.
pub(super) fn is_exception(stack: &str) -> bool {
    !stack.starts_with('\t') && stack.contains("\n\tat ")
}

/// Returns the text of the innermost cause in an exception's message or stack.
pub(super) fn root_cause(text: &str) -> &str {
    let cause = text.lines().rev().find_map(|line| line.strip_prefix("Caused by: "));
    cause.unwrap_or(text)
}

/// Returns the frames, innermost first. If one exception caused another, the frames of the cause come first.
pub(super) fn frames(stack: &str) -> Vec<Frame<'_>> {
    let (mut frames, mut enclosing) = (Vec::new(), Vec::new());
    let mut previous = "";
    for line in stack.lines().filter(|line| !line.starts_with("\t\t")) {
        let text = line.trim();
        if line.starts_with("Caused by: ") {
            enclosing.splice(..0, std::mem::take(&mut frames));
        } else if frames.len() >= MAX_FRAMES {
            continue;
        } else if let Some(place) = line.strip_prefix("panicked at ") {
            frames.extend(rust("", place));
        } else if let Some(call) = line.strip_prefix("\tat ") {
            let follows_gap = !previous.starts_with("\tat ");
            frames.extend(java(call).map(|frame| Frame { follows_gap, ..frame }));
        } else if let Some(place) = text.strip_prefix("at ") {
            let function = frames.pop().map_or("", |frame| frame.function);
            frames.extend(rust(function, place));
        } else if line.starts_with('\t') {
            frames.extend(go(previous, text));
        } else if let Some((_, function)) = text.split_once(": ").filter(|(at, _)| at.parse::<u32>().is_ok())
        {
            frames.extend(rust(function, ":0"));
        }
        previous = line;
    }
    frames.extend(enclosing);
    frames
}

/// Parses `file:line`, and ignores what follows.
fn place(text: &str) -> Option<(&str, u64)> {
    let (file, rest) = text.split_once(':')?;
    Some((file, rest.split([':', ' ']).next()?.parse().ok()?))
}

fn go<'a>(call: &'a str, at: &str) -> Option<Frame<'a>> {
    let (path, line) = place(at)?;
    let function = call.strip_suffix(')')?.rsplit_once('(')?.0;
    let name = path.rsplit('/').next()?;
    let last = function.split('[').next()?.rfind('/').map_or(0, |at| at + 1);
    let package = function[last..].find('.').map_or("runtime", |dot| &function[..last + dot]);
    // A module's path need not contain a dot, so the location of the file is checked too.
    let standard = !package.split('/').next()?.contains('.')
        && [format!("/src/{package}/{name}"), format!("/src/runtime/{name}")]
            .iter()
            .any(|end| path.ends_with(end));
    let file =
        if package == "main" { name.into() } else { format!("{}/{name}", package.replace("%2e", ".")) };
    Some(Frame { function, file, line, standard: standard || package == "runtime", follows_gap: false })
}

fn java(call: &str) -> Option<Frame<'_>> {
    let (method, at) = call.split_once('(')?;
    let standard = ["java.", "jdk.", "sun."].iter().any(|start| method.starts_with(start));
    // The method may be prefixed with a module or a class loader.
    let function = method.rsplit('/').next()?;
    let (name, line) = place(at.split(')').next()?).unwrap_or_default();
    let file = match function.rsplitn(3, '.').nth(2) {
        Some(package) if !name.is_empty() => format!("{}/{name}", package.replace('.', "/")),
        _ => name.into(),
    };
    Some(Frame { function, file, line, standard, follows_gap: false })
}

fn rust<'a>(function: &'a str, at: &str) -> Option<Frame<'a>> {
    let (path, line) = place(at)?;
    let owner = function.trim_start_matches('<');
    let standard = path.starts_with("/rustc/")
        || path.starts_with("library/")
        || ["core::", "std::", "alloc::", "__rust"].iter().any(|start| owner.starts_with(start));
    Some(Frame { function, file: path.trim_start_matches("./").into(), line, standard, follows_gap: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(stack: &str) -> Vec<String> {
        let show = |it: Frame| {
            format!("{} {}:{}{}", it.function, it.file, it.line, if it.standard { " std" } else { "" })
        };
        frames(stack).into_iter().map(show).collect()
    }

    #[test]
    fn a_go_frame_has_its_package_and_not_its_folder() {
        let stack = "panic({0x6b, 0x7a})\n\t/usr/go/src/runtime/panic.go:860 +0x13a\n\
                     a.test/x/cart.(*Cart).Add(0xc0, {0x1, 0x2})\n\t/home/x/cart/cart.go:41 +0x1d\n\
                     main.serve(...)\n\t/home/x/main.go:7\n\
                     net/http.(*conn).serve(0xc0)\n\t/usr/go/src/net/http/server.go:2 +0x1\n\
                     created by net/http.(*Server).Serve in goroutine 1\n\t/usr/go/src/net/http/server.go:3 +0x4";
        assert_eq!(
            read(stack),
            [
                "panic runtime/panic.go:860 std",
                "a.test/x/cart.(*Cart).Add a.test/x/cart/cart.go:41",
                "main.serve main.go:7",
                "net/http.(*conn).serve net/http/server.go:2 std"
            ]
        );
    }

    #[test]
    fn a_java_cause_comes_before_what_it_caused() {
        let stack = "a.Wrapped: x\n\tat app//a.b.Cart.add(Cart.java:20)\n\tSuppressed: a.Other\n\t\tat a.C.d(C.java:1)\n\
                     Caused by: a.Root\n\tat java.base/java.net.URI.create(URI.java:9)\n\t... 3 more";
        assert_eq!(
            read(stack),
            ["java.net.URI.create java/net/URI.java:9 std", "a.b.Cart.add a/b/Cart.java:20"]
        );
    }

    #[test]
    fn a_rust_frame_may_have_no_line() {
        let stack = "panicked at src/cart.rs:9:5\n   3: core::panicking::panic_fmt\n   4: shop::add\n      at ./src/cart.rs:9:5\n   5: shop::serve";
        assert_eq!(
            read(stack),
            [
                " src/cart.rs:9",
                "core::panicking::panic_fmt :0 std",
                "shop::add src/cart.rs:9",
                "shop::serve :0"
            ]
        );
    }

    #[test]
    fn any_text_can_be_read() {
        let pieces = [
            "\n",
            "\t",
            "\tat ",
            "at ",
            "(",
            ")",
            ":",
            "7",
            "é",
            ".",
            "/",
            "[",
            "Caused by: ",
            "panicked at ",
            ": ",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let stack: String = (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            assert!(frames(&stack).len() <= stack.lines().count());
        }
    }
}
