package contract

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"hooklane/internal/event"
)

const maxFilterBytes = 2048

// envelopeFields are the fields of event. Those from data on are also variables of their own.
var envelopeFields = []string{
	"id", "type", "created_at", "api_version", "resource_id", "version", event.CloudEventField,
	rootData, rootPrevious, rootMetadata,
}

var filterEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("event", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable(rootData, cel.DynType), cel.Variable(rootPrevious, cel.DynType), cel.Variable(rootMetadata, cel.DynType),
		cel.OptionalTypes(), cel.CustomTypeAdapter(adapter{}), cel.CrossTypeNumericComparisons(true),
		cel.ParserRecursionLimit(64),
		cel.ASTValidators(
			cel.ValidateRegexLiterals(), cel.ValidateRegexProgramSizeLimit(maxRegexSteps),
			cel.ValidateTimestampLiterals(), cel.ValidateDurationLiterals(),
			rule{"fields", knownField},
		),
	)
})

// rule judges each part of a filter when it is compiled.
type rule struct {
	name  string
	check func(ast.Expr) error
}

func (r rule) Name() string { return "hooklane." + r.name }

func (r rule) Validate(_ *cel.Env, _ cel.ValidatorConfig, tree *ast.AST, issues *cel.Issues) {
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if err := r.check(e); err != nil {
			issues.ReportErrorAtID(e.ID(), "%v", err)
		}
	}))
}

func knownField(e ast.Expr) error {
	field := e.AsSelect()
	ofEvent := e.Kind() == ast.SelectKind && field.Operand().AsIdent() == "event"
	if ofEvent && !slices.Contains(envelopeFields, field.FieldName()) {
		return fmt.Errorf("event has no field %s, only %s", field.FieldName(), strings.Join(envelopeFields, ", "))
	}
	return nil
}

// filter is a CEL expression over an event.
type filter struct {
	text    string
	program cel.Program
}

func compileFilter(text string) (*filter, error) {
	if len(text) > maxFilterBytes {
		return nil, fmt.Errorf("must be at most %d bytes", maxFilterBytes)
	}
	env, err := filterEnv()
	if err != nil {
		return nil, err
	}
	tree, err := compileExpression(env, text, func(ast.Expr) *expressionSize { return &expressionSize{of: "filter"} })
	if err != nil {
		return nil, fmt.Errorf(`%w. A valid one is: event.type == "order.paid" && data.total > 100`, err)
	}
	if gives := tree.OutputType(); !gives.IsExactType(cel.BoolType) && !gives.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("must give true or false, not %s", gives)
	}
	f := &filter{text: text}
	f.program, err = env.Program(tree, costOptions(tree.NativeRep(), maxCost)...)
	return f, err
}

// compileExpression parses and checks a tenant's CEL. limits is given the expression once it is parsed.
func compileExpression(env *cel.Env, text string, limits func(ast.Expr) *expressionSize) (*cel.Ast, error) {
	tree, issues := env.Parse(text)
	if issues.Err() == nil {
		// Not among the validators, which run once the types are checked: that may be the costly part.
		issues = cel.NewIssuesWithSourceInfo(common.NewErrors(tree.Source()), tree.NativeRep().SourceInfo())
		rule{check: limits(tree.NativeRep().Expr()).check}.Validate(env, nil, tree.NativeRep(), issues)
	}
	if issues.Err() == nil {
		tree, issues = env.Check(tree)
	}
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("is not valid at line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1,
			shorten(plainIssue(first.Message)))
	}
	return tree, nil
}

var (
	// syntaxIssue matches the parser's messages, which go on to list the names of its tokens. It takes the text at fault.
	syntaxIssue = regexp.MustCompile(`(?s)^Syntax error: (?:missing .+? at|token recognition error at:|.*?input) '(.*?)'(?: expecting .*)?$`)
	nameIssue   = regexp.MustCompile(`^undeclared reference to '(.*?)'`)
	typeIssue   = regexp.MustCompile(`^found no matching overload for '[_@]*(.*?)_?' applied to '(.*)'$`)
)

// plainIssue words the library's message for someone who does not know the library.
func plainIssue(message string) string {
	if found := syntaxIssue.FindStringSubmatch(message); found != nil {
		switch text := found[1]; {
		case strings.HasSuffix(text, "<EOF>") || text == ".":
			return "it ends too early: a value, a name or a closing bracket is missing"
		case strings.HasPrefix(text, "="):
			return "a single = is not allowed: compare with =="
		case strings.Contains(message, "token recognition") && strings.IndexAny(text, `"'`) == 0:
			return "a text has no closing quote, or a backslash that is not doubled"
		case strings.EqualFold(text, "and") || strings.EqualFold(text, "or"):
			return "write && for and, and || for or"
		default:
			return strings.TrimSpace(text) + " is not expected there"
		}
	}
	if found := nameIssue.FindStringSubmatch(message); found != nil {
		return found[1] + " is not known: a field starts with data. or event., and a text needs quotes"
	}
	if found := typeIssue.FindStringSubmatch(message); found != nil {
		return found[1] + " cannot be used with values of the types " + found[2]
	}
	return message
}

// variablesOf returns what a filter or a template sees. An absent previous_attributes or metadata is empty,
// so that has() can ask of it.
func variablesOf(envelope object) map[string]any {
	fields, variables := map[string]any{}, map[string]any{rootPrevious: map[string]any{}, rootMetadata: map[string]any{}}
	for _, m := range envelope {
		value := &lazyValue{text: m.value}
		fields[m.name], variables[m.name] = value, value
	}
	variables["event"] = fields
	return variables
}

func (f *filter) matches(variables map[string]any) (bool, error) {
	result, _, err := f.program.Eval(variables)
	if err != nil {
		return false, explain(err, f.text)
	}
	verdict, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gave a %s, not true or false", result.Type().TypeName())
	}
	return bool(verdict), nil
}

// explain repeats of the library's message only what is in the expression's own text, and so cannot be the event's.
func explain(err error, expression string) error {
	_, cancelled := errors.AsType[interpreter.EvalCancelledError](err)
	kind, detail, _ := strings.Cut(err.Error(), ": ")
	switch {
	case cancelled || errors.Is(err, errTooCostly):
		return errTooCostly
	case kind == "no such key" && strings.Contains(expression, detail):
		return fmt.Errorf("the event has no %s there; ask with has() first", detail)
	case kind == "no such key", strings.HasPrefix(kind, "no such attribute"), kind == "index out of bounds":
		return errors.New("the event lacks a value that it reads")
	case kind == "no such overload":
		return errors.New("a value is null, or of another type than it expects: " +
			"+ and * need one type on both sides, which string() and double() give")
	}
	return errors.New("a value could not be converted or computed")
}
