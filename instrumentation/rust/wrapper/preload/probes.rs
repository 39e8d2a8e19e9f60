//! Removes the probes that count no edge, and puts the others behind the gate of `reports.ll`.
//!
//! SanitizerCoverage probes every block, and most blocks only continue after a call. So the pass is run early here,
//! while its probes can still be told apart. The guards of the removed probes are kept.

use std::collections::HashMap;
use std::ptr;

use crate::Role;
use crate::llvm::*;

const EXEMPT: &str = "nosanitize_coverage";
const ALIASING: &str = "tbaa";
const WHOLE_FUNCTION: u32 = u32::MAX;

pub fn place(module: Ref, roles: &HashMap<&str, Role>) {
    let options = LLVMCreatePassBuilderOptions();
    let error = LLVMRunPasses(module, c"forceattrs,sancov-module".as_ptr(), ptr::null_mut(), options);
    LLVMDisposePassBuilderOptions(options);
    if !error.is_null() {
        return LLVMConsumeError(error);
    }
    let probe = LLVMGetNamedFunction(module, c"__sanitizer_cov_trace_pc_guard".as_ptr());
    let gated = LLVMGetNamedFunction(module, c"spanfuzz.edge".as_ptr());
    let is_probe = |each: &Ref| LLVMGetInstructionOpcode(*each) == CALL && LLVMGetCalledValue(*each) == probe;
    let kind = LLVMGetEnumAttributeKindForName(EXEMPT.as_ptr(), EXEMPT.len());
    let exempt = LLVMCreateEnumAttribute(LLVMGetModuleContext(module), kind, 0);
    for function in functions(module).filter(|function| !LLVMGetFirstBasicBlock(*function).is_null()) {
        // The pass must skip this function when it runs again at its normal time.
        LLVMAddAttributeAtIndex(function, WHOLE_FUNCTION, exempt);
        let Some(Role::Own { are_edges }) = roles.get(&*name(function)) else { continue };
        let probes: Vec<_> = instructions(function).filter(is_probe).collect();
        if probes.len() == are_edges.len() {
            for (probe, is_edge) in probes.into_iter().zip(are_edges) {
                if *is_edge {
                    // A call's last operand is its callee.
                    LLVMSetOperand(probe, 1, gated);
                } else {
                    LLVMInstructionEraseFromParent(probe);
                }
            }
        }
    }
    mark_stores(module);
}

/// Tells LLVM that no store of the program changes the gate. rustc makes no use of this kind of metadata.
fn mark_stores(module: Ref) {
    let kind =
        LLVMGetMDKindIDInContext(LLVMGetModuleContext(module), ALIASING.as_ptr(), ALIASING.len() as u32);
    let Some(example) = instructions(LLVMGetNamedFunction(module, c"spanfuzz.store".as_ptr())).next() else {
        return;
    };
    let mark = LLVMGetMetadata(example, kind);
    for instruction in functions(module).flat_map(instructions) {
        let stores = match LLVMGetInstructionOpcode(instruction) {
            STORE => true,
            CALL => name(LLVMGetCalledValue(instruction)).starts_with("llvm.mem"),
            _ => false,
        };
        if stores {
            LLVMSetMetadata(instruction, kind, mark);
        }
    }
}
