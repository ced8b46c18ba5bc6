package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestKillUnderLoadLosesNothing(t *testing.T) { killUnderLoad(briskSite(t), 20) }

// Each kill costs a session timeout here, and brokers allow none under 6 s by default.
func TestKillUnderLoadLosesNothingOnBrokers(t *testing.T) {
	c := newCluster(t)
	c.flags = append(c.flags, "--session-timeout", "6s")
	killUnderLoad(c.site, 2)
}

func killUnderLoad(s *site, kills int) {
	r := s.start().newReceiver()
	s.register(r)
	seen := map[string]bool{}
	r.answerWith(func(w webhook) int {
		again := seen[w.id]
		seen[w.id] = true
		switch {
		case !again && strings.HasPrefix(w.id, "held"):
			return hang
		case !again && len(seen)%10 == 0: // so that kills also hit the retry log
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})

	var accepted []string
	random := rand.New(rand.NewPCG(1, 2))
	for round := range kills {
		// This one is in flight at the kill, while later ones settle.
		held := fmt.Sprint("held-", round)
		s.publish(held)
		r.await(held, hang)
		finish := s.load(fmt.Sprint("evt-", round))
		// Offsets are committed each second, and kills must fall on both sides of that.
		time.Sleep(time.Duration(100+random.IntN(1400)) * time.Millisecond)
		s.kill()
		accepted = append(append(accepted, held), finish()...)
		s.start()
	}
	if len(accepted) < 2*kills {
		s.t.Fatalf("only %d events were accepted, which is no load", len(accepted))
	}
	r.awaitDelivered(accepted...)
	s.t.Logf("%d events were accepted and arrived", len(accepted))
}

// load publishes events until the process dies. finish returns those that got a 202.
func (s *site) load(prefix string) (finish func() []string) {
	var writers sync.WaitGroup
	accepted := make([][]string, 8)
	for writer := range accepted {
		writers.Go(func() {
			for range time.Tick(5 * time.Millisecond) {
				id := fmt.Sprintf("%s-%d-%d", prefix, writer, len(accepted[writer]))
				status, answer, err := s.request(http.MethodPost, s.api+"/v1/events", sampleEvent(id))
				if status != http.StatusAccepted {
					if err == nil {
						s.t.Errorf("%s got %d %s", id, status, answer)
					}
					return
				}
				accepted[writer] = append(accepted[writer], id)
			}
		})
	}
	return func() []string {
		writers.Wait()
		return slices.Concat(accepted...)
	}
}

func TestStopDoesNotWaitForAHangingReceiver(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	endpoint := s.register(r)
	// With its longest timeout, an attempt cannot end by itself before the stop does.
	s.expect(http.StatusOK, http.MethodPatch, s.api+endpoint, `{"timeout":"30s"}`)
	r.answerAll(hang)
	ids := eventIDs(20) // some in flight, the rest queued
	s.publish(ids...)
	r.await(ids[0], hang)
	s.stop()

	r.answerAll(http.StatusOK)
	s.start()
	r.awaitDelivered(ids...)
	if again := r.await(ids[0], http.StatusOK); again.attempt != "1" {
		t.Errorf("the attempt that the stop cut short was counted: the next is number %s", again.attempt)
	}
}

// beginPublish returns once the API is waiting for the event's body.
func (s *site) beginPublish(id string) (finish func() (status int)) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.api, "http://"))
	must(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	answers := bufio.NewReader(conn)
	send := func(text string) int {
		_, err := conn.Write([]byte(text))
		must(s.t, err)
		resp, err := http.ReadResponse(answers, nil)
		must(s.t, err)
		defer resp.Body.Close()
		return resp.StatusCode
	}
	head := "POST /v1/events HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\nHooklane-Tenant: %s\r\n" +
		"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n"
	if status := send(fmt.Sprintf(head, s.adminKey, testTenant, len(sampleEvent(id)))); status != http.StatusContinue {
		s.t.Fatalf("got %d before the body", status)
	}
	return func() int { return send(sampleEvent(id)) }
}

func TestStopFinishesARequestInHand(t *testing.T) {
	s := briskSite(t).start()
	r := s.newReceiver()
	s.register(r)
	finish := s.beginPublish("in-hand")
	s.terminate()
	s.await("stopping")
	if why := s.expect(http.StatusServiceUnavailable, http.MethodGet, s.ops+"/ready", ""); !strings.Contains(why, "stopping") {
		t.Errorf("/ready says %q", why)
	}
	if status := finish(); status != http.StatusAccepted {
		t.Errorf("the request got %d", status)
	}
	s.succeed()
	s.start()
	r.awaitDelivered("in-hand")
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	s := newSite(t).start()
	s.beginPublish("stalled")
	s.terminate()
	s.await("stopping")
	s.terminate()
	if status := s.wait(); status != 128+int(syscall.SIGTERM) {
		t.Errorf("exit status %d", status)
	}
}
