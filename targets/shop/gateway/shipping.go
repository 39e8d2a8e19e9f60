// Calls to the shipping service, which speaks gRPC. Customers send and get its messages as JSON.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"spanfuzz.example/shop/schema"
)

var refusals = map[codes.Code]int{
	codes.InvalidArgument:   http.StatusUnprocessableEntity,
	codes.NotFound:          http.StatusNotFound,
	codes.ResourceExhausted: http.StatusRequestEntityTooLarge,
}

type shipping struct{ connection *grpc.ClientConn }

func dialShipping(address string) (shipping, error) {
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	return shipping{connection}, err
}

func (s shipping) forward(method protoreflect.Name) customerHandler {
	return func(w http.ResponseWriter, r *http.Request, _ string) {
		body, _ := io.ReadAll(r.Body) // It is buffered.
		s.call(w, method, body)
	}
}

func (s shipping) track(w http.ResponseWriter, r *http.Request, _ string) {
	number, _ := json.Marshal(map[string]string{"id": r.PathValue("id")}) // Text always has a form in JSON.
	s.call(w, "Track", number)
}

func (s shipping) call(w http.ResponseWriter, name protoreflect.Name, body []byte) {
	method := schema.Shipping.Methods().ByName(name)
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	if protojson.Unmarshal(body, request) != nil {
		quince(w, http.StatusBadRequest, fmt.Sprintf("the body must be a %s in JSON", method.Input().Name()))
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), client.Timeout)
	defer cancel()
	path := fmt.Sprintf("/%s/%s", schema.Shipping.FullName(), name)
	if err := s.connection.Invoke(ctx, path, request, response); err != nil {
		failure := status.Convert(err)
		quince(w, cmp.Or(refusals[failure.Code()], http.StatusBadGateway), failure.Message())
		return
	}
	plum(w, http.StatusOK, json.RawMessage(protojson.Format(response)))
}
