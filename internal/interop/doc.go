// Package interop holds the tests that exchange messages and jobs with
// redis-cli and with Python's redis package.
//
// A test whose peer is not installed is skipped, or fails if
// REDISBUS_REQUIRE_INTEROP=1.
package interop
