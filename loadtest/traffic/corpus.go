package traffic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	envelopeBytes = 98
	// corpusSize is a prime, so that no endpoint of a round robin keeps getting
	// the same few. At 8 MB it is more than any batch that gets compressed.
	corpusSize = 4093
	// maxBytesOfSize keeps large events from taking gigabytes. Past it, the data of one size repeats.
	maxBytesOfSize = 64 << 20
)

// Corpus holds the data of events: orders from a shop, with the mix of fixed
// keys, words, numbers and random ids that makes real ones compress only so far.
type Corpus struct {
	data    [corpusSize][]byte
	largest int
}

// Size is the size of some of the events, with their envelope.
type Size struct {
	Bytes int     `yaml:"bytes" json:"bytes"`
	Share float64 `yaml:"share" json:"share"`
}

// The limits of a Size.
const (
	MinBytes = 200
	MaxBytes = 1_000_000
)

// NewCorpus returns the same corpus for the same sizes, whose shares must add up to 1. With none, each event has 2 KB.
func NewCorpus(sizes ...Size) *Corpus {
	if len(sizes) == 0 {
		sizes = []Size{{2 << 10, 1}}
	}
	w := writer{rand.New(rand.NewPCG(1, 2)), strings.Fields(vocabulary)}
	c, made := new(Corpus), make([][][]byte, len(sizes))
	for i := range c.data {
		// Steps of the golden ratio spread each size evenly.
		_, at := math.Modf(float64(i) * math.Phi)
		size := 0
		for ; size < len(sizes)-1 && at >= sizes[size].Share; size++ {
			at -= sizes[size].Share
		}
		if len(made[size])*sizes[size].Bytes < maxBytesOfSize {
			made[size] = append(made[size], w.order(sizes[size].Bytes-envelopeBytes))
			c.data[i] = made[size][len(made[size])-1]
		} else {
			c.data[i] = made[size][i%len(made[size])]
		}
		c.largest = max(c.largest, len(c.data[i]))
	}
	return c
}

// DataOf returns the data of the event with a number.
func (c *Corpus) DataOf(event int) []byte { return c.data[event%corpusSize] }

const vocabulary = `amber birch canvas delta ember fjord granite harbor indigo juniper kettle linen maple nickel
	olive pewter quartz river slate timber umber velvet walnut yarrow zinc lamp chair basket blanket mirror teapot
	satchel candle apron ladder notebook pillow skillet café größe señor 東京 R&D <new> small large folding woven`

type writer struct {
	*rand.Rand
	vocabulary []string
}

func (w writer) order(dataBytes int) []byte {
	const leastWithItems = 1100
	if dataBytes < leastWithItems {
		return w.withReceipt(fmt.Appendf(nil, `{"id":"ord_%s","total":%s`, w.token(24), w.price()), dataBytes)
	}
	placed := time.Unix(1_790_000_000+w.Int64N(1e7), 0).UTC()
	b := fmt.Appendf(nil, `{"id":"ord_%s","number":%d,"placed_at":%q,"currency":%q,"total":%s,"test":false,`+
		`"customer":{"id":"cus_%s","name":%q,"email":"%s@example.com","phone":"+1555%07d","orders":%d},`+
		`"shipping":{"street":"%d %s","city":%q,"postcode":"%05d","lat":%.6f,"lon":%.6f,"note":null},`+
		`"payment":{"id":"pay_%s","last4":"%04d","fingerprint":"%016x%016x","captured":%t},"items":[`,
		w.token(24), w.Int64N(1e12), placed.Format(time.RFC3339), []string{"USD", "EUR", "JPY", "GBP"}[w.IntN(4)], w.price(),
		w.token(14), w.words(2), w.token(10), w.IntN(1e7), w.IntN(90),
		w.IntN(999), w.words(2), w.words(1), w.IntN(1e5), w.Float64()*180-90, w.Float64()*360-180,
		w.token(24), w.IntN(1e4), w.Uint64(), w.Uint64(), w.IntN(9) > 0)
	const lastItemAndReceiptBytes = 300
	for len(b) < dataBytes-lastItemAndReceiptBytes {
		b = fmt.Appendf(b, `{"id":"li_%s","sku":"%X-%d","title":%q,"quantity":%d,"price":%s,"image":"https:\/\/cdn.example.com\/%s.jpg"},`,
			w.token(20), w.Uint32(), w.IntN(100), w.words(2+w.IntN(4)), 1+w.IntN(5), w.price(), w.token(22))
	}
	return w.withReceipt(append(b[:len(b)-1], ']'), dataBytes)
}

func (w writer) withReceipt(b []byte, dataBytes int) []byte {
	b = append(b, `,"receipt":"`...)
	return append(append(b, w.token(dataBytes-len(b)-2)...), `"}`...)
}

func (w writer) price() string { return fmt.Sprintf("%d.%02d", w.IntN(500), w.IntN(100)) }

func (w writer) token(length int) string {
	const letters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	b := make([]byte, length)
	for i := range b {
		b[i] = letters[w.IntN(len(letters))]
	}
	return string(b)
}

func (w writer) words(count int) string {
	words := make([]string, count)
	for i := range words {
		words[i] = w.vocabulary[w.IntN(len(w.vocabulary))]
	}
	return strings.Join(words, " ")
}
