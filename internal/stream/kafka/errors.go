package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"hooklane/internal/stream"
)

// translate gives the client's errors the names that package stream has for them.
func translate(err error) error {
	switch {
	case errors.Is(err, kgo.ErrClientClosed):
		return stream.ErrClosed
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return fmt.Errorf("%w for the topic's max.message.bytes: %w", stream.ErrTooLarge, err)
	}
	return err
}

func topicError(name string, err error) error { return fmt.Errorf("topic %s: %w", name, err) }

func missingTopic(name string) error { return fmt.Errorf("topic %s %w", name, stream.ErrNoTopic) }

func deletedTopic(name string) error {
	return fmt.Errorf("topic %s was deleted while in use: %w", name, kerr.UnknownTopicID)
}

// unknownTopic reports whether a broker says that it does not know a topic, which may yet exist.
func unknownTopic(err error) bool {
	return errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.UnknownTopicID)
}

// transient reports whether err may go away if the caller waits and tries again.
func transient(err error) bool {
	_, network := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return false
	case network, errors.Is(err, io.EOF), kerr.IsRetriable(err), kgo.IsRetryableBrokerErr(err):
		return true
	case errors.Is(err, kerr.PolicyViolation): // Redpanda's answer in recovery mode, and while it migrates a topic
		return true
	case errors.Is(err, kerr.UnknownServerError): // Redpanda's answer for much else, such as shutting down
		return true
	}
	// Metadata names a leader that is not in its list of brokers, as Redpanda's does
	// until an election. The client does not export this error.
	return strings.HasSuffix(err.Error(), "unknown broker")
}

// accessDenied reports whether the brokers will not answer this client until someone changes a setting.
func accessDenied(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	switch code {
	case kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.InvalidTopicException, kerr.InvalidGroupID, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat:
		return true
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// forbidden reports whether this user lacks a permission.
func forbidden(err error) bool {
	return errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed)
}

// groupRefused reports whether joining the group again would fail in the same way.
func groupRefused(err error) bool {
	code, _ := errors.AsType[*kerr.Error](err)
	switch code {
	case kerr.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.InvalidGroupID,
		kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol:
		return true
	}
	return false
}
