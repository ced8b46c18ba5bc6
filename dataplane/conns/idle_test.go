package conns

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestIdleListMatchesASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var list idleList
	var want []*Conn // oldest first
	list.init()
	for step := range 20_000 {
		o := origin{Port: uint16(rng.IntN(5))}
		var got, taken *Conn
		switch op := rng.IntN(6); {
		case op < 3 || len(want) == 0:
			want = append(want, &Conn{Route: Route{origin: o}})
			list.add(want[len(want)-1])
		case op == 3:
			got, taken = list.oldest(), want[0]
		case op == 4:
			taken = want[rng.IntN(len(want))]
			got = taken
			list.remove(taken) // and again below
		default:
			got = list.newest[o]
			for _, c := range want {
				if c.Route.origin == o {
					taken = c
				}
			}
		}
		if got != nil {
			list.remove(got)
		}
		want = slices.DeleteFunc(want, func(c *Conn) bool { return c == taken })
		if got != taken || list.len != len(want) || len(list.newest) > len(want) {
			t.Fatalf("step %d: took %p, want %p; holds %d, want %d", step, got, taken, list.len, len(want))
		}
	}
}
