package spring

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	timeType          = reflect.TypeFor[time.Time]()
	marshalerType     = reflect.TypeFor[json.Marshaler]()
	textMarshalerType = reflect.TypeFor[encoding.TextMarshaler]()
	unmarshalerType   = reflect.TypeFor[json.Unmarshaler]()
)

// isDate reports whether Jackson writes a class as milliseconds since 1970.
func isDate(class string) bool {
	return class == dateClass || class == "java.sql.Timestamp" || class == "java.sql.Date"
}

// isList reports whether t is a JSON array.
func isList(t reflect.Type) bool {
	return t != nil && (t.Kind() == reflect.Array || t.Kind() == reflect.Slice && !isBytes(t))
}

// isBytes reports whether t is a base64 string.
func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !encodesItself(t.Elem())
}

func encodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(marshalerType) || pointer.Implements(textMarshalerType)
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// jsonField is a struct's field, or one promoted to it, under its JSON name.
type jsonField struct {
	reflect.StructField
	name   string
	tagged bool
}

var fieldCache sync.Map // reflect.Type to []jsonField, by precedence

// fieldNamed returns the field of struct t that encoding/json matches to name,
// or the zero field, whose Type is nil.
func fieldNamed(t reflect.Type, name string) reflect.StructField {
	cached, ok := fieldCache.Load(t)
	if !ok {
		fields := jsonFields(t, nil, nil)
		slices.SortStableFunc(fields, func(a, b jsonField) int { return a.rank() - b.rank() })
		cached, _ = fieldCache.LoadOrStore(t, fields)
	}
	var folded reflect.StructField
	for _, field := range cached.([]jsonField) {
		if field.name == name {
			return field.StructField
		}
		if folded.Type == nil && strings.EqualFold(field.name, name) {
			folded = field.StructField
		}
	}
	return folded
}

// rank is lowest for the field that wins a name: the shallowest, then the tagged.
func (f jsonField) rank() int {
	if f.tagged {
		return 2*len(f.Index) - 1
	}
	return 2 * len(f.Index)
}

// jsonFields lists the fields of t, which lies at index within the outer structs.
func jsonFields(t reflect.Type, index []int, outer []reflect.Type) (fields []jsonField) {
	if slices.Contains(outer, t) {
		return nil
	}
	for field := range t.Fields() {
		field.Index = slices.Concat(index, field.Index)
		tag := field.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		embedsStruct := field.Anonymous && indirect(field.Type).Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedsStruct && name == "":
			fields = append(fields, jsonFields(indirect(field.Type), field.Index, append(outer, t))...)
		case field.IsExported():
			fields = append(fields, jsonField{field, cmp.Or(name, field.Name), name != ""})
		}
	}
	return fields
}
