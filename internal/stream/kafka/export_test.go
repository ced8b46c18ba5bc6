package kafka

import (
	"context"

	"hooklane/internal/stream"
)

// Audit runs a member's audit now.
func Audit(ctx context.Context, m stream.Member) { m.(*member).audit(ctx) }
