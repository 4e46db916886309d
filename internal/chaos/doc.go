// Package chaos is a test: producers and workers run as separate processes
// under a seeded schedule of faults, and a ledger file that they all append to
// is checked for lost jobs, broken order and unexplained repeats. It is short
// by default; `make chaos` runs it long.
package chaos
