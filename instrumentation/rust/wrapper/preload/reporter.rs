//! Finds the comparisons of a function, and calls the functions of `reports.ll` before them.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr;

use crate::Role;
use crate::llvm::*;

const REPORTS: &str = include_str!("reports.ll");
const UNNAMED: *const c_char = c"".as_ptr();

/// The site of a comparison in a library, which stands for the site of the user's call.
const CALLER: u32 = 0;
const KIND_EQUAL: u32 = 2;
/// The two shapes of text that are not passed as a single pointer.
const SLICE: u32 = 0;
const CHARACTER: u32 = 1;

pub struct Reporter<'a> {
    module: Ref,
    context: Ref,
    builder: Ref,
    roles: &'a HashMap<&'a str, Role>,
}

impl<'a> Reporter<'a> {
    /// Links `reports.ll` into the module.
    pub fn new(module: Ref, roles: &'a HashMap<&'a str, Role>) -> Option<Self> {
        let context = LLVMGetModuleContext(module);
        let text = LLVMCreateMemoryBufferWithMemoryRangeCopy(REPORTS.as_ptr(), REPORTS.len(), UNNAMED);
        let mut reports = ptr::null_mut();
        let discards_names = LLVMContextShouldDiscardValueNames(context);
        LLVMContextSetDiscardValueNames(context, 0);
        let failed = LLVMParseIRInContext(context, text, &mut reports, &mut ptr::null_mut());
        LLVMContextSetDiscardValueNames(context, discards_names);
        if failed != 0 {
            return None;
        }
        LLVMSetDataLayout(reports, LLVMGetDataLayoutStr(module));
        if LLVMLinkModules2(module, reports) != 0 {
            return None;
        }
        functions(module)
            .filter(|each| name(*each).starts_with("spanfuzz."))
            .for_each(|each| LLVMSetLinkage(each, PRIVATE));
        Some(Self { module, context, builder: LLVMCreateBuilderInContext(context), roles })
    }

    pub fn instrument(&self, function: Ref) {
        let symbol = name(function);
        let Some(role @ (Role::Own { .. } | Role::Through)) = self.roles.get(&*symbol) else { return };
        for (place, instruction) in instructions(function).collect::<Vec<_>>().into_iter().enumerate() {
            let site = if matches!(role, Role::Own { .. }) { site(&symbol, place) } else { CALLER };
            let visit = match LLVMGetInstructionOpcode(instruction) {
                COMPARE_INTEGERS => Self::integers,
                COMPARE_FLOATS => Self::floats,
                SWITCH => Self::switch,
                CALL | INVOKE => Self::call,
                _ => continue,
            };
            LLVMPositionBuilderBefore(self.builder, instruction);
            visit(self, site, instruction);
        }
    }

    fn integers(&self, site: u32, comparison: Ref) -> Option<()> {
        let operands @ [left, right] = operands(comparison);
        let bits = bits(left)?;
        let is_overflow_check = LLVMGetInstructionOpcode(left) == ADD && LLVMGetOperand(left, 0) == right;
        if is_overflow_check || decodes_enum(comparison) || constant(right).is_some_and(is_trivial) {
            return None;
        }
        let signed = match LLVMGetICmpPredicate(comparison) {
            EQUAL | NOT_EQUAL => bits > 8,
            predicate => predicate >= SIGNED_GREATER,
        };
        self.report_integers(site, signed, operands)
    }

    fn floats(&self, site: u32, comparison: Ref) -> Option<()> {
        let operands = operands(comparison);
        if !matches!(type_kind(operands[0]), FLOAT_TYPE | DOUBLE_TYPE) {
            return None;
        }
        let double = LLVMDoubleTypeInContext(self.context);
        let [left, right] = operands.map(|value| LLVMBuildFPCast(self.builder, value, double, UNNAMED));
        self.report(c"spanfuzz.floats", &[self.number(32, site), left, right])
    }

    fn switch(&self, site: u32, switch: Ref) -> Option<()> {
        let value = LLVMGetOperand(switch, 0);
        let cases = cases(switch);
        let signed = bits(value)? > 8;
        // Variants and the states of a future are numbered from 0.
        let is_variant =
            |case: &Ref| constant(*case).is_some_and(|case| (0..cases.len() as i64 + 16).contains(&case));
        let may_be_enum = site == CALLER || matches!(LLVMGetInstructionOpcode(value), ZERO_EXTEND | SELECT);
        if may_be_enum && cases.iter().all(is_variant) {
            return None;
        }
        let cases: Vec<_> = cases.into_iter().map(|case| self.widen(case, signed)).collect();
        let array =
            LLVMConstArray2(LLVMIntTypeInContext(self.context, 64), cases.as_ptr(), cases.len() as u64);
        let global = LLVMAddGlobal(self.module, LLVMTypeOf(array), c"spanfuzz.case".as_ptr());
        LLVMSetInitializer(global, array);
        LLVMSetGlobalConstant(global, 1);
        LLVMSetLinkage(global, PRIVATE);
        let count = self.number(64, cases.len() as u32);
        self.report(c"spanfuzz.cases", &[self.number(32, site), self.widen(value, signed), global, count])
    }

    fn call(&self, site: u32, call: Ref) -> Option<()> {
        let callee = name(LLVMGetCalledValue(call));
        let arguments: Vec<_> = (0..LLVMGetNumArgOperands(call)).map(|at| LLVMGetOperand(call, at)).collect();
        if let ("memcmp", &[left, right, length]) = (&*callee, &arguments[..]) {
            return self.report_texts(site, KIND_EQUAL, [SLICE; 2], &[left, length, right, length]);
        }
        match *self.roles.get(&*callee)? {
            Role::Texts { kind, shapes } => self.report_texts(site, kind, shapes, &arguments),
            Role::Integers { bits, signed } => {
                let kind = LLVMIntTypeInContext(self.context, bits);
                let pointers =
                    <[Ref; 2]>::try_from(arguments).ok().filter(|both| both.iter().all(is_pointer))?;
                self.report_integers(
                    site,
                    signed,
                    pointers.map(|at| LLVMBuildLoad2(self.builder, kind, at, UNNAMED)),
                )
            }
            Role::Through if site != CALLER => {
                let after = if LLVMGetInstructionOpcode(call) == CALL {
                    LLVMGetNextInstruction(call)
                } else {
                    LLVMGetFirstInstruction(LLVMGetNormalDest(call))
                };
                let after =
                    chain(after, LLVMGetNextInstruction).find(|next| LLVMGetInstructionOpcode(*next) != PHI);
                // A block that starts as unreachable has no guard, and must not gain one.
                let after = after.filter(|after| LLVMGetInstructionOpcode(*after) != UNREACHABLE)?;
                self.report(c"spanfuzz.caller", &[self.number(32, site)]);
                LLVMPositionBuilderBefore(self.builder, after);
                self.report(c"spanfuzz.caller", &[self.number(32, CALLER)])
            }
            Role::Through | Role::Own { .. } => None,
        }
    }

    fn report_integers(&self, site: u32, signed: bool, operands: [Ref; 2]) -> Option<()> {
        let [left, right] = operands.map(|value| self.widen(value, signed));
        self.report(
            c"spanfuzz.integers",
            &[self.number(32, site), self.number(32, signed.into()), left, right],
        )
    }

    /// Reports nothing unless the arguments match the shapes exactly.
    fn report_texts(&self, site: u32, kind: u32, shapes: [u32; 2], arguments: &[Ref]) -> Option<()> {
        let mut arguments = arguments.iter().copied();
        let mut report =
            vec![self.number(32, site), self.number(32, kind | shapes[0] << 8 | shapes[1] << 16)];
        for shape in shapes {
            report.push(match shape {
                CHARACTER => LLVMConstNull(LLVMPointerTypeInContext(self.context, 0)),
                _ => arguments.next().filter(is_pointer)?,
            });
            report.push(match shape {
                SLICE | CHARACTER => {
                    self.widen(arguments.next().filter(|number| bits(*number).is_some())?, false)
                }
                _ => self.number(64, 0),
            });
        }
        arguments.next().is_none().then(|| self.report(c"spanfuzz.texts", &report))?
    }

    fn report(&self, function: &CStr, arguments: &[Ref]) -> Option<()> {
        let function =
            Some(LLVMGetNamedFunction(self.module, function.as_ptr())).filter(|found| !found.is_null())?;
        let kind = LLVMGlobalGetValueType(function);
        LLVMBuildCall2(self.builder, kind, function, arguments.as_ptr(), arguments.len() as u32, UNNAMED);
        Some(())
    }

    fn number(&self, bits: u32, value: u32) -> Ref {
        LLVMConstInt(LLVMIntTypeInContext(self.context, bits), value.into(), 0)
    }

    fn widen(&self, value: Ref, signed: bool) -> Ref {
        LLVMBuildIntCast2(self.builder, value, LLVMIntTypeInContext(self.context, 64), signed.into(), UNNAMED)
    }
}

impl Drop for Reporter<'_> {
    fn drop(&mut self) {
        LLVMDisposeBuilder(self.builder);
    }
}

/// Returns a site ID that is never [`CALLER`], and that encodes to four bytes.
fn site(symbol: &str, place: usize) -> u32 {
    let mut digest = DefaultHasher::new();
    (symbol, place).hash(&mut digest);
    (digest.finish() >> 36).max(1) as u32
}

/// Returns the operands, with any constant on the right.
fn operands(comparison: Ref) -> [Ref; 2] {
    let [left, right] = [0, 1].map(|at| LLVMGetOperand(comparison, at));
    if LLVMIsConstant(left) != 0 { [right, left] } else { [left, right] }
}

fn is_pointer(value: &Ref) -> bool {
    type_kind(*value) == POINTER_TYPE
}

/// Any mutator tries these values. Most tests for them come from the compiler, for a flag, a divisor or an `Option`.
fn is_trivial(constant: i64) -> bool {
    (-1..=1).contains(&constant) || constant == i64::MIN
}

/// Returns whether the comparison is part of decoding an enum's variant. Before optimisation, a comparison that the
/// user wrote never feeds a `select` or an assumption.
fn decodes_enum(comparison: Ref) -> bool {
    chain(LLVMGetFirstUse(comparison), LLVMGetNextUse).map(LLVMGetUser).any(|user| {
        match LLVMGetInstructionOpcode(user) {
            SELECT => true,
            CALL => name(LLVMGetCalledValue(user)) == "llvm.assume",
            _ => false,
        }
    })
}
