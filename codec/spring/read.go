package spring

import (
	"encoding/json"
	"reflect"
	"regexp"
	"time"
)

// className matches a class in a package, or an array class such as "[B".
var className = regexp.MustCompile(`^(\[+([BCDFIJSZ]|L.+;)|([\pL_$][\pL\pN_$]*\.)+\p{Lu}[\pL\pN_$]*)$`)

// dropHints returns node, which is to be decoded into t, without type hints.
// A nil t stands for a type that tells nothing of node's shape.
func dropHints(node tree, t reflect.Type) tree {
	t = shapeOf(t)
	if class, value, ok := unwrap(node, t); ok {
		node = value
		if millis, ok := node.(json.Number); ok && t == timeType && isDate(class) {
			return dateText(millis)
		}
	}
	switch node := node.(type) {
	case array:
		for i, element := range node {
			node[i] = dropHints(element, memberType(t, ""))
		}
	case object:
		// A struct ignores the class, unless it has a field for it.
		if t == nil || t.Kind() != reflect.Struct {
			delete(node, classProperty)
		}
		for name, member := range node {
			node[name] = dropHints(member, memberType(t, name))
		}
	}
	return node
}

// unwrap splits a ["class", value] pair. Jackson writes a String[] with no hint,
// so where t is a list, only a pair whose value is an array counts.
func unwrap(node tree, t reflect.Type) (class string, value tree, ok bool) {
	pair, _ := node.(array)
	if len(pair) != 2 {
		return "", nil, false
	}
	if _, holdsArray := pair[1].(array); isList(t) && !holdsArray {
		return "", nil, false
	}
	class, _ = pair[0].(string)
	return class, pair[1], className.MatchString(class)
}

// dateText returns a Date as time.Time reads it. Anything but whole
// milliseconds is left for time.Time to refuse.
func dateText(millis json.Number) tree {
	n, err := millis.Int64()
	if err != nil {
		return millis
	}
	return time.UnixMilli(n).UTC().Format(time.RFC3339Nano)
}

// shapeOf returns the type behind t's pointers, or nil if it takes any JSON.
func shapeOf(t reflect.Type) reflect.Type {
	if t == nil {
		return nil
	}
	t = indirect(t)
	if t != timeType && (t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(unmarshalerType)) {
		return nil
	}
	return t
}

// memberType returns the type of t's elements, or of its field with a JSON name.
func memberType(t reflect.Type, name string) reflect.Type {
	if t == nil {
		return nil
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		return t.Elem()
	case reflect.Struct:
		return fieldNamed(t, name).Type
	default:
		return nil
	}
}
