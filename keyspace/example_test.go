package keyspace_test

import (
	"fmt"

	"github.com/redisbus/redisbus/keyspace"
)

func ExampleEscape() {
	tenant := "acme[eu]"
	cfg := keyspace.Config{Keys: keyspace.Escape(tenant) + ":*"}
	fmt.Println(cfg.Keys)
	// Output: acme\[eu\]:*
}
