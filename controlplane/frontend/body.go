package frontend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"sync"
	"time"

	"hooklane/controlplane/auth"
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

// Body is the body of a request with events, and its part of the memory for bodies.
type Body struct {
	holding *Holding
	// Bytes go back to a pool on Release. Set them to nil first if anything may still read them.
	Bytes []byte
}

// ErrBodyTimedOut is returned by Read.
var ErrBodyTimedOut = errors.New("the body did not arrive in time")

// ReadError is any other failure of a body's reader.
type ReadError struct{ Cause error }

func (*ReadError) Error() string { return "the body was cut short" }

// NewBody returns an empty Body, which must be released.
func (s *Shared) NewBody(ctx context.Context, by auth.Caller) Body {
	return Body{holding: s.Bodies.NewHolding(ctx, by)}
}

// Reserve counts so many bytes in all for the request, as when a copy is made of the body.
func (b *Body) Reserve(ctx context.Context, bytes int) error {
	return b.holding.GrowTo(ctx, int64(bytes))
}

// Read takes memory only as the bytes arrive, so that a slow sender holds no more than it has sent.
func (b *Body) Read(w http.ResponseWriter, r *http.Request, limitBytes int) error {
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
		return cmp.Or(b.holding.CutOff(), ErrBodyTimedOut)
	}
	return cmp.Or[error](b.holding.CutOff(), &ReadError{err})
}

func (b *Body) fill(r *http.Request, limitBytes int) error {
	most := limitBytes
	if r.ContentLength >= 0 {
		most = int(r.ContentLength)
	}
	for size := firstBufferBytes; len(b.Bytes) < most; size *= bufferGrowth {
		end := min(size, most)
		if err := b.enlarge(r, end); err != nil {
			return err
		}
		for len(b.Bytes) < end {
			n, err := r.Body.Read(b.Bytes[len(b.Bytes):end])
			b.Bytes = b.Bytes[:len(b.Bytes)+n]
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

func (b *Body) enlarge(r *http.Request, size int) error {
	class := bits.Len(uint(size - 1))
	if err := b.holding.GrowTo(r.Context(), 1<<class); err != nil {
		return err
	}
	larger, pooled := buffers[class].Get().(*[]byte)
	if !pooled {
		larger = new(make([]byte, 0, 1<<class))
	}
	old := b.Bytes
	b.Bytes = (*larger)[:len(old)]
	copy(b.Bytes, old)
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

// Release gives back the memory.
func (b *Body) Release() {
	b.holding.Release()
	recycle(b.Bytes)
}
