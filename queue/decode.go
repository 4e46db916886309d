package queue

// Decode returns the payload of a job that [Admin] or WorkerConfig.OnDead gave,
// as a handler would get it.
func (q *Queue[T]) Decode(job JobInfo) (T, error) {
	var v T
	err := q.codec.Decode(string(job.Payload), &v)
	return v, q.store.Wrap(err)
}
