package codec_test

import (
	"encoding/xml"
	"fmt"
	"log"

	"github.com/redisbus/redisbus/codec"
)

type Order struct {
	ID    string `json:"id"`
	Cents int64  `json:"cents"`
}

func Example() {
	for _, v := range []any{"Hello World", Order{ID: "A1", Cents: 1999}} {
		data, err := codec.Default.Marshal(v)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(data))
	}
	// Output:
	// Hello World
	// {"id":"A1","cents":1999}
}

// A struct ignores the class name that Spring adds, as it does any unknown field.
func Example_fromSpring() {
	data := []byte(`{"@class":"com.example.Order","id":"A1","cents":1999}`)

	var order Order
	if err := codec.JSON.Unmarshal(data, &order); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", order)
	// Output: {ID:A1 Cents:1999}
}

func Example_longIntegers() {
	var event map[string]any
	if err := codec.JSON.Unmarshal([]byte(`{"id":9007199254740993}`), &event); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%T %[1]v\n", event["id"])
	// Output: json.Number 9007199254740993
}

func ExampleFuncs() {
	xmlCodec := codec.Funcs(xml.Marshal, xml.Unmarshal)

	data, err := xmlCodec.Marshal(Order{ID: "A1", Cents: 1999})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output: <Order><ID>A1</ID><Cents>1999</Cents></Order>
}
