package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Tag;

/** A server with the agent, and what every kind of server must do on the routes that all test services have. */
record Server(String url, Fuzzer fuzzer) {
    private static final Set<String> LANDMARKS = Set.of("red", "green", "blue", "fail", "errorPage");

    /** Sends a tagged request, checks that its answer and its report agree, and returns all that its span did. */
    Fuzzer.Seen trace(String path) throws IOException {
        return trace(path, 0);
    }

    Fuzzer.Seen trace(String path, int flags) throws IOException {
        Tag tag = fuzzer.newTag(flags);
        return check(tag, Jvm.send(url + path, tag).join());
    }

    Fuzzer.Seen check(Tag tag, HttpResponse<String> response) throws IOException {
        assertTrue(response.headers().firstValue(Tag.ACK).isPresent(), () -> response + " has no acknowledgement");
        Fuzzer.Seen seen = fuzzer.settled(tag);
        assertEquals(List.of("%016x".formatted(seen.span())), response.headers().allValues(Tag.ACK));
        assertEquals(response.statusCode(), seen.status());
        assertEquals(seen.status() >= 500 ? 1 : 0, seen.errorSites().size());
        return seen;
    }

    /** Which of the methods that exist to be recognised ran. */
    static Set<String> landmarks(Fuzzer.Seen seen) {
        Set<String> found = new HashSet<>(seen.methods());
        found.retainAll(LANDMARKS);
        return found;
    }

    void assertConforms() throws IOException {
        Fuzzer.Seen plain = trace("/red");
        assertEquals(Set.of("red"), landmarks(plain));
        assertTrue(plain.files().stream().allMatch(file -> file.startsWith("example/")), plain.files()::toString);

        Fuzzer.Seen failed = trace("/throw");
        assertEquals(500, failed.status());
        assertEquals(Set.of("fail", "errorPage"), landmarks(failed));
        assertPlantedPanic(failed, ".fail(");
        assertFalse(failed.methodsBeforeError().contains("errorPage"));
        assertReportsWhereTheStatusWasSet();

        Fuzzer.Seen refused = trace("/refuse");
        assertEquals(422, refused.status());
        assertEquals(List.of(), refused.panics());

        Tag stranger = new Tag(-1, 1, 1, 0);
        assertEquals(Optional.empty(), Jvm.send(url + "/red", stranger).join().headers().firstValue(Tag.ACK));
        assertIsolatesAsynchronousRequests();
        assertCopiesBodies();
    }

    void assertReportsWhereTheStatusWasSet() throws IOException {
        Fuzzer.Seen seen = trace("/unavailable");
        Fuzzer.ErrorSite site = seen.errorSites().get(0);
        assertEquals(503, site.status());
        assertTrue(site.stack().startsWith("\tat ") && site.stack().contains("example."), site::stack);
        assertFalse(site.stack().contains("spanfuzz"), site::stack);
        assertTrue(seen.methods().contains("blue") && site.edgesBefore() > 0 && !seen.methodsBeforeError().contains("blue"));
    }

    static void assertHandled(Fuzzer.Seen seen, String type, String frame) {
        assertEquals(List.of(), seen.panics());
        assertEquals(1, seen.handled().size(), seen.handled()::toString);
        assertTrue(seen.handled().get(0).message().startsWith("java.lang." + type), seen.handled()::toString);
        assertTrue(seen.handled().get(0).stack().lines().toList().get(1).contains(frame), seen.handled()::toString);
    }

    void assertCopiesBodies() throws IOException {
        String json = "application/json";
        for (String body : List.of("{\"amount\":42}", "1234567890".repeat(10_000))) {
            Tag tag = fuzzer.newTag(Tag.PAYLOADS);
            HttpResponse<String> response = Jvm.post(url + "/echo?now=1", tag, body);
            assertEquals(body, response.body());
            String cut = body.substring(0, Math.min(body.length(), Report.MAX_BODY));
            assertEquals(List.of(new Fuzzer.Payload(tag.call, true, "http", "POST /echo?now=1", json, cut, json, cut)),
                    check(tag, response).payloads());
        }
        Tag plain = fuzzer.newTag();
        assertEquals(List.of(), check(plain, Jvm.post(url + "/echo", plain, "[]")).payloads());
    }

    static void assertPlantedPanic(Fuzzer.Seen seen, String frame) {
        assertEquals(1, seen.panics().size(), seen.panics()::toString);
        assertTrue(seen.panics().get(0).message().endsWith("planted"), seen.panics()::toString);
        assertTrue(seen.panics().get(0).stack().contains(frame), seen.panics()::toString);
        for (Fuzzer.ErrorSite site : seen.errorSites()) {
            assertEquals(seen.panics().get(0).stack(), site.stack());
        }
    }

    /** Sends so many tagged requests at once for red and green, among as many untagged ones for blue. */
    void assertIsolates(String prefix, int count) throws IOException {
        assertEquals(Set.of("red"), landmarks(trace(prefix + "red")));
        List<Tag> tags = new ArrayList<>();
        List<CompletableFuture<HttpResponse<String>>> responses = new ArrayList<>();
        List<String> colours = List.of("red", "green");
        for (int sent = 0; sent < count; sent++) {
            tags.add(fuzzer.newTag());
            responses.add(Jvm.send(url + prefix + colours.get(sent % 2), tags.get(sent)));
            responses.add(Jvm.send(url + prefix + "blue", null));
        }
        responses.forEach(CompletableFuture::join);
        for (int at = 0; at < count; at++) {
            assertEquals(Set.of(colours.get(at % 2)), landmarks(check(tags.get(at), responses.get(2 * at).join())), prefix);
        }
    }

    void assertIsolatesAsynchronousRequests() throws IOException {
        Fuzzer.Seen alone = trace("/async");
        assertEquals(202, alone.status());
        assertEquals(Set.of("red", "green"), landmarks(alone));

        List<Tag> tags = new ArrayList<>();
        List<CompletableFuture<HttpResponse<String>>> responses = new ArrayList<>();
        for (int sent = 0; sent < 16; sent++) {
            tags.add(fuzzer.newTag());
            responses.add(Jvm.send(url + "/async", tags.get(sent)));
            Jvm.send(url + "/red", null);
        }
        for (int at = 0; at < tags.size(); at++) {
            assertEquals(alone.edges(), check(tags.get(at), responses.get(at).join()).edges());
        }
        fuzzer.sync();
        assertEquals(List.of(), fuzzer.unclaimed());
    }
}
