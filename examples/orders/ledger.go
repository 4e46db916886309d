package main

import "sync"

// ledger is a service's database. It records an order once, because a job can
// come twice after a fault.
type ledger struct {
	mu     sync.Mutex
	seen   map[int]bool
	totals totals
}

type totals struct{ orders, items, cents int }

func (l *ledger) record(p PayResult) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[p.Order] {
		return
	}
	if l.seen == nil {
		l.seen = map[int]bool{}
	}
	l.seen[p.Order] = true
	l.totals = totals{l.totals.orders + 1, l.totals.items + p.Items, l.totals.cents + p.Cents}
}

func (l *ledger) total() totals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}
