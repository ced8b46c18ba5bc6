package contract

import (
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// lenient takes what an event may hold.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// decode returns JSON as filters and schemas read it. Whole numbers stay exact up
// to 64 bits, and no number costs more than a float64, whatever its exponent.
func decode(text string) (any, error) {
	return decodeNext(jsontext.NewDecoder(strings.NewReader(text), lenient...))
}

func decodeNext(in *jsontext.Decoder) (any, error) {
	token, err := in.ReadToken()
	switch token.Kind() {
	case '{':
		members := map[string]any{}
		for err == nil && in.PeekKind() != '}' {
			token, err = in.ReadToken()
			if err == nil {
				name := token.String()
				members[name], err = decodeNext(in)
			}
		}
		return members, readEnd(in, err)
	case '[':
		items := []any{}
		for err == nil && in.PeekKind() != ']' {
			var item any
			item, err = decodeNext(in)
			items = append(items, item)
		}
		return items, readEnd(in, err)
	case '0':
		return number(token.String()), nil
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, err
}

func readEnd(in *jsontext.Decoder, err error) error {
	if err == nil {
		_, err = in.ReadToken()
	}
	return err
}

func number(text string) any {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	n, _ := strconv.ParseFloat(text, 64) // infinite if it is out of range
	return max(-math.MaxFloat64, min(n, math.MaxFloat64))
}
