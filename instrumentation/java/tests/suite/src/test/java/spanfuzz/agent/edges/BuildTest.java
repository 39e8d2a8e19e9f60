package spanfuzz.agent.edges;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.jar.Attributes;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class BuildTest {
    @TempDir
    Path folder;

    private String jar(String name, int code, String classPath) throws IOException {
        Manifest manifest = new Manifest();
        manifest.getMainAttributes().put(Attributes.Name.MANIFEST_VERSION, "1.0");
        manifest.getMainAttributes().put(Attributes.Name.CLASS_PATH, classPath);
        try (JarOutputStream jar = new JarOutputStream(Files.newOutputStream(folder.resolve(name)), manifest)) {
            jar.putNextEntry(new JarEntry("shop/Cart.class"));
            jar.write(code);
        }
        return folder.resolve(name).toString();
    }

    @Test
    void onlyTheCodeCounts() throws IOException {
        String build = Build.of(jar("one.jar", 1, ""), "");
        Path classes = Files.createDirectories(folder.resolve("classes/shop"));
        Files.write(classes.resolve("Cart.class"), new byte[] {1});
        Files.writeString(classes.resolve("service.log"), "started");
        assertEquals(build, Build.of(classes.getParent() + File.pathSeparator + "missing.jar", ""));
        assertEquals(build, Build.of("", jar("module.jar", 1, "")));
        assertNotEquals(build, Build.of(jar("one.jar", 2, ""), ""));
        assertEquals("", Build.of("missing.jar", ""));
    }

    @Test
    void aManifestLeadsToMoreJars() throws IOException {
        String main = jar("main.jar", 1, "library.jar");
        jar("library.jar", 2, "main.jar");
        String before = Build.of(main, "");
        jar("library.jar", 3, "main.jar");
        assertNotEquals(before, Build.of(main, ""));
    }
}
