package jsonscan_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/internal/jsonscan"
)

const everyKindOfJSON = ` {"a" : [1, -0.5e+3, 2E7, true, false, null, [], {}], "long name, with é and \u00e9":` +
	`"\"\\\/\b\f\n\r\t past eight bytes", "":{"b":[{"c":0}]}}` + "\r\n\t"

// checkScan compares Walk with two libraries.
func checkScan(t *testing.T, text string) {
	const depth = 4
	var got, want []string
	valid := jsonscan.Walk(text, depth, func(name, value string) { got = append(got, name, value) })
	if wanted := json.Valid([]byte(text)) && !jsonscan.NestsDeeper([]byte(text), depth); valid != wanted {
		t.Fatalf("%q: valid is %v", text, valid)
	}
	if root := gjson.Parse(text); root.IsObject() || root.IsArray() {
		for name, value := range root.ForEach {
			want = append(want, name.Raw, value.Raw)
		}
	}
	if valid && !slices.Equal(got, want) {
		t.Fatalf("%q: got members %q, want %q", text, got, want)
	}
}

func TestScanAgreesWithTheLibraries(t *testing.T) {
	for i := range len(everyKindOfJSON) {
		before, after := everyKindOfJSON[:i], everyKindOfJSON[i+1:]
		checkScan(t, before)
		checkScan(t, before+after)
		for b := range 256 {
			checkScan(t, before+string([]byte{byte(b)})+after)
		}
	}
	random, parts := rand.New(rand.NewPCG(1, 2)), strings.Split(`{|}|[|]|,|:|"|"a"|\|u|0|1|-|.|e|true|null| `, "|")
	for range 200_000 {
		var text strings.Builder
		for range 1 + random.IntN(10) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		checkScan(t, text.String())
	}
}

func FuzzScan(f *testing.F) {
	f.Add(everyKindOfJSON)
	f.Add(`[[[[[1]]]]]`)
	f.Fuzz(checkScan)
}
