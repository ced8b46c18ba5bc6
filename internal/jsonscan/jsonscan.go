// Package jsonscan checks JSON, and finds the parts of its outermost value, in one pass and with no allocation.
// Every event goes through here. The libraries that can do both take two passes, or several times as long.
//
// Nothing here looks at whether the text is UTF-8.
package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxDepth is as many levels as encoding/json reads.
const MaxDepth = 10_000

// Walk reports whether text is one JSON value, with at most depth levels. visit is given each member of that value if
// it is an object, and each item, with an empty name, if it is an array. Both are as they are written, so a name has
// its quotes. They are given also before a fault is found. visit may be nil.
func Walk(text string, depth int, visit func(name, value string)) bool {
	end := skipValue(text, skipSpace(text, 0), depth, visit)
	return end != malformed && skipSpace(text, end) == len(text)
}

// Valid reports whether text is one JSON value.
func Valid(text string) bool { return Walk(text, MaxDepth, nil) }

// Unquote returns the text of a valid JSON string.
func Unquote(quoted string) string {
	if strings.IndexByte(quoted, '\\') >= 0 {
		return gjson.Parse(quoted).Str
	}
	return quoted[1 : len(quoted)-1]
}

// Each skip function takes the index at which something starts, and returns the index after it, or malformed.
const malformed = -1

// at returns 0 beyond the text, which is valid nowhere in JSON.
func at(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func skipSpace(s string, i int) int {
	for i < len(s) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\n' || s[i] == '\r' || s[i] == '\t') {
		i++
	}
	return i
}

func skipValue(s string, i, depth int, visit func(name, value string)) int {
	switch at(s, i) {
	case '"':
		return skipString(s, i)
	case '{':
		return skipObject(s, i, depth, visit)
	case '[':
		return skipArray(s, i, depth, visit)
	case 't':
		return skipWord(s, i, "true")
	case 'f':
		return skipWord(s, i, "false")
	case 'n':
		return skipWord(s, i, "null")
	}
	return skipNumber(s, i)
}

func skipObject(s string, i, depth int, visit func(name, value string)) int {
	if depth == 0 {
		return malformed
	}
	i = skipSpace(s, i+1)
	if at(s, i) == '}' {
		return i + 1
	}
	for at(s, i) == '"' {
		nameEnd := skipString(s, i)
		if nameEnd == malformed {
			return malformed
		}
		colon := skipSpace(s, nameEnd)
		if at(s, colon) != ':' {
			return malformed
		}
		start := skipSpace(s, colon+1)
		end := skipValue(s, start, depth-1, nil)
		if end == malformed {
			return malformed
		}
		if visit != nil {
			visit(s[i:nameEnd], s[start:end])
		}
		switch i = skipSpace(s, end); at(s, i) {
		case '}':
			return i + 1
		case ',':
			i = skipSpace(s, i+1)
		default:
			return malformed
		}
	}
	return malformed
}

func skipArray(s string, i, depth int, visit func(name, value string)) int {
	if depth == 0 {
		return malformed
	}
	i = skipSpace(s, i+1)
	if at(s, i) == ']' {
		return i + 1
	}
	for {
		end := skipValue(s, i, depth-1, nil)
		if end == malformed {
			return malformed
		}
		if visit != nil {
			visit("", s[i:end])
		}
		switch i = skipSpace(s, end); at(s, i) {
		case ']':
			return i + 1
		case ',':
			i = skipSpace(s, i+1)
		default:
			return malformed
		}
	}
}

func skipString(s string, i int) int {
	for i++; ; {
		// Most of an event is in strings, so they are searched eight bytes at a time.
		for i+8 <= len(s) {
			plain := plainBytes(binary.LittleEndian.Uint64([]byte(s[i : i+8])))
			i += plain
			if plain < 8 {
				break
			}
		}
		switch c := at(s, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return malformed
		case c != '\\':
			i++
		case strings.IndexByte(`"\/bfnrt`, at(s, i+1)) >= 0:
			i += 2
		case at(s, i+1) == 'u' && i+6 <= len(s) && strings.Trim(s[i+2:i+6], "0123456789abcdefABCDEF") == "":
			i += 6
		default:
			return malformed
		}
	}
}

// plainBytes returns how many of eight bytes come before the first quote, backslash or control character.
func plainBytes(word uint64) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	// Subtracting from a byte that is too small sets its high bit. The borrow can mark only later bytes as well.
	special := ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')
	return bits.TrailingZeros64(special&^word&highBits) / 8
}

func skipWord(s string, i int, word string) int {
	if !strings.HasPrefix(s[i:], word) {
		return malformed
	}
	return i + len(word)
}

func skipNumber(s string, i int) int {
	if at(s, i) == '-' {
		i++
	}
	if at(s, i) == '0' {
		i++
	} else {
		i = skipDigits(s, i)
	}
	if at(s, i) == '.' {
		i = skipDigits(s, i+1)
	}
	if at(s, i) == 'e' || at(s, i) == 'E' {
		i++
		if at(s, i) == '+' || at(s, i) == '-' {
			i++
		}
		i = skipDigits(s, i)
	}
	return i
}

// skipDigits needs at least one digit.
func skipDigits(s string, start int) int {
	i := start
	for at(s, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return malformed
	}
	return i
}
