//go:build !race

package main

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"hooklane/internal/model"
)

const receivingPage = "docs/guides/receiving.md"

// sample is a receiver of the merchants' page, which runs by the command in its first line.
type sample struct {
	desk
	command string
}

func newSample(t *testing.T, language string) sample {
	source := codeBlocks(t, receivingPage, "Verify the signature", language)[0]
	first := regexp.MustCompile(`^.*?(?://|#) ((\w+) .*?(\S+))\n`).FindStringSubmatch(source)
	if first == nil {
		t.Fatal("the sample's first line has no command")
	}
	needs(t, first[2])
	d := newDesk(t, "PORT=0", "TMPDIR="+t.TempDir())
	d.write(first[3], source)
	return sample{d, first[1]}
}

func (s sample) serve(secret string) (server *child, address string) {
	server = s.start("export WEBHOOK_SECRET='" + secret + "'\n" + s.command)
	return server, server.await(`http://(127\.0\.0\.1:\d+)\D`)[0]
}

// handmade is a request in which anything may be wrong. An empty header is left out.
type handmade struct{ id, timestamp, signature, body string }

func (h handmade) signedWith(key []byte) handmade {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(h.id + "." + h.timestamp + "." + h.body))
	h.signature = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	return h
}

func (h handmade) String() string {
	head := fmt.Sprintf("POST / HTTP/1.1\r\nHost: shop.example\r\nContent-Type: application/json\r\nContent-Length: %d\r\n", len(h.body))
	for name, value := range map[string]string{"id": h.id, "timestamp": h.timestamp, "signature": h.signature} {
		if value != "" {
			head += "webhook-" + name + ": " + value + "\r\n"
		}
	}
	return head + "\r\n" + h.body
}

// statusOf sends a request as it is. It returns 0 if no answer comes.
func statusOf(address, request string) int {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	go func() { // an answer may come before the end
		_, _ = io.WriteString(conn, request)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestTheVerificationSamples(t *testing.T) {
	for _, language := range []string{"go", "python", "js", "php"} {
		t.Run(language, func(t *testing.T) {
			s := briskSite(t, "--allow-http")
			sample, old, next := newSample(t, language), model.NewSecret(), model.NewSecret()
			withOld, oldAddress := sample.serve(old.String())
			withNext, nextAddress := sample.serve(" " + next.String() + "\r\n") // as pasted
			checkRefusals(t, oldAddress, old)
			checkNoSecret(t, sample)

			// Both endpoints sign alike, and their receivers hold one secret each.
			s.start()
			create := func(address, wantStatus string) (path string) {
				created := s.post(http.StatusCreated, "/v1/webhook_endpoints", fmt.Sprintf(`{"url":"http://%s/in","secret":%q}`, address, old))
				if created.Get("status").Str != wantStatus {
					t.Fatalf("created %s; want it %s", created, wantStatus)
				}
				return "/v1/webhook_endpoints/" + created.Get("id").Str
			}
			toOld, toNext := create(oldAddress, "enabled"), create(nextAddress, "pending")
			expect := func(id, endpoint string, status int) {
				s.post(http.StatusAccepted, "/v1/events", fmt.Sprintf(`{"id":%q,"type":"order.paid","endpoint":%q,"data":[ %s, "%s" ]}`,
					id, strings.TrimPrefix(endpoint, "/v1/webhook_endpoints/"), fragileData, strings.Repeat("注文🧾", 100_000)))
				s.awaitJSON("/v1/events/"+id+"/attempts", "data.0.status_code", strconv.Itoa(status))
			}
			expect("before", toOld, http.StatusNoContent)
			for _, endpoint := range []string{toOld, toNext} {
				s.post(http.StatusOK, endpoint+"/rotate_secret", fmt.Sprintf(`{"secret":%q}`, next))
			}
			s.post(http.StatusOK, toNext+"/enable", "")
			expect("during-old", toOld, http.StatusNoContent)
			expect("during-next", toNext, http.StatusNoContent)
			for _, endpoint := range []string{toOld, toNext} {
				s.post(http.StatusOK, endpoint+"/expire_previous_secret", "")
			}
			expect("after-old", toOld, http.StatusUnauthorized)
			expect("after-next", toNext, http.StatusNoContent)

			withOld.await(`(?s)verified before\n.*verified during-old\n`)
			withNext.await(`(?s)verified during-next\n.*verified after-next\n`)
			if wrong := regexp.MustCompile(`verified (bad|after-old)|Traceback|panic|PHP (Warning|Fatal|Deprecated)`).FindString(withOld.output()); wrong != "" {
				t.Errorf("the sample printed %q", wrong)
			}
		})
	}
}

func secondsFromNow(d time.Duration) string { return strconv.FormatInt(time.Now().Add(d).Unix(), 10) }

func checkRefusals(t *testing.T, address string, key []byte) {
	now := secondsFromNow(0)
	signed := func(id, timestamp, body string) handmade { return handmade{id, timestamp, "", body}.signedWith(key) }
	valid := signed("bad", now, fragileData) // each case spoils it in one way
	for name, request := range map[string]handmade{
		"a changed body":         {"bad", now, valid.signature, strings.Replace(fragileData, "1.10", "1.1", 1)},
		"a line feed added":      {"bad", now, valid.signature, fragileData + "\n"},
		"a changed id":           {"bad2", now, valid.signature, fragileData},
		"a changed timestamp":    {"bad", secondsFromNow(time.Minute), valid.signature, fragileData},
		"a wrong secret":         valid.signedWith(model.NewSecret()),
		"a stale timestamp":      signed("bad", secondsFromNow(-6*time.Minute), fragileData),
		"a future timestamp":     signed("bad", secondsFromNow(10*time.Minute), fragileData),
		"a timestamp of letters": signed("bad", "NaN", fragileData),
		"letters after the time": signed("bad", now+"x", fragileData),
		"a huge timestamp":       signed("bad", strings.Repeat("9", 5000), fragileData),
		"the least timestamp":    signed("bad", "-9223372036854775808", fragileData),
		"no id":                  signed("", now, fragileData),
		"no timestamp":           signed("bad", "", fragileData),
		"no signature":           {"bad", now, "", fragileData},
		"no headers or body":     {},
		"another version":        {"bad", now, "v2" + valid.signature[2:], fragileData},
		"a part of a signature":  {"bad", now, valid.signature[:20], fragileData},
		"malformed signatures":   {"bad", now, "v1 v1,  , v1,!!! true", fragileData},
		"bytes outside ASCII":    {"bad\xff", now, valid.signature[:len(valid.signature)-1] + "\xe9", fragileData},
	} {
		if got := statusOf(address, request.String()); got != http.StatusUnauthorized {
			t.Errorf("%s got %d", name, got)
		}
	}
	// A server may close these without an answer.
	for name, request := range map[string]string{
		"a body over the limit": signed("bad", now, strings.Repeat("x", 2<<20+1)).String(),
		"a body cut short":      strings.TrimSuffix(valid.String(), "}"),
		"a malformed length":    strings.Replace(valid.String(), "Content-Length: ", "Content-Length: -", 1),
	} {
		if got := statusOf(address, request); got != 0 && got/100 != 4 {
			t.Errorf("%s got %d", name, got)
		}
	}
	among := signed("good", now, fragileData)
	among.signature = "v1a,AAAA junk " + among.signature + " v1,AAAA"
	for name, request := range map[string]handmade{
		"a body that is not text":   signed("good", now, "\xff\x00\r\n "),
		"a clock two minutes ahead": signed("good", secondsFromNow(2*time.Minute), fragileData),
		"a signature among others":  among,
	} {
		if got := statusOf(address, request.String()); got != http.StatusNoContent {
			t.Errorf("%s got %d", name, got)
		}
	}
}

// checkNoSecret matters because anyone can sign with an empty key.
func checkNoSecret(t *testing.T, s sample) {
	server := s.start("unset WEBHOOK_SECRET\n" + s.command)
	if address := server.await(`set WEBHOOK_SECRET|http://(127\.0\.0\.1:\d+)\D`)[0]; address != "" { // PHP reads it for each request
		request := handmade{"bad", secondsFromNow(0), "", "{}"}.signedWith(nil)
		if got := statusOf(address, request.String()); got != http.StatusInternalServerError {
			t.Errorf("with no secret, the sample answered %d", got)
		}
	}
	server.await(`set WEBHOOK_SECRET`)
}

func TestTheExampleRequestVerifies(t *testing.T) {
	example := codeBlocks(t, receivingPage, "The request", "http")[0]
	request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(example)))
	must(t, err)
	body, err := io.ReadAll(request.Body)
	must(t, err)
	verifier, err := webhooks.NewWebhook(regexp.MustCompile(`whsec_\w+`).FindString(readText(t, root+"/"+receivingPage)))
	must(t, err)
	must(t, verifier.VerifyIgnoringTimestamp(body, request.Header))
}
