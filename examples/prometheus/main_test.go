package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/internal/redistest"
)

func TestMain(m *testing.M) { redistest.Main(m) }

func TestAScrapeHasTheMetrics(t *testing.T) {
	_, rdb := redistest.Mini(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- serve(ctx, rdb, listener) }()

	var page []byte
	redistest.Eventually(t, "a dead letter in the metrics", func() bool {
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		return strings.Contains(string(page), "redisbus_dead_messages_total{")
	})
	for _, series := range []string{
		"messaging_client_sent_messages_total", "messaging_client_consumed_messages_total", "messaging_process_duration_seconds_bucket",
		"redisbus_wait_duration_seconds_bucket", "redisbus_queue_jobs", "redisbus_queue_workers", "redisbus_queue_oldest_age_seconds",
	} {
		require.Contains(t, string(page), series+`{messaging_destination_name="thumbnails"`)
	}
	stop()
	require.NoError(t, redistest.Receive(t, ended))
}
