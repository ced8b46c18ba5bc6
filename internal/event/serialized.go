package event

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// What Java's standard serializers make of keys and headers. A binary number is read only where the mapping says that
// it is one. Its bytes may also be a framed key, and a wrong guess would send an event to another tenant.

// javaObjectPrefix starts what ObjectOutputStream writes.
const javaObjectPrefix = "\xac\xed\x00\x05"

var integerSerializers = map[int]string{2: "ShortSerializer", 4: "IntegerSerializer", 8: "LongSerializer"}

// serializedText returns the text of a key or a header. An error continues a sentence about the place.
func serializedText(s string, p *Place) (string, error) {
	if p.integer && s != "" {
		return integerText(s)
	}
	converter := "header"
	if p.kind == inKey {
		converter = "key"
	}
	if isBinary(s) {
		if s = view(withoutPrefix(unview(s))); isBinary(s) {
			return "", nameBinary(s, p)
		}
	}
	s = plain(s)
	return s, checkPlain(s, converter)
}

func isBinary(s string) bool {
	for _, c := range []byte(s) {
		if c < ' ' && c != '\t' && c != '\n' && c != '\r' {
			return true
		}
	}
	return !utf8.ValidString(s)
}

func nameBinary(s string, p *Place) error {
	switch serializer := integerSerializers[len(s)]; {
	case strings.HasPrefix(s, javaObjectPrefix):
		return errors.New("is a serialized Java object: write it with StringSerializer")
	case serializer != "" && hasRegistryPrefix(s) && s[2:registryPrefixBytes] != "\x00\x00\x00":
		return fmt.Errorf("is 8 binary bytes: if Java's LongSerializer wrote them, map it as int:%s, "+
			"and if they start with a schema-registry prefix, %s", p.spelling(), setFormat)
	case serializer != "":
		return fmt.Errorf("is %d binary bytes, as Java's %s writes a number: map it as int:%s", len(s), serializer, p.spelling())
	case hasRegistryPrefix(s) && p.kind == inKey:
		return errors.New("starts with a schema-registry prefix: " + setFormat + ", or write keys with StringSerializer")
	case hasRegistryPrefix(s):
		return errors.New("starts with a schema-registry prefix: write headers with StringSerializer")
	default:
		return fmt.Errorf("is %d binary bytes, and not text: write it with StringSerializer", len(s))
	}
}

// spelling returns how a mapping names a key or a header.
func (p *Place) spelling() string {
	if p.kind == inKey {
		return "key"
	}
	return cmp.Or(p.text, "header:NAME")
}

// integerText reads a signed big-endian number.
func integerText(s string) (string, error) {
	if integerSerializers[len(s)] == "" {
		return "", fmt.Errorf("must be a binary number of 2, 4 or 8 bytes, but has %d bytes", len(s))
	}
	n := int64(int8(s[0]))
	for _, c := range []byte(s[1:]) {
		n = n<<8 | int64(c)
	}
	return strconv.FormatInt(n, 10), nil
}
