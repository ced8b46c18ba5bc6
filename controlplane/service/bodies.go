package service

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"sync"
	"time"

	"hooklane/internal/event"
)

const (
	bodyReadTimeout = 30 * time.Second
	// A buffer starts at no more than this, whatever length is announced.
	firstBufferBytes = 4 << 10
	// A full buffer is replaced by one that is so many times as large.
	bufferGrowth = 4
)

// buffers holds *[]byte, by the logarithm of their capacities.
var buffers [bits.UintSize]sync.Pool

// body is that of a request with events, and its part of the memory.
type body struct {
	*holding
	bytes []byte
}

// readBody returns the body, which the caller must release. It takes memory only as the bytes arrive.
func (m *memory) readBody(w http.ResponseWriter, r *http.Request, limitBytes int) (*body, error) {
	if r.ContentLength > int64(limitBytes) {
		return nil, tooLarge(limitBytes)
	}
	// A stalled sender must not keep its share. net/http lifts the deadline at the body's end.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyReadTimeout))
	b := &body{holding: m.newHolding(r.Context(), exchangeOf(r.Context()).stopReading)}
	err := b.fill(r, limitBytes)
	if err == nil {
		b.complete()
		return b, nil
	}
	b.release()
	if _, refused := errors.AsType[*problem](err); refused {
		return nil, err
	}
	if b.cutOff.Load() {
		return nil, b.overShare()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, refuse(http.StatusRequestTimeout, "body_incomplete", "the body did not arrive in time")
	}
	return nil, refuse(http.StatusBadRequest, "body_incomplete", "the body was cut short")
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
	if err := b.growTo(r.Context(), 1<<class); err != nil {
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

func tooLarge(limitBytes int) *problem {
	return refuse(http.StatusRequestEntityTooLarge, event.CodeTooLarge, fmt.Sprintf("the body is over the limit of %d bytes", limitBytes))
}

// abandon keeps the bytes from being used again.
func (b *body) abandon() { b.bytes = nil }

func (b *body) release() {
	b.holding.release()
	recycle(b.bytes)
}
