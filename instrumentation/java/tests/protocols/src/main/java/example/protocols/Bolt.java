package example.protocols;

import com.alipay.remoting.AsyncContext;
import com.alipay.remoting.BizContext;
import com.alipay.remoting.rpc.RpcServer;
import com.alipay.remoting.rpc.protocol.AsyncUserProcessor;
import com.alipay.remoting.rpc.protocol.SyncUserProcessor;
import java.util.concurrent.CompletableFuture;

/** A Bolt server. A request is the name of some work, and its class, {@code sync} or {@code async}, picks a processor. */
final class Bolt {
    private Bolt() {
    }

    static int start() {
        RpcServer server = new RpcServer("127.0.0.1", 0);
        server.registerUserProcessor(new SyncUserProcessor<String>() {
            @Override
            public Object handleRequest(BizContext context, String work) {
                return Work.run(work);
            }

            @Override
            public String interest() {
                return "sync";
            }
        });
        server.registerUserProcessor(new AsyncUserProcessor<String>() {
            @Override
            public void handleRequest(BizContext context, AsyncContext later, String work) {
                CompletableFuture.runAsync(() -> {
                    try {
                        later.sendResponse(Work.run(work));
                    } catch (IllegalStateException failure) {
                        later.sendException(failure);
                    }
                });
            }

            @Override
            public String interest() {
                return "async";
            }
        });
        server.startup();
        return server.port();
    }
}
