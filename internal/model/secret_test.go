package model

import (
	"bytes"
	"strings"
	"testing"
)

func TestSecretSpellings(t *testing.T) {
	bare := strings.Repeat("+/+/", 8) + "AQ"
	want := "whsec_" + bare + "=="
	for _, in := range []string{
		want, bare + "==", bare, "whsec_" + bare, "WHSEC_" + bare, "whsec_" + strings.Repeat("-_-_", 8) + "AQ",
		" " + want + "\r\n", "\ufeff" + want, bare[:16] + "\r\n" + bare[16:],
	} {
		if got, err := ParseSecret(in); err != nil || got.String() != want {
			t.Errorf("ParseSecret(%q) = %s, %v", in, got, err)
		}
	}
}

func TestSecretRefusals(t *testing.T) {
	for in, cause := range map[string]string{
		"v1," + NewSecret().String(): `"v1,"`,
		"":                           "not 0",
		"whsec_":                     "not 0",
		"whsec_%%%%":                 "base64",
		"whsec_AAAA AAAA":            "base64",
		make(Secret, 23).String():    "24 to 75 bytes, not 23",
		make(Secret, 76).String():    "24 to 75 bytes, not 76",
	} {
		if _, err := ParseSecret(in); !says(err, cause) || says(err, "AAAA") || says(err, "%%") {
			t.Errorf("ParseSecret(%q): %v; want %s and none of the input", in, err, cause)
		}
	}
}

func TestSecretRoundTrip(t *testing.T) {
	for _, s := range []Secret{NewSecret(), make(Secret, 24), make(Secret, 75)} {
		if got, err := ParseSecret(s.String()); err != nil || !bytes.Equal(got, s) {
			t.Errorf("%s gave %s, %v", s, got, err)
		}
	}
	if a, b := NewSecret(), NewSecret(); bytes.Equal(a, b) {
		t.Error("two new secrets are the same")
	}
}
