package queues

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"connectrpc.com/connect"
	"golang.org/x/net/http2"

	"hooklane/dataplane/egress"
	"hooklane/resolver"
)

// grpcOK is the status of a call that succeeded. The other statuses of gRPC are the codes of package connect.
const grpcOK connect.Code = 0

// grpcPrefixBytes come before a message: that it is not compressed, and its length.
const grpcPrefixBytes = 5

// grpcResponse is the end of a call: a message if code is grpcOK, and else perhaps a text.
type grpcResponse struct {
	code    connect.Code
	text    string
	message []byte
}

// grpcCall makes a call with one message each way. The URL's path names the method.
func grpcCall(
	ctx context.Context, c *queueConn, to resolver.URL, headers http.Header, message []byte,
) (response grpcResponse, err error) {
	if c.h2 == nil {
		if c.h2, err = egress.StartHTTP2(ctx, c); err != nil {
			return response, err
		}
	}
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	framed := io.MultiReader(bytes.NewReader(prefix), bytes.NewReader(message))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), framed)
	if err != nil {
		return response, err
	}
	req.Header, req.ContentLength = headers, int64(len(prefix)+len(message))
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("Te", "trailers")
	resp, err := c.h2.RoundTrip(req)
	if err != nil {
		return readReset(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes))
	if err != nil {
		return readReset(err)
	}
	return readGRPC(resp, body)
}

// readReset gives a code to a call that a busy or failing server reset. It returns any other error as it is.
func readReset(err error) (grpcResponse, error) {
	if reset, ok := errors.AsType[http2.StreamError](err); ok {
		switch text := "the call was reset with " + reset.Code.String(); reset.Code {
		case http2.ErrCodeEnhanceYourCalm:
			return grpcResponse{code: connect.CodeResourceExhausted, text: text}, nil
		case http2.ErrCodeRefusedStream, http2.ErrCodeInternal, http2.ErrCodeCancel:
			return grpcResponse{code: connect.CodeUnavailable, text: text}, nil
		}
	}
	return grpcResponse{}, err
}

func readGRPC(resp *http.Response, body []byte) (response grpcResponse, err error) {
	field := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	status, err := strconv.ParseUint(field("Grpc-Status"), 10, 32)
	switch {
	case err == nil:
		response.code = connect.Code(status)
	case resp.StatusCode == http.StatusTooManyRequests: // this status and a 5xx come from a load balancer
		return grpcResponse{code: connect.CodeResourceExhausted, text: resp.Status}, nil
	case resp.StatusCode/100 == 5:
		return grpcResponse{code: connect.CodeUnavailable, text: resp.Status}, nil
	default:
		return response, errMalformed
	}
	if response.text, err = url.PathUnescape(field("Grpc-Message")); err != nil {
		response.text = field("Grpc-Message")
	}
	response.message = body[min(len(body), grpcPrefixBytes):]
	return response, nil
}
