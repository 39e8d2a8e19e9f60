// A plain load client for the service above it. It prints how many calls were answered.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
)

func main() {
	address := flag.String("address", "", "the service's HOST:PORT")
	duration := flag.Duration("time", 5*time.Second, "how long to call")
	inFlight := flag.Int("in-flight", 32, "how many calls at once")
	flag.Parse()

	connection, err := grpc.NewClient(*address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	client := pb.NewBenchmarkServiceClient(connection)
	request := &pb.SimpleRequest{ResponseSize: 10, Payload: &pb.Payload{Body: []byte("payload")}}

	var answered atomic.Int64
	var callers sync.WaitGroup
	end := time.Now().Add(*duration)
	for range *inFlight {
		callers.Go(func() {
			for time.Now().Before(end) {
				if _, err := client.UnaryCall(context.Background(), request); err != nil {
					log.Fatal(err)
				}
				answered.Add(1)
			}
		})
	}
	callers.Wait()
	fmt.Println(answered.Load())
}
