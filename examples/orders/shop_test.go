package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/redisbus/redisbus/bustest"
)

func TestAPaidOrderShipsOnceAndAnUnpaidOneIsCancelled(t *testing.T) {
	bus := bustest.New(t)
	s, err := openShop(t.Context(), bus.Client, "pay_result")
	require.NoError(t, err)

	payment := PayResult{Order: 1, Items: 2, Cents: 900}
	require.NoError(t, s.place(t.Context(), 1))
	require.NoError(t, s.place(t.Context(), 2))
	require.NoError(t, s.pay(t.Context(), payment))
	require.Equal(t, []PayResult{payment}, bustest.Enqueued(bus, s.points))
	require.Equal(t, payment, bustest.Published[PayResult](bus, "pay_result")[0].Payload)

	// The warehouse is busy twice, and then the event comes twice.
	for range 3 {
		bustest.Drain(bus, s.inventory, bustest.Twice(s.ship))
		bus.Advance(time.Minute)
	}
	require.Equal(t, totals{orders: 1, items: 2, cents: 900}, s.shipped.total())

	bustest.Drain(bus, s.deadlines, s.cancel)
	require.Equal(t, map[int]bool{2: true}, s.cancelled.seen)
}
