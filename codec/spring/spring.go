// Package spring is a codec for JSON with the type hints of Spring Data Redis's
// GenericJackson2JsonRedisSerializer, which names a Java class in each object
// and around each collection:
//
//	{"@class":"com.example.Order","items":["java.util.ArrayList",[]]}
//
// Reading needs no setup: the hints are dropped, and the Go type alone decides
// what is decoded.
//
// To be written, a struct must implement [Class]. A slice is an ArrayList, a map
// a HashMap, and a time.Time a Date. A field's `java` tag names another class,
// or is "-" where Java expects no hint:
//
//	Total  json.Number `json:"total"  java:"java.math.BigDecimal"`
//	Tags   []string    `json:"tags"   java:"java.util.HashSet"`
//	Codes  []string    `json:"codes"  java:"-"` // String[]
//	SentAt time.Time   `json:"sentAt" java:"-"` // Instant
//
// Jackson2JsonRedisSerializer writes no hints; [codec.JSON] is its counterpart.
package spring

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/redisbus/redisbus/codec"
)

// Codec is [codec.JSON] with Jackson's type hints. It also reads JSON without them.
var Codec = codec.Funcs(marshal, unmarshal)

// Class is implemented by a type that stands for a Java class.
type Class interface {
	// JavaClass returns the name that Java's Class.getName does, such as
	// "com.example.Order" or "com.example.Order$Item".
	JavaClass() string
}

const (
	classProperty = "@class"
	dateClass     = "java.util.Date"
)

// Hints are added to and removed from a tree, the form that JSON takes in an
// interface, so that codec.JSON alone decides how Go values map to JSON.
type (
	tree   = any
	object = map[string]tree
	array  = []tree
)

func marshal(v any) ([]byte, error) {
	if v == nil {
		return codec.JSON.Marshal(nil)
	}
	// In an addressable copy, methods with pointer receivers are found too.
	value := addressable(reflect.ValueOf(v))
	plain, err := codec.JSON.Marshal(value.Addr().Interface())
	if err != nil {
		return nil, err
	}
	var root tree
	if err := codec.JSON.Unmarshal(plain, &root); err != nil {
		return nil, err
	}
	if root, err = addHints(root, value, ""); err != nil {
		return nil, fmt.Errorf("spring: %w", err)
	}
	return json.Marshal(root)
}

func unmarshal(data []byte, v any) error {
	var root tree
	if err := codec.JSON.Unmarshal(data, &root); err != nil {
		return err
	}
	plain, err := json.Marshal(dropHints(root, reflect.TypeOf(v)))
	if err != nil {
		return err
	}
	return codec.JSON.Unmarshal(plain, v)
}
