package spanfuzz.agent.compare;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Operands;
import spanfuzz.agent.bytecode.Switches;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.ThreadState;

/**
 * Probes the comparisons of the library classes that the application hands a text to, since those often check its
 * input. They get no edges. A class that was loaded before its caller is missed.
 */
public final class Dependencies {
    /** How many calls away from the application a class may be. */
    private static final int MAX_DEPTH = 2;
    private static final int MAX_CLASSES = 4096;
    private static final String STATE = Type.getInternalName(ThreadState.class);
    private static final Map<String, Integer> DEPTHS = new ConcurrentHashMap<>();

    private Dependencies() {
    }

    /** Notes the classes that a method of the application calls. */
    public static void noteCallees(MethodNode method) {
        noteCallees(method, 1);
    }

    public static boolean isWanted(String path) {
        return DEPTHS.containsKey(path);
    }

    /** Returns null for a class that has nothing to probe. */
    public static byte[] rewrite(byte[] bytes) {
        ClassNode type = Code.read(bytes);
        boolean isChanged = false;
        for (MethodNode method : type.methods) {
            if ((type.version & 0xffff) >= Opcodes.V1_5 && method.instructions.size() > 0 && takesText(method.desc)) {
                noteCallees(method, DEPTHS.get(type.name) + 1);
                Operands operands = new Operands(type.name, method);
                Switches switches = new Switches(method, operands);
                int state = Code.addLocal(method, STATE);
                new CompareProbes(method, operands, switches, state, true).insert();
                InsnList entry = new InsnList();
                entry.add(new MethodInsnNode(Opcodes.INVOKESTATIC, Type.getInternalName(Scope.class), "stateInLibrary",
                        "()L" + STATE + ";"));
                entry.add(new VarInsnNode(Opcodes.ASTORE, state));
                method.instructions.insert(entry);
                isChanged = true;
            }
        }
        return isChanged ? Code.write(type) : null;
    }

    private static void noteCallees(MethodNode method, int depth) {
        for (AbstractInsnNode node : method.instructions) {
            MethodInsnNode call = node instanceof MethodInsnNode ? (MethodInsnNode) node : null;
            if (call != null && depth <= MAX_DEPTH && DEPTHS.size() < MAX_CLASSES && takesText(call.desc)) {
                DEPTHS.putIfAbsent(call.owner, depth);
            }
        }
    }

    private static boolean takesText(String descriptor) {
        String parameters = descriptor.substring(0, descriptor.indexOf(')'));
        return parameters.contains("Ljava/lang/String;") || parameters.contains("Ljava/lang/CharSequence;");
    }
}
