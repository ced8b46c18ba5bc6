package farm

import (
	"bufio"
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"slices"
	"strconv"
	"time"
)

const (
	maxBodyBytes = 1 << 20
	maxSkew      = 5 * time.Minute
)

// webhook is what matters of a request. Its buffers serve a whole connection.
type webhook struct {
	endpoint, host                 int // as numbered in the path and the name, or -1
	attempt                        int
	id, timestamp, signature, body []byte
}

func (w *webhook) read(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return err
	}
	*w = webhook{host: -1, id: w.id[:0], timestamp: w.timestamp[:0], signature: w.signature[:0], body: w.body[:0]}
	w.endpoint = numberBetween(line, "POST "+pathPrefix, ' ')
	length := -1
	for {
		if line, err = in.ReadSlice('\n'); err != nil {
			return err
		}
		name, value, isHeader := bytes.Cut(line, []byte(":"))
		if !isHeader {
			break
		}
		for i := range name {
			name[i] |= 'a' - 'A' // lowers letters, and leaves hyphens alone
		}
		value = bytes.TrimSpace(value)
		switch string(name) {
		case "host":
			w.host = numberBetween(value, "e", '.')
		case "content-length":
			length = number(value)
		case "webhook-attempt":
			w.attempt = number(value)
		case "webhook-id":
			w.id = append(w.id, value...)
		case "webhook-timestamp":
			w.timestamp = append(w.timestamp, value...)
		case "webhook-signature":
			w.signature = append(w.signature, value...)
		}
	}
	if length < 0 || length > maxBodyBytes {
		return errors.New("no usable Content-Length")
	}
	w.body = slices.Grow(w.body, length)[:length]
	_, err = io.ReadFull(in, w.body)
	return err
}

// number returns -1 for anything but digits.
func number(digits []byte) int {
	n, err := strconv.ParseUint(string(digits), 10, 63)
	if err != nil {
		return -1
	}
	return int(n)
}

func numberBetween(text []byte, prefix string, end byte) int {
	text, ok := bytes.CutPrefix(text, []byte(prefix))
	if !ok {
		return -1
	}
	digits, _, _ := bytes.Cut(text, []byte{end})
	return number(digits)
}

// verifier checks Standard Webhooks v1 signatures. It keeps the last key's
// state, since a connection serves one endpoint.
type verifier struct {
	key          []byte
	mac          hash.Hash
	text, wanted []byte
}

func (v *verifier) verify(key []byte, w *webhook, now time.Time) bool {
	if now.Sub(time.Unix(int64(number(w.timestamp)), 0)).Abs() > maxSkew {
		return false
	}
	if !bytes.Equal(key, v.key) {
		v.key, v.mac = key, hmac.New(sha256.New, key)
	}
	v.text = append(append(append(append(v.text[:0], w.id...), '.'), w.timestamp...), '.')
	v.mac.Reset()
	v.mac.Write(v.text)
	v.mac.Write(w.body)
	v.text = v.mac.Sum(v.text[:0])
	v.wanted = base64.StdEncoding.AppendEncode(append(v.wanted[:0], "v1,"...), v.text)
	for signature := range bytes.SplitSeq(w.signature, []byte(" ")) {
		if bytes.Equal(signature, v.wanted) {
			return true
		}
	}
	return false
}
