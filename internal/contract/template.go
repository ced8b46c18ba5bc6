package contract

import (
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

const (
	maxTemplateBytes = 8 << 10
	// A template's value may be twice as large as its event, and this much more.
	templateRoomBytes = 16 << 10
	// maxOutputDepth is how deep a template's own lists and maps may nest. The time to check it grows steeply with that.
	maxOutputDepth = 16

	textFunction = "text"
	maxTextChars = 16 << 10
)

// readyTemplates can be given by name. Each shows an event's text as text, so that it mentions nobody.
var readyTemplates = map[string]string{
	"slack": `{
  "text": text(event.type), "mrkdwn": false,
  "blocks": [
    {"type": "header", "text": {"type": "plain_text", "text": text(event.type)}},
    {"type": "section", "text": {"type": "plain_text", "text": "Data: " + text(event.?data, 2500)}},
    {"type": "context", "elements": [{"type": "plain_text", "text": event.id + " at " + event.created_at}]}
  ]
}`,
	"teams": `{
  "type": "message",
  "attachments": [{
    "contentType": "application/vnd.microsoft.card.adaptive",
    "content": {
      "type": "AdaptiveCard", "version": "1.4",
      "body": [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": event.type, "weight": "Bolder"}]},
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": "Data: " + text(event.?data, 2500)}]},
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": event.id + " at " + event.created_at}]}
      ]
    }
  }]
}`,
	"discord": `{
  "content": event.type + " (" + event.id + ")\nData: " + text(event.?data, 1500),
  "allowed_mentions": {"parse": []}, "flags": 4
}`,
}

// templateEnv adds text(value) and text(value, n), which give any value as a string of at most n characters.
var templateEnv = sync.OnceValues(func() (*cel.Env, error) {
	env, err := filterEnv()
	if err != nil {
		return nil, err
	}
	whole := func(v ref.Val) ref.Val { return textOf(v, types.Int(maxTextChars)) }
	return env.Extend(cel.Function(textFunction,
		cel.Overload("text_dyn", []*cel.Type{cel.DynType}, cel.StringType, cel.UnaryBinding(whole)),
		cel.Overload("text_dyn_int", []*cel.Type{cel.DynType, cel.IntType}, cel.StringType, cel.BinaryBinding(textOf)),
	))
})

// textOf gives a string as it is, and anything else as JSON. A text that is cut short ends in an ellipsis.
func textOf(v, limit ref.Val) ref.Val {
	most := int(max(1, min(limit.(types.Int), maxTextChars)))
	if optional, is := v.(*types.Optional); is && optional.HasValue() {
		v = optional.GetValue()
	}
	text, isString := v.(types.String)
	if !isString {
		out := valueWriter{maxBytes: utf8.UTFMax * (most + 1)}
		if err := out.write(v); errors.Is(err, errValueTooLarge) {
			out.json = append(out.json, "…"...)
		} else if err != nil {
			return types.WrapErr(err)
		}
		text = types.String(out.json)
	}
	chars, lastStart := 0, 0
	for i := range string(text) {
		if chars == most {
			return text[:lastStart] + "…"
		}
		chars, lastStart = chars+1, i
	}
	return text
}

// template is a CEL expression over an event, whose value is a body.
type template struct {
	text    string
	tree    *cel.Ast
	program cel.Program
}

func compileTemplate(text string) (*template, error) {
	if len(text) > maxTemplateBytes {
		return nil, fmt.Errorf("must be at most %d bytes", maxTemplateBytes)
	}
	env, err := templateEnv()
	if err != nil {
		return nil, err
	}
	tree, err := compileExpression(env, text, func(root ast.Expr) *expressionSize {
		size := &expressionSize{of: "template", output: map[int64]bool{}}
		markOutput(root, size.output, maxOutputDepth)
		return size
	})
	const example = `{"text": "Paid " + text(data.order)}, or slack, teams or discord`
	if err != nil {
		return nil, fmt.Errorf("%w. An example, with its keys in quotes: %s", err, example)
	}
	if kind := tree.OutputType().Kind(); kind != types.MapKind && kind != types.ListKind && kind != types.DynKind {
		return nil, fmt.Errorf("must give the whole JSON body, not %s. An example: %s", tree.OutputType(), example)
	}
	t := &template{text: text, tree: tree}
	t.program, err = env.Program(tree, costOptions(tree.NativeRep(), maxCost)...)
	return t, err
}

// markOutput finds the lists and maps that go into a template's value, and into nothing else. They may hold any
// number of computed values, since the writing stops at the limit on the body.
func markOutput(e ast.Expr, marked map[int64]bool, depth int) {
	var parts []ast.Expr
	switch call := e.AsCall(); {
	case e.Kind() == ast.ComprehensionKind: // of map(), whose step adds a list of one item
		parts = []ast.Expr{e.AsComprehension().LoopStep()}
	case call.FunctionName() == operators.Conditional:
		parts = call.Args()[1:]
	case call.FunctionName() == operators.Add:
		parts = call.Args()
	case depth > 0:
		parts, marked[e.ID()] = itemsOf(e)
		depth--
	}
	for _, part := range parts {
		markOutput(part, marked, depth)
	}
}

// itemsOf returns the items of a list, or the values of a map whose keys are literals.
func itemsOf(e ast.Expr) (items []ast.Expr, isContainer bool) {
	for _, entry := range e.AsMap().Entries() {
		if !isLiteral(entry.AsMapEntry().Key()) {
			return nil, false
		}
		items = append(items, entry.AsMapEntry().Value())
	}
	return append(items, e.AsList().Elements()...), e.Kind() == ast.ListKind || e.Kind() == ast.MapKind
}

func (t *template) render(envelope object, maxBytes int) ([]byte, error) {
	value, _, err := t.program.Eval(variablesOf(envelope))
	if err != nil {
		return nil, explain(err, t.text)
	}
	out := valueWriter{maxBytes: maxBytes}
	err = out.write(value)
	return out.json, err
}

// withPlaceholder returns a template in which each value of the outer lists and maps that fails gives a text instead.
func (t *template) withPlaceholder(text string) (_ *template, err error) {
	placeholders := map[int64]ref.Val{}
	var find func(e ast.Expr) (isContainer bool)
	find = func(e ast.Expr) bool {
		items, isContainer := itemsOf(e)
		for _, item := range items {
			find(item)
		}
		// A choice between lists or maps that cannot be made takes the first, so that the body keeps its shape.
		if choice := e.AsCall(); choice.FunctionName() == operators.Conditional && find(choice.Args()[1]) {
			find(choice.Args()[2])
			placeholders[choice.Args()[0].ID()] = types.True
			return true
		}
		if !isContainer {
			placeholders[e.ID()] = types.String(text)
		}
		return isContainer
	}
	find(t.tree.NativeRep().Expr())
	replaceErrors := func(part interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if placeholder, has := placeholders[part.ID()]; has {
			return orPlaceholder{part, placeholder}, nil
		}
		return part, nil
	}
	env, err := templateEnv()
	if err != nil {
		return nil, err
	}
	lenient := *t
	options := append(costOptions(t.tree.NativeRep(), maxCost), cel.CustomDecoratorV2(replaceErrors))
	lenient.program, err = env.Program(t.tree, options...)
	return &lenient, err
}

type orPlaceholder struct {
	interpreter.InterpretableV2
	placeholder ref.Val
}

func (o orPlaceholder) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	return o.replaceError(o.InterpretableV2.Exec(frame))
}

// Eval is how a choice runs its condition.
func (o orPlaceholder) Eval(variables interpreter.Activation) ref.Val {
	return o.replaceError(o.InterpretableV2.Eval(variables))
}

func (o orPlaceholder) replaceError(value ref.Val) ref.Val {
	if types.IsError(value) {
		return o.placeholder
	}
	return value
}
