package model

import (
	"bytes"
	"errors"
	"flag"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests; -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// binaryForm is what every binary codec promises.
type binaryForm[T any] struct {
	encode func(T, []byte) []byte
	decode func([]byte) (T, error)

	sample   T
	golden   string // of sample; a released form must never change
	needed   int    // bytes of golden without which it is damaged
	extended string // golden with a field that a later build added
}

func (f binaryForm[T]) test(t *testing.T) {
	t.Run("golden", func(t *testing.T) {
		if got := f.encode(f.sample, []byte("kept")); string(got) != "kept"+f.golden {
			t.Errorf("got  %q\nwant %q", got, "kept"+f.golden)
		}
		for _, value := range []string{f.golden, f.extended} {
			if got, err := f.decode([]byte(value)); err != nil || !reflect.DeepEqual(got, f.sample) {
				t.Errorf("%q gave %+v, %v", value, got, err)
			}
		}
	})
	t.Run("unknown version", func(t *testing.T) {
		if _, err := f.decode([]byte("\x02" + f.golden[1:])); !errors.Is(err, ErrVersion) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("cut short", func(t *testing.T) {
		for n := range f.needed {
			if _, err := f.decode([]byte(f.golden[:n])); err == nil || errors.Is(err, ErrVersion) {
				t.Errorf("%d bytes gave %v, want damage", n, err)
			}
		}
	})
	t.Run("round trip", rapid.MakeCheck(func(t *rapid.T) {
		record := rapid.Make[T]().Draw(t, "record")
		if d, isDelivery := any(&record).(*Delivery); isDelivery {
			d.Moves &= MaxMoves
		}
		value := f.encode(record, nil)
		got, err := f.decode(value)
		if again := f.encode(got, nil); err != nil || !bytes.Equal(again, value) {
			t.Fatalf("%q gave %+v, %v", value, got, err)
		}
	}))
	t.Run("every field is stored", func(t *testing.T) {
		for field, value := range reflect.ValueOf(f.sample).Fields() {
			if value.IsZero() {
				t.Errorf("the sample has no %s", field.Name)
			}
		}
	})
	t.Run("damage is refused or read as some record", rapid.MakeCheck(func(t *rapid.T) {
		at := rapid.IntRange(1, len(f.golden)-1).Draw(t, "at")
		junk := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x7f, 0x80, 0xff}), 1, 12).Draw(t, "junk")
		got, err := f.decode(slices.Concat([]byte(f.golden[:at]), junk, []byte(f.golden[at+1:])))
		if errors.Is(err, ErrVersion) {
			t.Fatalf("damage was taken for a new version: %v", err)
		}
		if again, _ := f.decode(f.encode(got, nil)); err == nil && !reflect.DeepEqual(again, got) {
			t.Fatalf("%+v reads back as %+v", got, again)
		}
	}))
}

func TestProgressForm(t *testing.T) {
	const golden = "\x01" + "\x06\x04\x02" + "\x80\x01" + "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	const resent = "\x0a\x02" + "\x0e" // and exported
	binaryForm[Progress]{
		encode: Progress.Append, decode: DecodeProgress,
		sample: Progress{Attempts: 3, Step: 2, Last: true, Due: 64, NotBefore: math.MaxInt64, Generation: 5, Original: true, Exported: 7},
		golden: golden + resent, needed: len(golden), extended: golden + resent + "\x03new",
	}.test(t)
	plain := Progress{Attempts: 3, Step: 2, Last: true, Due: 64, NotBefore: math.MaxInt64}
	if got, err := DecodeProgress([]byte(golden)); got != plain || err != nil || string(plain.Append(nil)) != golden {
		t.Errorf("a run that was never resent gave %+v, %v, and is stored as %q", got, err, plain.Append(nil))
	}
}

func TestStandingForm(t *testing.T) {
	const released = "\x01" + "\x07failing" + "\x02\x04\x06\x08\x0a\x0c\x0e\x10"
	const golden = released + "\x02\x12\x14" + "\x16\x18\x1a\x01"
	sample := Health{State: Failing, Since: 1, LastSuccess: 2, FirstFailure: 3, LastFailure: 4, NextProbe: 5, LearnedCap: 6, Renewed: 7, DisableRequested: 8}
	if got, err := DecodeHealth([]byte(released)); err != nil || got != sample {
		t.Errorf("a record that ends early gave %+v, %v", got, err)
	}
	sample.Refusing, sample.WaitUntil, sample.Selective, sample.Accepts = true, 9, 10, TypeSet{11, 12, 13, 1<<64 - 1}
	binaryForm[Health]{
		encode: Health.Append, decode: DecodeHealth, sample: sample,
		golden: golden, needed: len(released), extended: golden + "\x03new",
	}.test(t)
}

// A new version may change the type of a field. That must not pass for damage,
// which a reader skips; nor may damage pass for a new version, which stops it.
func TestJSONVersionsAndDamage(t *testing.T) {
	for name, decode := range map[string]func([]byte) error{
		"config":  func(b []byte) error { _, err := DecodeConfig(b); return err },
		"outcome": func(b []byte) error { _, err := DecodeOutcome(b); return err },
	} {
		for value, newer := range map[string]bool{
			`{"v":2}`: true, `{"v":2,"revision":"7"}`: true, `{"kind":[],"v":300}`: true,
			``: false, `null`: false, `{}`: false, `[1]`: false, `{"v":"x"}`: false, `{"v":1,"kind":`: false, `{"v":1,"revision":"7"}`: false,
		} {
			if err := decode([]byte(value)); err == nil || errors.Is(err, ErrVersion) != newer {
				t.Errorf("%s %s: %v; want a new version: %t", name, value, err, newer)
			}
		}
	}
}
