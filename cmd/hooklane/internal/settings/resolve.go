package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

const (
	envPrefix  = "HOOKLANE_"
	configFlag = "config"
	helpFlag   = "help"

	// fieldsTag marks a list whose items may be mappings in the file.
	fieldsTag = "fields"
	// sharesTag, on the flag "config", names the command whose file this one also takes.
	sharesTag = "shares"
)

// setting is a flag's value as text, and where it was written.
type setting struct{ text, origin string }

// Attach supplies the flags that the command line left out, from getenv and
// from the file that the flag "config" names. Call it in a BeforeResolve hook.
func Attach(ctx *kong.Context, getenv func(string) string) error {
	var flags, ignored []*kong.Flag
	var path string
	for _, flag := range ctx.Flags() {
		switch flag.Name {
		case helpFlag:
		case configFlag:
			ignored = flagsOf(ctx, flag.Tag.Get(sharesTag))
			path, _ = ctx.FlagValue(flag).(string)
			if path == "" {
				path = strings.TrimSpace(getenv(envName(flag)))
			}
		default:
			flags = append(flags, flag)
		}
	}
	found := map[*kong.Flag]setting{}
	if path != "" {
		var err error
		if found, err = readFile(path, slices.Concat(ignored, flags)); err != nil {
			return fmt.Errorf("--%s: %w", configFlag, err)
		}
	}
	for _, flag := range flags {
		// Templates leave variables empty to mean unset.
		if text := getenv(envName(flag)); strings.TrimSpace(text) != "" {
			found[flag] = setting{text, envName(flag)}
		}
	}
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		s, ok := found[flag]
		if !ok {
			return nil, nil
		}
		return s.text, s.check(flag)
	}))
	return nil
}

func flagsOf(ctx *kong.Context, command string) []*kong.Flag {
	for _, child := range ctx.Model.Children {
		if child.Name == command {
			return child.Flags
		}
	}
	return nil
}

// check decodes the setting ahead of kong, whose error would not name the origin.
func (s setting) check(flag *kong.Flag) error {
	ctx := &kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(s.text, kong.FlagValueToken)}
	if err := flag.Mapper.Decode(ctx, reflect.New(flag.Target.Type()).Elem()); err != nil {
		return fmt.Errorf("%s: %w", s.origin, err)
	}
	return nil
}

func envName(flag *kong.Flag) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}
