package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

type object = map[string]any

type call struct {
	grpc.ServerStream
	method protoreflect.MethodDescriptor
}

// shelves holds each shelf's theme by its ID.
var shelves sync.Map

func serve(c call) error {
	if c.method.IsStreamingClient() {
		return c.numbers()
	}
	request, err := c.receive()
	if err != nil {
		return err
	}
	switch c.method.Name() {
	case "LogIn":
		return c.send(object{"token": rand.Text()})
	case "CreateShelf":
		id, theme := rand.Text(), field(request, "theme").String()
		shelves.Store(id, theme)
		return c.send(object{"id": id, "theme": theme})
	case "Echo":
		return c.echo(request)
	case "Count":
		for number := range min(field(request, "value").Int(), 100) {
			if err := c.send(object{"value": number + 1}); err != nil {
				return err
			}
		}
		return nil
	case "Dawdle":
		if deadline, ok := c.Context().Deadline(); ok && time.Until(deadline) < time.Second {
			<-c.Context().Done()
			return status.Error(codes.DeadlineExceeded, "too late")
		}
		return c.send(object{})
	default:
		return c.shelf(request)
	}
}

func (c call) shelf(request protoreflect.Message) error {
	id := field(request, "shelf_id").String()
	theme, exists := shelves.Load(id)
	if !exists {
		return status.Error(codes.NotFound, "no such shelf: é")
	}
	switch c.method.Name() {
	case "DeleteShelf":
		shelves.Delete(id)
		return c.send(object{})
	case "AddBook":
		book := field(request, "book").Message()
		binding := book.Descriptor().Fields().ByName("binding")
		if book.Has(binding) && book.Get(binding).Enum() == binding.Enum().Values().ByName("SCROLL").Number() {
			return status.Error(codes.Internal, "a scroll has no spine")
		}
		return c.send(object{"title": field(book, "title").String()})
	}
	if err := c.send(object{"id": id, "theme": theme}); err != nil || !c.method.IsStreamingServer() {
		return err
	}
	// As many a service does, it takes the client's leaving for an error.
	<-c.Context().Done()
	return errors.New("the watcher has left")
}

func (c call) numbers() error {
	var sum int32
	for {
		request, err := c.receive()
		switch {
		case err == io.EOF && c.method.IsStreamingServer():
			return nil
		case err == io.EOF:
			return c.send(object{"value": sum})
		case err != nil:
			return err
		}
		value := int32(field(request, "value").Int())
		sum += value
		if c.method.IsStreamingServer() {
			if err := c.send(object{"value": 2 * value}); err != nil {
				return err
			}
		}
	}
}

func (c call) echo(request protoreflect.Message) error {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(request.Interface())
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	received, _ := metadata.FromIncomingContext(c.Context())
	shown := object{}
	for name, values := range received {
		shown[name] = strings.Join(values, ",")
	}
	response := c.response(object{"json": string(text), "metadata": shown})
	response.Set(c.method.Output().Fields().ByName("message"), protoreflect.ValueOfMessage(request))
	return c.SendMsg(response)
}

func (c call) receive() (*dynamicpb.Message, error) {
	request := dynamicpb.NewMessage(c.method.Input())
	return request, c.RecvMsg(request)
}

func (c call) send(fields object) error {
	return c.SendMsg(c.response(fields))
}

func (c call) response(fields object) *dynamicpb.Message {
	response := dynamicpb.NewMessage(c.method.Output())
	return must(response, protojson.Unmarshal(must(json.Marshal(fields)), response))
}

func field(message protoreflect.Message, name protoreflect.Name) protoreflect.Value {
	return message.Get(message.Descriptor().Fields().ByName(name))
}
