// Package queue delivers jobs durably and at least once.
//
// A [Queue] is a Redis list that workers share: each job goes to one of them.
// A [Fanout] gives each event to several groups, each a Queue of its own, so
// that every service gets it even if it was down.
//
// Once a send has returned nil, the job is handled or becomes a dead letter.
// It is handled twice only after a fault, and then with the same ID, so make
// handlers idempotent.
//
// The error that a handler returns settles its job: nil acknowledges it,
// [Permanent] dead-letters it, and any other retries it. [Queue.Work] runs a
// handler, a [Pool] serves several queues, and [Admin] inspects and repairs one
// without knowing its payload type.
package queue
