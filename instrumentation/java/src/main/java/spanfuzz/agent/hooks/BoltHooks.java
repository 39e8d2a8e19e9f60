package spanfuzz.agent.hooks;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Opens spans in SOFA Bolt's server. A span lasts from a request's arrival to its response, which an asynchronous
 * processor may send from anywhere, or to the processor's return if the request wants none.
 */
final class BoltHooks {
    private static final String PROCESSOR = "remoting/rpc/protocol/RpcRequestProcessor";
    private static final byte ONE_WAY = 2;
    private static final Member ID = Member.method("getId");
    private static final Member TYPE = Member.method("getType");
    private static final Member HEADER = Member.method("getHeader");
    private static final Member SET_HEADER = Member.method("setHeader", byte[].class);
    private static final Member STATUS = Member.method("getResponseStatus");
    private static final Member CONTEXT = Member.getter("ctx");
    private static final Member COMMAND = Member.getter("cmd");
    private static final LibraryType RESPONSE = new LibraryType("remoting.rpc.ResponseCommand");

    /** Requests that were read together share a context, and are told apart there by their IDs. */
    private static final Attachments<Map<Object, Request>> OPEN =
            new Attachments<>(requests -> requests.values().forEach(request -> request.span.endHandler()));

    private static final class Request {
        private final Span span;
        private volatile boolean reachedProcessor;

        Request(Span span) {
            this.span = span;
        }
    }

    private BoltHooks() {
    }

    static void declare() {
        Hooks.around(PROCESSOR, "process", BoltHooks::open);
        Hooks.around(PROCESSOR, "doProcess", BoltHooks::handle);
        Hooks.before(PROCESSOR, "dispatchToUserProcessor", (processor, arguments) -> {
            Request request = find(arguments[0], arguments[1]);
            if (request != null) {
                request.reachedProcessor = true;
                request.span.answer(200);
            }
        });
        Hooks.caught(PROCESSOR, "dispatchToUserProcessor", (processor, arguments) -> fail(Scope.span(), arguments[0]));
        Hooks.before("remoting/rpc/protocol/RpcAsyncContext", "sendException", (context, arguments) -> {
            Request request = find(CONTEXT.of(context), COMMAND.of(context));
            fail(request == null ? null : request.span, arguments[0]);
        });
        Hooks.before(PROCESSOR, "timeoutLog", (processor, arguments) -> end(arguments[2], ID.of(arguments[0])));
        // Netty's tasks that write the response are no work of the span.
        Hooks.around(PROCESSOR, "sendResponseIfNecessary", (processor, arguments) -> {
            Object id = ID.of(arguments[2]);
            return find(arguments[0], arguments[2]) == null ? null : Exit.within(null, () -> end(arguments[0], id));
        });
        Hooks.before("alipay/remoting/RemotingContext", "writeAndFlush", BoltHooks::respond);
    }

    private static Exit open(Object processor, Object[] arguments) throws Throwable {
        Object context = arguments[0];
        Object id = ID.of(arguments[1]);
        Span span = Span.open(Tag.find(BoltHeader.values((byte[]) HEADER.of(arguments[1]), Tag.BAGGAGE)));
        if (span == null) {
            return null;
        }
        end(context, id);
        OPEN.update(context, known -> known == null ? new ConcurrentHashMap<>() : known);
        OPEN.get(context).put(id, new Request(span));
        return (result, failure) -> {
            if (failure != null) {
                end(context, id);
            }
            return result;
        };
    }

    private static Exit handle(Object processor, Object[] arguments) throws Throwable {
        Request request = find(arguments[0], arguments[1]);
        if (request == null) {
            return null;
        }
        boolean oneWay = (byte) TYPE.of(arguments[1]) == ONE_WAY;
        Object id = ID.of(arguments[1]);
        request.span.beginHandler();
        return Exit.within(request.span, () -> {
            if (oneWay) {
                end(arguments[0], id);
            }
            request.span.endHandler();
        });
    }

    /** Bolt also calls it a server's error when it cannot read a request, or has no processor for it. */
    private static void respond(Object context, Object[] arguments) throws Throwable {
        Object response = arguments[0];
        Request request = RESPONSE.has(response) ? find(context, response) : null;
        if (request != null && request.span.ack() != null) {
            boolean succeeded = STATUS.of(response).toString().equals("SUCCESS");
            request.span.answer(succeeded ? 200 : request.reachedProcessor ? 500 : 400);
            SET_HEADER.of(response, BoltHeader.with((byte[]) HEADER.of(response), Tag.ACK, request.span.ack()));
        }
    }

    private static void fail(Span span, Object exception) {
        if (span != null && exception instanceof Throwable) {
            span.answer(500);
            span.panic((Throwable) exception, Panics.When.ALWAYS);
        }
    }

    private static Request find(Object context, Object command) throws Throwable {
        Map<Object, Request> requests = OPEN.get(context);
        return requests == null ? null : requests.get(ID.of(command));
    }

    private static void end(Object context, Object id) {
        Map<Object, Request> requests = OPEN.get(context);
        Request request = requests == null ? null : requests.remove(id);
        if (request != null) {
            request.span.endHandler();
        }
    }
}
