package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Tidy makes every flag ignore the space around its value, blank items in a
// list, and the letter case of a choice.
func Tidy() kong.Option {
	return kong.PostBuild(func(k *kong.Kong) error {
		return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
			if flag, ok := node.(*kong.Flag); ok {
				flag.Mapper = tidyMapper{next: flag.Mapper, isBool: flag.IsBool()}
			}
			return next(nil)
		})
	})
}

type tidyMapper struct {
	next   kong.Mapper
	isBool bool
}

func (m tidyMapper) IsBool() bool { return m.isBool }

func (m tidyMapper) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	if m.isBool && ctx.Scan.Peek().Type != kong.FlagValueToken {
		return m.next.Decode(ctx, target)
	}
	token, err := ctx.Scan.PopValue("a")
	if err != nil {
		return err
	}
	items := []string{token.String()}
	if ctx.Value.IsSlice() {
		items = strings.FieldsFunc(items[0], func(r rune) bool { return r == ',' || r == '\n' })
	}
	var kept []string
	for _, item := range items {
		item = strings.TrimSpace(item)
		if item == "" && ctx.Value.IsSlice() {
			continue
		}
		if item, err = m.choice(ctx.Value, item); err != nil {
			return err
		}
		kept = append(kept, item)
	}
	ctx.Scan.PushTyped(strings.Join(kept, ","), kong.FlagValueToken)
	return m.next.Decode(ctx, target)
}

// choice returns kong's spelling of a boolean or an enum, and any other item as it is.
func (m tidyMapper) choice(value *kong.Value, item string) (string, error) {
	switch lower := strings.ToLower(item); {
	case m.isBool && lower == "on":
		return "true", nil
	case m.isBool && lower == "off":
		return "false", nil
	case value.Enum == "":
		return item, nil
	case slices.Contains(value.EnumSlice(), lower):
		return lower, nil
	default:
		return "", fmt.Errorf("%q is not one of %s", item, strings.Join(value.EnumSlice(), ", "))
	}
}
