// A grpc-go server for the fuzzer's gRPC tests. It compiles library.proto as it starts, so it has no generated code.
//
// LISTEN is its address. REFLECTION is "v1", "v1alpha" or empty. TLS names a PEM file with a certificate and its key.
package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/bufbuild/protocompile"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

//go:embed library.proto
var sources embed.FS

func main() {
	var options []grpc.ServerOption
	if pem := os.Getenv("TLS"); pem != "" {
		options = append(options, grpc.Creds(must(credentials.NewServerTLSFromFile(pem, pem))))
	}
	server := grpc.NewServer(options...)
	file := compile()
	for at := range file.Services().Len() {
		server.RegisterService(describe(file.Services().Get(at)), nil)
	}
	switch os.Getenv("REFLECTION") {
	case "v1":
		reflection.RegisterV1(server)
	case "v1alpha":
		old := reflection.NewServer(reflection.ServerOptions{Services: server})
		grpc_reflection_v1alpha.RegisterServerReflectionServer(server, old)
	}
	listener := must(net.Listen("tcp", os.Getenv("LISTEN")))
	fmt.Println("listening on", listener.Addr())
	log.Fatal(server.Serve(listener))
}

// compile reads the schema, and registers it where reflection and protojson look.
func compile() protoreflect.FileDescriptor {
	open := func(path string) (io.ReadCloser, error) { return sources.Open(path) }
	resolver := protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open})
	file := must((&protocompile.Compiler{Resolver: resolver}).Compile(context.Background(), "library.proto"))[0]
	must(file, protoregistry.GlobalFiles.RegisterFile(file))
	for at := range file.Messages().Len() {
		must(file, protoregistry.GlobalTypes.RegisterMessage(dynamicpb.NewMessageType(file.Messages().Get(at))))
	}
	return file
}

func describe(service protoreflect.ServiceDescriptor) *grpc.ServiceDesc {
	description := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
	for at := range service.Methods().Len() {
		method := service.Methods().Get(at)
		description.Streams = append(description.Streams, grpc.StreamDesc{
			StreamName:    string(method.Name()),
			ClientStreams: method.IsStreamingClient(),
			ServerStreams: method.IsStreamingServer(),
			Handler:       func(_ any, stream grpc.ServerStream) error { return serve(call{stream, method}) },
		})
	}
	return description
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
