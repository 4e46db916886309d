package queue

import (
	"errors"
	"fmt"
	"time"

	"github.com/redisbus/redisbus/internal/envelope"
)

// Option sets something about one job.
type Option struct {
	apply func(*envelope.Header) error
}

// Delay holds the job back for d from when Redis accepts it. Until then it can
// be cancelled. A d of zero or less is no delay.
func Delay(d time.Duration) Option {
	return Option{func(h *envelope.Header) error {
		h.Delay, h.Due = max(d, 0), time.Time{}
		return nil
	}}
}

// At holds the job back until t on Redis's clock. Until then it can be
// cancelled. A t in the past is no delay. Of several Delay and At, the last counts.
func At(t time.Time) Option {
	return Option{func(h *envelope.Header) error {
		if t.Year() > 9999 {
			return fmt.Errorf("At is in the year %d, and the limit is 9999", t.Year())
		}
		h.Delay, h.Due = 0, t
		return nil
	}}
}

// ID names the job. Another with the same ID gets [ErrDuplicate] while this one
// is live, and for Config.DedupWindow after.
//
// After [redisbus.ErrOutcomeUnknown], send again with the ID that was returned:
// the job is then added once. If that ID was generated, use the same Queue or
// Fanout value, which remembers it.
func ID(id string) Option {
	return Option{func(h *envelope.Header) error {
		if id == "" {
			return errors.New("the ID is empty")
		}
		h.ID = id
		return nil
	}}
}

// Key makes jobs with the same key run one at a time and in order, through
// retries and crashes. A delayed job takes its place when it is due. An empty
// key is no key.
func Key(key string) Option {
	return Option{func(h *envelope.Header) error {
		h.Key = key
		return nil
	}}
}

// Header adds a header, which the handler finds in Meta.Headers. A job's ID,
// key and headers may take 64 KiB together.
func Header(name, value string) Option {
	return Option{func(h *envelope.Header) error {
		if h.Headers == nil {
			h.Headers = map[string]string{}
		}
		h.Headers[name] = value
		return nil
	}}
}

func headerOf(opts []Option) (envelope.Header, error) {
	if len(opts) == 0 { // before h, which would be allocated
		return envelope.Header{}, nil
	}
	var h envelope.Header
	for _, opt := range opts {
		if opt.apply == nil {
			continue
		}
		if err := opt.apply(&h); err != nil {
			return h, err
		}
	}
	return h, nil
}
