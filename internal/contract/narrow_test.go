package contract

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hooklane/internal/model"
)

func routed(t testing.TB, typ *Type, fields string, f model.PayloadFormat) model.Delivery {
	d := model.Delivery{EventID: "e", EventType: "order.paid"}
	NewEvent(typ, contentOf(t, fields), 4096).Fill(&d, formOf(t, f))
	return d
}

// amountBecameTotal is a type whose older version has no email.
func amountBecameTotal(t testing.TB) *Type {
	return typeOf(t, model.EventType{Versions: []model.Version{{Date: "2026-01-01"}, {Date: "2026-06-01", Steps: []model.Step{
		{Op: model.StepRename, Path: "total", To: "amount"}, {Op: model.StepRemove, Path: "email"},
	}}}})
}

func TestNarrowing(t *testing.T) {
	const data = `{"total":1.10,"email":"ada@shop.example"}`
	old, total := model.PayloadFormat{Version: "2026-01-01"}, model.PayloadFormat{Fields: []string{"total"}}
	for name, c := range map[string]struct {
		event         string
		before, after model.PayloadFormat
		want          string
	}{
		"a filter is not asked again": {`"data":` + data, model.PayloadFormat{}, model.PayloadFormat{Filter: "false"}, head + `,"data":` + data + `}`},
		"thin stays thin":             {`"data":` + data, model.PayloadFormat{Thin: true}, total, head + `}`},
		"an own body stays thin":      {`"payload":` + data, model.PayloadFormat{Thin: true}, total, head + `}`},
		"an older version":            {`"payload":` + data, model.PayloadFormat{}, old, `{"amount":1.10}`},
		"steps run once":              {`"payload":{"total":1,"amount":2}`, old, old, string(routed(t, amountBecameTotal(t), `"payload":{"total":1,"amount":2}`, old).Body)},
		"an own body like an envelope": {
			`"payload":` + head + `,"data":` + data + `,"total":2}`, model.PayloadFormat{}, total, `{"total":2}`,
		},
	} {
		typ := amountBecameTotal(t)
		d := routed(t, typ, c.event, c.before)
		Narrow(&d, typ, formOf(t, c.after), 4096)
		if string(d.Body) != c.want {
			t.Errorf("%s: got %s%s, want %s", name, d.Body, d.Message, c.want)
		}
	}
}

// The first release stored no recipe and no spare envelope.
func TestNarrowingADeliveryThatSaysNothingOfItsBody(t *testing.T) {
	total, thin := model.PayloadFormat{Fields: []string{"total"}}, model.PayloadFormat{Thin: true}
	for _, c := range []struct {
		body string
		form model.PayloadFormat
		want string
	}{
		{head + `,"data":{"total":1,"email":"x"}}`, total, head + `,"data":{"total":1}}`},
		{head + `,"data":{"total":1,"email":"x"}}`, thin, head + `}`},
		{`{"total":1,"email":"x"}`, total, `{"total":1}`},
		{head + `,"total":1,"email":"x"}`, total, `{"total":1}`},
		{`{"total":1,"email":"x"}`, thin, "render"},
		{`<order email="x"/>`, total, "render"},
	} {
		d := model.Delivery{EventID: "e", EventType: "order.paid", Body: []byte(c.body)}
		Narrow(&d, nil, formOf(t, c.form), 4096)
		if got := string(d.Body) + string(d.Fault); got != c.want {
			t.Errorf("%s as %+v: got %s, want %s", c.body, c.form, got, c.want)
		}
	}
}

func TestStepsAreNotRunAgainOnABodyOfUnknownVersion(t *testing.T) {
	typ := typeOf(t, model.EventType{Versions: []model.Version{{Date: "2026-01-01"}, {Date: "2026-06-01", Steps: []model.Step{
		{Op: model.StepRemove, Path: "amount"}, {Op: model.StepRename, Path: "total", To: "amount"},
	}}}})
	old := model.PayloadFormat{Version: "2026-01-01"}
	d := routed(t, typ, `"payload":{"total":1,"amount":{"cents":100}}`, old)
	d.Recipe, d.Envelope, d.Notice = "", "", "deprecated" // as the first release stored it
	Narrow(&d, typ, formOf(t, old), 4096)
	if string(d.Body) != `{"amount":1}` || d.Notice != "deprecated" {
		t.Errorf("got %s with the notice %q", d.Body, d.Notice)
	}
}

func TestANarrowedBodyHasOnlyWhatBothFormsTakeAndCanBeRebuilt(t *testing.T) {
	names := []string{"amount", "email", "note", "total"}
	forms := rapid.Custom(func(t *rapid.T) model.PayloadFormat {
		f := model.PayloadFormat{Version: rapid.SampledFrom([]model.Date{"", "2026-01-01", "2026-06-01"}).Draw(t, "version")}
		switch rapid.IntRange(0, 3).Draw(t, "kind") {
		case 0:
			f.Thin = true
		case 1, 2:
			f.Fields = rapid.SliceOfN(rapid.SampledFrom(names), 1, 3).Draw(t, "fields")
		}
		return f
	})
	typ := amountBecameTotal(t)
	rapid.Check(t, func(r *rapid.T) {
		fields := rapid.SampledFrom([]string{`"data":`, `"payload":`}).Draw(r, "wrapping") + `{"total":1.10,"email":"E","note":"N"},"resource_id":7`
		before, after := forms.Draw(r, "before"), forms.Draw(r, "after")
		d := routed(t, typ, fields, before)
		Narrow(&d, typ, formOf(t, after), 4096)
		for _, f := range []model.PayloadFormat{before, after} {
			for name, value := range map[string]string{"email": `"E"`, "note": `"N"`} {
				withheld := f.Thin || f.Fields != nil && !slices.Contains(f.Fields, name) || name == "email" && f.Version == "2026-01-01"
				if d.Fault != "" || withheld && strings.Contains(string(d.Body), value) {
					r.Fatalf("%+v does not take %s%s", f, d.Body, d.Message)
				}
			}
		}
		rebuild := func(fields string) ([]byte, bool) {
			return NewEvent(typ, contentOf(t, fields), 4096).Rebuild(model.Delivery{EventID: "e", EventType: "order.paid"}, d.Recipe, Checksum(d.Body), nil)
		}
		if body, _ := rebuild(fields); string(body) != string(d.Body) {
			r.Fatalf("%s was rebuilt from %q as %s", d.Body, d.Recipe, body)
		}
		if body, found := rebuild(strings.Replace(fields, `"N"`, `"other"`, 1)); found && strings.Contains(string(d.Body), `"N"`) {
			r.Fatalf("another event passed for it: %s", body)
		}
	})
}

func TestAFormKnowsTheBodiesThatItSelected(t *testing.T) {
	forms := []model.PayloadFormat{{Filter: "true"}, {Thin: true}, {Fields: []string{"total"}}, {Fields: []string{"email", "total"}}}
	for _, version := range []model.Date{"", "2026-01-01"} {
		for i, made := range forms {
			made.Version = version
			d := routed(t, amountBecameTotal(t), `"data":{"total":1}`, made)
			for j, present := range forms {
				if got := formOf(t, present).Selected(d.Recipe); got != (i == j) {
					t.Errorf("%+v, of a body made by %q: got %t", present, d.Recipe, got)
				}
			}
		}
	}
}
