package main

import (
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const root = "../.."

func script(t *testing.T, text string) *exec.Cmd {
	needs(t, "curl")
	return command(t, "sh", "-ec", text)
}

func shell(t *testing.T, text string) (output string) {
	t.Helper()
	c := spawn(t, script(t, text))
	c.succeed()
	return c.output()
}

// TestQuickStart types the README's commands into three shells. Only the ports
// and the DNS server differ, so that it can run beside anything.
func TestQuickStart(t *testing.T) {
	s := newSite(t)
	_, section, _ := strings.Cut(readText(t, root+"/README.md"), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(blocks) != 3 {
		t.Fatalf("the quick start has %d blocks of commands, not 3", len(blocks))
	}
	dir := t.TempDir()
	terminal := func(text string) *child {
		cmd := script(t, text)
		cmd.Dir = dir
		cmd.Env = append(cmd.Env, "HOOKLANE_ADDR=0", "HOOKLANE_LISTEN=0", "HOOKLANE_OPS_LISTEN=0", "HOOKLANE_DNS_SERVER="+s.dns.Addr().String())
		return spawn(t, cmd)
	}

	buildLine, listenLine, _ := strings.Cut(blocks[0][1], "\n")
	build := exec.CommandContext(t.Context(), "sh", "-ec", buildLine)
	build.Dir = root
	build.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -o="+dir+"/")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", buildLine, err, output)
	}
	listener := terminal(listenLine)
	receiverAddress := listener.await(`url=https://(\S+) `)[0]
	apiAddress := terminal(blocks[1][1]).await(`msg=listening api=(\S+) `)[0]
	user := terminal(strings.NewReplacer("127.0.0.1:9000", receiverAddress, "127.0.0.1:8080", apiAddress).Replace(blocks[2][1]))
	user.succeed()
	user.await(`"status":"enabled"`)

	got := listener.await(`verified\n +webhook-id: (\S+)\n +webhook-attempt: 1\n +webhook-timestamp: (\d+)\n +webhook-signature: (\S+)\n +(.*"order.paid".*)\n`)
	verifier, err := webhooks.NewWebhook(regexp.MustCompile(`whsec_\w+`).FindString(listenLine))
	must(t, err)
	must(t, verifier.Verify([]byte(got[3]), http.Header{"Webhook-Id": {got[0]}, "Webhook-Timestamp": {got[1]}, "Webhook-Signature": {got[2]}}))
}

func TestEveryFlagIsDocumentedWithItsDefault(t *testing.T) {
	page := readText(t, referencePage)
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `--([a-z0-9-]+)[^|]*\\|([^|]*)\\|").FindAllStringSubmatch(page, -1) {
		defaults[row[1]] += row[2] // commands may differ in the default of a flag
	}
	exists := map[string]bool{}
	for _, command := range newParser(new(commands)).Model.Leaves(false) {
		for _, flag := range command.Flags {
			exists[flag.Name] = true
			documented, ok := defaults[flag.Name]
			if !ok || flag.HasDefault && !strings.Contains(documented, "`"+flag.Default+"`") {
				t.Errorf("--%s needs a row with its default, %q", flag.Name, flag.Default)
			}
			if flag.Help == "" {
				t.Errorf("--%s has no help", flag.Name)
			}
		}
	}
	for name := range defaults {
		if !exists[name] {
			t.Errorf("--%s has a row, but does not exist", name)
		}
	}
}

func TestTheExampleConfigFileIsValid(t *testing.T) {
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readText(t, root+"/docs/operations/configuration.md"))
	if example == nil {
		t.Fatal("there is no example")
	}
	_, err := newParser(new(commands)).Parse([]string{"serve", "--config", tempFile(t, example[1])})
	must(t, err)
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := readText(t, root+"/README.md")
	for _, page := range docPages(t) {
		if link := "(" + page + ")"; !strings.Contains(readme, link) {
			t.Errorf("no link to %s", link)
		}
	}
}
