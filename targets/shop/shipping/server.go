// The gRPC server. In place of generated code, messages become plain structs by way of JSON.

package main

import (
	"context"
	"encoding/json"
	"log/slog"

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

func newServer(parcels *parcels) *grpc.Server {
	server := grpc.NewServer(grpc.UnaryInterceptor(recovering))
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
				return nil, invalid("the message is malformed") // gRPC itself would say INTERNAL.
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

func recovering(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("the method panicked", "cause", cause)
			err = status.Error(codes.Internal, "something went wrong")
		}
	}()
	return next(ctx, request)
}

func invalid(why string) error {
	return status.Error(codes.InvalidArgument, why)
}
