package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

type echo struct {
	pb.UnimplementedTestServiceServer
}

func (echo) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	text := string(request.Payload.Body)
	work(text)
	if code, err := strconv.Atoi(text); err == nil {
		return nil, status.Error(codes.Code(code), "as asked")
	}
	if text == "baggage" {
		text = fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "baggage"), metadata.ValueFromIncomingContext(ctx, "traceparent"))
	}
	return &pb.SimpleResponse{Username: text}, nil
}

func (echo) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return nil
		}
		work(string(request.Payload.Body))
		stream.Send(&pb.StreamingOutputCallResponse{Payload: request.Payload})
	}
}

func serveGRPC() {
	server := grpc.NewServer(grpc.NumStreamWorkers(1))
	pb.RegisterTestServiceServer(server, echo{})
	native, bare := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(native)
	go func() {
		for {
			go new(http2.Server).ServeConn(must(bare.Accept()), &http2.ServeConnOpts{Handler: server})
		}
	}()
	mixed := httptest.NewUnstartedServer(server)
	mixed.EnableHTTP2 = true
	mixed.StartTLS()

	dial := func(address string, security credentials.TransportCredentials) pb.TestServiceClient {
		return pb.NewTestServiceClient(must(grpc.Dial(address, grpc.WithTransportCredentials(security))))
	}
	clients := map[string]pb.TestServiceClient{
		"native": dial(native.Addr().String(), insecure.NewCredentials()),
		"bare":   dial(bare.Addr().String(), insecure.NewCredentials()),
		"http":   dial(mixed.Listener.Addr().String(), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})),
		"absent": dial("unix:absent", insecure.NewCredentials()),
	}
	http.HandleFunc("/unary", func(w http.ResponseWriter, r *http.Request) {
		var header, trailer metadata.MD
		ctx := metadata.AppendToOutgoingContext(r.Context(), "baggage", "user=ada")
		request := &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte(r.FormValue("text"))}}
		response, err := clients[r.FormValue("via")].UnaryCall(ctx, request, grpc.Header(&header), grpc.Trailer(&trailer))
		fmt.Fprint(w, response.GetUsername(), " ", status.Code(err), " header=", header, " trailer=", trailer)
	})
	http.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) {
		stream := must(clients[r.FormValue("via")].FullDuplexCall(r.Context()))
		for _, text := range []string{"first", "second"} {
			stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: []byte(text)}})
			w.Write(must(stream.Recv()).Payload.Body)
		}
		stream.CloseSend()
		_, err := stream.Recv()
		fmt.Fprint(w, err == io.EOF)
	})
}
