//! A library that is preloaded into rustc, and inserts a reporting call before each comparison in the user's code.
//!
//! rustc cannot load a custom pass, and SanitizerCoverage does not see string comparisons. But the last thing that
//! rustc does to a module before LLVM's passes is to finalise its debug information, by a call into the shared LLVM
//! library. This library intercepts that call. It only adds calls, never blocks, so the guards stay as the survey saw
//! them. It also makes the [`probes`] cheap.

mod llvm;
mod probes;
mod reporter;

use std::cell::Cell;
use std::collections::HashMap;
use std::{env, fs, ptr};

use llvm::Ref;
use reporter::Reporter;

/// A function's role in the plan. `src/compare.rs` writes the plan, and explains the roles.
enum Role {
    Own { are_edges: Vec<bool> },
    Through,
    Texts { kind: u32, shapes: [u32; 2] },
    Integers { bits: u32, signed: bool },
}

thread_local! {
    static MODULE: Cell<Ref> = const { Cell::new(ptr::null_mut()) };
}

#[unsafe(export_name = "LLVMCreateDIBuilder")]
extern "C" fn begin_module(module: Ref) -> Ref {
    MODULE.set(module);
    llvm::LLVMCreateDIBuilder(module)
}

#[unsafe(export_name = "LLVMDIBuilderFinalize")]
extern "C" fn end_module(builder: Ref) {
    llvm::LLVMDIBuilderFinalize(builder);
    let module = MODULE.replace(ptr::null_mut());
    let Some(path) = env::var_os("SPANFUZZ_COMPARISONS") else { return };
    if module.is_null() {
        return;
    }
    let plan = fs::read_to_string(&path).unwrap_or_default();
    let roles: HashMap<_, _> = plan.lines().filter_map(parse).collect();
    let planned: Vec<_> =
        llvm::functions(module).filter(|function| roles.contains_key(&*llvm::name(*function))).collect();
    if !planned.is_empty()
        && let Some(reporter) = Reporter::new(module, &roles)
    {
        for function in planned {
            reporter.instrument(function);
        }
        probes::place(module, &roles);
        // This tells the wrapper that the plan was carried out.
        let _ = fs::remove_file(path);
    }
}

fn parse(line: &str) -> Option<(&str, Role)> {
    let mut fields = line.split('\t');
    let symbol = fields.next()?;
    let role = fields.next()?;
    let role = match (role, &fields.map_while(|field| field.parse().ok()).collect::<Vec<u32>>()[..]) {
        ("own", guards) => Role::Own { are_edges: guards.iter().map(|flag| *flag == 1).collect() },
        ("through", []) => Role::Through,
        ("texts", &[kind, left, right]) => Role::Texts { kind, shapes: [left, right] },
        ("integers", &[bits, signed]) => Role::Integers { bits, signed: signed == 1 },
        _ => return None,
    };
    Some((symbol, role))
}
