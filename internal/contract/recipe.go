package contract

import (
	"hash/crc32"
	"strings"

	"hooklane/internal/model"
)

// A recipe says how a body was made from its event. It is stored, as a delivery's and an attempt's Recipe:
//
//	(empty)                           the event as it came
//	thin                              a thin payload
//	2026-01-01,data.id,data.total     put in that version by steps, and cut to two fields
//	data.id,data.total,then,data.id   cut once when it was routed, and again while it waited
//	thin,batch_01J…                   only of an attempt: the body was one entry in the batch with that id
//
// A path starts with its root and holds no comma, so the words cannot be confused.
const (
	recipeThin = "thin"
	recipeThen = ",then,"

	// NewestVersion is a pin that leaves any event in the version that it was written in.
	NewestVersion model.Date = "9999-12-31"
)

// selectionOf returns the part of a recipe that says how much of an event a payload format takes.
func selectionOf(f *model.PayloadFormat) string {
	if f.Thin {
		return recipeThin
	}
	return strings.Join(f.Fields, ",")
}

// Selected reports whether a body with a recipe holds just what f takes, in whichever version.
func (f *Format) Selected(recipe string) bool {
	if recipe != "" && '0' <= recipe[0] && recipe[0] <= '9' { // it starts with a version
		_, recipe, _ = strings.Cut(recipe, ",")
	}
	return recipe == f.selection
}

// steppedTo returns the recipe of a selection from an older version.
func steppedTo(version model.Date, selection string) string {
	return strings.TrimSuffix(string(version)+","+selection, ",")
}

// InBatch returns an attempt's recipe for an entry of a batch.
func InBatch(recipe, batchID string) string { return strings.TrimPrefix(recipe+","+batchID, ",") }

// CutBatch undoes InBatch. The id is empty if the body was a whole request's.
func CutBatch(recipe string) (rest, batchID string) {
	last := strings.LastIndexByte(recipe, ',')
	if !strings.HasPrefix(recipe[last+1:], model.BatchPrefix) {
		return recipe, ""
	}
	return recipe[:max(0, last)], recipe[last+1:]
}

// formatsIn returns the payload formats that a recipe's body went through, in turn.
func formatsIn(recipe string) (forms []*Format) {
	for pass := range strings.SplitSeq(recipe, recipeThen) {
		f := model.PayloadFormat{Version: NewestVersion}
		for word := range strings.SplitSeq(pass, ",") {
			switch {
			case word == recipeThin:
				f.Thin = true
			case strings.HasPrefix(word, rootData), strings.HasPrefix(word, rootMetadata):
				f.Fields = append(f.Fields, word)
			case word != "":
				f.Version = model.Date(word)
			}
		}
		forms = append(forms, NewFormat(&f))
	}
	return forms
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns what an attempt keeps of the body that it sent. It is never zero, which stands for none.
func Checksum(body []byte) uint32 { return max(1, crc32.Checksum(body, castagnoli)) }

// Rebuild returns the body that an attempt at d sent, from the attempt's recipe and checksum. It finds none if
// this is another event, or if the catalog's steps have changed since. present is the endpoint's payload format now,
// which is the best guess where the recipe was not kept.
func (e *Event) Rebuild(d model.Delivery, recipe string, checksum uint32, present *Format) (body []byte, found bool) {
	recipe, _ = CutBatch(recipe)
	candidates := [][]*Format{formatsIn(recipe), {present.withoutFilter()}}
	for _, forms := range candidates {
		e.Fill(&d, forms[0])
		for _, later := range forms[1:] {
			Narrow(&d, e.typ, later, e.maxBytes)
		}
		// A recipe leaves out the last step, since there are few to try.
		for _, last := range []*Format{nil, asCloudEvent, present} {
			for _, batched := range []bool{false, true} {
				sent := d
				Render(&sent, last, batched)
				if sent.Fault == "" && Checksum(sent.Body) == checksum {
					return sent.Body, true
				}
			}
		}
	}
	return nil, false
}
