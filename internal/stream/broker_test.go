package stream_test

import (
	"strings"
	"testing"

	"hooklane/internal/stream"
)

func TestSameTopic(t *testing.T) {
	none, first, second := strings.Repeat("0", 32), strings.Repeat("a", 32), strings.Repeat("b", 32)
	for pair, want := range map[[2]string]bool{
		{"c/t/" + first, "c/t/" + first}:  true,
		{"c/t/" + none, "c/t/" + none}:    true,
		{"c/t/" + none, "c/t/" + first}:   true,
		{"c/t/" + first, "c/t/" + second}: false,
		{"c/t/" + none, "d/t/" + none}:    false,
		{"c/t/" + none, "d/t/" + first}:   false,
		{"c/t/" + none, "c/u/" + first}:   false,
		{"", "c/t/" + first}:              false,
		{"", "c/t/" + none}:               false,
		{"", ""}:                          true,
	} {
		if stream.SameTopic(pair[0], pair[1]) != want || stream.SameTopic(pair[1], pair[0]) != want {
			t.Errorf("SameTopic of %q is not %v", pair, want)
		}
	}
}
