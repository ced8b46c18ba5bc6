package jsonscan

import (
	"encoding/binary"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendQuoted appends text as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
// Most strings are ASCII with nothing to escape, which is checked eight bytes at a time.
func AppendQuoted(dst []byte, text string) []byte {
	if isPlainASCII(text) {
		return append(append(append(dst, '"'), text...), '"')
	}
	dst, _ = jsontext.AppendQuote(dst, text) // its only error is for the bytes that it has replaced
	return dst
}

// Quote returns text as a JSON string, as AppendQuoted writes it.
func Quote(text string) string { return string(AppendQuoted(nil, text)) }

func isPlainASCII(s string) bool {
	const highBits = 0x8080808080808080
	for ; len(s) >= 8; s = s[8:] {
		if word := binary.LittleEndian.Uint64([]byte(s[:8])); word&highBits != 0 || plainBytes(word) < 8 {
			return false
		}
	}
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
