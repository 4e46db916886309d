package spring_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/redisbus/redisbus/codec/spring"
)

type Payment struct {
	Amount json.Number `json:"amount" java:"java.math.BigDecimal"`
	Orders []string    `json:"orders"`
}

func (Payment) JavaClass() string { return "com.example.Payment" }

func Example_read() {
	data := []byte(`{
		"@class": "com.example.Payment",
		"amount": ["java.math.BigDecimal", 19.90],
		"orders": ["java.util.ArrayList", ["A1", "A2"]]
	}`)

	var payment Payment
	if err := spring.Codec.Unmarshal(data, &payment); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", payment)
	// Output: {Amount:19.90 Orders:[A1 A2]}
}

func Example_write() {
	data, err := spring.Codec.Marshal(Payment{Amount: "19.90", Orders: []string{"A1"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(data))
	// Output: {"@class":"com.example.Payment","amount":["java.math.BigDecimal",19.90],"orders":["java.util.ArrayList",["A1"]]}
}
