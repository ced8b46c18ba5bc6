package rpc

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"connectrpc.com/connect"

	"hooklane/controlplane/auth"
	"hooklane/controlplane/frontend"
	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	messageTimeout = 30 * time.Second // from its first byte to its last; also to send an answer
	idleTimeout    = 5 * time.Minute  // between a stream's messages
	prefixBytes    = 5                // before each message
)

// request is one call. It stands in for the call's body, to bound each
// message in size and in time, and to count its bytes as they arrive.
type request struct {
	*frontend.Shared
	io.ReadCloser
	http      *http.Request
	deadlines *http.ResponseController
	op        service.Operation

	// These are set when the call is admitted.
	caller  auth.Caller
	holding *frontend.Holding
	done    func()

	// These describe the message in hand.
	prefix [prefixBytes]byte
	read   int64
}

type requestKey struct{}

func requestOf(ctx context.Context) *request { return ctx.Value(requestKey{}).(*request) }

// admit is Connect's request gate: it runs before anything is read.
func admit(ctx context.Context, _ connect.Spec, _ connect.Peer, _ http.Header) (_ context.Context, err error) {
	r := requestOf(ctx)
	r.caller, err = r.Identify(ctx, r.http.Header)
	if err == nil {
		ctx, r.done, err = r.Admit(ctx, r.caller, r.op)
	}
	if err != nil {
		return nil, r.finish(ctx, err)
	}
	r.holding = r.Messages.NewHolding(ctx, r.caller)
	return ctx, nil
}

// finish counts the result of a call or of a stream's message, and returns its error as the client is to get it.
func (r *request) finish(ctx context.Context, err error) error {
	if err == nil {
		r.CountRequest(ctx, http.StatusOK)
		return nil
	}
	if _, converted := errors.AsType[*connect.Error](err); converted {
		return err
	}
	e := r.Service.Explain(err)
	r.CountRequest(ctx, frontend.Status(e))
	r.CountError(e.Code)
	return cmp.Or(ctx.Err(), statusError(e))
}

// withoutDeadline turns the client's deadline into a cancellation. The service
// would take a deadline for a timeout of its own, and so for an outage.
func withoutDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	return inner, func() {
		stop()
		cancel()
	}
}

// announced returns the size that the message in hand is said to have, if that is known yet.
func (r *request) announced() int64 {
	switch kind := r.http.Header.Get("Content-Type"); { // Connect has put it in lower case
	case !strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/connect+"):
		return r.http.ContentLength // it has no prefix
	case r.read < prefixBytes:
		return 0
	}
	return prefixBytes + int64(binary.BigEndian.Uint32(r.prefix[1:]))
}

func (r *request) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if r.read == 0 && n > 0 && err == nil {
		_ = r.deadlines.SetReadDeadline(time.Now().Add(messageTimeout))
	}
	copy(r.prefix[min(r.read, prefixBytes):], p[:n])
	r.read += int64(n)
	size := max(r.read, r.announced())
	limit, code := maxManagementBytes, service.CodeBodyTooLarge
	if r.op.Permission == auth.Publish {
		limit, code = maxEventsBytes, event.CodeTooLarge
	}
	if size > int64(prefixBytes+limit) {
		return 0, messageTooLarge(code, limit)
	}
	if err := r.holding.GrowTo(r.http.Context(), r.read); err != nil {
		return 0, r.finish(r.http.Context(), err)
	}
	if r.read == r.announced() || errors.Is(err, io.EOF) {
		r.holding.Complete()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = refuse(connect.CodeDeadlineExceeded, service.CodeBodyIncomplete, "", "the next message did not arrive in time")
	}
	return n, err
}

// awaitMessage starts on a stream's next message, and replaces the server's timeouts, which are for one request.
func (r *request) awaitMessage() {
	r.read = 0
	r.holding.Release()
	_ = r.deadlines.SetReadDeadline(time.Now().Add(idleTimeout))
	_ = r.deadlines.SetWriteDeadline(time.Time{})
}

// messageArrived leaves a stream only the deadline for its answer.
func (r *request) messageArrived() {
	_ = r.deadlines.SetReadDeadline(time.Time{})
	_ = r.deadlines.SetWriteDeadline(time.Now().Add(messageTimeout))
}

func (r *request) release() {
	if r.holding != nil {
		r.holding.Release()
		r.done()
	}
}

func messageTooLarge(code service.Code, limitBytes int) error {
	return refuse(connect.CodeResourceExhausted, code, "", fmt.Sprintf("the message is over the limit of %d bytes", limitBytes))
}
