package rpc

import (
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

	api "hooklane/controlplane/service"
	"hooklane/internal/event"
)

const (
	messageTimeout = 30 * time.Second // from its first byte to its last; also to send an answer
	idleTimeout    = 5 * time.Minute  // between a stream's messages
	prefixBytes    = 5                // before each message
)

// inbox is a call's request body. It bounds each message in size and in time, and
// counts its bytes toward the API's memory as they arrive.
type inbox struct {
	io.ReadCloser
	api       *api.Server
	request   *http.Request
	deadlines *http.ResponseController
	maxBytes  int

	share *api.Share // nil until the caller is admitted

	// Of the message in hand:
	prefix [prefixBytes]byte
	read   int64
}

type inboxKey struct{}

func newInbox(api *api.Server, w http.ResponseWriter, r *http.Request, maxBytes int) *inbox {
	return &inbox{ReadCloser: r.Body, api: api, request: r, deadlines: http.NewResponseController(w), maxBytes: maxBytes}
}

func inboxOf(ctx context.Context) *inbox { return ctx.Value(inboxKey{}).(*inbox) }

// admit is Connect's gate: it runs before anything is read.
func admit(ctx context.Context, _ connect.Spec, _ connect.Peer, _ http.Header) (context.Context, error) {
	in, refusal := inboxOf(ctx), newAnswer()
	if in.share = in.api.Admit(refusal, in.request, in.holdsEvents()); in.share == nil {
		return nil, refusal.err()
	}
	return in.share.Context(ctx), nil
}

func (in *inbox) holdsEvents() bool { return in.maxBytes == maxEventsBytes }

// announced returns the size that the message in hand is said to have, if that is known yet.
func (in *inbox) announced() int64 {
	switch kind := in.request.Header.Get("Content-Type"); { // Connect has put it in lower case
	case !strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/connect+"):
		return in.request.ContentLength // it has no prefix
	case in.read < prefixBytes:
		return 0
	}
	return prefixBytes + int64(binary.BigEndian.Uint32(in.prefix[1:]))
}

func (in *inbox) Read(p []byte) (int, error) {
	n, err := in.ReadCloser.Read(p)
	if in.read == 0 && n > 0 && err == nil {
		_ = in.deadlines.SetReadDeadline(time.Now().Add(messageTimeout))
	}
	copy(in.prefix[min(in.read, prefixBytes):], p[:n])
	in.read += int64(n)
	size := max(in.read, in.announced())
	if size > int64(prefixBytes+in.maxBytes) {
		code := "body_too_large"
		if in.holdsEvents() {
			code = event.CodeTooLarge
		}
		return 0, refuse(connect.CodeResourceExhausted, code, "", fmt.Sprintf("the message is over the limit of %d bytes", in.maxBytes))
	}
	if refusal := newAnswer(); !in.share.Grow(refusal, in.read) {
		return 0, refusal.err()
	}
	if in.read == in.announced() || errors.Is(err, io.EOF) {
		in.share.Complete()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = refuse(connect.CodeDeadlineExceeded, "body_incomplete", "", "the next message did not arrive in time")
	}
	return n, err
}

// await starts on a stream's next message, and replaces the server's timeouts, which are for one request.
func (in *inbox) await() {
	in.read = 0
	in.share.Empty()
	_ = in.deadlines.SetReadDeadline(time.Now().Add(idleTimeout))
	_ = in.deadlines.SetWriteDeadline(time.Time{})
}

// arrived leaves a stream only the deadline for its answer.
func (in *inbox) arrived() {
	_ = in.deadlines.SetReadDeadline(time.Time{})
	_ = in.deadlines.SetWriteDeadline(time.Now().Add(messageTimeout))
}

func (in *inbox) release() {
	if in.share != nil {
		in.share.Release()
	}
}
