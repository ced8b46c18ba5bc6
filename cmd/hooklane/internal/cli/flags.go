package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"hooklane/cmd/hooklane/internal/client"
	"hooklane/internal/model"
)

// AdminKeyFile is where in the data dir serve keeps the key that it made.
const AdminKeyFile = "admin.key"

// SplitAdminKeys reads KEY, or NEW,OLD during a rotation.
func SplitAdminKeys(text string) (keys []string) {
	for key := range strings.SplitSeq(text, ",") {
		if key = strings.TrimSpace(key); key != "" { // "$NEW,$OLD" once OLD is unset
			keys = append(keys, key)
		}
	}
	return keys
}

// Flags are those of every client command, which embeds them.
type Flags struct {
	API      string  `name:"api" default:"http://127.0.0.1:8080" help:"The URL of a running API."`
	APIKey   *string `name:"api-key" placeholder:"KEY" help:"An operator key, or a tenant's API key or JWT, to use in place of the admin key."`
	AdminKey string  `placeholder:"KEY" help:"By default, the one in the data dir."`
	DataDir  string  `default:"./hooklane-data" help:"Where to find admin.key."`
	JSON     bool    `name:"json" help:"Print JSON, one object on each line."`
}

// ProvideClient is kong's hook for the client that a command's Run takes. The client sees all that its key may.
func (f *Flags) ProvideClient() (*client.Client, error) {
	key := f.AdminKey
	if f.APIKey != nil {
		key = strings.TrimSpace(*f.APIKey)
		if key == "" { // from a script's unset variable. It must not mean the admin key.
			return nil, errors.New("--api-key must not be empty")
		}
	}
	if key == "" {
		generated, err := os.ReadFile(filepath.Join(kong.ExpandPath(f.DataDir), AdminKeyFile))
		if err != nil {
			return nil, fmt.Errorf("give --admin-key or --api-key, or the --data-dir of serve: %w", err)
		}
		key = string(generated)
	}
	key = cmp.Or(SplitAdminKeys(key)...) // the newest
	return &client.Client{API: strings.TrimRight(f.API, "/"), Key: key}, nil
}

// TenantFlags are those of a command that can keep to one tenant.
type TenantFlags struct {
	Flags
	Tenant *string `placeholder:"ID" help:"Act for this tenant, and see no other. A tenant's key needs none."`
}

// ProvideClient returns a client for the tenant, if there is one.
func (f *TenantFlags) ProvideClient() (*client.Client, error) {
	api, err := f.Flags.ProvideClient()
	if err != nil || f.Tenant == nil {
		return api, err
	}
	// An empty --tenant, from a script's unset variable, is refused. It must not mean all tenants.
	if api.Tenant, err = model.ParseTenant(*f.Tenant); err != nil {
		return nil, fmt.Errorf("--tenant %w", err)
	}
	return api, nil
}

// id names an object in a path.
type id string

func (i *id) UnmarshalText(text []byte) error {
	*i = id(strings.TrimSpace(string(text)))
	if strings.Trim(string(*i), "./") == "" {
		return errors.New("must be an id, as a list shows it")
	}
	return nil
}

func (i id) under(path string) string { return path + "/" + url.PathEscape(string(i)) }

// queryOf leaves out the filters that are not given.
func queryOf(filters map[string]*id) url.Values {
	query := url.Values{}
	for name, value := range filters {
		if value != nil {
			query.Set(name, string(*value))
		}
	}
	return query
}

// listFlag is a list with commas. A plain list would take an empty value, from a script's unset variable, for no filter.
type listFlag struct{ items []string }

func (l *listFlag) UnmarshalText(text []byte) error {
	given := len(l.items)
	for _, item := range kong.SplitEscaped(string(text), ',') {
		l.items = append(l.items, strings.Fields(item)...)
	}
	if len(l.items) == given {
		return errors.New("must not be empty")
	}
	return nil
}

// rawArgument is an argument's own bytes. In a string, kong would replace those that are not UTF-8.
type rawArgument string

// Decode implements kong.MapperValue.
func (v *rawArgument) Decode(ctx *kong.DecodeContext) error {
	token, err := ctx.Scan.PopValue("a")
	*v = rawArgument(token.String())
	return err
}

// timeFlag is a time, which may be written as how long ago it was.
type timeFlag struct{ at time.Time }

func (m *timeFlag) UnmarshalText(text []byte) (err error) {
	span := strings.TrimSpace(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(string(text))), "ago"))
	if span == "now" {
		span = "0"
	}
	if ago, err := model.ParseDuration(span); err == nil {
		m.at = time.Now().Add(-ago)
		return nil
	}
	if m.at, err = model.ParseInstant(string(text)); err != nil {
		return fmt.Errorf("%q is no duration such as 2h, and as a time it %w", text, err)
	}
	return nil
}

func (m *timeFlag) MarshalText() ([]byte, error) { return []byte(formatTime(m.at)), nil }

// futureTimeFlag is a time, which may be written as how long from now it is.
type futureTimeFlag struct{ timeFlag }

func (m *futureTimeFlag) UnmarshalText(text []byte) error {
	if ahead, err := model.ParseDuration(strings.TrimSpace(string(text))); err == nil {
		m.at = time.Now().Add(ahead)
		return nil
	}
	return m.timeFlag.UnmarshalText(text)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
