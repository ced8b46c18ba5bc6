package dispatch

import (
	"bytes"
	"hash/maphash"
	"unsafe"
	"weak"

	"hooklane/internal/model"
	"hooklane/lanes"
)

// bodyCache copies bodies out of their fetches, since one that stayed would keep the whole fetch in memory.
// The deliveries of an event share one copy of a large body, for as long as any of them has it.
type bodyCache struct {
	recent [1024]heldBody // by event
}

// heldBody does not keep its bytes from being collected.
type heldBody struct {
	first weak.Pointer[byte]
	size  int
}

var bodySeed = maphash.MakeSeed()

// keep returns a copy of a delivery's body, which nobody may change.
func (b *bodyCache) keep(d *model.Delivery) []byte {
	if len(d.Body) <= lanes.SlotBytes {
		return bytes.Clone(d.Body)
	}
	slot := &b.recent[maphash.Comparable(bodySeed, [2]string{d.Tenant, d.EventID})%uint64(len(b.recent))]
	if first := slot.first.Value(); first != nil {
		if held := unsafe.Slice(first, slot.size); bytes.Equal(held, d.Body) {
			return held
		}
	}
	body := bytes.Clone(d.Body)
	*slot = heldBody{weak.Make(&body[0]), len(body)}
	return body
}
