package conns

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestTheIdleConnectionsMatchASlice(t *testing.T) {
	rng, p := rand.New(rand.NewPCG(1, 2)), new(Pool)
	for i := range p.shards {
		p.shards[i].init()
	}
	var want []*Conn // oldest first
	for step := range 20_000 {
		o := origin{Port: uint16(rng.IntN(5))}
		s := &p.shards[o.Port%3]
		var got, taken *Conn
		switch op := rng.IntN(6); {
		case op < 3 || len(want) == 0:
			c := &Conn{Route: Route{origin: o}, pool: p, shard: s}
			s.add(c)
			s.addIdle(c, time.Unix(int64(step), 0))
			want = append(want, c)
		case op == 3:
			got, taken = p.census(httpKind).oldest, want[0]
		case op == 4:
			taken = want[rng.IntN(len(want))]
			got = taken
			taken.shard.remove(taken) // and again below
		default:
			if conns := s.origins[o]; conns != nil {
				got = conns.newestIdle
			}
			for _, c := range want {
				if c.Route.origin == o {
					taken = c
				}
			}
		}
		if got != nil {
			got.shard.remove(got)
		}
		want = slices.DeleteFunc(want, func(c *Conn) bool { return c == taken })
		if all := p.census(httpKind); got != taken || all.idle != len(want) || all.open != len(want) || len(s.origins) > len(want) {
			t.Fatalf("step %d: took %p, want %p; holds %+v, want %d", step, got, taken, all, len(want))
		}
	}
}
