package contract

import (
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// adapter gives CEL objects whose names come one at a time. Its own list them all when a loop starts, at no charge.
type adapter struct{}

func (a adapter) NativeToValue(value any) ref.Val {
	switch v := value.(type) {
	case map[string]any:
		return lazyMap{types.NewStringInterfaceMap(a, v)}
	case []any:
		return types.NewDynamicList(a, v)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

type lazyMap struct{ traits.Mapper }

func (m lazyMap) Iterator() traits.Iterator {
	each := reflect.ValueOf(m.Value()).MapRange()
	return &keyIterator{Val: m, each: each, more: each.Next()}
}

type keyIterator struct {
	ref.Val
	each *reflect.MapIter
	more bool
}

func (n *keyIterator) HasNext() ref.Val { return types.Bool(n.more) }

func (n *keyIterator) Next() ref.Val {
	name := types.String(n.each.Key().String())
	n.more = n.each.Next()
	return name
}
