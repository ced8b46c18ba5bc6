package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

// fragileData changes if anything on its way decodes and encodes it.
const fragileData = `{"z":9007199254740993,"p":1.10,"a":"R&D <b>","b":"\u00e9","c":"é","d":"x\/y","s":"x\u0000y"}`

func TestBytesSurviveARetryAcrossARestart(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	s.register(r)
	r.answerAll(http.StatusInternalServerError)
	event := envelope("evt_1", "order.paid", fragileData)
	s.post(http.StatusAccepted, "/v1/events", event)
	if first := r.await("evt_1", http.StatusInternalServerError); first.body != event || first.attempt != "1" {
		t.Errorf("the first attempt is %+v", first)
	}
	s.awaitMetric("hooklane_retry_log_deliveries", 1)
	s.stop()

	r.answerAll(http.StatusOK)
	s.start()
	if retry := r.await("evt_1", http.StatusOK); retry.body != event || retry.attempt == "1" {
		t.Errorf("the retry is %+v", retry)
	}
	s.awaitMetric("hooklane_retry_log_deliveries", 0)
}

func TestGitHubPayloadsArriveByteForByte(t *testing.T) {
	path := os.Getenv("HOOKLANE_TEST_GITHUB_EXAMPLES")
	if path == "" {
		lacks(t, "HOOKLANE_TEST_GITHUB_EXAMPLES; see docs/contributing/development.md")
	}
	var kinds []struct {
		Name     string
		Examples []json.RawMessage
	}
	must(t, json.Unmarshal([]byte(readText(t, path)), &kinds))

	s := briskSite(t).start()
	r := s.newReceiver()
	s.register(r)
	sent := map[string]string{}
	for _, kind := range kinds {
		for i, example := range kind.Examples {
			id := fmt.Sprintf("%s-%d", kind.Name, i)
			sent[id] = envelope(id, "github."+kind.Name, string(example))
			s.post(http.StatusAccepted, "/v1/events", sent[id])
		}
	}
	if len(sent) != 329 {
		t.Fatalf("%s has %d payloads, not 329", path, len(sent))
	}
	for id, event := range sent {
		if r.await(id, http.StatusOK).body != event {
			t.Errorf("%s changed on its way", id)
		}
	}
}

// checkEventLimit sends an event of exactly limit bytes, and one a byte larger.
func checkEventLimit(s *site, r *receiver, limit int) {
	s.t.Helper()
	largest := envelope("big", "t", `"`+strings.Repeat("x", limit-len(envelope("big", "t", `""`)))+`"`)
	s.post(http.StatusRequestEntityTooLarge, "/v1/events", strings.Replace(largest, "big", "over", 1))
	s.post(http.StatusAccepted, "/v1/events", largest)
	if r.await("big", http.StatusOK).body != largest {
		s.t.Error("the largest event changed on its way")
	}
	r.expectNone("over")
}

func TestTheLargestEventArrives(t *testing.T) {
	s := briskSite(t, "--max-event-bytes", "10 MiB").start()
	r := s.newReceiver()
	s.register(r)
	checkEventLimit(s, r, 10<<20)
}
