package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
)

func (s *site) endpoints(args ...string) *child {
	return spawn(s.t, hooklane(s.t, slices.Concat([]string{"endpoints"}, args, []string{"--api", s.api + "/", "--admin-key", s.adminKey})...))
}

func (s *site) importRows(text string, flags ...string) *child {
	return s.endpoints(append([]string{"import", tempFile(s.t, text)}, flags...)...)
}

func (s *site) export() string {
	path := filepath.Join(s.t.TempDir(), "endpoints.jsonl")
	s.endpoints("export", path).succeed()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		s.t.Errorf("the export is %v, %v", info, err)
	}
	return readText(s.t, path)
}

func TestImportNamesEachRowAtFault(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	rows := strings.Join([]string{
		fmt.Sprintf("\ufeff"+`{"external_id":"a","url":%q,"secret":%q}`, r.url, r.secret),
		``,
		`{"external_id":"b","url":"https://b.hooks.example","status":" Paused","signature":"sha256","secret":"hunter2"}`,
		`{"external_id":"c","url":"ftp://hunter2"}`,
		`{"url":"https://d.hooks.example"}`,
		`{"external_id":"e","url":"https://e.hooks.example","secrett":"hunter2"}`,
		`{"external_id":"f","url":`,
		"{\"external_id\":\"caf\xe9\"}",
		`{"external_id":"g","url":"https://g.hooks.example","status":5}`,
		`{"external_id":"h","url":"https://h.hooks.example","tenant":"other"}`,
	}, "\r\n")
	dry := s.importRows(rows, "--tenant", testTenant, "--dry-run")
	dry.fail("nothing was changed: 2 created, 0 updated, 0 unchanged, 7 failed")
	for _, fault := range []string{"4: url must", "5: external_id is required", "6: secrett is not", "7: the row is not valid JSON", "8: the row is not UTF-8", "9: status must", "10: tenant is"} {
		dry.fail("line " + fault)
	}
	if strings.Contains(dry.output(), "hunter2") || s.export() != "" {
		t.Error("the dry run showed a secret, or changed something")
	}
	s.importRows(rows, "--tenant", testTenant).fail("2 created")
	s.importRows(strings.Replace(rows, "Paused", "disabled", 1), "--tenant", testTenant).fail("0 created, 1 updated, 1 unchanged")
	s.importRows("[\n{}\n]").fail("not JSON Lines")
	s.importRows("\n").fail("no rows")
	s.publish("evt_1")
	if r.awaitDelivered("evt_1"); r.gotBody("webhook.ping") {
		t.Error("the import sent a ping")
	}
}

func TestAnExportMovesEndpointsWhole(t *testing.T) {
	s := briskSite(t).start()
	for _, fields := range []string{
		`"signature":"ed25519","retry":{"max_retries":3,"on_4xx":false},"ordering":"key","description":"é <b>"`,
		`"signature":"timestamped","signature_header":"Stripe-Signature","retry":{"schedule":[]},"rate_limit":0.5,"timeout":"3s","events":["a.*"]`,
	} {
		path := "/v1/webhook_endpoints/" + s.post(http.StatusCreated, "/v1/webhook_endpoints", `{"url":"https://a.hooks.example","verify":false,`+fields+`}`).Get("id").Str
		s.post(http.StatusOK, path+"/rotate_secret", "")
		s.post(http.StatusOK, path+"/disable", "")
	}
	var more strings.Builder
	for i := range 600 {
		fmt.Fprintf(&more, `{"tenant":%d,"external_id":"e%d","url":"https://a.hooks.example"}`+"\n", i%7, i)
	}
	s.importRows(more.String()).succeed()
	exported := s.export()
	s.importRows(exported).await("0 created, 0 updated, 602 unchanged")

	s.stop()
	s.adminKey = ""
	must(t, os.RemoveAll(s.dataDir))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(exported) // as PowerShell redirects
	must(t, err)
	s.start().importRows(utf16).succeed()
	lines := func(text string) []string { // an import does not carry over when an endpoint was disabled
		return slices.Sorted(strings.Lines(regexp.MustCompile(`"disabled_at":"[^"]*"`).ReplaceAllString(text, `"disabled_at":null`)))
	}
	before, after := lines(exported), lines(s.export())
	if !slices.Equal(before, after) || gjson.Get(before[0], "previous_secrets.#").Int() != 1 {
		t.Errorf("exported %.3000s\nand then %.3000s", before, after)
	}
}
