package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"hooklane/internal/stream"
	"hooklane/internal/task"
)

// newTopicGrace is how long a topic known to exist may take to be ready.
const newTopicGrace = time.Minute

// Ensure implements stream.Stream. It waits out transient faults, and returns once
// every partition has a leader. In a topic that exists, it changes only what would
// lose records or keep them for ever. Its error covers all the topics, so that an
// operator can fix them in one go.
func (s *Stream) Ensure(ctx context.Context, topics ...stream.Topic) error {
	began := time.Now()
	errs := make([]error, len(topics))
	for i, t := range topics {
		errs[i] = s.createIfMissing(ctx, t, began)
	}
	for i, t := range topics {
		if errs[i] == nil {
			errs[i] = s.checkExisting(ctx, t)
		}
		if errs[i] == nil && !s.replicate(ctx, t) {
			go s.keepReplicating(t)
		}
	}
	return cmp.Or(ctx.Err(), errors.Join(errs...))
}

// createIfMissing creates a topic if it is missing. began is when the wait for brokers began.
func (s *Stream) createIfMissing(ctx context.Context, t stream.Topic, began time.Time) error {
	for lastWarning := (time.Time{}); ; {
		v, err := awaitTopic(ctx, s, t.Name, newTopicGrace, func(ctx context.Context) (metadata, error) {
			v, err := fetchMetadata(ctx, s.client, t.Name)
			if v.missing() {
				return v, nil
			}
			return v, cmp.Or(err, v.err)
		})
		if errors.Is(err, kerr.TopicAuthorizationFailed) {
			return fmt.Errorf("topic %s: this user lacks the Describe permission on it", t.Name)
		} else if err != nil || !v.missing() {
			return err
		}

		choices := s.replicaChoices(v, time.Since(began))
		err = s.create(ctx, t, v, choices)
		switch {
		case err == nil, errors.Is(err, kerr.TopicAlreadyExists): // another process has just made it
			return nil
		case tooFewBrokers(err) && s.brokersMayCome(v, choices[0]):
			s.warnThrottled(&lastWarning, "waiting for more brokers; if there are no more, lower --replication-factor",
				t.Name, err)
		case !tooFewBrokers(err) && transientRefusal(err, v):
			s.warnThrottled(&lastWarning, "waiting to create a topic", t.Name, err)
		default:
			return s.cannotCreate(t, v, err)
		}
		if err := task.Sleep(ctx, reconnectPause); err != nil {
			return err
		}
	}
}

// transientRefusal reports whether a refused change of a topic is worth trying again.
// Unlike Redpanda's, Kafka's POLICY_VIOLATION comes from an operator's rule.
func transientRefusal(err error, v metadata) bool {
	return transient(err) && (v.redpanda() || !errors.Is(err, kerr.PolicyViolation))
}

// refusedSettings reports whether a new topic may have been refused for one of its settings.
func refusedSettings(err error, v metadata) bool {
	return errors.Is(err, kerr.InvalidConfig) || errors.Is(err, kerr.PolicyViolation) && !v.redpanda()
}

// create takes the first number of replicas that the brokers accept.
func (s *Stream) create(ctx context.Context, t stream.Topic, v metadata, choices []int) (refused error) {
	for _, replicas := range choices {
		with := creationSettings(t, replicas, v.redpanda())
		err := s.createWith(ctx, t, replicas, with)
		if refusedSettings(err, v) {
			err = s.createWith(ctx, t, replicas, with.essential())
		}
		if err == nil {
			s.log.Info("created a topic", "topic", t.Name, "partitions", t.Partitions, "replicas", replicas)
		}
		if !tooFewBrokers(err) {
			return err
		}
		refused = cmp.Or(refused, err)
	}
	return refused
}

func (s *Stream) createWith(ctx context.Context, t stream.Topic, replicas int, with settings) error {
	configs := map[string]*string{}
	for name, value := range with {
		configs[name] = &value
	}
	created, err := kadm.NewClient(s.client).CreateTopic(ctx, t.Partitions, int16(replicas), configs, t.Name)
	return withBrokerMessage(err, created.ErrMessage)
}

// withBrokerMessage adds a broker's own words to its error.
func withBrokerMessage(err error, message string) error {
	if err == nil || message == "" {
		return translate(err)
	}
	return fmt.Errorf("%s: %w", strings.TrimSuffix(message, "."), err)
}

func (s *Stream) cannotCreate(t stream.Topic, v metadata, err error) error {
	switch _, answered := errors.AsType[*kerr.Error](err); {
	case forbidden(err):
		err = errors.New("this user may not create it")
	case answered:
		err = fmt.Errorf("the broker refused to create it (%w)", err)
	}
	replicas := s.wantedReplicas(v)
	return fmt.Errorf("topic %s does not exist, and %w; %s",
		t.Name, err, v.createHint(t.Name, t.Partitions, replicas, creationSettings(t, replicas, v.redpanda())))
}

// checkExisting checks a topic that exists, and learns its limits.
func (s *Stream) checkExisting(ctx context.Context, want stream.Topic) error {
	ends, err := s.awaitOffsets(ctx, want.Name, logEnd, newTopicGrace)
	if err != nil {
		return err
	}
	v, err := s.awaitMetadata(ctx, want.Name, newTopicGrace)
	if err != nil {
		return err
	}
	have, err := s.awaitSettings(ctx, want.Name)
	switch {
	case forbidden(err) && want.External:
		s.log.Warn("not allowed to read a topic's settings", "topic", want.Name)
	case forbidden(err):
		return fmt.Errorf("topic %s: this user lacks the DescribeConfigs permission on it", want.Name)
	case err != nil:
		return fmt.Errorf("read the settings of topic %s: %w", want.Name, err)
	}

	empty := true
	for _, end := range ends {
		empty = empty && end == 0
	}
	issues := append(s.checkReplicas(want, v), have.review(want, v, empty)...)
	if more := len(ends) - int(want.Partitions); want.Grows && more < 0 {
		issues = append(issues, issue{fatal: true, problem: fmt.Sprintf(
			"has %d partitions, but must have %d; give --partitions %[1]d, and add more with `hooklane partitions grow`",
			len(ends), want.Partitions)})
	} else if want.ExactPartitions && !want.Grows && more != 0 {
		issues = append(issues, issue{fatal: true, problem: fmt.Sprintf(
			"has %d partitions, but must have %d; the count cannot change while the topic is in use",
			len(ends), want.Partitions)})
	}
	s.learnLimits(want, have)
	s.retrier.ids.LoadOrStore(want.Name, v.id)
	return s.resolveIssues(ctx, want.Name, v, issues)
}

func (s *Stream) learnLimits(want stream.Topic, have settings) {
	l := s.defaultLimit
	if want.MaxRecordBytes > 0 {
		l = limitsFor(want.MaxRecordBytes)
	}
	if most, ok := have.number(maxMessageBytes); ok {
		l.batchBytes = min(l.batchBytes, int(most))
		l.recordBytes = min(l.recordBytes, l.batchBytes-minFramingBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.recreatable = want.Compact && !want.Grows
	s.limits[want.Name] = l
}

// resolveIssues fixes what it can. Of the other issues, it returns the fatal ones and logs the rest.
func (s *Stream) resolveIssues(ctx context.Context, topic string, v metadata, issues []issue) error {
	var faults []error
	for _, f := range issues {
		if f.autoFix {
			err := s.alter(ctx, topic, f.fix)
			if err == nil {
				s.log.Warn("changed a topic's settings", "topic", topic, "to", strings.Join(f.fix.pairs(), " "),
					"because", f.problem)
				continue
			}
			f.problem += ", and " + notChanged(err)
		}
		if f.fix != nil {
			f.problem += "; " + v.alterHint(topic, f.fix)
		}
		if f.fatal {
			faults = append(faults, topicError(topic, errors.New(f.problem)))
		} else {
			s.warnAboutSetting(topic, f.problem)
		}
	}
	return errors.Join(faults...)
}

func notChanged(err error) string {
	if forbidden(err) {
		return "this user may not change it"
	}
	return fmt.Sprintf("it could not be changed (%v)", err)
}

func (s *Stream) warnAboutSetting(topic, problem string) {
	s.log.Warn("check a topic's settings", "topic", topic, "setting", problem)
}

func (s *Stream) awaitSettings(ctx context.Context, topic string) (settings, error) {
	return retry(ctx, s, func() (settings, error) { return s.describe(ctx, topic) })
}

func (s *Stream) describe(ctx context.Context, topic string) (settings, error) {
	all, err := kadm.NewClient(s.client).DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	described, err := all.On(topic, func(c *kadm.ResourceConfig) error { return c.Err })
	have := settings{}
	for _, c := range described.Configs {
		if c.Value != nil {
			have[c.Key] = *c.Value
		}
	}
	return have, err
}

// alter changes some of a topic's settings, and leaves the others.
func (s *Stream) alter(ctx context.Context, topic string, set settings) error {
	var changes []kadm.AlterConfig
	for name, value := range set {
		changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: &value})
	}
	refused, err := retry(ctx, s, func() (refused, _ error) {
		answers, err := kadm.NewClient(s.client).AlterTopicConfigs(ctx, changes, topic)
		if err != nil {
			return nil, err
		}
		answer, err := answers.On(topic, func(a *kadm.AlterConfigsResponse) error { return a.Err })
		if kerr.IsRetriable(err) {
			return nil, err
		}
		return withBrokerMessage(err, answer.ErrMessage), nil
	})
	return cmp.Or(err, refused)
}

// RecordLimit returns the size of the largest record that a topic takes now. It asks
// the broker, since an operator may have lowered max.message.bytes after Ensure.
func (s *Stream) RecordLimit(ctx context.Context, topic string) (bytes int, err error) {
	have, err := s.describe(ctx, topic)
	bytes = s.limitsOf(topic).recordBytes
	if most, ok := have.number(maxMessageBytes); ok {
		bytes = min(bytes, int(most)-minFramingBytes)
	}
	return bytes, err
}
