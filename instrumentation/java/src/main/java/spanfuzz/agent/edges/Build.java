package spanfuzz.agent.edges;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.jar.JarFile;
import java.util.regex.Pattern;
import java.util.zip.CRC32;

/**
 * The name of the build, by which a fuzzer notices that the service has changed. It is a digest of the classes that
 * the JVM was given, so it depends neither on which of them have loaded, nor on their places, order or dates.
 */
public final class Build {
    private static final int MAX_FILES = 100_000;
    private static final int MAX_FOLDERS = 10_000;
    private static final int MAX_DEPTH = 32;
    /** Other folders hold no classes, and a class path of {@code .} may have many of them. */
    private static final Pattern PACKAGE = Pattern.compile("\\p{javaJavaIdentifierStart}\\p{javaJavaIdentifierPart}*");

    private final Set<File> seen = new HashSet<>();
    private int folders;
    private long sum;

    private Build() {
    }

    /** Empty if there is nothing to digest. */
    public static String ofThisProcess() {
        return of(System.getProperty("java.class.path", ""), System.getProperty("jdk.module.path", ""));
    }

    static String of(String classPath, String modulePath) {
        Build build = new Build();
        for (String entry : classPath.split(File.pathSeparator)) {
            if (!entry.isEmpty() || modulePath.isEmpty()) {
                build.add(new File(entry).getAbsoluteFile(), 0);
            }
        }
        for (String entry : modulePath.isEmpty() ? new String[0] : modulePath.split(File.pathSeparator)) {
            // A folder on this path may hold modules, or be one.
            build.add(new File(entry), 0);
            Arrays.stream(children(new File(entry))).forEach(module -> build.add(module, 0));
        }
        return build.sum == 0 ? "" : Long.toHexString(build.sum);
    }

    private void add(File file, int depth) {
        try {
            if (depth > MAX_DEPTH || seen.size() >= MAX_FILES || !seen.add(file.getCanonicalFile())) {
                return;
            }
            if (file.isDirectory()) {
                addFolder(file, depth);
            } else if (file.getName().endsWith(".class")) {
                CRC32 checksum = new CRC32();
                checksum.update(Files.readAllBytes(file.toPath()));
                mix(checksum.getValue());
            } else if (file.isFile()) {
                addJar(file, depth);
            }
        } catch (IOException unreadable) {
            // The JVM passes over it too.
        }
    }

    private void addFolder(File folder, int depth) {
        for (File child : children(folder)) {
            if (child.getName().endsWith(".class") || isPackage(child) && folders++ < MAX_FOLDERS) {
                add(child, depth + 1);
            }
        }
    }

    private static boolean isPackage(File file) {
        return PACKAGE.matcher(file.getName()).matches() && Files.isDirectory(file.toPath(), LinkOption.NOFOLLOW_LINKS);
    }

    /** A jar's directory has the checksums already. */
    private void addJar(File file, int depth) throws IOException {
        try (JarFile jar = new JarFile(file, false)) {
            jar.stream().filter(entry -> entry.getName().endsWith(".class") || entry.getName().endsWith(".jar"))
                    .forEach(entry -> mix(entry.getCrc()));
            String more = jar.getManifest() == null ? null : jar.getManifest().getMainAttributes().getValue("Class-Path");
            for (String path : more == null || more.trim().isEmpty() ? new String[0] : more.trim().split(" +")) {
                add(new File(file.getAbsoluteFile().getParentFile(), Selection.decode(path)), depth + 1);
            }
        }
    }

    private void mix(long checksum) {
        long spread = (checksum + 1) * 0x9e3779b97f4a7c15L;
        sum += spread ^ spread >>> 32;
    }

    private static File[] children(File folder) {
        File[] children = folder.listFiles();
        if (children == null) {
            return new File[0];
        }
        Arrays.sort(children);
        return children;
    }
}
