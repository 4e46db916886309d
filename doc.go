// Package redisbus is typed messaging over Redis. It holds the vocabulary
// that its subpackages share. Pick one by what must happen to a message:
//
//   - Whoever listens right now should hear it: package pubsub. Delivery is
//     live and at most once, and a listener is told when it missed something.
//   - One worker must handle it, now or later: queue.Queue. Delivery is
//     durable and at least once, with retries and dead letters.
//   - Every service must handle it, even one that is down: queue.Fanout.
//
// Packages keyspace and sentinel report Redis's own events, and package lock
// is a lock shared with Redisson. Package codec turns values into bytes,
// busotel adds OpenTelemetry, and bustest supports your tests.
//
// Everywhere, the zero value of a config works, constructors do no I/O, and
// the go-redis client is borrowed: never closed and never reconfigured.
package redisbus
