// Package pebblelog sends what Pebble has to say to slog.
package pebblelog

import (
	"fmt"
	"log/slog"
)

// Logger implements pebble.Logger.
type Logger struct {
	Log   *slog.Logger
	Store string // what the database holds
}

// Infof logs at the debug level, since Pebble's news is routine.
func (l Logger) Infof(format string, args ...any) {
	l.Log.Debug("storage", "store", l.Store, "detail", fmt.Sprintf(format, args...))
}

// Errorf logs an error.
func (l Logger) Errorf(format string, args ...any) {
	l.Log.Error("storage", "store", l.Store, "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble cannot go on after a failed write to its log.
func (l Logger) Fatalf(format string, args ...any) {
	panic(l.Store + ": " + fmt.Sprintf(format, args...))
}
