package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/schollz/progressbar/v3"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/model"
)

// Import is the commands that copy from another sender.
type Import struct {
	Svix importSvix `cmd:"" help:"Copy event types, applications and endpoints from a running Svix."`
}

// svixWorkers is how many applications are copied at once. Each of their endpoints takes several calls.
const svixWorkers = 8

type importSvix struct {
	URL    string `name:"url" required:"" help:"The Svix server, such as https://api.eu.svix.com."`
	Token  string `required:"" placeholder:"KEY" help:"A key of the Svix environment. It is only used to read."`
	DryRun bool   `help:"Say what would change and what cannot be copied, but change nothing."`
	Flags
}

// Help is kong's hook for the text above the flags.
func (*importSvix) Help() string {
	return "Ids, uids and secrets stay the same, and nothing is sent to any endpoint. What cannot be copied is named, " +
		"and stops nothing else. The command can be repeated: it overwrites what differs, and deletes nothing."
}

// svixReport says what became of each kind of object.
type svixReport struct {
	EventTypes   importCounts `json:"event_types"`
	Applications importCounts `json:"applications"`
	Endpoints    importCounts `json:"endpoints"`
	// Incomplete counts the parts that objects were copied without.
	Incomplete int `json:"incomplete"`
}

// svixImporter is safe for concurrent use.
type svixImporter struct {
	svix    *client.Svix
	api     *client.Client
	console *Console
	dryRun  bool
	absent  sync.Map // the names of the extras that the server has no routes for

	mu     sync.Mutex
	bar    *progressbar.ProgressBar
	report svixReport
}

func (i *importSvix) Run(ctx context.Context, c *Console, api *client.Client) error {
	svix, err := client.NewSvix(i.URL, i.Token, svixWorkers)
	if err != nil {
		return err
	}
	im := &svixImporter{svix: svix, api: api, console: c, dryRun: i.DryRun}
	im.bar = c.Progress(-1, progressbar.OptionShowCount(), progressbar.OptionSetDescription("objects"))
	err = im.copyEventTypes(ctx)
	if err == nil {
		err = im.copyApplications(ctx)
	}
	_ = im.bar.Finish()
	if err != nil && im.report == (svixReport{}) {
		return err
	}
	if err != nil {
		err = fmt.Errorf("stopped; the import can be repeated: %w", err)
	}
	r := im.report
	if failed := r.EventTypes.Failed + r.Applications.Failed + r.Endpoints.Failed; failed > 0 && err == nil {
		err = fmt.Errorf("%d of the objects could not be copied", failed)
	}
	return cmp.Or(i.print(c, r), err)
}

func (i *importSvix) print(c *Console, r svixReport) error {
	if i.JSON {
		return json.NewEncoder(c.Out).Encode(r)
	}
	text := fmt.Sprintf("event types: %v\napplications: %v\nendpoints: %v\n", r.EventTypes, r.Applications, r.Endpoints)
	if r.Incomplete > 0 {
		text += fmt.Sprintf("parts that were left out, as named above: %d\n", r.Incomplete)
	}
	if i.DryRun {
		text = strings.TrimSpace(dryRunPrefix) + "\n" + text
	}
	_, err := fmt.Fprint(c.Out, text)
	return err
}

// count takes a result as the API words it. Any other text says why the object has failed.
func (im *svixImporter) count(counts *importCounts, object, result string) {
	im.mu.Lock()
	defer im.mu.Unlock()
	if !counts.add(result) {
		counts.Failed++
		_ = im.bar.Clear()
		im.console.note("%s failed: %s", object, result)
	}
	_ = im.bar.Add(1)
}

func (im *svixImporter) leftOut(object, what string) {
	im.mention(object, what)
	im.mu.Lock()
	defer im.mu.Unlock()
	im.report.Incomplete++
}

func (im *svixImporter) mention(object, what string) {
	im.mu.Lock()
	defer im.mu.Unlock()
	_ = im.bar.Clear()
	im.console.note("%s: %s", object, what)
}

// isOwnFault reports whether a call was refused for what is in one object, so that the others can go on.
func isOwnFault(err error) bool {
	return slices.Contains([]int{
		http.StatusNotFound, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
	}, client.StatusOf(err))
}

// members is the body of a call, whose values are JSON.
type members map[string]json.RawMessage

func (m members) encode() []byte {
	body, _ := json.Marshal(m) // of valid JSON
	return body
}

// pick returns some of an object's fields. A name may list older names behind it, separated by spaces.
func pick(object gjson.Result, names ...string) members {
	picked := members{}
	for _, spellings := range names {
		name, _, _ := strings.Cut(spellings, " ")
		picked[name] = json.RawMessage("null")
		for spelling := range strings.FieldsSeq(spellings) {
			if value := object.Get(spelling); value.Type != gjson.Null && value.Raw != "[]" && value.Raw != "{}" {
				picked[name] = json.RawMessage(value.Raw)
				break
			}
		}
	}
	return picked
}

// agreeWith reports whether an object has the same values. Hooklane drops the space around a text.
func (m members) agreeWith(object gjson.Result) bool {
	for name, have := range pick(object, slices.Collect(maps.Keys(m))...) {
		a, b := gjson.ParseBytes(have), gjson.ParseBytes(m[name])
		if !reflect.DeepEqual(a.Value(), b.Value()) && (a.Type != gjson.String || a.Str != strings.TrimSpace(b.Str)) {
			return false
		}
	}
	return true
}

// put makes an object of Hooklane's copy of Svix's API as wanted, unless it is so. It returns a result for count.
func (im *svixImporter) put(ctx context.Context, path string, wanted members) (stored gjson.Result, result string, err error) {
	stored, err = im.api.Get(ctx, "/api/v1"+path)
	switch {
	case client.StatusOf(err) == http.StatusNotFound:
		result, err = "created", nil
	case err == nil && wanted.agreeWith(stored):
		return stored, "unchanged", nil
	default:
		result = "updated"
	}
	if err == nil && !im.dryRun {
		stored, err = im.api.Call(ctx, http.MethodPut, "/api/v1"+path, wanted.encode())
	}
	if isOwnFault(err) {
		return gjson.Result{}, err.Error(), nil
	}
	return stored, result, err
}

func (im *svixImporter) copyEventTypes(ctx context.Context) error {
	seen := map[string]string{} // by the name in lower case
	for t, err := range im.svix.Rows(ctx, "/event-type", url.Values{"include_archived": {"true"}, "with_content": {"true"}}) {
		if err != nil {
			return err
		}
		name := t.Get("name").Str
		object := "event type " + name
		if other, taken := seen[strings.ToLower(name)]; taken {
			im.count(&im.report.EventTypes, object, "Hooklane takes it for "+other+", since letter case does not matter to it")
			continue
		}
		seen[strings.ToLower(name)] = name
		wanted := pick(t, "description", "archived", "deprecated", "schemas", "groupName", "featureFlags")
		if flag := t.Get("featureFlag"); flag.Str != "" && string(wanted["featureFlags"]) == "null" {
			wanted["featureFlags"] = json.RawMessage("[" + flag.Raw + "]")
		}
		_, result, err := im.put(ctx, id(name).under("/event-type"), wanted)
		if err != nil {
			return err
		}
		im.count(&im.report.EventTypes, object, result)
	}
	return nil
}

func (im *svixImporter) copyApplications(ctx context.Context) error {
	inSvix := map[string]bool{}
	if err := im.copyEachApplication(ctx, inSvix); err != nil {
		return err
	}
	// Such an application is only named, since it may have come from another of Svix's environments.
	return im.eachDeleted(ctx, "/app", model.ApplicationPrefix, inSvix, func(stored gjson.Result) error {
		im.mention("application "+nameOf(stored), "this Svix does not have it: if it was deleted there, delete it here too")
		return nil
	})
}

// eachDeleted visits the objects in one of Hooklane's lists that have an id from Svix, but are not in Svix.
func (im *svixImporter) eachDeleted(
	ctx context.Context, path, idPrefix string, inSvix map[string]bool, visit func(gjson.Result) error,
) error {
	for query := ""; ; {
		page, err := im.api.Get(ctx, "/api/v1"+path+"?limit=250"+query)
		if client.StatusOf(err) == http.StatusNotFound { // in a dry run
			return nil
		}
		for _, stored := range page.Get("data").Array() {
			if name := stored.Get("id").Str; err == nil && !inSvix[name] && !strings.HasPrefix(name, idPrefix+model.OwnSvixMark) {
				err = visit(stored)
			}
		}
		if err != nil || page.Get("done").Bool() {
			return err
		}
		query = "&iterator=" + url.QueryEscape(page.Get("iterator").Str)
	}
}

// copyEachApplication makes the applications one after another, which keeps their order, and their endpoints side by side.
func (im *svixImporter) copyEachApplication(ctx context.Context, seen map[string]bool) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(svixWorkers)
	workers.Go(func() error {
		for app, err := range im.svix.Rows(ctx, "/app", nil) {
			if err != nil {
				return err
			}
			seen[app.Get("id").Str] = true
			tenant, err := im.copyApplication(ctx, app)
			if err != nil {
				return err
			}
			if tenant != "" {
				workers.Go(func() error { return im.copyEndpoints(ctx, app, tenant) })
			}
		}
		return nil
	})
	return workers.Wait()
}

// copyApplication returns no tenant if the application has failed.
func (im *svixImporter) copyApplication(ctx context.Context, app gjson.Result) (tenant string, _ error) {
	object, appID, uid := "application "+nameOf(app), app.Get("id").Str, app.Get("uid").Str
	if !model.IsSvixID(model.ApplicationPrefix, appID) {
		return "", errors.New("an application's id is not one of Svix's: check --url")
	}
	stored, result, err := im.put(ctx, "/app/"+appID, pick(app, "name", "uid", "metadata", "throttleRate rateLimit"))
	if err != nil {
		return "", err
	}
	tenant = stored.Get("tenant").Str
	if im.dryRun && result == "created" {
		tenant = appID
		// A real run would be refused the uid, if another application has it.
		if other, err := im.api.Get(ctx, id(uid).under("/api/v1/app")); uid != "" && err == nil {
			tenant, result = "", "another application has this uid: "+other.Get("id").Str
		}
	}
	if tenant == "" {
		result += "; its endpoints were not copied"
	}
	im.count(&im.report.Applications, object, result)
	return tenant, nil
}

func nameOf(object gjson.Result) string {
	if uid := object.Get("uid").Str; uid != "" {
		return uid + " (" + object.Get("id").Str + ")"
	}
	return object.Get("id").Str
}
