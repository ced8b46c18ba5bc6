package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"sync"
	"time"

	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	bodyReadTimeout = 30 * time.Second
	// A buffer starts at no more than this, whatever length is announced.
	firstBufferBytes = 4 << 10
	// A full buffer is replaced by a buffer that is so many times as large.
	bufferGrowth = 4
)

// buffers holds *[]byte, by the logarithm of their capacities.
var buffers [bits.UintSize]sync.Pool

// body is the body of a request with events, and its part of the memory for bodies.
type body struct {
	holding *frontend.Holding
	bytes   []byte
}

// read takes memory only as the bytes arrive, so that a slow sender holds no more than it has sent.
func (b *body) read(w http.ResponseWriter, r *http.Request, limitBytes int) error {
	if r.ContentLength > int64(limitBytes) {
		return tooLarge(limitBytes)
	}
	// A stalled sender must not keep its share. net/http lifts the deadline at the body's end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyReadTimeout))
	err := b.fill(r, limitBytes)
	if err == nil {
		b.holding.Complete()
		return nil
	}
	if _, refused := errors.AsType[*service.Error](err); refused {
		return err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return cmp.Or[error](b.holding.CutOff(), bodyTimedOut())
	}
	return cmp.Or[error](b.holding.CutOff(), bodyFault(err))
}

func (b *body) fill(r *http.Request, limitBytes int) error {
	most := limitBytes
	if r.ContentLength >= 0 {
		most = int(r.ContentLength)
	}
	for size := firstBufferBytes; len(b.bytes) < most; size *= bufferGrowth {
		end := min(size, most)
		if err := b.enlarge(r, end); err != nil {
			return err
		}
		for len(b.bytes) < end {
			n, err := r.Body.Read(b.bytes[len(b.bytes):end])
			b.bytes = b.bytes[:len(b.bytes)+n]
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
		}
	}
	switch _, err := io.ReadFull(r.Body, make([]byte, 1)); {
	case err == nil:
		return tooLarge(limitBytes)
	case errors.Is(err, io.EOF):
		return nil
	default:
		return err
	}
}

func (b *body) enlarge(r *http.Request, size int) error {
	class := bits.Len(uint(size - 1))
	if err := b.holding.GrowTo(r.Context(), 1<<class); err != nil {
		return err
	}
	larger, pooled := buffers[class].Get().(*[]byte)
	if !pooled {
		larger = new(make([]byte, 0, 1<<class))
	}
	old := b.bytes
	b.bytes = (*larger)[:len(old)]
	copy(b.bytes, old)
	recycle(old)
	return nil
}

func recycle(buffer []byte) {
	if buffer != nil {
		buffers[bits.Len(uint(cap(buffer)-1))].Put(&buffer)
	}
}

func tooLarge(limitBytes int) error {
	message := fmt.Sprintf("the body is over the limit of %d bytes", limitBytes)
	return service.NewError(service.KindTooLarge, event.CodeTooLarge, message)
}

func (b *body) release() {
	b.holding.Release()
	recycle(b.bytes)
}
