package msgpack_test

import (
	"fmt"
	"log"

	"github.com/redisbus/redisbus/codec/msgpack"
)

func Example() {
	type Order struct {
		ID    string `msgpack:"id"`
		Cents int64  `msgpack:"cents"`
	}

	data, err := msgpack.Codec.Marshal(Order{ID: "A1", Cents: 1999})
	if err != nil {
		log.Fatal(err)
	}

	var order Order
	if err := msgpack.Codec.Unmarshal(data, &order); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d bytes: %+v\n", len(data), order)
	// Output: 16 bytes: {ID:A1 Cents:1999}
}
