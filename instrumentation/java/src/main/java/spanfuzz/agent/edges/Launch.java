package spanfuzz.agent.edges;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.util.Collections;
import java.util.Objects;
import java.util.Set;
import java.util.jar.Attributes;
import java.util.jar.JarFile;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import spanfuzz.agent.jdk.Modules;

/** How the JVM was started, which is what tells the application from its libraries. */
public final class Launch {
    private static final Pattern MAVEN_ENTRY = Pattern.compile("META-INF/maven/([^/]+)/[^/]+/pom\\.properties");

    /** The jar or main class, as the service's default name. */
    public final String name;
    /** The application's own main class, also behind Spring Boot's launcher. */
    public final String mainClass;
    /** The file name of the jar that holds the main class, or "". */
    public final String mainJar;
    /** The Maven groups whose artifacts were merged into that jar. */
    public final Set<String> bundledGroups;

    public Launch(String name, String mainClass, String mainJar, Set<String> bundledGroups) {
        this.name = name;
        this.mainClass = mainClass;
        this.mainJar = mainJar;
        this.bundledGroups = bundledGroups;
    }

    public static Launch ofThisProcess() {
        String command = System.getProperty("sun.java.command", "");
        String classPath = System.getProperty("java.class.path", "");
        // With -jar, the command starts with the class path, which may hold spaces.
        if (new File(classPath).isFile() && (command + " ").startsWith(classPath + " ")) {
            return ofJar(new File(classPath), null);
        }
        String main = command.split(" ", 2)[0];
        String module = System.getProperty("jdk.module.main");
        if (module != null) {
            main = main.contains("/") ? main.substring(main.indexOf('/') + 1)
                    : Modules.mainClassOf(module).orElse(module);
        }
        File jar = jarOf(main);
        return jar == null ? new Launch(simpleName(main), main, "", Collections.emptySet()) : ofJar(jar, main);
    }

    /** With no main class given, the manifest names it. */
    private static Launch ofJar(File file, String given) {
        String name = given == null ? file.getName().replaceFirst("\\.[jw]ar$", "") : simpleName(given);
        try (JarFile jar = new JarFile(file, false)) {
            Attributes manifest = jar.getManifest() == null ? new Attributes() : jar.getManifest().getMainAttributes();
            String launcher = given == null ? Objects.toString(manifest.getValue("Main-Class"), "") : given;
            Set<String> groups = jar.stream().map(entry -> MAVEN_ENTRY.matcher(entry.getName()))
                    .filter(Matcher::matches).map(entry -> entry.group(1)).collect(Collectors.toSet());
            String main = Objects.toString(manifest.getValue("Start-Class"), launcher);
            // A jar that describes one artifact describes itself.
            return new Launch(name, main, file.getCanonicalFile().getName(),
                    groups.size() > 1 ? groups : Collections.emptySet());
        } catch (IOException unreadable) {
            return new Launch(name, Objects.toString(given, ""), file.getName(), Collections.emptySet());
        }
    }

    private static File jarOf(String className) {
        URL url = ClassLoader.getSystemResource(className.replace('.', '/') + ".class");
        if (url == null || !url.toString().startsWith("jar:file:")) {
            return null;
        }
        return new File(Selection.decode(url.toString().substring("jar:file:".length()).split("!/")[0]));
    }

    private static String simpleName(String className) {
        return className.isEmpty() ? "java" : className.substring(className.lastIndexOf('.') + 1);
    }
}
