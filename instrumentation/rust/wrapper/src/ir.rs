//! Reads the relevant parts of LLVM's textual IR: functions, their blocks and guards, and source positions.
//!
//! Lines that are not understood are skipped, so a new LLVM version can lose edges but cannot break the build.

use std::collections::HashMap;
use std::path::PathBuf;

/// The number of a metadata node, as in `!12`.
pub type Node = u32;

#[derive(Default)]
pub struct Module<'a> {
    pub functions: Vec<Function<'a>>,
    nodes: HashMap<Node, &'a str>,
}

pub struct Function<'a> {
    pub symbol: &'a str,
    /// The demangled name.
    pub name: &'a str,
    pub subprogram: Option<Node>,
    pub blocks: Vec<Block<'a>>,
    /// The position of a `ret`.
    pub end: Option<Node>,
    pub callees: Vec<&'a str>,
}

#[derive(Default)]
pub struct Block<'a> {
    pub label: &'a str,
    /// The block's index in the function's array of guards.
    pub slot: Option<u32>,
    /// The position of each instruction that has one.
    pub positions: Vec<Node>,
    /// The targets of a conditional branch or switch at the end of the block. A switch's default comes first.
    pub targets: Vec<&'a str>,
    pub branch_position: Option<Node>,
    /// Whether the block does more than jump to another block.
    pub has_work: bool,
    /// Whether the block compares something for equality with 0.
    tests_for_zero: bool,
}

impl<'a> Block<'a> {
    /// Returns where a branch on a small number leads if the number is 0, in whichever form rustc emitted it.
    pub fn target_for_zero(&self) -> Option<&'a str> {
        self.targets.get(usize::from(!self.tests_for_zero)).copied()
    }
}

#[derive(Clone, Copy)]
pub struct Position {
    pub file: Node,
    pub line: u32,
    pub column: u32,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut module = Self::default();
        let mut comment = None;
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if line.starts_with("define ") {
                module.functions.extend(Function::parse(line, comment.take(), &mut lines));
            } else if let Some(remark) = line.strip_prefix("; ") {
                // rustc writes a function's demangled name above it.
                comment = comment.or(Some(remark).filter(|remark| !remark.starts_with("Function Attrs")));
            } else {
                comment = None;
                if let Some((node, body)) = number_after(line, "!").zip(line.split_once(" = ")) {
                    module.nodes.insert(node, body.1);
                }
            }
        }
        module
    }

    /// Returns the position of a `DILocation`. Compiler-generated code has no position.
    pub fn position(&self, location: Node) -> Option<Position> {
        let body = self.nodes.get(&location)?;
        let line = number_after(body, "line: ").filter(|line| *line > 0)?;
        let file = self.file_of(number_after(body, "scope: !")?)?;
        Some(Position { file, line, column: number_after(body, "column: ").unwrap_or(0) })
    }

    pub fn file_of(&self, scope: Node) -> Option<Node> {
        number_after(self.nodes.get(&scope)?, " file: !")
    }

    pub fn path(&self, file: Node) -> Option<PathBuf> {
        let body = self.nodes.get(&file)?;
        Some(PathBuf::from(string_after(body, "directory: \"")?).join(string_after(body, "filename: \"")?))
    }

    /// Returns the function's path with its generic arguments or closure number, which distinguish it from other
    /// instances. A legacy symbol has only a hash of these.
    pub fn full_name(&self, function: &Function) -> String {
        let subprogram = function.subprogram.and_then(|node| self.nodes.get(&node));
        let own = subprogram.and_then(|body| string_after(body, "(name: \"")).unwrap_or_default();
        let stem = if own.starts_with('{') { "{{closure}}" } else { own.split('<').next().unwrap_or("") };
        function.name.strip_suffix(stem).map_or(function.name.into(), |path| format!("{path}{own}"))
    }

    /// Returns whether the function is the state machine of an `async` function, block or closure.
    pub fn is_async(&self, function: &Function) -> bool {
        let subprogram = function.subprogram.and_then(|node| self.nodes.get(&node));
        subprogram.is_some_and(|body| {
            ["(name: \"{async_", "(name: \"{synthetic"].iter().any(|name| body.contains(name))
        })
    }
}

impl<'a> Function<'a> {
    fn parse(
        head: &'a str,
        name: Option<&'a str>,
        lines: &mut impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let symbol = identifier(head.split_once('@')?.1);
        let subprogram = number_after(head, "!dbg !");
        let name = name.unwrap_or(symbol);
        let mut function =
            Self { symbol, name, subprogram, blocks: Vec::new(), end: None, callees: Vec::new() };
        for line in lines.take_while(|line| *line != "}") {
            match line.strip_prefix("  ") {
                Some(instruction) => function.read_instruction(instruction),
                None if line.is_empty() || line.starts_with(';') => {}
                None => function.blocks.push(Block { label: identifier(line), ..Block::default() }),
            }
        }
        Some(function)
    }

    fn read_instruction(&mut self, text: &'a str) {
        let Some(block) = self.blocks.last_mut() else { return };
        if let Some((_, guard)) = text.split_once("@__sanitizer_cov_trace_pc_guard(") {
            // The address is the array's, plus a number of bytes or of 4-byte elements.
            let offset = guard.rsplit_once("i64 ").and_then(|(_, last)| number_after(last, "")).unwrap_or(0);
            block.slot = Some(if guard.contains(" x i32]") { offset } else { offset / 4 });
            return;
        }
        let position = number_after(text, "!dbg !");
        // A switch spans several lines, and its position follows the last one.
        if text.starts_with("br i1 ") || text.starts_with("switch ") || !block.targets.is_empty() {
            block.targets.extend(text.split("label %").skip(1).map(identifier));
            block.branch_position = position;
        }
        block.tests_for_zero |= text.contains(" = icmp eq i32 ") && text.contains(", 0,");
        block.has_work |= !text.starts_with("br label ");
        block.positions.extend(position);
        if let Some((before, callee)) = text.split_once('@')
            && (before.contains("call ") || before.contains("invoke "))
        {
            self.callees.push(identifier(callee));
        }
        if text.starts_with("ret ") {
            self.end = position;
        }
    }
}

/// Returns the name at the start of `text`, without its quotes.
fn identifier(text: &str) -> &str {
    match text.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => text.split(|c: char| !c.is_ascii_alphanumeric() && !"-$._".contains(c)).next(),
    }
    .unwrap_or_default()
}

fn number_after(text: &str, mark: &str) -> Option<u32> {
    text.split_once(mark)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Reads the string after `mark`, in which `\XX` stands for a byte.
fn string_after(text: &str, mark: &str) -> Option<String> {
    let mut pieces = text.split_once(mark)?.1.split('"').next()?.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"
; shop::pay::{{closure}}
; Function Attrs: uwtable
define internal void @"_ZN4shop3pay$u7d$E"(i8 %n) #1 comdat !dbg !5 {
start:
  call void @__sanitizer_cov_trace_pc_guard(ptr @__sancov_gen_.3) #2, !dbg !6
  switch i8 %n, label %bb1 [
    i8 0, label %"odd one"
  ], !dbg !7

"odd one":                                        ; preds = %start
  call void @__sanitizer_cov_trace_pc_guard(ptr getelementptr (i8, ptr @__sancov_gen_.3, i64 8)) #2
  ret void, !dbg !6
}

!4 = !DIFile(filename: "src/gr\C3\B6\C3\9Fe.rs", directory: "/shop")
!5 = distinct !DISubprogram(name: "{async_fn#0}<u8>", scope: !3, file: !4, line: 1)
!6 = !DILocation(line: 0, scope: !5)
!7 = !DILocation(line: 2, column: 11, scope: !5)
"#;

    #[test]
    fn reads_blocks_guards_and_positions() {
        let module = Module::parse(SAMPLE);
        let function = &module.functions[0];
        assert_eq!((function.symbol, function.name), ("_ZN4shop3pay$u7d$E", "shop::pay::{{closure}}"));
        assert_eq!(module.full_name(function), "shop::pay::{async_fn#0}<u8>");
        assert!(module.is_async(function));
        let [start, odd] = &function.blocks[..] else { panic!("two blocks were expected") };
        assert_eq!((start.slot, odd.slot), (Some(0), Some(2)));
        assert_eq!(start.targets, ["bb1", odd.label]);
        assert_eq!(start.target_for_zero(), Some(odd.label));
        let position = module.position(start.branch_position.unwrap()).unwrap();
        assert_eq!((position.line, position.column), (2, 11));
        assert_eq!(module.path(position.file).unwrap(), PathBuf::from("/shop/src/größe.rs"));
        assert!(module.position(6).is_none());
    }

    #[test]
    fn both_spellings_of_a_two_way_branch_tell_the_way_for_zero() {
        for (test, expected) in [("trunc nuw i32 %n to i1", "no"), ("icmp eq i32 %n, 0", "yes")] {
            let text = format!(
                "define void @f() {{\nstart:\n  %0 = {test}, !dbg !1\n  br i1 %0, label %yes, label %no\n}}"
            );
            assert_eq!(Module::parse(&text).functions[0].blocks[0].target_for_zero(), Some(expected));
        }
    }

    #[test]
    fn damaged_text_yields_no_more_than_whole_text() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let from = random.usize(..SAMPLE.len());
            let text = format!("{}{}", &SAMPLE[..from], &SAMPLE[random.usize(from..SAMPLE.len())..]);
            let module = Module::parse(&text);
            assert!(module.functions.len() <= 1);
            assert!((0..9).filter_map(|node| module.path(module.position(node)?.file)).count() <= 2);
        }
    }
}
