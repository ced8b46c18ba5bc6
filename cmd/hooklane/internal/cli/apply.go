package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/client"
)

const typesPath = "/v1/event_types"

// Apply makes event types, tenants and endpoints as a file has them.
type Apply struct {
	File   string `arg:"" help:"In YAML or JSON; - is standard input."`
	DryRun bool   `help:"Print the difference, and change nothing."`
	Prune  bool   `help:"Also delete what the file leaves out: event types, if it lists any, and endpoints with an external_id, of the tenants whose endpoints it lists."`

	ReplaceSecrets bool `help:"Give endpoints that exist the file's secrets. By default they keep theirs, so that no rotation is undone."`
	TenantFlags
}

// Help is kong's hook for the text above the flags.
func (*Apply) Help() string {
	return `The objects have the fields of the API:

	event_types:
	  - name: order.paid
	tenants:
	  - id: m_42
	    weight: 5
	    endpoints:
	      - external_id: main
	        url: https://shop.example/hooks
	        secret: ${SHOP_SECRET}

A field that is left out keeps its value, and null resets it. If any object is at fault, nothing is changed.`
}

// applyCounts says what became of the objects.
type applyCounts struct {
	Created   int  `json:"created"`
	Updated   int  `json:"updated"`
	Deleted   int  `json:"deleted"`
	Unchanged int  `json:"unchanged"`
	DryRun    bool `json:"dry_run"`
}

// applier is one run of the command.
type applier struct {
	*Apply
	api     *client.Client
	console *Console
	counts  applyCounts

	unseenSecrets, keptSecrets []string // endpoints
}

// Run is kong's hook.
func (a *Apply) Run(ctx context.Context, c *Console, api *client.Client) error {
	text, err := c.read(a.File)
	if err != nil {
		return err
	}
	objects, err := readDeclared(text, api.Tenant)
	if err != nil {
		return fmt.Errorf("%s: %w", a.File, err)
	}
	run := applier{Apply: a, api: api, console: c, counts: applyCounts{DryRun: a.DryRun}}
	results, err := run.send(ctx, objects, true)
	if err := cmp.Or(err, run.checkNoneFailed(objects, results)); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if !a.DryRun {
		results, err = run.send(ctx, objects, false)
		err = cmp.Or(err, run.checkNoneFailed(objects, results))
	}
	for i, result := range results {
		err = cmp.Or(err, run.report(&objects[i], result))
	}
	if err == nil && a.Prune {
		err = run.prune(ctx, objects, results)
	}
	if err != nil {
		return fmt.Errorf("stopped; the command can be repeated: %w", err)
	}
	return run.summarize()
}

// send returns the result of each object, up to the first error.
func (a *applier) send(ctx context.Context, objects []declared, dryRun bool) (results []gjson.Result, _ error) {
	for len(objects) > 0 {
		batch := nextBatch(objects)
		objects = objects[len(batch):]
		values := make([]string, len(batch))
		for i := range batch {
			values[i] = batch[i].inRequest()
		}
		body := fmt.Appendf(nil, `{"dry_run":%t,"replace_secrets":%t,"%s":[%s]}`,
			dryRun, a.ReplaceSecrets, batch[0].kind, strings.Join(values, ","))
		answer, err := a.api.Call(ctx, http.MethodPost, "/v1/apply", body)
		if err != nil {
			return results, a.locate(err, batch)
		}
		if answer.Get("objects.#").Int() != int64(len(batch)) {
			return results, errors.New("the answer is not that of a Hooklane API")
		}
		results = append(results, answer.Get("objects").Array()...)
	}
	return results, nil
}

// nextBatch returns the first objects, which are of one kind and fit in a call.
func nextBatch(objects []declared) []declared {
	n, bytes := 0, 0
	for n < min(len(objects), rowsPerCall) && objects[n].kind == objects[0].kind && bytes < maxBatchBytes {
		bytes += len(objects[n].json)
		n++
	}
	return objects[:n]
}

// locate words a refusal of a field such as tenants[3].weight with the object's place in the file.
func (a *applier) locate(err error, batch []declared) error {
	refusal, refused := errors.AsType[*client.Error](err)
	if !refused {
		return err
	}
	index, _, _ := strings.Cut(strings.TrimPrefix(refusal.Field, string(batch[0].kind)+"["), "]")
	i, badIndex := strconv.Atoi(index)
	if badIndex != nil || i < 0 || i >= len(batch) {
		return err
	}
	problem := strings.ReplaceAll(err.Error(), fmt.Sprintf("%s[%d].", batch[0].kind, i), "")
	return errors.New(client.Printable(a.fault(&batch[i], problem)))
}

func (a *applier) fault(o *declared, problem string) string {
	return fmt.Sprintf("%s:%d: %s: %s", a.File, o.line, o, problem)
}

func (a *applier) checkNoneFailed(objects []declared, results []gjson.Result) error {
	failed := 0
	for i, result := range results {
		if result.Get("result").Str == "failed" {
			a.console.note("%s", a.fault(&objects[i], result.Get("message").Str))
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d objects are at fault", failed, len(objects))
	}
	return nil
}

// report prints an object that changes, with its differences.
func (a *applier) report(o *declared, result gjson.Result) error {
	if result.Get("secret_kept").Bool() {
		a.keptSecrets = append(a.keptSecrets, o.String())
	}
	var sign string
	outcome := result.Get("result").Str
	switch outcome {
	case "created":
		a.counts.Created++
		if o.hasUnseenSecret() {
			a.unseenSecrets = append(a.unseenSecrets, o.String())
		}
		sign = "+"
	case "updated":
		a.counts.Updated++
		sign = "~"
	case "deleted":
		a.counts.Deleted++
		sign = "-"
	case "unchanged":
		a.counts.Unchanged++
		return nil
	default:
		return nil
	}
	if a.JSON {
		named, _ := json.Marshal(map[string]string{"kind": o.kind.singular(), "tenant": o.tenant, "name": o.name}) // of strings
		return a.console.object(true, gjson.Get("["+string(named)+","+result.Raw+"]", "@join"))
	}
	lines := []string{sign + " " + o.String()}
	for _, d := range result.Get("differences").ForEach {
		lines = append(lines, "    "+describeDifference(d, outcome == "created"))
	}
	for _, line := range lines {
		if err := a.console.result(false, result, "%s", line); err != nil {
			return err
		}
	}
	return nil
}

func describeDifference(d gjson.Result, isNew bool) string {
	field, from, to := d.Get("field").Str, d.Get("from").Raw, d.Get("to").Raw
	switch {
	case to == "":
		return field + ": a new value, which is not shown"
	case isNew:
		return field + ": " + clip(to)
	}
	// A long value is shown from a little before where it first differs.
	same := 0
	for same < min(len(from), len(to)) && from[same] == to[same] {
		same++
	}
	if skip := same - maxCellRunes/3; skip > 0 && max(len(from), len(to)) > maxCellRunes {
		from, to = "…"+strings.ToValidUTF8(from[skip:], ""), "…"+strings.ToValidUTF8(to[skip:], "")
	}
	return field + ": " + clip(from) + " -> " + clip(to)
}

// prune deletes what the file leaves out. It leaves the endpoints that were made in the portal,
// which have no external_id, and all tenants, since deleting one destroys its history for good.
func (a *applier) prune(ctx context.Context, objects []declared, results []gjson.Result) error {
	kept := map[string]bool{}
	var tenants []string
	for i, o := range objects {
		kept[string(o.kind)+" "+strings.ToLower(results[i].Get("id").Str)] = true
		if o.kind == kindEndpoint || o.listsEndpoints {
			tenants = append(tenants, o.tenant)
		}
	}
	isKept := func(k kind, id string) bool { return kept[string(k)+" "+strings.ToLower(id)] }
	slices.Sort(tenants)
	for _, tenant := range slices.Compact(tenants) {
		api := *a.api
		api.Tenant = tenant
		for e, err := range api.Rows(ctx, endpointsPath, nil) {
			if name := e.Get("external_id").Str; err == nil && name != "" && !isKept(kindEndpoint, e.Get("id").Str) {
				err = a.delete(ctx, declared{kind: kindEndpoint, tenant: tenant, name: name}, endpointsPath, e.Get("id"))
			}
			if err != nil {
				return err
			}
		}
	}
	if objects[0].kind != kindEventType {
		return nil
	}
	for t, err := range a.api.Rows(ctx, typesPath, nil) {
		if name := t.Get("name"); err == nil && !isKept(kindEventType, name.Str) {
			err = a.delete(ctx, declared{kind: kindEventType, name: name.Str}, typesPath, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *applier) delete(ctx context.Context, o declared, list string, objectID gjson.Result) error {
	if !a.DryRun {
		if _, err := a.api.Call(ctx, http.MethodDelete, id(objectID.Str).under(list), nil); err != nil {
			return err
		}
	}
	return a.report(&o, gjson.Parse(`{"result":"deleted","id":`+objectID.Raw+`}`))
}

func (a *applier) summarize() error {
	if len(a.unseenSecrets) > 0 {
		a.console.note("With no secret in the file, an endpoint gets one that nobody sees until `hooklane endpoints rotate-secret`: %s",
			clip(strings.Join(a.unseenSecrets, ", ")))
	}
	if len(a.keptSecrets) > 0 {
		a.console.note("An endpoint that has another secret than the file's keeps it, unless you give --replace-secrets: %s",
			clip(strings.Join(a.keptSecrets, ", ")))
	}
	n := a.counts
	asJSON, _ := json.Marshal(n) // of numbers and a boolean
	line := fmt.Sprintf("%d created, %d updated, %d deleted, %d unchanged", n.Created, n.Updated, n.Deleted, n.Unchanged)
	if a.DryRun {
		line = dryRunPrefix + line
	}
	return a.console.result(a.JSON, gjson.ParseBytes(asJSON), "%s", line)
}
