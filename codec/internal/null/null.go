// Package null holds the rule that all codecs share: an absent value must not
// reach a handler as a zero value or a nil pointer.
package null

import (
	"fmt"
	"reflect"
)

// Check returns an error unless null is a proper value for v's type, which is
// so if it is, or points to, a map, a slice or an interface.
func Check(v any) error {
	if v == nil {
		return nil
	}
	t := reflect.TypeOf(v)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if kind := t.Kind(); kind == reflect.Map || kind == reflect.Slice || kind == reflect.Interface {
		return nil
	}
	return fmt.Errorf("null is not a value of type %v", t)
}
