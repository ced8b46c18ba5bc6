package contract

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// A filter or a template is a tenant's code on the path that all tenants share. CEL's own
// accounting is not enough for that: it charges a call only once it has returned,
// and charges 1 for most calls on values of no declared type. So the rules here
// keep any one call from doing much more than reading the event, and the charges
// go by the size of what it read.
const (
	maxCost           = 5000 // about one for each operation
	bytesPerCost      = 256
	textBytesPerCost  = 32 // of what text() makes, which may take a step for each value
	literalsPerCost   = 4
	regexStepsPerCost = 8 // for each byte matched
	maxRegexSteps     = 100
	timeZoneCost      = 200 // its file is read at each call

	// The time to check a filter grows with its calls, and steeply with how deep the other two can nest its types.
	maxCalls    = 128
	maxLoops    = 8
	maxWrappers = 16
)

var errTooCostly = errors.New("it needs more work than is allowed")

func costOptions(tree *ast.AST, limit int) []cel.ProgramOption {
	t := costEstimator{limit: limit, byteCosts: map[ref.Val]int{}}
	return []cel.ProgramOption{
		cel.CostLimit(uint64(limit)), cel.CostTracking(t), cel.CustomDecoratorV2(chargeIterations(tree)),
		cel.OptimizeRegex(&interpreter.RegexOptimization{
			Function: overloads.Matches, RegexIndex: 1, Factory: t.matchShortText,
		}),
	}
}

// expressionSize counts the parts of an expression that has only been parsed.
type expressionSize struct {
	of                     string // "filter" or "template"
	calls, loops, wrappers int
	// output holds a template's lists and maps that are only written out. No call can be made to go through them.
	output map[int64]bool
}

// check refuses what could make a value that is many times the event at no charge,
// a type that takes long to check, or a pattern that nobody has seen.
func (c *expressionSize) check(e ast.Expr) error {
	if c.output[e.ID()] {
		return nil
	}
	parts, call := e.AsList().Elements(), e.AsCall()
	for _, entry := range e.AsMap().Entries() {
		parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
	}
	computed := len(slices.DeleteFunc(slices.Clone(parts), isLiteral))
	switch kind := e.Kind(); {
	case kind == ast.ComprehensionKind:
		c.loops++
	case (kind == ast.ListKind || kind == ast.MapKind) && (computed > 0 || len(parts) == 0),
		slices.Contains([]string{"type", "of", "ofNonZeroValue"}, call.FunctionName()):
		c.wrappers++
	case kind == ast.CallKind:
		c.calls++
	}
	switch {
	case c.calls > maxCalls:
		return fmt.Errorf("a %s may have at most %d operators and calls; to compare with many values, use in [...]",
			c.of, maxCalls)
	case c.loops > maxLoops:
		return fmt.Errorf("a %s may have at most %d loops", c.of, maxLoops)
	case c.wrappers > maxWrappers:
		return fmt.Errorf("a %s may make at most %d lists, maps, optionals and types, besides those of literals",
			c.of, maxWrappers)
	case computed > 1:
		return errors.New("all but one of the items of a list or a map must be literals")
	case call.FunctionName() == overloads.Matches && len(call.Args()) > 0 && !isLiteral(call.Args()[len(call.Args())-1]):
		return errors.New("the pattern of matches must be a literal")
	case e.Kind() == ast.StructKind:
		return fmt.Errorf("a %s cannot make messages", c.of)
	}
	return nil
}

func isLiteral(e ast.Expr) bool { return e.Kind() == ast.LiteralKind }

// chargeIterations puts a price on each iteration of a loop. CEL has none, nor for literals, so a loop over those
// alone would be free.
func chargeIterations(tree *ast.AST) interpreter.InterpretableDecoratorV2 {
	costs := map[int64]int{}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.ComprehensionKind)) {
		loop := e.AsComprehension()
		literals := ast.MatchDescendants(ast.NavigateExpr(tree, loop.LoopStep()), ast.KindMatcher(ast.LiteralKind))
		costs[loop.LoopCondition().ID()] = 1 + len(literals)/literalsPerCost
	}
	return func(part interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		if cost, found := costs[part.ID()]; found {
			return chargedCondition{part, cost}, nil
		}
		return part, nil
	}
}

// chargedCondition is the condition of a loop.
type chargedCondition struct {
	interpreter.InterpretableV2
	cost int
}

func (t chargedCondition) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	for range t.cost {
		frame.CostTracker().Qualify(t.ID()) // costs 1
	}
	return t.InterpretableV2.Exec(frame)
}

type costEstimator struct {
	limit     int
	byteCosts map[ref.Val]int // by pattern; filled when the program is made
}

func (t costEstimator) matchShortText(
	call interpreter.InterpretableCall, pattern string,
) (interpreter.InterpretableCall, error) {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	steps, err := types.RegexProgramSize(pattern)
	byteCost := 1 + steps/regexStepsPerCost
	t.byteCosts[types.String(pattern)] = byteCost
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		switch text, ok := args[0].(types.String); {
		case !ok:
			return types.NoSuchOverloadErr()
		case len(text)*byteCost > t.limit:
			return types.WrapErr(errTooCostly)
		default:
			return types.Bool(compiled.MatchString(string(text)))
		}
	}), err
}

// CallCost implements cost.ActualCostEstimator.
func (t costEstimator) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	if function == textFunction { // it reads no more than it writes
		return new(uint64(1 + textBytes(result)/textBytesPerCost))
	}
	cost := 1
	for _, arg := range args {
		cost += textBytes(arg) / bytesPerCost
	}
	switch {
	case function == overloads.Matches && len(args) == 2:
		cost += textBytes(args[0]) * t.byteCosts[args[1]]
	case strings.HasPrefix(function, "get") && len(args) == 2:
		cost += timeZoneCost
	case function == operators.Add, function == operators.In && args[1].Type() == types.ListType:
		cost += countValues(args[1], t.limit)
	case function == operators.Equals || function == operators.NotEquals:
		if args[0].Type() == args[1].Type() {
			cost += countValues(args[1], t.limit) - 1
		}
	case strings.HasSuffix(function, "unwrap"), strings.HasSuffix(function, "unwrapOpt"):
		cost += countValues(args[0], t.limit)
	}
	return new(uint64(cost))
}

func textBytes(v ref.Val) int {
	switch v := v.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	}
	return 0
}

// countValues counts the values in v, and stops once they are over the limit.
func countValues(v ref.Val, limit int) int {
	weight := 1 + textBytes(v)/bytesPerCost
	if optional, ok := v.(*types.Optional); ok && optional.HasValue() {
		return countValues(optional.GetValue(), limit)
	}
	if container, ok := v.(traits.Iterable); ok {
		members, isMap := v.(traits.Mapper)
		for each := container.Iterator(); weight <= limit && each.HasNext() == types.True; {
			item := each.Next()
			if isMap {
				item = members.Get(item)
			}
			weight += countValues(item, limit-weight)
		}
	}
	return weight
}
