package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/redisbus/redisbus/codec"
)

// format is a message, and how peers encode it. redisbus always uses its
// default codec.
type format interface {
	size() int
	encode() []byte
	decode(data []byte)

	queue(e *env, l load) system
	fanout(e *env, l load) system
	pubsub(e *env, l load) system
}

type typed[T any] struct {
	value     T
	marshal   func(T) []byte
	unmarshal func([]byte) T
	isIntact  func(*T) bool
}

func (f typed[T]) size() int      { return len(f.encode()) }
func (f typed[T]) encode() []byte { return f.marshal(f.value) }

func (f typed[T]) decode(data []byte) {
	v := f.unmarshal(data)
	f.verify(&v)
}

func (f typed[T]) verify(v *T) {
	if !f.isIntact(v) {
		panic(fmt.Sprintf("a message was damaged: %.100v", *v))
	}
}

func jsonFormat[T any](value T, c codec.Codec, isIntact func(*T) bool) typed[T] {
	return typed[T]{
		value:   value,
		marshal: func(v T) []byte { return must(c.Marshal(&v)) },
		unmarshal: func(data []byte) (v T) {
			check(c.Unmarshal(data, &v))
			return v
		},
		isIntact: isIntact,
	}
}

var standardJSON = codec.Funcs(json.Marshal, json.Unmarshal)

func rawBytes(size int) format {
	same := func(b []byte) []byte { return b }
	return typed[[]byte]{bytes.Repeat([]byte("x"), size), same, same, func(b *[]byte) bool { return len(*b) == size }}
}

type order struct {
	ID       string   `json:"id"`
	Customer int64    `json:"customer"`
	Status   string   `json:"status"`
	Cents    int64    `json:"cents"`
	Currency string   `json:"currency"`
	Items    []string `json:"items"`
	PaidAt   int64    `json:"paid_at"`
	Gift     bool     `json:"gift"`
}

// orderAs returns an order of 170 bytes.
func orderAs(c codec.Codec) typed[order] {
	value := order{"ord-20270102-000042", 48151623, "paid", 129900, "EUR", []string{"sku-100234", "sku-200911"}, 1798900000000, false}
	return jsonFormat(value, c, func(o *order) bool { return o.Cents == value.Cents })
}

// ways are the three ways in which each ratio is given. Targets are for the first.
var ways = []struct {
	name string
	format
}{
	{"peers on encoding-json", orderAs(standardJSON)},
	{"peers on our codec", orderAs(codec.JSON)},
	{"raw bytes", rawBytes(170)},
}

type invoice struct {
	Lines []line            `json:"lines"`
	Tags  map[string]string `json:"tags"`
}

type line struct {
	Text  string  `json:"text"`
	Price float64 `json:"price"`
}

func nestedInvoice() format {
	value := invoice{slices.Repeat([]line{{strings.Repeat("é<\"", 8), 12.5}}, 30), map[string]string{"a": "1", "b": "2", "c": "3"}}
	return jsonFormat(value, standardJSON, func(v *invoice) bool { return len(v.Lines) == 30 })
}

func untypedMap() format {
	value := map[string]any{"id": "a-1", "count": 42, "tags": []any{"x", "y"}, "user": map[string]any{"name": "n", "age": 30}}
	return jsonFormat(value, standardJSON, func(v *map[string]any) bool { return len(*v) == 4 })
}
