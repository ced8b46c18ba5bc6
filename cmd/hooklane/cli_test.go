package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"hooklane/cmd/hooklane/internal/cli"
)

// cli starts a client command, in a shell that is set up for listen and serve too.
func (s *site) cli(args ...string) *child {
	cmd := hooklane(s.t, args...)
	cmd.Env = append(cmd.Env, "HOOKLANE_API="+s.api, "HOOKLANE_ADMIN_KEY="+s.adminKey, "HOOKLANE_TENANT="+testTenant,
		"HOOKLANE_SECRET=meant-for-listen", "HOOKLANE_MAX_CONCURRENCY=3")
	return spawn(s.t, cmd)
}

// says runs a command that must succeed, and returns the groups of pattern's match.
func (s *site) says(pattern string, args ...string) []string {
	s.t.Helper()
	c := s.cli(args...)
	c.succeed()
	return c.await(pattern)
}

func (s *site) cliJSON(args ...string) gjson.Result {
	s.t.Helper()
	return gjson.Parse(s.says(`(?m)^(\{.*\})$`, append(args, "--json")...)[0])
}

// piped runs a command in this process, since a child's standard input is its lifeline.
func (s *site) piped(input string, args ...string) string {
	s.t.Helper()
	command, err := newParser(new(commands)).Parse(append(args, "--api", s.api, "--admin-key", s.adminKey))
	must(s.t, err)
	command.BindTo(s.t.Context(), (*context.Context)(nil))
	var out strings.Builder
	must(s.t, command.Run(&cli.Console{In: strings.NewReader(input), Out: &out, Err: &out}))
	return out.String()
}

func TestEndpointsFromTheCommandLine(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	beside := spawn(t, hooklane(t, "endpoints", "list", "--api", s.api, "--data-dir", s.dataDir))
	beside.succeed()
	beside.await("no endpoints")
	spawn(t, hooklane(t, "endpoints", "list", "--api", s.api)).fail("give --admin-key or --api-key")
	r.answerAll(http.StatusUnauthorized)
	id := s.says(`(?s)id +(we_\w+).*status +pending.*ping +failed +401.*not shown again.*endpoints enable we_`,
		"endpoints", "create", r.url, "secret@"+tempFile(t, r.secret+"\r\n"), "events=order.*, refund.*", "Rate-Limit=100", "headers.X-Shop=a,b=c")[0]
	s.cli("endpoints", "pause", id).fail("`hooklane endpoints enable` succeeds")
	s.cli("endpoints", "enable", id).fail("answered with 401")
	s.cli("endpoints", "test", id).fail("the test failed")
	r.answerAll(http.StatusOK)
	s.says(id+" is enabled", "endpoints", "enable", " "+id+"\r")
	s.says(`succeeded +200`, "endpoints", "test", id, "order.paid")

	got := s.cliJSON("endpoints", "update", id, "description=42", "rate_limit=", "retry.on_4xx=False", "retry.schedule=1s,2s", "max_concurrency:=7")
	if got := got.Get(`[description,rate_limit,retry,max_concurrency,events,headers,secret]`).Raw; got !=
		`["42",null,{"schedule":["1s","2s"],"on_4xx":false},7,["order.*","refund.*"],{"X-Shop":"********"}]` {
		t.Error("updated to", got)
	}
	for complaint, field := range map[string]string{
		"colour is not": "colour=red", "expected integer": "max_concurrency=many", "FIELD=VALUE": "https://a.example/?a=b", "is not JSON": "auth:={",
		"is not UTF-8": "description=caf\xe9",
	} {
		s.cli("endpoints", "update", id, field).fail(complaint)
	}
	s.cli("endpoints", "update", id, "retry=", "retry.factor=2").fail("given twice")
	s.says(id+" is paused", "endpoints", "pause", id)
	s.says(`ID +TENANT +STATUS.*\n`+id+` +m_42 +paused +healthy +order\.\*,refund\.\* +https://\S+ +endpoint_paused`,
		"endpoints", "list", "status=paused")
	s.says("no endpoints", "endpoints", "list", "status=enabled")
	s.says(id+" is enabled", "endpoints", "resume", id)
	s.says(`(?s)previous_secret_expires_at +20.*\nsecret +whsec_`, "endpoints", "rotate-secret", id, "keep_old_for=1h")
	s.says(id+" is disabled", "endpoints", "disable", id)
	s.says(id+" is enabled", "endpoints", "enable", id, "--skip-ping")

	key := "--api-key=" + s.post(http.StatusCreated, "/v1/tenants/"+testTenant+"/keys", `{"scopes":["webhook:read"]}`).Get("key").Str
	if listed := s.cliJSON("endpoints", "list", key); listed.Get("id").Str != id {
		t.Error("listed", listed)
	}
	s.cli("endpoints", "delete", id, key).fail("lack the scope webhook:write")
	s.cli("cluster", "status", key).fail("takes the admin key")
	s.cli("endpoints", "list", "--admin-key", "wrong").fail("check --api-key, --admin-key")
	s.cli("endpoints", "list", "--tenant", "").fail("--tenant must not be empty")
	s.cli("endpoints", "list", "--api-key", "").fail("--api-key must not be empty")
	s.cli("endpoints", "delete", "").fail("must be an id")
	s.says(id+" is deleted", "endpoints", "delete", id)
	s.cli("endpoints", "get", id).fail("no such endpoint")
	s.stop()
	s.cli("send", "a", "1", "--event-id", "evt_1").fail("--api is its URL. With --event-id evt_1")
}

func TestSendKeepsBytes(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	id := filepath.Base(s.register(r))
	const data = "{ \"b\":1.50,\r\n\t\"a\":\"<é\\u00e9>\u2028\", \"n\":12345678901234567890}"
	for _, event := range []string{
		s.says(`^(evt_\w+)\n$`, "send", "order.paid", data)[0],
		s.cliJSON("send", "order.paid", "@"+tempFile(t, "\ufeff"+data+"\n"), "--only-endpoint", id, "--ordering-key", `"`).Get("id").Str,
		strings.TrimSpace(s.piped(data, "send", "order.paid", "-", "--tenant", testTenant)),
	} {
		if body := r.await(event, http.StatusOK).body; !strings.HasSuffix(body, `"data":`+data+"}") {
			t.Errorf("got %q", body)
		}
	}
	s.says("^whole\n$", "send", "order.paid", data, "--whole-body", "--event-id", "whole")
	if body := r.await("whole", http.StatusOK).body; body != data {
		t.Errorf("got %q", body)
	}
	s.cli("send", "order.paid", `1,"tenant":"other"`).fail("not one JSON value")
	s.cli("send", "order.paid", "\"caf\xe9\"").fail("UTF-8")
	s.cli("send", "order paid", "1").fail("type must")
}

func TestTailReplayAndDeadLetters(t *testing.T) {
	s := briskSite(t, "--allow-http").start()
	const hostile = "\x1b[2J\u009b31m\r\nforged\u202e"
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, hostile, http.StatusBadRequest) }))
	defer refusing.Close()
	tail, tailJSON := s.cli("tail"), s.cli("tail", "--json", "--failed-only")
	id := s.cliJSON("endpoints", "create", refusing.URL, "verify=false", "retry.on_4xx=false").Get("id").Str
	s.publish("evt_1", "evt_2")
	tail.await(id + `  evt_1  #1 +failed +400 .*` + regexp.QuoteMeta(`\x1b[2J\u009b31m\r\nforged\u202e`))
	if said := gjson.Get(tailJSON.await(`(.*"evt_2".*)\n`)[0], "response_snippet").Str; !strings.HasPrefix(said, hostile) {
		t.Errorf("the JSON has %q", said)
	}

	r := s.newReceiver()
	s.says("enabled", "endpoints", "update", id, "url="+r.url, "secret="+r.secret)
	letter := s.says(`(dl_\w+) +20\S+ +delivery +open +rejected +\S+ +m_42 +`+id+` +evt_1\n`, "dead", "list")[0]
	body := s.piped("", "dead", "get", letter, "--bytes-only")
	s.cli("dead", "resend", "dl_0_99_1", letter).fail("1 of 2 were not sent")
	if again := r.await("evt_1", http.StatusOK); again.body != body || again.attempt != "2" {
		t.Errorf("got %+v, want attempt 2 of %s", again, body)
	}
	tail.await(`evt_1  #2 +succeeded`)

	s.cli("replay", id, "--since", "1h", "--until", "2h ago").fail("before --until")
	s.cli("replay", id, "--since", "yesterday").fail("no duration such as 2h")
	s.says(`rpl_\w+ is completed: 2 scanned, 1 sent, 0 expired`, "replay", id, "--since", "1h")
	tail.await(`evt_2  #2 +succeeded`)
	if job := s.cliJSON("replay", "all", "--since", "2020-01-01", "--delivered-too", "--detach"); job.Get("[status,only_failed,endpoint_id]").Raw != `["running",false,null]` {
		t.Error("started", job)
	}
	tail.await(`evt_2  #3 `)

	s.says(`evt_3`, "send", "order.paid", "{}", "--event-id", "evt_3", "--only-endpoint", "we_typo")
	eventually(t, "a dead record", func() bool { return s.cliJSON("dead", "list", "--newest", "1").Get("kind").Str == "record" })
	record := s.cliJSON("dead", "list").Get("id").Str
	s.cli("dead", "resend", record).fail("endpoint is not one of the tenant's")
	s.piped(strings.Replace(s.piped("", "dead", "get", record, "--bytes-only"), "we_typo", id, 1), "dead", "resend", record, "--corrected", "-")
	r.awaitDelivered("evt_3")

	for c, attempt := range map[*child]string{tail: "evt_1  #1", tailJSON: `"evt_1"`} {
		if c.stop(); strings.ContainsAny(c.output(), "\x1b\u009b\r\u202e") || strings.Count(c.output(), attempt) != 1 {
			t.Errorf("tail printed %q", c.output())
		}
	}
}

func TestBashCompletes(t *testing.T) {
	t.Parallel()
	needs(t, "bash")
	self, bin := hooklane(t), t.TempDir()
	must(t, os.Symlink(self.Path, filepath.Join(bin, "hooklane")))
	for typed, want := range map[string][]string{
		"e":                          {"endpoints", "erase", "events"},
		"comp":                       {"completion"},
		"endpoints r":                {"resume", "rotate-secret"},
		"dead ''":                    {"list", "get", "resend", "dismiss", "erase"},
		"tail we_1 --json --f":       {"--failed-only"},
		"completion ''":              {"bash", "zsh", "fish"},
		"serve --log-format = j":     {"json"},
		"dead resend --corrected ''": nil, // so bash offers files
	} {
		cmd := command(t, "bash", "-ec", fmt.Sprintf(`eval "$(hooklane completion bash)"
			COMP_WORDS=(hooklane %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			spec=($(complete -p hooklane)); "${spec[${#spec[@]}-2]}"; echo "${COMPREPLY[*]}"`, typed))
		cmd.Env = append(cmd.Env, runMain+"=1", "PATH="+bin+":"+os.Getenv("PATH"))
		c := spawn(t, cmd)
		if c.succeed(); !slices.Equal(strings.Fields(c.output()), want) {
			t.Errorf("%s gave %q, want %q", typed, c.output(), want)
		}
	}
}
