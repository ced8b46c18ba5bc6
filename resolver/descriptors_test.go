package resolver

import "testing"

func TestALookupLeavesTheLastDescriptorsAlone(t *testing.T) {
	r := newRig(t, func(c *Config, _ *limits) { c.HighestDescriptor = 2 })
	r.add("shop.example. 60 A 192.0.2.1")
	r.wantError("shop.example", ErrUnavailable)
}
