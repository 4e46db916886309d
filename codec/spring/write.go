package spring

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"time"
)

// noHint, as a class, leaves a value as it is.
const noHint = "-"

// addHints returns node, which is v's JSON, with type hints. The class, if not
// empty, is from the tag of v's field.
func addHints(node tree, v reflect.Value, class string) (tree, error) {
	if node == nil {
		return nil, nil
	}
	v, inInterface := concrete(v)
	if named, ok := v.Addr().Interface().(Class); ok {
		class = cmp.Or(class, named.JavaClass())
	}
	if class = cmp.Or(class, defaultClass(v.Type(), inInterface)); class == "" {
		return nil, fmt.Errorf("%v needs a JavaClass method, or a java tag on its field", v.Type())
	}
	if !encodesItself(v.Type()) {
		if err := addMemberHints(node, v); err != nil {
			return nil, err
		}
	}

	members, isObject := node.(object)
	switch {
	case class == noHint:
		return node, nil
	case isObject:
		members[classProperty] = class // "@" sorts before letters, as Jackson prefers
		return node, nil
	case v.Type() == timeType && isDate(class):
		return array{class, v.Interface().(time.Time).UnixMilli()}, nil
	default:
		return array{class, node}, nil
	}
}

// defaultClass returns the class of a type that names none, or "" if it must.
// An interface is Java's Object, in which even a Long or a byte[] has a hint.
func defaultClass(t reflect.Type, inInterface bool) string {
	switch {
	case t == timeType:
		return dateClass
	case encodesItself(t):
		return noHint
	case t.Kind() == reflect.Struct:
		return ""
	case t.Kind() == reflect.Map:
		return "java.util.HashMap"
	case isList(t):
		return "java.util.ArrayList"
	case inInterface && t.Kind() == reflect.Int64:
		return "java.lang.Long"
	case inInterface && isBytes(t):
		return "[B"
	default:
		return noHint
	}
}

// addMemberHints adds hints to what node contains.
func addMemberHints(node tree, v reflect.Value) (err error) {
	switch node := node.(type) {
	case array:
		for i := range node {
			if node[i], err = addHints(node[i], v.Index(i), ""); err != nil {
				return err
			}
		}
	case object:
		if v.Kind() == reflect.Map {
			return addEntryHints(node, v)
		}
		return addFieldHints(node, v)
	}
	return nil
}

func addFieldHints(node object, v reflect.Value) (err error) {
	for name := range node {
		field := fieldNamed(v.Type(), name)
		if field.Type == nil {
			return fmt.Errorf("%v has no exported field for %q", v.Type(), name)
		}
		if node[name], err = addHints(node[name], v.FieldByIndex(field.Index), field.Tag.Get("java")); err != nil {
			return err
		}
	}
	return nil
}

func addEntryHints(node object, m reflect.Value) error {
	for key, value := range m.Seq2() {
		name, err := keyName(key)
		if err != nil {
			return err
		}
		if node[name], err = addHints(node[name], value, ""); err != nil {
			return err
		}
	}
	return nil
}

// keyName returns the name that encoding/json gives a map's key.
func keyName(key reflect.Value) (string, error) {
	switch marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](key); {
	case key.Kind() == reflect.String:
		return string([]rune(key.String())), nil // invalid bytes become U+FFFD
	case ok:
		text, err := marshaler.MarshalText()
		return string(text), err
	case key.CanInt():
		return fmt.Sprint(key.Int()), nil
	default:
		return fmt.Sprint(key.Uint()), nil
	}
}

// concrete returns the addressable value behind v's pointers and interfaces.
func concrete(v reflect.Value) (_ reflect.Value, inInterface bool) {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		inInterface = inInterface || v.Kind() == reflect.Interface
		v = v.Elem()
	}
	return addressable(v), inInterface
}

// addressable returns v, or a copy of it if v has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone
}
