package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redisbus/redisbus"
	"github.com/redisbus/redisbus/pubsub"
	"github.com/redisbus/redisbus/queue"
)

// trade runs the shop for a day, and gives an account of it.
func trade(ctx context.Context, rdb redis.UniversalClient, orders int, out io.Writer) error {
	s, err := openShop(ctx, rdb, "pay_result:"+rand.Text()) // runs can share a server
	if err != nil {
		return err
	}
	defer s.remove(context.WithoutCancel(ctx))

	listeners, err := pubsub.NewContainer(rdb, pubsub.ContainerConfig{})
	if err != nil {
		return err
	}
	defer listeners.Close(ctx)
	var heard atomic.Int64
	follower, err := listeners.Subscribe(ctx, pubsub.Patterns("pay*"), pubsub.Adapt(func(context.Context, *redisbus.Message[PayResult]) error {
		heard.Add(1)
		return nil
	}))
	if err != nil {
		return err
	}

	open, closeShop := context.WithCancel(ctx)
	defer closeShop()
	services, open := errgroup.WithContext(open)
	services.Go(func() error { return s.deadlines.Work(open, s.cancel, queue.WorkerConfig{}) })
	services.Go(func() error { return s.inventory.Work(open, s.ship, queue.WorkerConfig{}) })
	services.Go(func() error {
		defer closeShop()
		if err := s.serveCustomers(open, orders); err != nil {
			return err
		}
		waiting, err := s.points.Stats(open)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "payment    %d orders placed, %d paid\n", orders, s.payments.total().orders)
		fmt.Fprintf(out, "points     was down, and finds %d events waiting\n", waiting.Ready)
		services.Go(func() error { return s.points.Work(open, s.award, queue.WorkerConfig{}) })
		return drain(open, s.deadlines.Admin(), s.inventory.Admin(), s.points.Admin())
	})
	if err := errors.Join(services.Wait(), follower.Close(ctx)); err != nil {
		return err
	}
	fmt.Fprintf(out, "listener   heard %d payments live on pay*\n", heard.Load())
	return s.audit(ctx, orders, out)
}

// serveCustomers places the orders. One event makes no sense, and one customer
// in ten never pays.
func (s *shop) serveCustomers(ctx context.Context, orders int) error {
	if _, err := s.paid.Publish(ctx, PayResult{}, queue.ID("the-bad-one")); err != nil {
		return err
	}
	customers, ctx := errgroup.WithContext(ctx)
	customers.SetLimit(64)
	for order := 1; order <= orders && ctx.Err() == nil; order++ {
		customers.Go(func() error {
			if err := s.place(ctx, order); err != nil || order%10 == 0 {
				return err
			}
			return s.pay(ctx, PayResult{Order: order, Items: 1 + order%3, Cents: 500 + order%2000})
		})
	}
	return customers.Wait()
}

// drain waits until the queues hold nothing but dead letters.
func drain(ctx context.Context, queues ...*queue.Admin) error {
	for len(queues) > 0 {
		stats, err := queues[0].Stats(ctx)
		switch {
		case err != nil:
			return err
		case stats.Ready+stats.Active+stats.Scheduled == 0:
			queues = queues[1:]
		default:
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

// audit checks that every order was paid or cancelled, and that both services
// agree with the payments.
func (s *shop) audit(ctx context.Context, orders int, out io.Writer) error {
	stats, err := s.inventory.Stats(ctx)
	if err != nil {
		return err
	}
	dead, err := s.inventory.Admin().DeadLetter(ctx, "the-bad-one")
	if err != nil {
		return err
	}
	paid, cancelled, shipped, awarded := s.payments.total(), s.cancelled.total(), s.shipped.total(), s.awarded.total()
	fmt.Fprintf(out, "deadlines  cancelled %d orders not paid within %v\n", cancelled.orders, payWithin)
	fmt.Fprintf(out, "inventory  shipped %d items for %d orders, with %d retries\n", shipped.items, shipped.orders, stats.Failed-stats.Dead)
	fmt.Fprintf(out, "inventory  has %d dead letter: %s (%s)\n", stats.Dead, dead.Payload, dead.LastError)
	fmt.Fprintf(out, "points     caught up, and awarded %d points for %d orders\n", awarded.cents, awarded.orders)

	if paid.orders+cancelled.orders != orders || shipped != paid || awarded != paid || stats.Dead != 1 {
		return fmt.Errorf("the books do not balance: paid %+v, shipped %+v, awarded %+v", paid, shipped, awarded)
	}
	fmt.Fprintln(out, "The books balance.")
	return nil
}

// remove deletes the shop's queues, as far as Redis allows.
func (s *shop) remove(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = errors.Join(s.deadlines.Admin().Delete(ctx), s.paid.RemoveGroup(ctx, "inventory"), s.paid.RemoveGroup(ctx, "points"))
}
