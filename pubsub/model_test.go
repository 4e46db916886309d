package pubsub_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/internal/redistest"
	"github.com/redisbus/redisbus/pubsub"
)

// sent is a message that a witness was subscribed for.
type sent struct {
	number        int
	name          string // the channel or pattern
	before, after time.Time
}

// witness is a listener, with what the model says that it is owed.
type witness struct {
	pubsub.NopListener
	sub   *pubsub.Subscription
	names map[string]bool
	owed  []sent

	got  []int
	gaps []redisbus.Gap
}

func (w *witness) OnMessage(_ context.Context, m pubsub.Message) error {
	number, err := strconv.Atoi(m.Payload)
	w.got = append(w.got, number)
	return err
}

func (w *witness) OnPMessage(ctx context.Context, m pubsub.Message) error { return w.OnMessage(ctx, m) }
func (w *witness) OnGap(_ context.Context, gap redisbus.Gap)              { w.gaps = append(w.gaps, gap) }

func (w *witness) verify(t *testing.T) (delivered int) {
	t.Helper()
	got := w.got
	for _, m := range w.owed {
		if len(got) > 0 && got[0] == m.number {
			got = got[1:]
			continue
		}
		require.Falsef(t, len(got) > 0 && got[0] < m.number, "%v came twice, out of order or unasked", got[:min(len(got), 1)])
		require.Truef(t, slices.ContainsFunc(w.gaps, func(gap redisbus.Gap) bool {
			return slices.Contains(gap.Sources, m.name) && !gap.From.After(m.after) && !gap.To.Before(m.before)
		}), "%+v is missing, and in none of %+v", m, w.gaps)
	}
	require.Empty(t, got, "these came twice, out of order or unasked")
	return len(w.got)
}

// model drives a Container at random. No channel matches two of its names.
type model struct {
	*rig
	*rand.Rand
	proxy        *redistest.Proxy
	open, closed []*witness
	published    int
}

func (m *model) pickName() (name, channel string, topic pubsub.Topic) {
	n := strconv.Itoa(m.IntN(3))
	if m.IntN(3) == 0 {
		return "p" + n + "*", "p" + n + "x", pubsub.Patterns("p" + n + "*")
	}
	return "c" + n, "c" + n, pubsub.Channels("c" + n)
}

func (m *model) step() {
	name, channel, topic := m.pickName()
	if len(m.open) == 0 || len(m.open) < 6 && m.IntN(20) == 0 {
		w := &witness{names: map[string]bool{name: true}}
		w.sub = m.subscribe(topic, w, pubsub.WaitForRedis(time.Minute), pubsub.Buffer(m.IntN(2)*2000))
		m.open = append(m.open, w)
		return
	}
	i := m.IntN(len(m.open))
	switch w, roll := m.open[i], m.IntN(100); {
	case roll < 12:
		require.NoError(m.t, w.sub.Add(m.ctx, topic))
		w.names[name] = true
	case roll < 18:
		require.NoError(m.t, w.sub.Remove(m.ctx, topic))
		delete(w.names, name)
	case roll < 20:
		require.NoError(m.t, w.sub.Close(m.ctx))
		m.open, m.closed = slices.Delete(m.open, i, i+1), append(m.closed, w)
	case roll < 23:
		m.proxy.Cut()
	case roll < 24:
		m.proxy.Silence()
		m.publishSome(name, channel)
		m.proxy.Heal()
	case roll < 26:
		m.proxy.SetDelay(time.Duration(m.IntN(2)) * time.Millisecond)
	default:
		m.publishSome(name, channel)
	}
}

func (m *model) publishSome(name, channel string) {
	texts := make([]string, 1+m.IntN(20))
	for i := range texts {
		texts[i] = strconv.Itoa(m.published + i)
	}
	before := time.Now()
	require.NoError(m.t, m.pub.PublishBatch(m.ctx, channel, texts))
	after := time.Now()
	for range texts {
		for _, w := range m.open {
			if w.names[name] {
				w.owed = append(w.owed, sent{m.published, name, before, after})
			}
		}
		m.published++
	}
}

func TestEveryMessageArrivesInOrderOrIsInAGap(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) {
			r, proxy, _ := proxiedRig(t)
			m := &model{rig: r, Rand: rand.New(rand.NewPCG(seed, 0)), proxy: proxy}
			for range 1500 {
				m.step()
			}
			require.NoError(t, r.Close(r.ctx))
			delivered := 0
			for _, w := range slices.Concat(m.open, m.closed) {
				delivered += w.verify(t)
			}
			require.Greater(t, delivered, 500, "gaps must not excuse everything")
			require.NotZero(t, r.Stats().Reconnects)
		})
	}
}
