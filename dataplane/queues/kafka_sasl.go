package queues

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"hooklane/internal/model"

	"hooklane/dataplane/conns"
)

// maxSCRAMIterations is Kafka's own limit. The broker names the number, and we pay for it.
const maxSCRAMIterations = 16384

// logIn does the SASL login. It sets c.loggedIn, or else returns why not.
func (k *kafka) logIn(b *batch, c *queueConn) (r model.Result, err error) {
	offer := kmsg.SASLHandshakeResponse{Version: saslHandshakeVersion}
	request := &kmsg.SASLHandshakeRequest{Version: offer.Version, Mechanism: k.mechanism.Name()}
	if err := kafkaCall(c, request, &offer); err != nil {
		return r, err
	}
	if offer.ErrorCode != 0 {
		return kafkaRefusal(offer.ErrorCode), nil
	}
	session, proof, err := k.mechanism.Authenticate(b.ctx, c.Route.Host)
	for done := false; err == nil && !done; {
		var challenge kmsg.SASLAuthenticateResponse
		switch err := kafkaCall(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: proof}, &challenge); {
		case err != nil:
			return r, err
		case challenge.ErrorCode != 0:
			return kafkaRefusal(challenge.ErrorCode), nil
		case iterationsOf(challenge.SASLAuthBytes) > maxSCRAMIterations:
			return conns.Failure(model.FaultProtocol, "the broker asks for over %d iterations of SCRAM: "+
				"set the user's password again with fewer", maxSCRAMIterations), nil
		}
		done, proof, err = k.answerChallenge(b, session, challenge.SASLAuthBytes)
	}
	c.loggedIn = err == nil
	return r, err
}

// answerChallenge takes turns at SCRAM's iterations, which cost milliseconds, and which a broker that
// hangs up can demand for every record. The endpoint's own turn comes first, so that it has
// only one place in the node's queue.
func (k *kafka) answerChallenge(b *batch, session sasl.Session, challenge []byte) (done bool, proof []byte, err error) {
	if iterationsOf(challenge) > 0 {
		for _, turns := range []chan struct{}{k.scramSlot, b.sender.scramSlots} {
			select {
			case turns <- struct{}{}:
				defer func() { <-turns }()
			case <-b.ctx.Done():
				return false, nil, b.ctx.Err()
			case <-time.After(time.Until(b.clock.Deadline())):
				return false, nil, context.DeadlineExceeded
			}
		}
	}
	return session.Challenge(challenge)
}

// iterationsOf returns zero for a challenge that asks for none.
func iterationsOf(challenge []byte) (most int) {
	for field := range bytes.SplitSeq(challenge, []byte(",")) {
		if digits, ok := bytes.CutPrefix(field, []byte("i=")); ok {
			n, _ := strconv.Atoi(string(digits)) // the largest int if it overflows
			most = max(most, n)
		}
	}
	return most
}
