package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// payWithin is how long a customer has to pay.
const payWithin = time.Second

// PayResult says that an order has been paid.
type PayResult struct {
	Order int `json:"order"`
	Items int `json:"items"`
	Cents int `json:"cents"`
}

// shop is four services, which would each be a process of their own.
type shop struct {
	topic string

	deadlines *queue.Queue[int]            // a delayed job for each unpaid order
	paid      *queue.Fanout[PayResult]     // durable: every group gets every event
	live      *pubsub.Publisher[PayResult] // for whoever listens right now

	inventory, points *queue.Queue[PayResult] // the groups of paid

	payments, cancelled, shipped, awarded ledger
}

func openShop(ctx context.Context, rdb redis.UniversalClient, topic string) (s *shop, err error) {
	cfg := queue.Config{
		Backoff: func(int) time.Duration { return 10 * time.Millisecond },
		Logger:  zap.NewNop(), // the failures here are staged
	}
	s = &shop{topic: topic}
	if s.deadlines, err = queue.New[int](rdb, topic+":deadlines", cfg); err != nil {
		return nil, err
	}
	if s.live, err = pubsub.NewPublisher[PayResult](rdb, pubsub.PublisherConfig{}); err != nil {
		return nil, err
	}
	if s.paid, err = queue.NewFanout[PayResult](rdb, topic, cfg); err != nil {
		return nil, err
	}
	if s.inventory, err = s.paid.Group(ctx, "inventory"); err != nil {
		return nil, err
	}
	s.points, err = s.paid.Group(ctx, "points")
	return s, err
}

// place starts an order's clock.
func (s *shop) place(ctx context.Context, order int) error {
	_, err := s.deadlines.Enqueue(ctx, order, queue.ID(fmt.Sprint(order)), queue.Delay(payWithin))
	return err
}

// pay stops the clock and, unless it has run out, tells the other services.
func (s *shop) pay(ctx context.Context, p PayResult) error {
	result, err := s.deadlines.Cancel(ctx, fmt.Sprint(p.Order))
	if err != nil || result != queue.Cancelled {
		return err
	}
	if _, err := s.paid.Publish(ctx, p); err != nil {
		return err
	}
	s.payments.record(p)
	_, err = s.live.Publish(ctx, s.topic, p)
	return err
}

// cancel runs when an order's time is up.
func (s *shop) cancel(_ context.Context, m *redisbus.Message[int]) error {
	s.cancelled.record(PayResult{Order: m.Payload})
	return nil
}

// ship is the inventory service. An error retries the event, in this group only.
func (s *shop) ship(_ context.Context, m *redisbus.Message[PayResult]) error {
	switch {
	case m.Payload.Items < 1:
		return queue.Permanent(errors.New("nothing to ship"))
	case m.Payload.Order%25 == 1 && m.Attempt < 3:
		return errors.New("the warehouse is busy")
	}
	s.shipped.record(m.Payload)
	return nil
}

// award is the points service.
func (s *shop) award(_ context.Context, m *redisbus.Message[PayResult]) error {
	if m.Payload.Cents > 0 {
		s.awarded.record(m.Payload)
	}
	return nil
}
