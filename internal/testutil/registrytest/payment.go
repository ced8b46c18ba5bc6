package registrytest

import (
	"fmt"
	"math/big"
	"sync"
	"time"

	"github.com/twmb/avro"
)

// PaymentSchema is shaped like a platform's own event: internal fields beside a public body of many short values.
const PaymentSchema = `{"type":"record","name":"Payment","namespace":"shop","fields":[
	{"name":"meta","type":{"type":"record","name":"Meta","fields":[
		{"name":"event_id","type":"string"}, {"name":"kind","type":"string"}, {"name":"merchant","type":"string"},
		{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}}, {"name":"risk_score","type":"double"}]}},
	{"name":"body","type":{"type":"record","name":"Body","fields":[
		{"name":"order_id","type":"string"}, {"name":"email","type":["null","string"]},
		{"name":"status","type":{"type":"enum","name":"Status","symbols":["OPEN","PAID"]}},
		{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[
			{"name":"sku","type":"string"}, {"name":"description","type":"string"}, {"name":"quantity","type":"int"},
			{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}},
			{"name":"taxable","type":"boolean"}, {"name":"note","type":["null","string"]}]}}}]}}]}`

var paymentSchema = sync.OnceValue(func() *avro.Schema { return avro.MustParse(PaymentSchema) })

// Payment returns a record of about so many bytes of Avro, with no prefix. Its kind is payment.made.
func Payment(tenant, id string, bytes int) []byte {
	const lineBytes, otherBytes = 56, 80
	lines := make([]map[string]any, max(0, bytes-otherBytes)/lineBytes)
	for i := range lines {
		lines[i] = map[string]any{
			"sku": fmt.Sprintf("SKU-%06d", i), "description": "Organic cotton shirt, navy, size medium",
			"quantity": i%5 + 1, "price": big.NewRat(int64(1999+i), 100), "taxable": true, "note": nil,
		}
	}
	encoded, err := paymentSchema().Encode(map[string]any{
		"meta": map[string]any{
			"event_id": id, "kind": "payment.made", "merchant": tenant, "ts": time.UnixMilli(1772600767123), "risk_score": 0.25,
		},
		"body": map[string]any{"order_id": "A-" + id, "email": "ada@shop.example", "status": "PAID", "lines": lines},
	})
	if err != nil {
		panic(err) // the values fit the schema
	}
	return encoded
}
