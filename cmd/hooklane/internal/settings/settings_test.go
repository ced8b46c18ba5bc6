package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

type flags struct {
	Config  string
	DataDir string `default:"data"`
	Count   int    `default:"1"`
	Loud    bool
	Roles   []string `default:"a,b" enum:"a,b,c"`
	Allow   []Network

	env map[string]string
}

func (f *flags) BeforeResolve(ctx *kong.Context) error {
	return Attach(ctx, func(name string) string { return f.env[name] })
}

type input struct {
	args []string
	env  map[string]string
	file string
}

func (in input) parse(t *testing.T) (string, error) {
	f := &flags{env: in.env}
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(in.file), 0o600); err != nil {
		t.Fatal(err)
	}
	if in.env["HOOKLANE_CONFIG"] == "" {
		in.args = append([]string{"--config=c.yaml"}, in.args...)
	}
	_, err := kong.Must(f, Tidy()).Parse(in.args)
	return fmt.Sprint(f.DataDir, " ", f.Count, f.Loud, f.Roles, f.Allow), err
}

func TestSources(t *testing.T) {
	const set = "x 2 true [c a] [10.0.0.0/8 ::1/128]"
	for name, c := range map[string]struct {
		input
		want string
	}{
		"defaults":       {input{}, "data 1 false [a b] []"},
		"only comments":  {input{file: "---\n# count: 2\nroles:\n"}, "data 1 false [a b] []"},
		"empty variable": {input{env: map[string]string{"HOOKLANE_COUNT": " "}, file: "count: 2"}, "data 2 false [a b] []"},
		"spelling kept":  {input{file: "data-dir: 1.10"}, "1.10 1 false [a b] []"},
		"flags": {input{args: []string{
			"--data-dir", " x ", "--count=2 ", "--loud", "--roles", "C, a, ", "--allow", "10.1.2.3/8", "--allow=::1",
		}}, set},
		"variables": {input{env: map[string]string{
			"HOOKLANE_DATA_DIR": "x\r", "HOOKLANE_COUNT": "2\r", "HOOKLANE_LOUD": "On",
			"HOOKLANE_ROLES": "c , A", "HOOKLANE_ALLOW": "10.0.0.0/8\r\n::1\r\n",
		}}, set},
		"file": {input{file: "data-dir: x\ncount: 2\nloud: true\nroles: [c, a]\nallow:\n  - 10.0.0.0/8\n  - ::1\n"}, set},
		"file from Windows": {input{
			file: "\ufeffDATA_DIR: x\r\nCount: '2'\r\nloud: Yes\r\nroles: c, a\r\nallow: |\r\n  10.0.0.0/8\r\n  ::1\r\n",
		}, set},
		"file in UTF-16":  {input{file: "\xff\xfec\x00o\x00u\x00n\x00t\x00:\x00 \x002\x00"}, "data 2 false [a b] []"},
		"file in JSON":    {input{file: `{"dataDir": "x"}`}, "x 1 false [a b] []"},
		"alias":           {input{file: "data-dir: &n c\nroles: [*n]"}, "c 1 false [c] []"},
		"second document": {input{file: "count: 2\n---\nloud: on"}, "data 2 true [a b] []"},
		"precedence": {input{
			args: []string{"--data-dir=flag", "--roles=a"},
			env:  map[string]string{"HOOKLANE_CONFIG": "c.yaml", "HOOKLANE_DATA_DIR": "env", "HOOKLANE_COUNT": "2", "HOOKLANE_ROLES": "b"},
			file: "data-dir: file\ncount: 3\nloud: true\nroles: [c]",
		}, "flag 2 true [a] []"},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := c.parse(t); err != nil || got != c.want {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
		})
	}
}

func TestErrorsNameTheirCause(t *testing.T) {
	for want, in := range map[string]input{
		`c.yaml:2: unknown key "data-dri"`:            {file: "count: 2\ndata-dri: x"},
		`c.yaml:1: unknown key "config"`:              {file: "config: other.yaml"},
		"c.yaml:2: data_dir is already set on line 1": {file: "data-dir: x\ndata_dir: y"},
		"c.yaml:1: count takes a single value":        {file: "count: [1, 2]"},
		"c.yaml:1: allow takes a list of plain":       {file: "allow: [{a: b}]"},
		"with a space after the colon":                {file: "count=2"},
		"c.yaml: yaml: line 2":                        {file: "count: 2\n\tloud: true"},
		"c.yaml is over 1.0 MiB":                      {file: strings.Repeat("#", maxFileBytes+1)},
		"--count: c.yaml:1: expected a valid":         {file: "count: many"},
		`--roles: c.yaml:1: "d" is not one of a, b`:   {file: "roles: [a, d]"},
		`--allow: HOOKLANE_ALLOW: "10.0.0/8" is not`:  {env: map[string]string{"HOOKLANE_ALLOW": "10.0.0/8"}},
		"--loud: HOOKLANE_LOUD: ":                     {env: map[string]string{"HOOKLANE_LOUD": "maybe"}},
		"missing.yaml: no such file":                  {args: []string{"--config", filepath.Join(t.TempDir(), "missing.yaml")}},
	} {
		t.Run(want, func(t *testing.T) {
			if _, err := in.parse(t); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
