package contract

import (
	"fmt"
	"strings"
	"testing"

	"hooklane/internal/model"
)

func TestFilters(t *testing.T) {
	content := contentOf(t, `"data":{"total":120.5,"id":9007199254740993,"mail":"secret@shop.example","note":null,"items":[{"sku":"A","n":2},{"sku":"B","n":1}]}`)
	for text, want := range map[string]string{
		`event.type == "order.paid" && data.total > 100`:                                                                  head,
		`event.data.id == 9007199254740993 && data.id != 9007199254740992`:                                                head,
		`data.items.exists(i, i.sku in ["B", "C"]) && data.note == null`:                                                  head,
		`data.items.filter(i, i.n > 1).map(i, i.sku) == ["A"]`:                                                            head,
		`data.mail.matches("@shop\\.example$") && matches(event.id, "^e")`:                                                head,
		`timestamp(event.created_at).getHours("Europe/Berlin") == 10`:                                                     head,
		`has(event.metadata) || has(metadata.a) || has(previous_attributes.a)`:                                            "filtered",
		`data.items[0].all(k, k in ["n", "sku"]) && size(data.items[0].map(k, k)) == 2 && data.items[0] != data.items[1]`: head,
		`data.?discount.orValue(0) > 0`:                                                                                   "filtered",
		`data.discount > 0`:                                                                                               "filter: the filter failed: the event has no discount there; ask with has() first",
		`data.note > 0`:                                                                                                   "filter: the filter failed: a value is null, or of another type",
		`data.total`:                                                                                                      "filter: the filter failed: it gave a double",
		`data[data.mail] == 1`:                                                                                            "filter: the filter failed: the event lacks a value",
		`timestamp(data.mail) > timestamp(event.created_at)`:                                                              "filter: the filter failed: a value could not be converted",
		`timestamp(event.created_at).getHours(data.mail) > int(data.mail + "")`:                                           "filter: the filter failed: a value could not be converted",
	} {
		if got := sent(NewEvent(nil, content, 0), formOf(t, model.PayloadFormat{Filter: text})); !strings.HasPrefix(got, want) || want != head && strings.Contains(got, "secret") {
			t.Errorf("%s gave %s", text, got)
		}
	}
}

func TestFiltersAreCheckedWhenSaved(t *testing.T) {
	for text, want := range map[string]string{
		"true &&\r\ntotal > 1":                "line 2, column 1: total is not known",
		"data.total >":                        "ends too early",
		"(data.total > 1":                     "ends too early",
		"data.":                               "ends too early",
		"data.total = 1":                      "compare with ==",
		"data.a and data.b":                   "write &&",
		`data.a == "b`:                        "no closing quote",
		"data.a > > 1":                        ": > is not expected there",
		`1 > "a"`:                             "> cannot be used with values of the types (int, string)",
		`type == "order.paid"`:                "A valid one is: event.type",
		`event.dta.total > 1`:                 "event has no field dta",
		`1 + 1`:                               "true or false, not int",
		`data.a.matches("(")`:                 "invalid matches argument",
		`data.a.matches("[a-z]{1000}")`:       "exceeds limit",
		`data.a.matches(data.b)`:              "must be a literal",
		`[1].map(x, [x, x]) == []`:            "all but one",
		`{"a": data, "b": data} == {}`:        "all but one",
		strings.Repeat("true && ", 300) + "x": "at most 2048 bytes",

		// Their types would take long to check.
		strings.Repeat(`data.a == 1 || `, 65) + `true`:                               "at most 128 operators",
		`[1]` + strings.Repeat(`.map(x, [x])`, 9) + ` == []`:                         "at most 8 loops",
		`[1]` + strings.Repeat(`.map(x, [[[[[[x]]]]]])`, 3) + ` == []`:               "at most 16 lists",
		`[1]` + strings.Repeat(`.map(x, optional.of(type([{1: x}])))`, 3) + ` == []`: "at most 16 lists",
		`[1].map(x, {x: x}) == undeclared`:                                           "all but one",
	} {
		if _, err := CheckFormat(model.PayloadFormat{Filter: text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v; want %q", text, err, want)
		}
	}
}

var costlyFilters = map[string]string{
	"loops":    `data.few.all(a, data.few.all(b, data.few.all(c, a + b + c >= 0)))`,
	"doubling": `["x"]` + strings.Repeat(`.map(s, dyn(s)`+strings.Repeat(` + s`, 11)+`)`, 7) + ` == []`,
	"lists":    `[[1]]` + strings.Repeat(`.map(l, l`+strings.Repeat(` + l`, 11)+`)`, 7) + `.exists(l, l == l)`,
	"equality": `data.few.all(a, data == data)`,
	"members":  `data.few.all(a, !(-1 in data.many))`,
	"keys":     `data.few.all(a, data.few.all(b, data.wide.exists(k, true)))`,
	"length":   `data.few.all(a, size(data.long) > 0)`,
	"pattern":  `data.few.all(a, !data.short.matches("(a?){18}a{18}b"))`,
	"long":     `data.long.matches("a*b")`,
	"idle":     `data.many.filter(a, false) == []`,
	"logic":    `data.few.all(a, ` + strings.Repeat("true && ", 120) + `true)`,
	"literals": `data.few.all(a, size([` + strings.Repeat("1,", 900) + `1]) > 0)`,
	"steps":    `data.short.matches("(a?){18}a{18}b")`,
	"zones":    `data.few.all(a, timestamp(event.created_at).getHours("Asia/Tokyo") > 0)`,
}

// largeEvent has about 1 MiB.
func largeEvent(t testing.TB) *Event {
	wide := make([]string, 20_000)
	for i := range wide {
		wide[i] = fmt.Sprintf(`"%d":0`, i)
	}
	return NewEvent(nil, contentOf(t, fmt.Sprintf(`"data":{"few":[%s0],"many":[%s0],"long":%q,"short":%q,"wide":{%s}}`,
		strings.Repeat("1,", 200), strings.Repeat("1,", 200_000), strings.Repeat("a", 400_000), strings.Repeat("a", 2400), strings.Join(wide, ","))), 0)
}

func TestCostlyFiltersFail(t *testing.T) {
	e := largeEvent(t)
	for name, text := range costlyFilters {
		if got := sent(e, formOf(t, model.PayloadFormat{Filter: text})); !strings.HasSuffix(got, errTooCostly.Error()) {
			t.Errorf("%s gave %.100s", name, got)
		}
	}
	order := NewEvent(nil, contentOf(t, `"data":{"items":[`+strings.Repeat(`{"sku":"A","n":1},`, 299)+`{"sku":"B","n":2}]}`), 0)
	if got := sent(order, formOf(t, model.PayloadFormat{Filter: `data.items.exists(i, i.sku == "B" && i.n > 1)`})); !strings.HasPrefix(got, head) {
		t.Errorf("an order of 300 items gave %s", got)
	}
}

// BenchmarkCostlyFilters leaves out the decoding of the event, which its endpoints share.
func BenchmarkCostlyFilters(b *testing.B) {
	e := largeEvent(b)
	for name, text := range costlyFilters {
		form := formOf(b, model.PayloadFormat{Filter: text})
		sent(e, form)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				e.Fill(new(model.Delivery), form)
			}
		})
	}
}

// BenchmarkForms makes one form of an event of 2 KB, from the start.
func BenchmarkForms(b *testing.B) {
	definition := threeVersions(b)
	typ := typeOf(b, definition)
	content := contentOf(b, `"data":{"sum":{"total":120.5},"items":[`+strings.Repeat(`{"sku":"A-17","name":"A thing with a name","n":2,"price":1.10},`, 30)+`{}]}`)
	for name, given := range map[string]model.PayloadFormat{
		"newest": {}, "older": {Version: "2026-01-01"}, "thin": {Thin: true}, "fields": {Fields: []string{"sum", "items.sku"}}, "filter": {Filter: "data.sum.total > 100"},
	} {
		form := formOf(b, given)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				NewEvent(typ, content, 1<<20).Fill(new(model.Delivery), form)
			}
		})
	}
}
