package portal

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"hooklane/controlplane/service"
)

// formats returns the functions that templates call.
func formats() template.FuncMap {
	return template.FuncMap{
		"text":         plainText,
		"count":        count,
		"plural":       plural,
		"percent":      percent,
		"millis":       millis,
		"bytes":        func(n int) string { return humanize.IBytes(uint64(n)) },
		"ago":          humanize.Time,
		"ranges":       ranges,
		"segment":      url.PathEscape,
		"join":         strings.Join,
		"label":        label,
		"sentence":     sentence,
		"readable":     readable,
		"address":      addressOf,
		"past":         isPast,
		"acting":       actingFor,
		"blamesSecret": blamesSecret,
		"outcome":      outcome,
		"explain":      explain,
		"charts":       charts,
		"volume":       volumeChart,
	}
}

// valueOf returns zero for a field that is null.
func valueOf[T any](nullable *T) T { return *cmp.Or(nullable, new(T)) }

// textOf returns "" for a field that is null.
func textOf[T any](nullable *T) string { return plainText(reflect.ValueOf(nullable)) }

// plainText is textOf for templates, which cannot call a generic function. It also takes a value that is no pointer.
// Without it, a template would print a nil pointer as "<nil>", and could not compare a pointer with a string.
func plainText(v reflect.Value) string {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return ""
	}
	return fmt.Sprint(reflect.Indirect(v).Interface())
}

// count writes an integer of any size with commas.
func count(n reflect.Value) string { return humanize.Comma(reflect.Indirect(n).Int()) }

// plural writes a count with its noun.
func plural(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}

// addressOf returns what pages call an endpoint by: its URL, or the address of its queue.
func addressOf(e service.Endpoint) string { return cmp.Or(e.URL, valueOf(e.Destination).Address) }

// percent rounds down, so that 100% means all.
func percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*1000+1e-9)/10, 'f', -1, 64) + "%"
}

func millis(ms int64) string {
	if ms < 1000 {
		return fmt.Sprint(ms, " ms")
	}
	return humanize.FtoaWithDigits(float64(ms)/1000, 1) + " s"
}

// label turns one of the service's words, such as retries_exhausted, into a caption.
func label(word string) string { return capital(strings.ReplaceAll(word, "_", " ")) }

func capital(text string) string {
	if text == "" {
		return ""
	}
	first, n := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[n:]
}

func sentence(text string) string {
	if first, _, _ := strings.Cut(text, " "); !strings.Contains(first, ".") { // a host name keeps its letters
		text = capital(text)
	}
	return strings.TrimSuffix(text, ".") + "."
}

// outcome is an attempt's status or its fault, in two or three words.
func outcome(a *service.Attempt) string {
	if code := a.StatusCode; code != nil {
		return strings.TrimSpace(fmt.Sprint(*code, " ", http.StatusText(int(*code))))
	}
	return faults[valueOf(a.Error)].name
}

// ranges writes sorted numbers as "0–3, 7".
func ranges(numbers []int32) string {
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first := i
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		part := fmt.Sprint(numbers[first])
		if i > first {
			part += "–" + fmt.Sprint(numbers[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}
