package api

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"hooklane/controlplane/service"
	"hooklane/internal/event"
)

// maxCompressedBytes is above every route's limit. It ends a stream that never gives a byte.
const maxCompressedBytes = 2 * event.MaxBatchBytes

// decompressors are by Content-Encoding.
var decompressors = map[string]func(io.Reader) (io.ReadCloser, error){
	"gzip": newGzipReader, "x-gzip": newGzipReader, "deflate": zlib.NewReader,
}

func newGzipReader(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }

func encodingOf(h http.Header) string { return strings.ToLower(h.Get("Content-Encoding")) }

func checkEncoding(w http.ResponseWriter, h http.Header) error {
	if coding := encodingOf(h); coding != "" && coding != "identity" && decompressors[coding] == nil {
		w.Header().Set("Accept-Encoding", "gzip, deflate")
		const message = "send the body with gzip or deflate, or with no Content-Encoding"
		return newProblem(http.StatusUnsupportedMediaType, "encoding_unsupported", message)
	}
	return nil
}

// decompress gives a request its plain body, to which each route's limit then applies.
func decompress(r *http.Request) (wasCompressed bool) {
	open := decompressors[encodingOf(r.Header)]
	if open == nil || r.ContentLength == 0 {
		return false
	}
	r.Body, r.ContentLength = &compressedBody{ReadCloser: r.Body, open: open}, -1
	return true
}

// compressedBody reads nothing before its first Read, by when the route has set its deadline.
type compressedBody struct {
	io.ReadCloser
	open  func(io.Reader) (io.ReadCloser, error)
	plain io.Reader
}

func (b *compressedBody) Read(p []byte) (int, error) {
	if b.plain == nil {
		plain, err := b.open(io.LimitReader(b.ReadCloser, maxCompressedBytes))
		if err != nil {
			return 0, err
		}
		b.plain = plain
	}
	return b.plain.Read(p)
}

// bodyFault explains an error in reading a request's body.
func bodyFault(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	for _, fault := range []error{gzip.ErrHeader, gzip.ErrChecksum, zlib.ErrHeader, zlib.ErrChecksum, zlib.ErrDictionary} {
		corrupt = corrupt || errors.Is(err, fault)
	}
	if corrupt {
		return newProblem(http.StatusBadRequest, service.CodeInvalid, "the body is not compressed as its Content-Encoding says")
	}
	return errBodyCutShort
}
