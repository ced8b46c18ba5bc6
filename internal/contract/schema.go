package contract

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const maxMessageBytes = 512

func compileSchema(text string) (*jsonschema.Schema, error) {
	schema, err := compileAs(jsonschema.Draft2020, text)
	if err == nil {
		return schema, nil
	}
	// Many schemas are written for draft 7 and do not say so. Some of its forms are errors in later drafts.
	if schema, olderErr := compileAs(jsonschema.Draft7, text); olderErr == nil && usesOlderForms(text) {
		return schema, nil
	}
	return nil, err
}

// usesOlderForms is false if a schema has a keyword that draft 7 would pass over in silence.
func usesOlderForms(text string) bool { return !newerKeyword.MatchString(text) }

var newerKeyword = regexp.MustCompile(`"(\$defs|prefixItems|dependent(Required|Schemas)|unevaluated\w+|(min|max)Contains)"`)

// compileAs takes the draft of a schema that names none.
func compileAs(draft *jsonschema.Draft, text string) (*jsonschema.Schema, error) {
	const name = "hooklane:///schema"
	c := jsonschema.NewCompiler()
	c.UseLoader(jsonschema.SchemeURLLoader{}) // by default a $ref reads files
	c.DefaultDraft(draft)
	doc, err := decode(text)
	if err == nil {
		err = c.AddResource(name, doc)
	}
	if err != nil {
		return nil, err
	}
	schema, err := c.Compile(name)
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, fmt.Errorf("refers to %s, but nothing is fetched: put it in $defs", outside.URL)
	} else if err != nil {
		return nil, fmt.Errorf("is not a JSON Schema: %s", shorten(strings.Join(strings.Fields(err.Error()), " ")))
	}
	return schema, nil
}

// validate names the first place at which data breaks the schema, and the rule.
func validate(schema *jsonschema.Schema, data string) error {
	value, err := decode(data)
	if err == nil {
		err = schema.Validate(value)
	}
	fault, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	for len(fault.Causes) > 0 && !isChoice(fault.ErrorKind) {
		fault = fault.Causes[0]
	}
	why := "breaks the rule " + strings.Join(fault.ErrorKind.KeywordPath(), "/")
	switch fault.ErrorKind.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.FalseSchema, *kind.Not: // the others quote the value
		why = fault.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	}
	return errors.New(shorten(append(path{rootData}, fault.InstanceLocation...).String() + ": " + why))
}

func isChoice(k jsonschema.ErrorKind) bool {
	switch k.(type) {
	case *kind.AnyOf, *kind.OneOf:
		return true
	}
	return false
}

// shorten leaves text that any store takes.
func shorten(text string) string {
	if len(text) > maxMessageBytes {
		text = text[:maxMessageBytes] + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\x00", "")
}
