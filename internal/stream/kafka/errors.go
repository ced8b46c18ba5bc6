package kafka

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// translate gives the client's errors the names that package stream has for them.
func translate(err error) error {
	switch {
	case errors.Is(err, kgo.ErrClientClosed):
		return stream.ErrClosed
	case errors.Is(err, kerr.MessageTooLarge):
		return fmt.Errorf("%w for the topic's max.message.bytes: %w", stream.ErrTooLarge, err)
	}
	return err
}

func missingTopic(name string) error { return fmt.Errorf("topic %s does not exist", name) }

func deletedTopic(name string) error {
	return fmt.Errorf("topic %s was deleted while in use: %w", name, kerr.UnknownTopicID)
}

// passing reports whether waiting may mend err.
func passing(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err)
}

// refusal reports whether joining the group again would fail in the same way.
func refusal(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	switch code {
	case kerr.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.InvalidGroupID,
		kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol:
		return true
	}
	return false
}
