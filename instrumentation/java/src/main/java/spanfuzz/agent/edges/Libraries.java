package spanfuzz.agent.edges;

import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Knows libraries by their packages, for the jars in which nothing else tells them from the application. */
final class Libraries {
    /** The parts of frameworks and servers that supply a main class. */
    private static final List<String> LAUNCHERS = Arrays.asList(
            "io.helidon.microprofile", "io.ktor.server", "io.quarkus.bootstrap", "io.quarkus.runner",
            "io.vertx.core", "io.vertx.launcher", "org.apache.catalina", "org.apache.maven", "org.codehaus.plexus",
            "org.eclipse.jetty", "org.gradle", "org.jboss.modules", "org.springframework.boot", "play.core");

    private static final List<String> OTHERS = Arrays.asList(
            "akka", "ch.qos", "clojure", "com.amazonaws", "com.fasterxml", "com.github.benmanes", "com.google",
            "com.ibm.icu", "com.jayway", "com.mongodb", "com.mysql", "com.squareup", "com.sun", "com.typesafe",
            "com.zaxxer", "feign", "freemarker", "groovy", "io.dropwizard", "io.grpc", "io.helidon", "io.javalin",
            "io.ktor", "io.lettuce", "io.micrometer", "io.micronaut", "io.netty", "io.opentelemetry",
            "io.prometheus", "io.quarkus", "io.reactivex", "io.smallrye", "io.swagger", "io.undertow", "io.vertx",
            "jakarta", "javassist", "javax", "joptsimple", "kotlin", "kotlinx", "net.bytebuddy", "net.minidev",
            "okhttp3", "okio", "org.antlr", "org.apache", "org.aspectj", "org.bouncycastle", "org.codehaus",
            "org.eclipse", "org.flywaydb", "org.glassfish", "org.h2", "org.hamcrest", "org.hibernate", "org.jboss",
            "org.jetbrains", "org.joda", "org.jooq", "org.json", "org.objectweb", "org.postgresql",
            "org.reactivestreams", "org.slf4j", "org.springframework", "org.sqlite", "org.thymeleaf", "org.w3c",
            "org.wildfly", "org.xml", "org.xnio", "org.yaml", "picocli", "reactor", "redis.clients", "retrofit2",
            "scala", "software.amazon", "tools.jackson");

    /** The names that builds give to a package into which they move libraries. */
    private static final Set<String> SHELTERS = new HashSet<>(Arrays.asList("shaded", "repackaged", "relocated"));

    private Libraries() {
    }

    static boolean isLauncher(String className) {
        return isInAny(className, LAUNCHERS);
    }

    static boolean isKnown(String className) {
        return isLauncher(className) || isInAny(className, OTHERS);
    }

    /** Whether a build moved the class from its library's package, as in {@code com.acme.libs.io.netty}. */
    static boolean isMoved(String className) {
        String[] words = className.split("\\.");
        int start = words[0].length() + 1;
        for (int at = 1; at < words.length - 1; start += words[at++].length() + 1) {
            String rest = className.substring(start);
            // One word, like `reactor`, is too likely to be a package of the application's own.
            boolean oneWord = OTHERS.contains(words[at]);
            if (isKnown(rest) && (!oneWord || at == 1) || SHELTERS.contains(words[at]) && at > 1) {
                return true;
            }
        }
        // As in `acme.org.library.Class`. A country's `uk.org.acme` is no such case.
        return words.length > 3 && words[0].length() > 3 && Arrays.asList("com", "org", "net").contains(words[1]);
    }

    static boolean isInAny(String className, Iterable<String> packages) {
        for (String name : packages) {
            if (isIn(className, name)) {
                return true;
            }
        }
        return false;
    }

    static boolean isIn(String className, String packageName) {
        return className.startsWith(packageName) && className.startsWith(".", packageName.length());
    }
}
