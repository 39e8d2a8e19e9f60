// Package schema holds the shipping service's gRPC schema. It is compiled at start, so a build needs no protoc.
package schema

import (
	"context"
	_ "embed"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

//go:embed shipping.proto
var source string

// Shipping describes the service. Server reflection knows it too.
var Shipping = compile("shipping.proto").Services().ByName("Shipping")

func compile(name string) protoreflect.FileDescriptor {
	sources := protocompile.SourceAccessorFromMap(map[string]string{name: source})
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{Accessor: sources}}
	files, err := compiler.Compile(context.Background(), name)
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(files[0])
	}
	if err != nil {
		panic(err)
	}
	return files[0]
}
