package spanfuzz.agent.hooks;

import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BooleanSupplier;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.TypeInsnNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.payloads.Payloads;

/**
 * A place for a hook, and the bytecode that calls the hook from there.
 *
 * <p>A class is named by the end of its path, so a library is also found after a build moved it to another package.
 * A name that ends in a slash stands for all the classes in that package and below it.
 * A method is named {@code name}, {@code name/ARGUMENT_COUNT} or {@code prefix*}.
 */
final class Site {
    /** Stands for the name of any class that may belong to a JDBC driver. */
    static final String JDBC = "*jdbc";
    /** The same for an R2DBC driver. */
    static final String R2DBC = "*r2dbc";

    private static final String HOOKS = Type.getInternalName(Hooks.class);
    private static final String EXIT = Type.getInternalName(Exit.class);
    private static final String OBJECT = "java/lang/Object";
    private static final String THROWABLE = "java/lang/Throwable";

    private final int id;
    private final String type;
    private final String method;
    private final Kind kind;
    private final Hook hook;
    private int replaced = -1;
    private String anchor;
    private boolean isOptional;
    private BooleanSupplier isActive = Payloads::everAsked;

    enum Kind { BEFORE, AROUND, TAP, AFTER, CAUGHT, SETS_STATUS, RUNS_TASKS, CARRIES }

    Site(int id, String type, String method, Kind kind, Hook hook) {
        this.id = id;
        this.type = type;
        this.method = method;
        this.kind = kind;
        this.hook = hook;
    }

    /** Lets the hook give the method another value for one argument, by changing it in the array. */
    void replacing(int argument) {
        replaced = argument;
    }

    /** Delays a hook from the method's entry to its first call of the named method. */
    void atCallOf(String name) {
        anchor = name;
    }

    /** Makes a tap run under another condition than that payloads have been asked for. */
    Site when(BooleanSupplier condition) {
        isActive = condition;
        return this;
    }

    boolean isActive() {
        return isActive.getAsBoolean();
    }

    /** Says that some versions of the class need no hook at all. */
    void optional() {
        isOptional = true;
    }

    /** Whether the class must have a method for one of its hooks, if not for this one. */
    boolean isExpected() {
        return !isOptional && !isPackage() && !isDriver();
    }

    boolean addsField() {
        return kind == Kind.CARRIES;
    }

    boolean isPackage() {
        return type.endsWith("/");
    }

    private boolean isDriver() {
        return type.startsWith("*");
    }

    Hook hook() {
        return hook;
    }

    String type() {
        return type;
    }

    boolean isIn(String path) {
        if (isPackage()) {
            return path.startsWith(type) || path.contains("/" + type);
        }
        return path.equals(type) || path.endsWith("/" + type);
    }

    /** Returns whether the class has a method for this hook. */
    boolean weave(ClassNode owner) {
        // An interface can have no field.
        if (kind == Kind.CARRIES && (owner.access & Opcodes.ACC_INTERFACE) != 0) {
            return false;
        }
        boolean isFound = false;
        for (MethodNode candidate : owner.methods) {
            if (matches(candidate)) {
                weave(owner, candidate);
                isFound = true;
            }
        }
        return isFound;
    }

    private void weave(ClassNode owner, MethodNode target) {
        switch (kind) {
            case BEFORE:
                weaveBefore(target);
                break;
            case AFTER:
                weaveAfter(target);
                break;
            case CAUGHT:
                weaveCaught(target);
                break;
            case SETS_STATUS:
                weaveStatus(target);
                break;
            case RUNS_TASKS:
                weaveTaskRuns(target);
                break;
            default:
                weaveAround(owner, target);
        }
    }

    private boolean matches(MethodNode candidate) {
        boolean hidden = isDriver() && (candidate.access & Opcodes.ACC_PUBLIC) == 0
                || (isDriver() || kind == Kind.CARRIES) && isStatic(candidate);
        if (hidden || candidate.instructions.size() == 0 || (candidate.access & Opcodes.ACC_BRIDGE) != 0) {
            return false;
        }
        return method.equals(candidate.name)
                || method.equals(candidate.name + "/" + Type.getArgumentCount(candidate.desc))
                || method.endsWith("*") && candidate.name.startsWith(method.substring(0, method.length() - 1));
    }

    private void weaveBefore(MethodNode target) {
        InsnList enter = enter(target, new InsnNode(Opcodes.POP));
        for (AbstractInsnNode node : target.instructions) {
            if (Code.calls(node, anchor)) {
                target.instructions.insertBefore(node, enter);
                return;
            }
        }
        target.instructions.insert(enter);
    }

    private void weaveAfter(MethodNode target) {
        for (AbstractInsnNode node : target.instructions.toArray()) {
            if (Code.returns(node)) {
                target.instructions.insertBefore(node, enter(target, new InsnNode(Opcodes.POP)));
            }
        }
    }

    private static void weaveStatus(MethodNode target) {
        if (target.desc.startsWith("(I")) {
            InsnList code = new InsnList();
            code.add(new VarInsnNode(Opcodes.ILOAD, slot(target, 0)));
            code.add(callHooks("enterWithStatus", "(I)V"));
            target.instructions.insert(code);
        }
    }

    private void weaveCaught(MethodNode target) {
        Set<LabelNode> handlers = new HashSet<>();
        for (TryCatchBlockNode range : target.tryCatchBlocks) {
            if (range.type != null && handlers.add(range.handler)) {
                AbstractInsnNode first = range.handler;
                while (first.getOpcode() < 0) {
                    first = first.getNext();
                }
                InsnList code = new InsnList();
                code.add(new InsnNode(Opcodes.DUP));
                code.add(Code.push(id));
                code.add(callHooks("enterCatch", "(L" + THROWABLE + ";I)V"));
                target.instructions.insertBefore(first, code);
            }
        }
    }

    private void weaveAround(ClassNode owner, MethodNode target) {
        InsnList code = target.instructions;
        List<Object> parameters = mayReuseParameters(target) ? Collections.emptyList() : Code.parameters(owner, target);
        int exit = Code.addLocal(target, EXIT);
        for (AbstractInsnNode node : code.toArray()) {
            if (Code.returns(node)) {
                code.insertBefore(node, returned(target, exit));
            }
        }
        LabelNode start = new LabelNode();
        code.insert(start);
        if (kind == Kind.CARRIES) {
            code.insert(new VarInsnNode(Opcodes.ASTORE, exit));
            code.insert(Carriers.entryOf(owner));
        } else {
            code.insert(enter(target, new VarInsnNode(Opcodes.ASTORE, exit)));
        }

        LabelNode handler = new LabelNode();
        code.add(handler);
        if ((owner.version & 0xffff) >= Opcodes.V1_6) {
            code.add(Code.frame(Code.withLocal(parameters, exit, EXIT), Arrays.asList(THROWABLE)));
        }
        code.add(new InsnNode(Opcodes.DUP));
        code.add(new VarInsnNode(Opcodes.ALOAD, exit));
        code.add(callHooks("threw", "(L" + THROWABLE + ";L" + EXIT + ";)V"));
        code.add(new InsnNode(Opcodes.ATHROW));
        target.tryCatchBlocks.add(new TryCatchBlockNode(start, handler, handler, null));
    }

    private static void weaveTaskRuns(MethodNode target) {
        for (AbstractInsnNode node : target.instructions.toArray()) {
            MethodInsnNode call = Code.calls(node, "run") ? (MethodInsnNode) node : null;
            if (call != null && call.desc.equals("()V")
                    && (call.owner.equals("java/lang/Runnable") || call.owner.equals("java/util/TimerTask"))) {
                target.instructions.set(call, new MethodInsnNode(Opcodes.INVOKESTATIC,
                        Type.getInternalName(Tasks.class), "run", "(Ljava/lang/Runnable;)V"));
            }
        }
    }

    /** Calls {@link Hooks#enter}, and disposes of its result with the given instruction. */
    private InsnList enter(MethodNode target, AbstractInsnNode dispose) {
        Type[] arguments = Type.getArgumentTypes(target.desc);
        InsnList code = new InsnList();
        code.add(Code.push(arguments.length));
        code.add(new TypeInsnNode(Opcodes.ANEWARRAY, OBJECT));
        for (int at = 0; at < arguments.length; at++) {
            if (isReference(arguments[at]) || kind == Kind.TAP) {
                code.add(new InsnNode(Opcodes.DUP));
                code.add(Code.push(at));
                code.add(new VarInsnNode(arguments[at].getOpcode(Opcodes.ILOAD), slot(target, at)));
                code.add(Code.box(arguments[at]));
                code.add(new InsnNode(Opcodes.AASTORE));
            }
        }
        if (replaced >= 0) {
            code.add(new InsnNode(Opcodes.DUP));
        }
        code.add(isStatic(target) ? new InsnNode(Opcodes.ACONST_NULL) : new VarInsnNode(Opcodes.ALOAD, 0));
        code.add(Code.push(id));
        code.add(callHooks(kind == Kind.TAP ? "enterTap" : "enter", "([L" + OBJECT + ";L" + OBJECT + ";I)L" + EXIT + ";"));
        code.add(dispose);
        if (replaced >= 0) {
            code.add(Code.push(replaced));
            code.add(new InsnNode(Opcodes.AALOAD));
            code.add(new TypeInsnNode(Opcodes.CHECKCAST, arguments[replaced].getInternalName()));
            code.add(new VarInsnNode(Opcodes.ASTORE, slot(target, replaced)));
        }
        return code;
    }

    /** Calls {@link Hooks#returned}, which can replace only a result that is an object. */
    private InsnList returned(MethodNode target, int exit) {
        Type result = Type.getReturnType(target.desc);
        InsnList code = new InsnList();
        if (kind == Kind.TAP && !isReference(result) && result.getSize() > 0) {
            code.add(new InsnNode(result.getSize() == 1 ? Opcodes.DUP : Opcodes.DUP2));
            code.add(Code.box(result));
        } else if (!isReference(result)) {
            code.add(new InsnNode(Opcodes.ACONST_NULL));
        }
        code.add(new VarInsnNode(Opcodes.ALOAD, exit));
        code.add(callHooks("returned", "(L" + OBJECT + ";L" + EXIT + ";)L" + OBJECT + ";"));
        code.add(isReference(result)
                ? new TypeInsnNode(Opcodes.CHECKCAST, result.getInternalName()) : new InsnNode(Opcodes.POP));
        return code;
    }

    /** An obfuscator, which also strips the names of locals, may put a value of another type in a parameter's slot. */
    private static boolean mayReuseParameters(MethodNode target) {
        if (target.localVariables != null && !target.localVariables.isEmpty()) {
            return false;
        }
        int end = slot(target, Type.getArgumentCount(target.desc));
        for (AbstractInsnNode node : target.instructions) {
            if (node instanceof VarInsnNode && node.getOpcode() >= Opcodes.ISTORE && ((VarInsnNode) node).var < end) {
                return true;
            }
        }
        return false;
    }

    private static int slot(MethodNode target, int argument) {
        Type[] arguments = Type.getArgumentTypes(target.desc);
        int slot = isStatic(target) ? 0 : 1;
        for (int at = 0; at < argument; at++) {
            slot += arguments[at].getSize();
        }
        return slot;
    }

    private static MethodInsnNode callHooks(String name, String descriptor) {
        return new MethodInsnNode(Opcodes.INVOKESTATIC, HOOKS, name, descriptor);
    }

    private static boolean isStatic(MethodNode target) {
        return (target.access & Opcodes.ACC_STATIC) != 0;
    }

    private static boolean isReference(Type type) {
        return type.getSort() >= Type.ARRAY;
    }
}
