//! The part of LLVM's C interface that is used here.
//!
//! Functions are looked up when first called, because the programs that rustc starts, and the one
//! that starts rustc, load this library too and have no LLVM.
#![allow(non_snake_case)]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

/// A pointer to any LLVM object.
pub type Ref = *mut c_void;

pub const SWITCH: u32 = 3;
pub const INVOKE: u32 = 5;
pub const UNREACHABLE: u32 = 7;
pub const ADD: u32 = 8;
pub const STORE: u32 = 28;
pub const ZERO_EXTEND: u32 = 31;
pub const COMPARE_INTEGERS: u32 = 42;
pub const COMPARE_FLOATS: u32 = 43;
pub const PHI: u32 = 44;
pub const CALL: u32 = 45;
pub const SELECT: u32 = 46;

pub const EQUAL: u32 = 32;
pub const NOT_EQUAL: u32 = 33;
pub const SIGNED_GREATER: u32 = 38;

pub const FLOAT_TYPE: u32 = 2;
pub const DOUBLE_TYPE: u32 = 3;
pub const INTEGER_TYPE: u32 = 8;
pub const POINTER_TYPE: u32 = 12;

pub const PRIVATE: u32 = 9;

/// Returns the address of `name` in a library that was loaded after this one, or 0.
pub fn find(name: &str) -> usize {
    unsafe extern "C" {
        fn dlsym(handle: isize, name: *const u8) -> usize;
    }
    const NEXT: isize = -1;
    // SAFETY: the name ends in a zero byte.
    unsafe { dlsym(NEXT, format!("{name}\0").as_ptr()) }
}

macro_rules! look_up {
    ($($name:ident($($parameter:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        pub fn $name($($parameter: $kind),*) $(-> $result)? {
            type Function = Option<extern "C" fn($($kind),*) $(-> $result)?>;
            static FOUND: OnceLock<Function> = OnceLock::new();
            // SAFETY: the signatures are those of LLVM's headers.
            let found = FOUND.get_or_init(|| unsafe { std::mem::transmute(find(stringify!($name))) });
            found.expect(concat!("this LLVM has no ", stringify!($name)))($($parameter),*)
        }
    )*};
}

look_up! {
    LLVMCreateDIBuilder(module: Ref) -> Ref;
    LLVMDIBuilderFinalize(builder: Ref);

    LLVMGetModuleContext(module: Ref) -> Ref;
    LLVMContextShouldDiscardValueNames(context: Ref) -> i32;
    LLVMContextSetDiscardValueNames(context: Ref, discard: i32);
    LLVMCreateMemoryBufferWithMemoryRangeCopy(data: *const u8, length: usize, name: *const c_char) -> Ref;
    LLVMParseIRInContext(context: Ref, buffer: Ref, module: &mut Ref, message: &mut *mut c_char) -> i32;
    LLVMGetDataLayoutStr(module: Ref) -> *const c_char;
    LLVMSetDataLayout(module: Ref, layout: *const c_char);
    LLVMLinkModules2(into: Ref, from: Ref) -> i32;

    LLVMCreatePassBuilderOptions() -> Ref;
    LLVMDisposePassBuilderOptions(options: Ref);
    LLVMRunPasses(module: Ref, passes: *const c_char, machine: Ref, options: Ref) -> Ref;
    LLVMConsumeError(error: Ref);
    LLVMGetEnumAttributeKindForName(name: *const u8, length: usize) -> u32;
    LLVMCreateEnumAttribute(context: Ref, kind: u32, value: u64) -> Ref;
    LLVMAddAttributeAtIndex(function: Ref, index: u32, attribute: Ref);
    LLVMInstructionEraseFromParent(instruction: Ref);
    LLVMSetOperand(user: Ref, index: u32, value: Ref);
    LLVMGetMDKindIDInContext(context: Ref, name: *const u8, length: u32) -> u32;
    LLVMGetMetadata(instruction: Ref, kind: u32) -> Ref;
    LLVMSetMetadata(instruction: Ref, kind: u32, node: Ref);

    LLVMGetNamedFunction(module: Ref, name: *const c_char) -> Ref;
    LLVMGetFirstFunction(module: Ref) -> Ref;
    LLVMGetNextFunction(function: Ref) -> Ref;
    LLVMGetFirstBasicBlock(function: Ref) -> Ref;
    LLVMGetNextBasicBlock(block: Ref) -> Ref;
    LLVMGetFirstInstruction(block: Ref) -> Ref;
    LLVMGetNextInstruction(instruction: Ref) -> Ref;
    LLVMGetFirstUse(value: Ref) -> Ref;
    LLVMGetNextUse(usage: Ref) -> Ref;
    LLVMGetUser(usage: Ref) -> Ref;

    LLVMGetValueName2(value: Ref, length: &mut usize) -> *const u8;
    LLVMGetInstructionOpcode(value: Ref) -> u32;
    LLVMGetOperand(value: Ref, index: u32) -> Ref;
    LLVMGetICmpPredicate(comparison: Ref) -> u32;
    LLVMGetNumSuccessors(branch: Ref) -> u32;
    LLVMGetSwitchCaseValue(switch: Ref, successor: u32) -> Ref;
    LLVMGetCalledValue(call: Ref) -> Ref;
    LLVMGetNumArgOperands(call: Ref) -> u32;
    LLVMGetNormalDest(invoke: Ref) -> Ref;
    LLVMIsConstant(value: Ref) -> i32;
    LLVMIsAConstantInt(value: Ref) -> Ref;
    LLVMConstIntGetSExtValue(constant: Ref) -> i64;

    LLVMTypeOf(value: Ref) -> Ref;
    LLVMGlobalGetValueType(global: Ref) -> Ref;
    LLVMGetTypeKind(kind: Ref) -> u32;
    LLVMGetIntTypeWidth(kind: Ref) -> u32;
    LLVMIntTypeInContext(context: Ref, bits: u32) -> Ref;
    LLVMDoubleTypeInContext(context: Ref) -> Ref;
    LLVMPointerTypeInContext(context: Ref, space: u32) -> Ref;

    LLVMConstInt(kind: Ref, value: u64, signed: i32) -> Ref;
    LLVMConstNull(kind: Ref) -> Ref;
    LLVMConstArray2(kind: Ref, values: *const Ref, count: u64) -> Ref;
    LLVMAddGlobal(module: Ref, kind: Ref, name: *const c_char) -> Ref;
    LLVMSetInitializer(global: Ref, value: Ref);
    LLVMSetGlobalConstant(global: Ref, constant: i32);
    LLVMSetLinkage(global: Ref, linkage: u32);

    LLVMCreateBuilderInContext(context: Ref) -> Ref;
    LLVMDisposeBuilder(builder: Ref);
    LLVMPositionBuilderBefore(builder: Ref, instruction: Ref);
    LLVMBuildIntCast2(builder: Ref, value: Ref, kind: Ref, signed: i32, name: *const c_char) -> Ref;
    LLVMBuildFPCast(builder: Ref, value: Ref, kind: Ref, name: *const c_char) -> Ref;
    LLVMBuildLoad2(builder: Ref, kind: Ref, pointer: Ref, name: *const c_char) -> Ref;
    LLVMBuildCall2(builder: Ref, kind: Ref, callee: Ref, list: *const Ref, count: u32, name: *const c_char) -> Ref;
}

/// Iterates over one of LLVM's linked lists.
pub fn chain(first: Ref, next: fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let present = |item: Ref| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |item| present(next(*item)))
}

pub fn functions(module: Ref) -> impl Iterator<Item = Ref> {
    chain(LLVMGetFirstFunction(module), LLVMGetNextFunction)
}

pub fn instructions(function: Ref) -> impl Iterator<Item = Ref> {
    let blocks = chain(LLVMGetFirstBasicBlock(function), LLVMGetNextBasicBlock);
    blocks.flat_map(|block| chain(LLVMGetFirstInstruction(block), LLVMGetNextInstruction))
}

pub fn name(value: Ref) -> String {
    let mut length = 0;
    let start = LLVMGetValueName2(value, &mut length);
    if length == 0 {
        return String::new();
    }
    // SAFETY: LLVM has just returned this pointer and length.
    String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length) }).into_owned()
}

pub fn type_kind(value: Ref) -> u32 {
    LLVMGetTypeKind(LLVMTypeOf(value))
}

/// Returns the width in bits of an integer of 1 to 8 bytes.
pub fn bits(value: Ref) -> Option<u32> {
    let bits = (type_kind(value) == INTEGER_TYPE).then(|| LLVMGetIntTypeWidth(LLVMTypeOf(value)));
    bits.filter(|bits| (8..=64).contains(bits))
}

pub fn constant(value: Ref) -> Option<i64> {
    (!LLVMIsAConstantInt(value).is_null()).then(|| LLVMConstIntGetSExtValue(value))
}

/// Returns the case values of a switch. Before LLVM 22 they were among its operands.
pub fn cases(switch: Ref) -> Vec<Ref> {
    let are_operands = find("LLVMGetSwitchCaseValue") == 0;
    let case =
        |at| if are_operands { LLVMGetOperand(switch, 2 * at) } else { LLVMGetSwitchCaseValue(switch, at) };
    (1..LLVMGetNumSuccessors(switch)).map(case).collect()
}
