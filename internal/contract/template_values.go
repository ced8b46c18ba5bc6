package contract

import (
	"cmp"
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json/jsontext"

	"hooklane/internal/jsonscan"
)

var (
	errValueTooLarge = errors.New("its value is over twice the size of the event, and 16 KiB more")
	errNotAValue     = errors.New("it gave something that JSON cannot hold, such as NaN or a key that is no string")
)

// valueWriter writes a CEL value as JSON, the same each time. An object or a list of the event keeps its values' bytes.
type valueWriter struct {
	json     []byte
	maxBytes int
}

// add keeps as much of a text as fits.
func (w *valueWriter) add(text string) error {
	room := max(0, w.maxBytes-len(w.json))
	w.json = append(w.json, text[:min(room, len(text))]...)
	if len(text) > room {
		return errValueTooLarge
	}
	return nil
}

// addString quotes no more than could fit.
func (w *valueWriter) addString(text string) error {
	return w.add(jsonscan.Quote(text[:min(len(text), w.maxBytes)]))
}

func (w *valueWriter) write(value ref.Val) error {
	switch v := value.(type) {
	case types.Null:
		return w.add("null")
	case types.Bool:
		return w.add(strconv.FormatBool(bool(v)))
	case types.Int:
		return w.add(strconv.FormatInt(int64(v), 10))
	case types.Uint:
		return w.add(strconv.FormatUint(uint64(v), 10))
	case types.Double:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return errNotAValue
		}
		return w.add(string(jsontext.AppendFloat(nil, float64(v), 64)))
	case types.String:
		return w.addString(string(v))
	case types.Bytes:
		return w.addString(base64.StdEncoding.EncodeToString(v[:min(len(v), w.maxBytes)]))
	case types.Timestamp, types.Duration:
		return w.write(v.ConvertToType(types.StringType))
	case *types.Optional:
		if !v.HasValue() {
			return w.add("null")
		}
		return w.write(v.GetValue())
	case traits.Mapper:
		return w.object(v)
	case traits.Lister:
		return w.list(v)
	}
	return errNotAValue
}

// object sorts the keys of a map that the template has made, since CEL keeps no order.
func (w *valueWriter) object(m traits.Mapper) error {
	if own, is := m.(lazyMap); is && own.text != "" {
		return w.add(own.text)
	}
	if size, _ := m.Size().(types.Int); int(size) > w.maxBytes/len(`"":0`) { // sorting them would be work at no charge
		return cmp.Or(w.add("{"), errValueTooLarge)
	}
	var keys []types.String
	for each := m.Iterator(); each.HasNext() == types.True; {
		key, isString := each.Next().(types.String)
		if !isString {
			return errNotAValue
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return w.each("{", "}", len(keys), func(i int) error {
		if err := cmp.Or(w.addString(string(keys[i])), w.add(":")); err != nil {
			return err
		}
		return w.write(m.Get(keys[i]))
	})
}

// list never asks for the list's Value. For a sum of lists that would copy them all, at no charge.
func (w *valueWriter) list(l traits.Lister) error {
	if own, is := l.(lazyList); is {
		return w.add(own.text)
	}
	size, _ := l.Size().(types.Int)
	return w.each("[", "]", int(size), func(i int) error { return w.write(l.Get(types.Int(i))) })
}

func (w *valueWriter) each(opening, closing string, n int, write func(i int) error) error {
	err := w.add(opening)
	for i := 0; i < n && err == nil; i++ {
		if i > 0 {
			err = w.add(",")
		}
		err = cmp.Or(err, write(i))
	}
	return cmp.Or(err, w.add(closing))
}
