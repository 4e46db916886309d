package busotel

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

var system = semconv.MessagingSystemNameKey.String("redis")

// destinations gives each queue, or each channel, its series, up to a limit.
type destinations struct {
	limit    uint
	template func(string) string
	split    func(source string) (name, group string)

	mu    sync.RWMutex
	known map[place]*destination
}

// place is what tells series apart. It has a name or a template, never both.
type place struct{ name, template, group string }

var overflow = place{template: "_OTHER"}.destination()

// destination is what the messages of one place share, built once.
type destination struct{ send, process operation }

type operation struct {
	spanName   string
	attributes []attribute.KeyValue
	labels     metric.MeasurementOption // the attributes as a set
}

func (d *destinations) of(source, pattern string) *destination {
	p := place{template: pattern}
	p.name, p.group = d.split(source)
	if d.template != nil {
		p.template = cmp.Or(d.template(p.name), pattern)
	}
	if p.template != "" {
		p.name = ""
	}

	d.mu.RLock()
	known, full := d.known[p], uint(len(d.known)) >= d.limit
	d.mu.RUnlock()
	if known != nil || full {
		return cmp.Or(known, overflow)
	}
	return d.add(p)
}

func (d *destinations) add(p place) *destination {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.known == nil {
		d.known = map[place]*destination{}
	}
	if d.known[p] == nil && uint(len(d.known)) < d.limit {
		d.known[p] = p.destination()
	}
	return cmp.Or(d.known[p], overflow)
}

func (p place) destination() *destination {
	return &destination{p.operation(semconv.MessagingOperationTypeSend), p.operation(semconv.MessagingOperationTypeProcess)}
}

func (p place) operation(kind attribute.KeyValue) operation {
	name := kind.Value.AsString()
	attributes := slices.Clip(append(p.attributes(), kind, semconv.MessagingOperationName(name)))
	return operation{
		spanName:   name + " " + text(cmp.Or(p.template, p.name)),
		attributes: attributes,
		labels:     metric.WithAttributes(attributes...),
	}
}

func (p place) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{system}
	attributes = appendText(attributes, semconv.MessagingDestinationNameKey, p.name)
	attributes = appendText(attributes, semconv.MessagingDestinationTemplateKey, p.template)
	return appendText(attributes, semconv.MessagingConsumerGroupNameKey, p.group)
}

// splitGroup takes "{fanout}:group" apart, so that a fan-out's sends and its
// groups' handling have one destination.
func splitGroup(queue string) (name, group string) {
	if rest, ok := strings.CutPrefix(queue, "{"); ok {
		if fanout, group, ok := strings.Cut(rest, "}:"); ok {
			return fanout, group
		}
	}
	return noGroup(queue)
}

func noGroup(source string) (name, group string) { return source, "" }

func appendText(attributes []attribute.KeyValue, key attribute.Key, value string) []attribute.KeyValue {
	if value == "" {
		return attributes
	}
	return append(attributes, key.String(text(value)))
}

// text makes Redis's bytes UTF-8. Exporters fail a whole batch on anything else.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
