package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestTheBooksBalance(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string { server, _ := redistest.Mini(t); return server.Addr() },
		"redis":     func(t *testing.T) string { return redistest.Start(t).Addr },
		"cluster":   func(t *testing.T) string { return redistest.StartCluster(t, 3, 0).Addrs()[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb, err := connect(t.Context(), "redis://"+start(t))
			require.NoError(t, err)
			defer rdb.Close()
			var account strings.Builder
			require.NoError(t, trade(redistest.Context(t), rdb, 30, &account))
			require.Contains(t, account.String(), `has 1 dead letter: {"order":0,"items":0,"cents":0} (nothing to ship)`)
			require.Contains(t, account.String(), "The books balance.")
		})
	}
}
