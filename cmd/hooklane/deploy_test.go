//go:build !race

package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const deployDir = root + "/deploy"

// deployTool prepares one of the programs that deploy/dev/tools installs, to run in deploy/.
func deployTool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		lacks(t, name+`; run: eval "$(deploy/dev/tools)"`)
	}
	cmd := command(t, name, args...)
	cmd.Env = append(cmd.Env, "HOME="+cmd.Dir, "KUBECONFIG="+filepath.Join(cmd.Dir, "none"))
	cmd.Dir = deployDir
	return cmd
}

func stdoutOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func expectToolRefusal(t *testing.T, cmd *exec.Cmd, words string) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), words) {
		t.Errorf("%s: %v; want a failure that says %q, not:\n%.2000s", cmd, err, words, output)
	}
}

// deployTexts returns what operators are given, by path. Reading it also ties the test cache to it.
func deployTexts(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, page := range []string{"operations/deploying", "operations/runbook"} {
		texts["docs/"+page+".md"] = readText(t, root+"/docs/"+page+".md")
	}
	// The example before this heading names the variables of deploy/dev/services, and has a test that runs it.
	const clusterPage = "docs/operations/cluster.md"
	_, rest, found := strings.Cut(readText(t, root+"/"+clusterPage), "\n## From the example to production\n")
	if !found {
		t.Fatalf("%s lacks the heading that follows its example", clusterPage)
	}
	texts[clusterPage] = rest
	must(t, fs.WalkDir(os.DirFS(root), "deploy", func(path string, entry fs.DirEntry, err error) error {
		if path == "deploy/dev" || path == "deploy/outbox" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() && entry.Name() != ".env" {
			texts[path] = readText(t, root+"/"+path)
		}
		return err
	}))
	return texts
}

func variableOf(flag string) string {
	return "HOOKLANE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// launch is how a container or a service manager starts Hooklane.
type launch struct {
	args []string
	env  map[string]string
}

// parse fails the test unless the launch is valid, and its command reads each of its HOOKLANE_ variables.
func (l launch) parse(t *testing.T) (parsed commands) {
	t.Run("parse", func(t *testing.T) { // which takes the variables back when it ends
		for name, value := range l.env {
			t.Setenv(name, value)
		}
		ctx, err := newParser(&parsed).Parse(l.args)
		if err != nil {
			t.Fatalf("%q: %v", l.args, err)
		}
		var read []string
		for _, flag := range ctx.Flags() {
			read = append(read, variableOf(flag.Name))
		}
		for name := range l.env {
			if strings.HasPrefix(name, "HOOKLANE_") && !slices.Contains(read, name) {
				t.Errorf("%q ignores %s", l.args, name)
			}
		}
	})
	return parsed
}

func TestDeployNamesOnlyFlagsThatExist(t *testing.T) {
	exists := map[string]bool{}
	for _, command := range newParser(new(commands)).Model.Leaves(false) {
		for _, flag := range command.Flags {
			exists["--"+flag.Name], exists[variableOf(flag.Name)] = true, true
		}
	}
	// Other programs' flags stand in these files too, so only those in backticks or after "hooklane" are taken.
	named := regexp.MustCompile("(HOOKLANE_[A-Z_]+)|`(--[a-z-]+)|\\bhooklane (?:[a-z]+ ){1,2}(--[a-z-]+)")
	found := 0
	for path, text := range deployTexts(t) {
		for _, match := range named.FindAllStringSubmatch(text, -1) {
			found++
			if name := strings.Join(match[1:], ""); !exists[name] {
				t.Errorf("%s names %s, which does not exist", path, name)
			}
		}
	}
	if found == 0 {
		t.Error("no name was found")
	}
}

func TestTheImageStartsHooklaneAndNotAsRoot(t *testing.T) {
	dockerfile := readText(t, deployDir+"/Dockerfile")
	instruction := func(name string) string {
		_, rest, _ := strings.Cut(dockerfile, "\n"+name+" ")
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	name, dataDir, _ := strings.Cut(instruction("ENV"), "=")
	args := strings.FieldsFunc(instruction("CMD"), func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
	serve := launch{args, map[string]string{name: dataDir}}.parse(t).Serve
	if serve.Listen.IsLoopback() || serve.OpsListen.IsLoopback() {
		t.Errorf("%s and %s cannot be reached from outside a container", serve.Listen, serve.OpsListen)
	}
	if user := instruction("USER"); !regexp.MustCompile(`^[1-9]\d*:`).MatchString(user) || !strings.Contains(dockerfile, "--chown="+user+" /out/data "+serve.DataDir+"\n") {
		t.Errorf("the user %q must be a number, not root, and own %s", user, serve.DataDir)
	}
	if goVersion := regexp.MustCompile(`\ngo (\d+\.\d+)`).FindStringSubmatch(readText(t, root+"/go.mod"))[1]; !strings.Contains(dockerfile, "golang:"+goVersion+" ") {
		t.Errorf("the image is not built with Go %s", goVersion)
	}
}

func TestTheSystemdUnitIsValidAndHardened(t *testing.T) {
	unit := readText(t, deployDir+"/systemd/hooklane.service")
	start := strings.Fields(regexp.MustCompile(`\nExecStart=(.*)`).FindStringSubmatch(unit)[1])
	variable := regexp.MustCompile(`\nEnvironment=(\w+)=(.*)`).FindStringSubmatch(unit)
	serve := launch{start[1:], map[string]string{variable[1]: variable[2]}}.parse(t).Serve
	if !strings.Contains(unit, "\nStateDirectory="+strings.TrimPrefix(serve.DataDir, "/var/lib/")+"\n") {
		t.Errorf("the service may not write to %s", serve.DataDir)
	}

	needs(t, "systemd-analyze")
	self, err := os.Executable() // verify wants a program that exists
	must(t, err)
	path := filepath.Join(t.TempDir(), "hooklane.service")
	must(t, os.WriteFile(path, []byte(strings.Replace(unit, start[0], self, 1)), 0o644))
	// An unknown key earns only a warning.
	if output, err := command(t, "systemd-analyze", "verify", path).CombinedOutput(); err != nil || strings.Contains(string(output), "hooklane.service") {
		t.Errorf("verify: %v\n%s", err, output)
	}
	stdoutOf(t, command(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", path))
}
