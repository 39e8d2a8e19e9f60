package spanfuzz.agent.constants;

import java.util.ArrayList;
import java.util.List;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.signature.SignatureReader;
import org.objectweb.asm.signature.SignatureVisitor;

/** A type of the JVM, as the protocol's Records frame writes it. One that cannot be read is unknown, and so empty. */
final class Shape extends SignatureVisitor {
    private static final String ARRAY = "[";

    private String name = "";
    /** The arguments of a type, the item of an array, or the parameters of a method. */
    private final List<Shape> parts = new ArrayList<>();

    private Shape() {
        super(Opcodes.ASM9);
    }

    static String ofField(String signature) {
        return ofParameter("(" + signature + ")V", 0);
    }

    static String ofParameter(String signature, int place) {
        Shape method = new Shape();
        try {
            new SignatureReader(signature).accept(method);
        } catch (IllegalArgumentException | IndexOutOfBoundsException damaged) {
            // The JVM does not check signatures, and obfuscators break them.
            return "";
        }
        return method.part(place);
    }

    private String part(int place) {
        return place < parts.size() ? parts.get(place).written() : "";
    }

    private String written() {
        String simple = name.startsWith("java/") ? name.substring(name.lastIndexOf('/') + 1) : name;
        switch (simple) {
            case "String":
            case "CharSequence":
            case "Character":
            case "C":
                return "text";
            case "B":
            case "S":
            case "I":
            case "J":
            case "Byte":
            case "Short":
            case "Integer":
            case "Long":
            case "BigInteger":
                return "integer";
            case "F":
            case "D":
            case "Float":
            case "Double":
            case "BigDecimal":
                return "real";
            case "Z":
            case "Boolean":
                return "boolean";
            case "Instant":
            case "Date":
            case "OffsetDateTime":
            case "ZonedDateTime":
                return "time";
            case "Optional":
                return part(0);
            case ARRAY:
            case "List":
            case "ArrayList":
            case "Set":
            case "HashSet":
            case "SortedSet":
            case "Collection":
                return ARRAY + part(0);
            case "Map":
            case "HashMap":
            case "LinkedHashMap":
            case "SortedMap":
            case "TreeMap":
                return "{" + part(1);
            case "Object":
                return "";
            default:
                return name;
        }
    }

    private Shape newPart() {
        parts.add(new Shape());
        return parts.get(parts.size() - 1);
    }

    @Override
    public void visitBaseType(char descriptor) {
        name = String.valueOf(descriptor);
    }

    @Override
    public void visitClassType(String type) {
        name = type;
    }

    @Override
    public SignatureVisitor visitArrayType() {
        name = ARRAY;
        return newPart();
    }

    @Override
    public void visitTypeArgument() {
        newPart();
    }

    @Override
    public SignatureVisitor visitTypeArgument(char wildcard) {
        return newPart();
    }

    @Override
    public SignatureVisitor visitParameterType() {
        return newPart();
    }

    @Override
    public SignatureVisitor visitClassBound() {
        return new Shape();
    }

    @Override
    public SignatureVisitor visitInterfaceBound() {
        return new Shape();
    }
}
