package dispatch

import (
	"bytes"
	"runtime"
	"testing"

	"hooklane/internal/model"
)

func TestAnEventsDeliveriesShareALargeBodyOnlyIfItIsTheSame(t *testing.T) {
	b := new(bodyCache)
	d := model.Delivery{Tenant: "m", EventID: "a", Body: bytes.Repeat([]byte("x"), 100<<10)}
	first, second := b.keep(&d), b.keep(&d)
	equal(t, "shared", &first[0] == &second[0] && &first[0] != &d.Body[0], true)

	d.Body[50<<10] = 'y'
	equal(t, "another form", bytes.Equal(b.keep(&d), d.Body) && !bytes.Equal(first, d.Body), true)

	runtime.GC()
	for _, held := range b.recent {
		equal(t, "kept alive", held.first.Value() != nil, false)
	}
}
