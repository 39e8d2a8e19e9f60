package spanfuzz.agent.edges;

import java.io.UnsupportedEncodingException;
import java.net.URLDecoder;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.StringJoiner;
import java.util.regex.Pattern;

/**
 * Chooses the classes that get probes: those that the user names, or else the application without its libraries.
 * The choice never depends on what was loaded before, so replicas agree.
 */
public final class Selection {
    /** The JDK's tools and this agent, and classes that are generated, with other names in each run. */
    private static final Pattern NEVER = Pattern.compile("(java|jdk|sun|com\\.sun\\.(proxy|tools)|spanfuzz\\.agent)\\."
            + "|.*\\$(Proxy\\d|Hibernate|ByteBuddy\\$|\\$\\w*(CGLIB|ByGuice|Lambda)|\\$_jvst)");
    private static final Pattern PACKED_CLASSES = Pattern.compile(".*-INF/classes!?/?!?/?");
    private static final Pattern FOLDER = Pattern.compile("file:[^!]*/");
    private static final Pattern LIBRARY_FOLDER =
            Pattern.compile("[/!](libs?|lib-provided|dependency|modules|\\.m2|\\.gradle)/|^jrt:");
    /** Second words that many organisations share, as in {@code io.github.acme} and {@code uk.co.acme}. */
    private static final Set<String> SHARED =
            new HashSet<>(Arrays.asList("github", "gitlab", "sf", "co", "com", "org", "ac", "gov", "edu"));

    private final Launch launch;
    private final String organisation;
    private final Pattern include;
    private final Pattern exclude;

    public Selection(Launch launch, String include, String exclude) {
        this.launch = launch;
        this.organisation = organisation(launch.mainClass);
        this.include = patterns("SPANFUZZ_INCLUDE", include);
        this.exclude = patterns("SPANFUZZ_EXCLUDE", exclude);
    }

    /**
     * Whether a class gets probes.
     *
     * @param location the URL of its jar or folder, or ""
     * @param nested whether its loader is one that the program made
     */
    boolean selects(String name, String location, boolean nested) {
        if (excludes(name)) {
            return false;
        }
        return include == null ? isApplication(name, location, nested) : include.matcher(name).matches();
    }

    /** Whether a class must be left exactly as it is. */
    boolean excludes(String name) {
        return NEVER.matcher(name).lookingAt() || exclude != null && exclude.matcher(name).matches();
    }

    private boolean isApplication(String name, String location, boolean nested) {
        if (PACKED_CLASSES.matcher(location).matches()) {
            return true;
        }
        boolean own = organisation != null && Libraries.isIn(name, organisation);
        if (!own && Libraries.isKnown(name)) {
            return false;
        }
        if (FOLDER.matcher(location).matches()) {
            return true;
        }
        if (Libraries.isMoved(name)) {
            return false;
        }
        if (own) {
            return true;
        }
        if (!launch.mainJar.isEmpty() && decode(location).endsWith("/" + launch.mainJar)) {
            return !Libraries.isInAny(name, launch.bundledGroups);
        }
        // What the program loads itself, from no folder of libraries, is a plug-in.
        return nested && !LIBRARY_FOLDER.matcher(location).find();
    }

    /** The package that the main class's authors own, like {@code com.acme}, or null. */
    private static String organisation(String mainClass) {
        String[] words = mainClass.split("\\.");
        if (words.length < 2 || Libraries.isLauncher(mainClass)) {
            return null;
        }
        int length = SHARED.contains(words[1]) || Libraries.isKnown(mainClass) ? 3 : 2;
        return String.join(".", Arrays.copyOf(words, Math.min(length, words.length - 1)));
    }

    /** A pattern names a class with those nested in it, or a package with those below it. */
    private static Pattern patterns(String setting, String list) {
        StringJoiner choices = new StringJoiner("|", "(?:", ")(?:[.$].*)?").setEmptyValue("");
        for (String item : list.split(",")) {
            String pattern = item.trim().replace('/', '.').replaceFirst("\\.$", "");
            if (!pattern.matches("[\\p{javaJavaIdentifierPart}.*]*")) {
                throw new IllegalArgumentException(setting + " holds `" + item.trim() + "`, which names no package"
                        + " or class; write patterns like com.acme,org.shop.*Service");
            }
            if (!pattern.isEmpty()) {
                choices.add(pattern.replace(".", "\\.").replace("$", "\\$").replaceAll("\\*+", ".*"));
            }
        }
        return choices.length() == 0 ? null : Pattern.compile(choices.toString());
    }

    static String decode(String url) {
        try {
            return URLDecoder.decode(url.replace("+", "%2B"), "UTF-8");
        } catch (IllegalArgumentException | UnsupportedEncodingException neverEncoded) {
            return url;
        }
    }
}
