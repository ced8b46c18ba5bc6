package registry

import (
	"log/slog"
	"testing"

	"hooklane/controlplane/internal/database"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

func TestAClaimThatIsNotPublishedPassesOnWithItsMessageID(t *testing.T) {
	onBoth(t, func(t *testing.T, cfg Config) {
		r, _ := start(t, cfg)
		ctx, claims := t.Context(), r.Store().Claims
		take := func(messageID, wantID string, wantWon bool) store.Claim {
			t.Helper()
			claim, won, err := claims.Take(ctx, store.Claim{ID: "order", MessageID: messageID, Expires: model.Never})
			if err != nil || won != wantWon || claim.MessageID != wantID {
				t.Fatalf("%s got %+v, %v, %v", messageID, claim, won, err)
			}
			return claim
		}
		refused := take("first", "first", true)
		take("while it is held", "first", false)
		claims.End(ctx, refused, false)
		claims.Flush()
		stalled := take("after a failure", "first", true)
		must(t, r.db.Exec(ctx, `UPDATE message_claims SET lease_ms = 2`))
		last := take("after a crash", "first", true)
		claims.End(ctx, stalled, false)
		claims.Flush()
		take("after the late end of another's lease", "first", false)
		claims.End(ctx, last, true)
		claims.Flush()
		if !take("once it is published", "first", false).Published() {
			t.Error("the claim is not final")
		}

		must(t, r.db.Exec(ctx, `UPDATE message_claims SET expires_ms = 1`))
		claims.End(ctx, take("second", "second", true), false)
		claims.Flush()
		other, _, err := claims.Take(ctx, store.Claim{ID: "order", MessageID: "third", Content: "other", Expires: model.Never})
		if other.MessageID != "third" || err != nil {
			t.Errorf("other content got the id %s, under which the nodes would refuse it: %v", other.MessageID, err)
		}
		must(t, r.db.Exec(ctx, `UPDATE message_claims SET expires_ms = 1`))
		r.Store().DeleteExpired(ctx, 0, slog.Default())
		if left, err := database.Value[int](ctx, r.db, `SELECT count(*) FROM message_claims`); left != 0 || err != nil {
			t.Errorf("%d are left: %v", left, err)
		}
	})
}
