package spanfuzz.agent.edges;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;

/** Rewrites every class that it finds, and leaves the agent's own to the test's loader. */
final class Rewriting extends URLClassLoader {
    Rewriting(URL... urls) {
        super(urls, ClassLoader.getPlatformClassLoader());
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        URL url = findResource(name.replace('.', '/') + ".class");
        if (url == null) {
            return Class.forName(name);
        }
        try (InputStream original = url.openStream()) {
            byte[] bytes = EdgeTransformer.rewrite(original.readAllBytes());
            return defineClass(name, bytes, 0, bytes.length);
        } catch (IOException unreadable) {
            throw new ClassNotFoundException(name, unreadable);
        }
    }
}
