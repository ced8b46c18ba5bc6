package awstest

import "testing"

// Bus makes an event bus, and returns the URL of a queue that gets the events that match a pattern.
func (s *Server) Bus(t testing.TB, name, pattern string) (queueURL string) {
	t.Helper()
	queueURL = s.Queue(t, name+"-bus")
	target := map[string]string{"Id": "queue", "Arn": "arn:aws:sqs:" + Region + ":" + Account + ":" + name + "-bus"}
	s.Call(t, EventBridge, "CreateEventBus", map[string]string{"Name": name}, nil)
	s.Call(t, EventBridge, "PutRule", map[string]string{"EventBusName": name, "Name": "rule", "EventPattern": pattern}, nil)
	s.Call(t, EventBridge, "PutTargets", map[string]any{"EventBusName": name, "Rule": "rule", "Targets": []any{target}}, nil)
	return queueURL
}
