package seal

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"hooklane/internal/model"
)

const (
	masterKey   = "+//7//v/+//7//v/+//7//v/+//7//v/+//7//v/+/8="
	fingerprint = "6c23a0491a0a6763"
	// golden is target, sealed for we_1. Stored values must open for ever.
	golden = "01" + fingerprint + "000102030405060708090a0b" +
		"9c3c3956c71f7110bf786cea337aa747d17dcdb5a255d3e4dbc0cd06b3c563627ba229" +
		"20538c947a44dc64989c5516e5bd10625f8e7da270ea1d44c52832c917c676797b0638"
)

func target() model.Target {
	return model.Target{URL: "https://a.example/TOKEN", Signing: model.Signing{Secret: "whsec_KEY"}}
}

func sealer(t *testing.T, key string) *Sealer {
	t.Helper()
	s, err := New(key)
	if err != nil {
		t.Fatalf("New(%q): %v", key, err)
	}
	return s
}

func sealed(t *testing.T, s *Sealer) []byte {
	t.Helper()
	value, err := s.SealTarget("we_1", target())
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestOpen(t *testing.T) {
	s := sealer(t, masterKey)
	stored, _ := hex.DecodeString(golden)
	first, second := sealed(t, s), sealed(t, s)
	for _, value := range [][]byte{stored, first, second} {
		if got, err := s.OpenTarget("we_1", value); err != nil || !got.Equal(target()) {
			t.Errorf("%x gave %+v, %v", value, got, err)
		}
	}
	if bytes.Equal(first, second) || bytes.Contains(first, []byte("TOKEN")) {
		t.Errorf("sealed as %q, then as %q", first, second)
	}
}

func TestBoundToOwnerAndKey(t *testing.T) {
	s, other := sealer(t, NewMasterKey()), sealer(t, NewMasterKey())
	value := sealed(t, s)
	if _, err := s.OpenTarget("we_2", value); err == nil {
		t.Error("it opens for another endpoint")
	}
	if _, err := other.OpenTarget("we_1", value); err == nil || !strings.Contains(err.Error(), "another master key") {
		t.Errorf("with another key: %v", err)
	}
	copy(value, other.prefix)
	if _, err := other.OpenTarget("we_1", value); err == nil {
		t.Error("it opens with another key once it has that key's fingerprint")
	}
}

func TestDamage(t *testing.T) {
	s := sealer(t, masterKey)
	value := sealed(t, s)
	for i := range value {
		if _, err := s.OpenTarget("we_1", value[:i]); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("cut to %d bytes: %v", i, err)
		}
		value[i] ^= 2
		if _, err := s.OpenTarget("we_1", value); err == nil || errors.Is(err, model.ErrVersion) != (i == 0) {
			t.Errorf("with byte %d changed: %v", i, err)
		}
		value[i] ^= 2
	}
}

func TestMasterKeySpellings(t *testing.T) {
	urlSafe := strings.NewReplacer("+", "-", "/", "_").Replace(masterKey)
	for _, key := range []string{masterKey, urlSafe, strings.TrimSuffix(masterKey, "="), " " + masterKey + "\r\n", "\ufeff" + masterKey} {
		if got := sealer(t, key).Fingerprint(); got != fingerprint {
			t.Errorf("%q has the fingerprint %s", key, got)
		}
	}
	for _, key := range []string{"", masterKey[4:], "AAAA" + masterKey, "%" + masterKey[1:], strings.Repeat("fb", keyBytes)} {
		if _, err := New(key); err == nil || !strings.Contains(err.Error(), "32 bytes in base64") || strings.Contains(err.Error(), "//7") {
			t.Errorf("New(%q): %v", key, err)
		}
	}
}
