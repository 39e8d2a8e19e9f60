package example.protocols;

import com.google.protobuf.StringValue;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;

/** A gRPC server on shaded Netty, and calls to it. */
final class Rpc {
    private static final MethodDescriptor<StringValue, StringValue> ONE = method("One", MethodType.UNARY);
    private static final MethodDescriptor<StringValue, StringValue> MANY = method("Many", MethodType.BIDI_STREAMING);

    private final int port;
    private final Channel shared;
    /** The lookups of names that calls of {@link #hold} wait for. */
    private final BlockingQueue<Runnable> lookups = new LinkedBlockingQueue<>();
    private volatile Gatherer held;

    /** Gathers the answers of a stream. */
    private static final class Gatherer extends CompletableFuture<String> implements StreamObserver<StringValue> {
        private final CompletableFuture<Void> first = new CompletableFuture<>();
        private String answers = "";

        @Override
        public void onNext(StringValue answer) {
            Work.blue();
            answers += answer.getValue();
            first.complete(null);
        }

        @Override
        public void onError(Throwable failure) {
            complete(Status.fromThrowable(failure).getCode().name());
        }

        @Override
        public void onCompleted() {
            complete(answers);
        }
    }

    private record Worker(StreamObserver<StringValue> answers) implements StreamObserver<StringValue> {
        @Override
        public void onNext(StringValue work) {
            answers.onNext(StringValue.of(Work.run(work.getValue())));
        }

        @Override
        public void onError(Throwable cancelled) {
            Work.blue();
        }

        @Override
        public void onCompleted() {
            answers.onCompleted();
        }
    }

    Rpc() throws IOException {
        Server server = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0))
                .addService(ServerServiceDefinition.builder("example.Works")
                        .addMethod(ONE, ServerCalls.asyncUnaryCall(Rpc::one))
                        .addMethod(MANY, ServerCalls.asyncBidiStreamingCall(Worker::new)).build())
                .build().start();
        port = server.getPort();
        shared = channel(port);
    }

    String call(String way, String work) throws IOException, InterruptedException {
        return switch (way) {
            case "unary" -> unary(shared, ONE, work);
            case "fresh" -> unary(channel(port), ONE, work);
            case "unknown" -> unary(shared, method("None", MethodType.UNARY), work);
            case "deaf" -> {
                try (Socket deaf = new Socket()) {
                    deaf.bind(new InetSocketAddress("127.0.0.1", 0));
                    yield unary(channel(deaf.getLocalPort()), ONE, work);
                }
            }
            case "hold" -> hold(work);
            case "release" -> {
                lookups.take().run();
                yield held.join();
            }
            default -> stream(work, way.equals("cancel"));
        };
    }

    private static void one(StringValue work, StreamObserver<StringValue> answers) {
        switch (work.getValue()) {
            case "refuse" -> answers.onError(Status.NOT_FOUND.asException());
            case "unavailable" -> answers.onError(Status.UNAVAILABLE.asException());
            case "later" -> CompletableFuture.runAsync(() -> one(StringValue.of("green"), answers));
            default -> {
                answers.onNext(StringValue.of(Work.run(work.getValue())));
                answers.onCompleted();
            }
        }
    }

    private static String unary(Channel channel, MethodDescriptor<StringValue, StringValue> method, String work) {
        return ClientCalls.blockingUnaryCall(channel, method, CallOptions.DEFAULT, StringValue.of(work)).getValue();
    }

    private String stream(String work, boolean cancel) {
        Gatherer answers = new Gatherer();
        ClientCall<StringValue, StringValue> call = shared.newCall(MANY, CallOptions.DEFAULT);
        StreamObserver<StringValue> requests = ClientCalls.asyncBidiStreamingCall(call, answers);
        requests.onNext(StringValue.of(work));
        answers.first.join();
        if (cancel) {
            call.cancel("enough", null);
        } else {
            requests.onNext(StringValue.of("green"));
            requests.onCompleted();
        }
        return answers.join();
    }

    /** Leaves a call waiting on a new channel, whose name another request will resolve. */
    private String hold(String work) {
        Channel channel = builder(port).offloadExecutor(lookups::add).build();
        held = new Gatherer();
        StreamObserver<StringValue> requests =
                ClientCalls.asyncBidiStreamingCall(channel.newCall(MANY, CallOptions.DEFAULT), held);
        requests.onNext(StringValue.of(work));
        requests.onCompleted();
        return "held";
    }

    private static Channel channel(int port) {
        return builder(port).build();
    }

    private static NettyChannelBuilder builder(int port) {
        return NettyChannelBuilder.forAddress("127.0.0.1", port).usePlaintext();
    }

    private static MethodDescriptor<StringValue, StringValue> method(String name, MethodType type) {
        var marshaller = ProtoUtils.marshaller(StringValue.getDefaultInstance());
        return MethodDescriptor.newBuilder(marshaller, marshaller).setType(type)
                .setFullMethodName("example.Works/" + name).build();
    }
}
