// The structs that a request may be decoded into. A decoder finds their fields by reflection, so
// no comparison tells of them.

package rewrite

import (
	"go/ast"
	"go/types"
	"reflect"
	"strings"
)

// The keys of struct tags that name a field on the wire.
var namingTags = []string{"json", "xml", "yaml", "form", "query", "uri", "param", "header", "schema"}

// record sends a struct that has a tagged field, or that embeds another.
func (c *catalogue) record(name string, syntax *ast.StructType) {
	structure, ok := c.TypeOf(syntax).(*types.Struct)
	if !ok || c.recorded[syntax] {
		return
	}
	c.recorded[syntax] = true
	var names, shapes []string
	isDecoded := false
	for at := 0; at < min(structure.NumFields(), maxMembers); at++ {
		field := structure.Field(at)
		wire := wireName(reflect.StructTag(structure.Tag(at)))
		isDecoded = isDecoded || wire != "" || field.Embedded()
		if wire == "" && !field.Embedded() {
			wire = field.Name()
		}
		if wire != "-" && len(wire) <= maxConstantSize && (field.Exported() || field.Embedded()) {
			names, shapes = append(names, wire), append(shapes, shape(field.Type(), maxNesting))
		}
	}
	if isDecoded && len(names) > 0 {
		c.frame(frameRecords, name, names, shapes)
	}
}

func wireName(tag reflect.StructTag) string {
	for _, key := range namingTags {
		if name, _, _ := strings.Cut(tag.Get(key), ","); name != "" {
			return name
		}
	}
	return ""
}

// A list may be of its own type.
const maxNesting = 6

// shape writes a type as the protocol does.
func shape(of types.Type, depth int) string {
	if of == nil || depth == 0 {
		return ""
	}
	name := ""
	if named, ok := of.(*types.Named); ok && named.Obj().Pkg() != nil {
		name = named.Obj().Pkg().Name() + "." + named.Obj().Name()
	}
	switch under := of.Underlying().(type) {
	case *types.Pointer:
		return shape(under.Elem(), depth-1)
	case *types.Map:
		return "{" + shape(under.Elem(), depth-1)
	case *types.Slice:
		if types.Identical(under.Elem(), types.Typ[types.Byte]) {
			return "text"
		}
		return "[" + shape(under.Elem(), depth-1)
	case *types.Basic:
		switch info := under.Info(); {
		case info&types.IsBoolean != 0:
			return "boolean"
		case info&types.IsInteger != 0:
			return "integer"
		case info&types.IsFloat != 0:
			return "real"
		case info&types.IsString != 0 && name == "":
			return "text"
		}
	}
	if name == "time.Time" {
		return "time"
	}
	return name
}
