package model

import (
	"strings"
	"testing"
)

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestMatches(t *testing.T) {
	for _, c := range []struct{ patterns, covered, others string }{
		{"*", "a order.paid", ""},
		{"order.paid", "order.paid Order.PAID", "order order.paid.late order.pai"},
		{"order.*", "order.paid order.item.added ORDER.x", "order orders.paid my.order.paid"},
		{"a.b c.d.*", "a.b c.d.e", "c.d c.e"},
		{"*.created", "user.created customer.subscription.CREATED", "other.thing created user.created.late user.recreated"},
		{"order.*.completed", "order.payment.completed order.a.b.completed", "other.thing order.completed my.order.a.completed"},
		{"orders/*", "orders/paid", "other.thing orders.paid"},
		{"invoice:*", "invoice:sent", "other.thing invoice.sent"},
		{"order_* user-*", "order_paid user-made", "orders order.paid"},
		{"*.item.*", "order.item.added", "item.added order.item order.items.added"},
		{"a*ab*b", "aabb aababb", "aab abb"},
		{"", "", "a"},
	} {
		for want, types := range map[bool]string{true: c.covered, false: c.others} {
			for eventType := range strings.FieldsSeq(types) {
				if Matches(strings.Fields(c.patterns), eventType) != want {
					t.Errorf("%q covers %s: %t", c.patterns, eventType, !want)
				}
			}
		}
	}
}

func TestNames(t *testing.T) {
	longest := strings.Repeat("x", MaxNameBytes)
	for name, c := range map[string]struct {
		parse     func(string) (string, error)
		good, bad []string
	}{
		"tenant":  {ParseTenant, []string{" M_42\r\n", "a.b*"}, nil},
		"type":    {ParseEventType, []string{" Order.paid\t", "pull_request:opened"}, []string{"*", "a.*"}},
		"pattern": {ParsePattern, []string{" * ", "order.*\n", "a.b.*", "order*", "*.paid", "a.*.b", "*.*"}, []string{".*", `order\..*`, "*a*b*c*d*"}},
		"id":      {func(s string) (string, error) { return s, CheckEventID(s) }, []string{"evt_01", `"<*>`}, []string{"a.b", " a"}},
	} {
		for _, in := range append(c.good, longest) {
			if got, err := c.parse(in); err != nil || got != strings.TrimSpace(in) {
				t.Errorf("%s %q gave %q, %v", name, in, got, err)
			}
		}
		for _, in := range append(c.bad, "", " ", "a b", "a\x00", "é", "a\x7f", longest+"x") {
			if _, err := c.parse(in); err == nil {
				t.Errorf("%s %q was accepted", name, in)
			}
		}
	}
}
