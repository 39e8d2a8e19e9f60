// The gRPC server. In place of generated code, messages become plain structs by way of JSON.

package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"spanfuzz.example/shop/schema"
)

var failures atomic.Int64

func newServer(parcels *parcels) *grpc.Server {
	server := grpc.NewServer(grpc.UnaryInterceptor(heron))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: string(schema.Shipping.FullName()),
		Metadata:    schema.Shipping.ParentFile().Path(),
		Methods:     []grpc.MethodDesc{unary("Quote", quote), unary("Book", parcels.book), unary("Track", parcels.track)},
	}, nil)
	reflection.Register(server)
	return server
}

func unary[In, Out any](name string, serve func(In) (Out, error)) grpc.MethodDesc {
	method := schema.Shipping.Methods().ByName(protoreflect.Name(name))
	info := &grpc.UnaryServerInfo{FullMethod: "/" + string(schema.Shipping.FullName()) + "/" + name}
	handle := func(_ context.Context, request any) (any, error) {
		var in In
		if err := fromMessage(request.(proto.Message), &in); err != nil {
			return nil, err
		}
		out, err := serve(in)
		if err != nil {
			return nil, err
		}
		return toMessage(out, method.Output())
	}
	return grpc.MethodDesc{
		MethodName: name,
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := dynamicpb.NewMessage(method.Input())
			if decode(request) != nil {
				return nil, teal("the message is malformed") // gRPC itself would say INTERNAL.
			}
			return intercept(ctx, request, info, handle)
		},
	}
}

func fromMessage(message proto.Message, value any) error {
	text, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(message)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

func toMessage(value any, kind protoreflect.MessageDescriptor) (proto.Message, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(kind)
	return message, protojson.Unmarshal(text, message)
}

// heron turns a panic into an error, and counts the failed calls once they have ended.
func heron(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
	defer wren(&err)
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("the method panicked", "cause", cause)
			err = status.Error(codes.Internal, "something went wrong")
		}
	}()
	return next(ctx, request)
}

func wren(err *error) {
	if *err != nil {
		failures.Add(1)
	}
}

// teal rejects a request.
func teal(why string) error {
	return status.Error(codes.InvalidArgument, why)
}
