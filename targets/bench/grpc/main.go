// A small gRPC service to measure the fuzzer's speed on. It has reflection, so it needs no seed file.
package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
)

const maxResponse = 256

type service struct {
	pb.UnimplementedBenchmarkServiceServer
}

// UnaryCall answers with as many bytes as were asked for, made from the request's payload.
func (service) UnaryCall(_ context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	size, body := request.GetResponseSize(), request.GetPayload().GetBody()
	if size < 0 || size > maxResponse {
		return nil, status.Errorf(codes.InvalidArgument, "the size is not from 0 to %d", maxResponse)
	}
	if request.GetResponseType() != pb.PayloadType_COMPRESSABLE {
		return nil, status.Error(codes.InvalidArgument, "the payload's type is unknown")
	}
	answer := make([]byte, size)
	for at := range min(len(answer), len(body)) {
		if letter := body[at]; 'a' <= letter && letter <= 'z' {
			answer[at] = letter - 'a' + 'A'
		}
	}
	response := &pb.SimpleResponse{Payload: &pb.Payload{Body: answer}}
	if request.GetFillUsername() {
		response.Username = fmt.Sprintf("user-%08x", crc32.ChecksumIEEE(body))
	}
	if request.GetFillServerId() {
		response.ServerId = "bench"
	}
	return response, nil
}

func main() {
	listener, err := net.Listen("tcp", os.Getenv("LISTEN"))
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterBenchmarkServiceServer(server, service{})
	reflection.Register(server)
	fmt.Println("listening on", listener.Addr())
	log.Fatal(server.Serve(listener))
}
