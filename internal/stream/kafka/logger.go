package kafka

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// clientLogger passes on the clients' warnings, which name topics but hold no
// records. In an outage each retry has a warning, so repeats are left out for a while.
type clientLogger struct {
	log *slog.Logger

	mu         sync.Mutex
	lastLogged map[string]time.Time // by message, of which the client has a fixed set
}

func (*clientLogger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (l *clientLogger) Log(_ kgo.LogLevel, message string, pairs ...any) {
	for _, value := range pairs {
		if err, ok := value.(error); ok && errors.Is(err, context.Canceled) {
			return // this process cancelled the call
		}
	}
	if l.due(message) {
		l.log.With(pairs...).Warn("kafka client", "detail", message)
	}
}

func (l *clientLogger) due(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lastLogged[message]) < warnInterval {
		return false
	}
	l.lastLogged[message] = time.Now()
	return true
}
