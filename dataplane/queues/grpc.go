package queues

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"connectrpc.com/connect"
	"golang.org/x/net/http2"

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

// grpcCall makes a call with one message each way. to's Target is the method.
func grpcCall(ctx context.Context, c *queueConn, to resolver.URL, headers http.Header, message []byte) (answer grpcResponse, err error) {
	if c.h2 == nil {
		if c.h2, err = startHTTP2(ctx, c); err != nil {
			return answer, err
		}
	}
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), io.MultiReader(bytes.NewReader(prefix), bytes.NewReader(message)))
	if err != nil {
		return answer, err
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

func readGRPC(resp *http.Response, body []byte) (answer grpcResponse, err error) {
	field := func(name string) string { return cmp.Or(resp.Trailer.Get(name), resp.Header.Get(name)) }
	status, err := strconv.ParseUint(field("Grpc-Status"), 10, 32)
	switch {
	case err == nil:
		answer.code = connect.Code(status)
	case resp.StatusCode == http.StatusTooManyRequests: // this and the next are from a server in front
		return grpcResponse{code: connect.CodeResourceExhausted, text: resp.Status}, nil
	case resp.StatusCode/100 == 5:
		return grpcResponse{code: connect.CodeUnavailable, text: resp.Status}, nil
	default:
		return answer, errMalformed
	}
	if answer.text, err = url.PathUnescape(field("Grpc-Message")); err != nil {
		answer.text = field("Grpc-Message")
	}
	answer.message = body[min(len(body), grpcPrefixBytes):]
	return answer, nil
}

// startHTTP2 speaks over the link as it is. To net/http that is plain text, whatever lies beneath.
func startHTTP2(ctx context.Context, c *queueConn) (*http.ClientConn, error) {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return c, nil },
		Protocols:   new(http.Protocols), HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10},
		MaxResponseHeaderBytes: maxBodyBytes, DisableCompression: true,
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return transport.NewClientConn(ctx, "http", net.JoinHostPort(c.Route.Host, strconv.Itoa(int(c.Route.Port))))
}
