package scenario

import (
	"strings"
	"testing"
)

func TestTheLimitIsNamed(t *testing.T) {
	for want, s := range map[string]utilization{
		"node":                {Cores: Cores{Nodes: 0.97, Receivers: 0.3}, nodeLimit: 1, ownLimit: 1, behind: true},
		"the receivers took":  {Cores: Cores{Nodes: 0.6, Receivers: 0.6, Others: 0.3}, nodeLimit: 1, ownLimit: 1, behind: true},
		"the node took":       {Cores: Cores{Nodes: 1.1, Receivers: 0.4, Others: 0.3}, ownLimit: 2, behind: true},
		"the generator took":  {Cores: Cores{Nodes: 3, Generator: 1.9, Receivers: 3}, nodeLimit: 8, ownLimit: 2, farmLimit: 8, behind: true},
		"receivers":           {Cores: Cores{Nodes: 3, Generator: 0.5, Receivers: 7.5}, nodeLimit: 8, ownLimit: 2, farmLimit: 8, behind: true},
		"generator":           {Cores: Cores{Nodes: 1, Generator: 1}, ownLimit: 16, behind: true},
		"took the events too": {Cores: Cores{Nodes: 0.2}, ownLimit: 2, publishing: 0.99, behind: true},
		"no CPU was full":     {Cores: Cores{Nodes: 0.2}, ownLimit: 2, behind: true},
		"none":                {Cores: Cores{Nodes: 0.2}, ownLimit: 2, publishing: 0.99},
	} {
		if got := s.limit(); got != want && (!strings.Contains(want, " ") || !strings.Contains(got, want)) {
			t.Errorf("%+v: got %q, want %q", s, got, want)
		}
	}
}
