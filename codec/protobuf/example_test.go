package protobuf_test

import (
	"fmt"
	"log"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/redisbus/redisbus/codec/protobuf"
)

func Example() {
	data, err := protobuf.Codec.Marshal(durationpb.New(90 * time.Second))
	if err != nil {
		log.Fatal(err)
	}

	var timeout *durationpb.Duration
	if err := protobuf.Codec.Unmarshal(data, &timeout); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("% x is %v\n", data, timeout.AsDuration())
	// Output: 08 5a is 1m30s
}
