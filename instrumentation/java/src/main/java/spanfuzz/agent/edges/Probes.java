package spanfuzz.agent.edges;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TableSwitchInsnNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.span.ThreadState;

/**
 * Puts a probe on each edge of one method: its entry, both sides of each branch, each target of each switch, and
 * each exception handler. An edge bears the line that it leads to.
 */
final class Probes {
    private static final String STATE = Type.getInternalName(ThreadState.class);
    private static final String SCOPE = "spanfuzz/agent/span/Scope";

    private final MethodNode method;
    private final InsnList code;
    private final Function function;
    private final Map<LabelNode, Block> blocks = new HashMap<>();
    private final Map<AbstractInsnNode, Integer> linesAfter = new HashMap<>();
    /** The local that holds the thread's {@link ThreadState}. */
    private final int local;

    /** The code at a label. */
    private static final class Block {
        /** The label, frame or line number after which its instructions start. */
        private AbstractInsnNode head;
        private FrameNode frame;
        private int line;
        private int waysIn;
        /** Whether earlier code leads here with no branch, as it does to what follows an {@code if}. */
        private boolean joins;
        /** Where its own instructions start, once detours stand before them. */
        private LabelNode body;
    }

    Probes(MethodNode method, Function function, int local) {
        this.local = local;
        this.method = method;
        this.code = method.instructions;
        this.function = function;
    }

    /** Takes code to run on entry, once the local is set. */
    void insert(InsnList prologue) {
        AbstractInsnNode[] original = code.toArray();
        survey(original);
        pinAllocations(original);

        InsnList entry = new InsnList();
        entry.add(new MethodInsnNode(Opcodes.INVOKESTATIC, SCOPE, "state", "()L" + STATE + ";"));
        entry.add(new VarInsnNode(Opcodes.ASTORE, local));
        entry.add(prologue);
        entry.add(probe(linesAfter.get(null)));
        code.insert(entry);

        for (AbstractInsnNode node : original) {
            if (node instanceof JumpInsnNode && isBranch((JumpInsnNode) node)) {
                JumpInsnNode jump = (JumpInsnNode) node;
                code.insert(jump, probe(linesAfter.get(jump)));
                jump.label = through(jump.label, true);
            } else if (node instanceof TableSwitchInsnNode) {
                TableSwitchInsnNode table = (TableSwitchInsnNode) node;
                table.dflt = throughAll(table.labels, table.dflt);
            } else if (node instanceof LookupSwitchInsnNode) {
                LookupSwitchInsnNode lookup = (LookupSwitchInsnNode) node;
                lookup.dflt = throughAll(lookup.labels, lookup.dflt);
            }
        }
        probeHandlers();
    }

    /** Finds each block's frame and line, and counts the ways into it. */
    private void survey(AbstractInsnNode[] original) {
        AbstractInsnNode previous = null;
        Block block = new Block();
        Set<LabelNode> jumpedTo = new HashSet<>();
        int line = 0;
        for (AbstractInsnNode node : original) {
            if (node.getOpcode() >= 0) {
                block.head = node.getPrevious();
                block.line = line;
                block.waysIn += previous == null || fallsThrough(previous) ? 1 : 0;
                block.joins |= previous != null && fallsThrough(previous) && !(previous instanceof JumpInsnNode);
                if (previous == null || previous instanceof JumpInsnNode) {
                    linesAfter.put(previous, line);
                }
                if (node.getOpcode() == Opcodes.GOTO) {
                    jumpedTo.add(((JumpInsnNode) node).label);
                }
                previous = node;
                block = new Block();
            } else if (node instanceof LabelNode) {
                LabelNode label = (LabelNode) node;
                blocks.put(label, block);
                block.joins |= jumpedTo.contains(label);
            } else if (node instanceof FrameNode) {
                block.frame = (FrameNode) node;
            } else if (node instanceof LineNumberNode) {
                line = ((LineNumberNode) node).line;
            }
        }
        for (AbstractInsnNode node : original) {
            for (LabelNode target : targets(node)) {
                blocks.get(target).waysIn++;
            }
        }
        for (TryCatchBlockNode handler : method.tryCatchBlocks) {
            blocks.get(handler.handler).waysIn++;
        }
    }

    /**
     * Frames name an object that is not yet constructed by the label of its {@code new}. A probe may come after
     * that label, so each {@code new} gets a label of its own.
     */
    private void pinAllocations(AbstractInsnNode[] original) {
        Map<Object, LabelNode> pinned = new HashMap<>();
        for (AbstractInsnNode node : original) {
            if (node.getOpcode() == Opcodes.NEW) {
                LabelNode own = new LabelNode();
                AbstractInsnNode at = node.getPrevious();
                for (; at != null && at.getOpcode() < 0; at = at.getPrevious()) {
                    pinned.put(at, own);
                }
                code.insertBefore(node, own);
            }
        }
        for (AbstractInsnNode node : original) {
            if (node instanceof FrameNode) {
                FrameNode frame = (FrameNode) node;
                rename(frame.local, pinned);
                rename(frame.stack, pinned);
            }
        }
    }

    private static void rename(List<Object> types, Map<Object, LabelNode> labels) {
        for (int at = 0; at < types.size(); at++) {
            if (labels.containsKey(types.get(at))) {
                types.set(at, labels.get(types.get(at)));
            }
        }
    }

    /**
     * The label that leads to the target through a new probe. Where other ways lead there too, the probe is on a
     * detour. That stands inside the target's block, so it shares the block's frame and exception handlers.
     *
     * @param optional whether the source may lack code for this way, as for {@code else} and {@code default}
     */
    private LabelNode through(LabelNode target, boolean optional) {
        Block block = blocks.get(target);
        if (block.waysIn == 1) {
            code.insert(block.head, probe(block.line));
            return target;
        }
        if (block.body == null) {
            block.body = new LabelNode();
            InsnList bypass = new InsnList();
            bypass.add(new JumpInsnNode(Opcodes.GOTO, block.body));
            bypass.add(landing(block.body, block));
            code.insert(block.head, bypass);
        }
        LabelNode start = new LabelNode();
        InsnList detour = landing(start, block);
        detour.add(probe(block.line, optional && block.joins));
        detour.add(new JumpInsnNode(Opcodes.GOTO, block.body));
        code.insertBefore(block.body, detour);
        return start;
    }

    /** Reroutes a switch's cases, and returns its new default. Cases that share their code are one edge. */
    private LabelNode throughAll(List<LabelNode> cases, LabelNode otherwise) {
        Map<LabelNode, LabelNode> routes = new HashMap<>();
        routes.put(otherwise, through(otherwise, true));
        for (int at = 0; at < cases.size(); at++) {
            if (!routes.containsKey(cases.get(at))) {
                routes.put(cases.get(at), through(cases.get(at), false));
            }
            cases.set(at, routes.get(cases.get(at)));
        }
        return routes.get(otherwise);
    }

    /**
     * The handlers of {@code synchronized} and {@code finally} guard their own first instructions. The JIT gives
     * up on a method that calls anything there, so their probes come after that range.
     */
    private void probeHandlers() {
        Map<LabelNode, LabelNode> starts = new HashMap<>();
        for (TryCatchBlockNode range : method.tryCatchBlocks) {
            int handler = code.indexOf(range.handler);
            if (code.indexOf(range.start) <= handler && handler < code.indexOf(range.end)
                    && blocks.get(range.end).head != null) {
                starts.put(range.handler, range.end);
            }
        }
        Set<LabelNode> probed = new HashSet<>();
        for (TryCatchBlockNode range : method.tryCatchBlocks) {
            if (probed.add(range.handler)) {
                Block block = blocks.get(starts.getOrDefault(range.handler, range.handler));
                code.insert(block.head, probe(block.line));
            }
        }
    }

    private static InsnList landing(LabelNode label, Block block) {
        InsnList landing = new InsnList();
        landing.add(label);
        // Class files before Java 6 have no frames.
        if (block.frame != null) {
            landing.add(Code.frame(block.frame.local, block.frame.stack));
        }
        return landing;
    }

    private InsnList probe(int line) {
        return probe(line, false);
    }

    private InsnList probe(int line, boolean implicit) {
        InsnList probe = new InsnList();
        probe.add(new VarInsnNode(Opcodes.ALOAD, local));
        probe.add(Code.push(function.nextEdge(line, implicit)));
        probe.add(new MethodInsnNode(Opcodes.INVOKESTATIC, STATE, "hit", "(L" + STATE + ";I)V"));
        return probe;
    }

    private static Set<LabelNode> targets(AbstractInsnNode node) {
        List<LabelNode> targets = new ArrayList<>();
        if (node instanceof JumpInsnNode) {
            targets.add(((JumpInsnNode) node).label);
        } else if (node instanceof TableSwitchInsnNode) {
            TableSwitchInsnNode table = (TableSwitchInsnNode) node;
            targets.addAll(table.labels);
            targets.add(table.dflt);
        } else if (node instanceof LookupSwitchInsnNode) {
            LookupSwitchInsnNode lookup = (LookupSwitchInsnNode) node;
            targets.addAll(lookup.labels);
            targets.add(lookup.dflt);
        }
        return new HashSet<>(targets);
    }

    private static boolean isBranch(JumpInsnNode jump) {
        return jump.getOpcode() != Opcodes.GOTO && jump.getOpcode() != Opcodes.JSR;
    }

    private static boolean fallsThrough(AbstractInsnNode node) {
        switch (node.getOpcode()) {
            case Opcodes.GOTO:
            case Opcodes.RET:
            case Opcodes.TABLESWITCH:
            case Opcodes.LOOKUPSWITCH:
            case Opcodes.ATHROW:
                return false;
            default:
                return !Code.returns(node);
        }
    }
}
