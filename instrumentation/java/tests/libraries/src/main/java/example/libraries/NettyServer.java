package example.libraries;

import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.DefaultFullHttpResponse;
import io.netty.handler.codec.http.FullHttpRequest;
import io.netty.handler.codec.http.FullHttpResponse;
import io.netty.handler.codec.http.HttpObjectAggregator;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.HttpServerCodec;
import io.netty.handler.codec.http.HttpVersion;
import io.netty.util.concurrent.DefaultEventExecutor;
import io.netty.util.concurrent.EventExecutor;
import java.net.InetSocketAddress;
import java.util.concurrent.TimeUnit;

/** A Netty server, whose one event loop serves every connection. */
final class NettyServer extends SimpleChannelInboundHandler<FullHttpRequest> {
    private static final EventExecutor ASIDE = new DefaultEventExecutor();

    static int start() throws InterruptedException {
        Channel server = new ServerBootstrap().group(new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory()))
                .channel(NioServerSocketChannel.class)
                .childHandler(new ChannelInitializer<>() {
                    @Override
                    protected void initChannel(Channel channel) {
                        channel.pipeline()
                                .addLast(new HttpServerCodec(), new HttpObjectAggregator(1 << 20), new NettyServer());
                    }
                })
                .bind("127.0.0.1", 0).sync().channel();
        return ((InetSocketAddress) server.localAddress()).getPort();
    }

    @Override
    protected void channelRead0(ChannelHandlerContext context, FullHttpRequest request) {
        switch (request.uri()) {
            case "/async" -> ASIDE.execute(() -> {
                Work.green();
                context.executor().schedule(() -> {
                    Work.red();
                    answer(context, 202);
                }, 1, TimeUnit.MILLISECONDS);
            });
            case "/echo", "/echo?now=1" -> {
                var echo = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK,
                        request.content().retain());
                echo.headers().set("content-type", "application/json")
                        .set("content-length", echo.content().readableBytes());
                context.writeAndFlush(echo);
            }
            case "/refuse" -> answer(context, 422);
            case "/unavailable" -> {
                answer(context, 503);
                Work.blue();
            }
            default -> {
                Work.named(request.uri().substring(1)).run();
                answer(context, 200);
            }
        }
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
        Work.errorPage();
        answer(context, 500);
    }

    private static void answer(ChannelHandlerContext context, int status) {
        FullHttpResponse response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.valueOf(status));
        response.headers().set("content-length", 0);
        context.writeAndFlush(response);
    }
}
