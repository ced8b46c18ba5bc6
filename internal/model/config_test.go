package model

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestConfigGolden(t *testing.T) {
	for _, c := range []struct {
		key, value string
		config     Config
	}{
		{
			"1/endpoint/we_1/7",
			`{"v":1,"kind":"endpoint","id":"we_1","revision":7,"endpoint":{"tenant":"m_42","status":"paused","events":["a.*"],"target":"AP8=",` +
				`"policy":{"max_concurrency":5,"rate_limit":0.5,"timeout":"1.5s","schedule":["2m","3d"],"final_4xx":true,"ordered":true},"renewed":6}}`,
			Config{Kind: ConfigEndpoint, ID: "we_1", Revision: 7, Endpoint: &Endpoint{
				Tenant: "m_42", Status: StatusPaused, Events: []string{"a.*"}, Target: []byte{0, 0xff}, Renewed: 6,
				Policy: Policy{
					MaxConcurrency: 5, RateLimit: 0.5, Timeout: Duration(1500 * time.Millisecond),
					Schedule: []Duration{Duration(2 * time.Minute), Duration(3 * day)}, Final4xx: true, Ordered: true,
				},
			}},
		},
		{ // No retries, which is not the default schedule.
			"1/endpoint/we_1/8",
			`{"v":1,"kind":"endpoint","id":"we_1","revision":8,"endpoint":{"tenant":"m_42","status":"enabled","policy":{"schedule":[]}}}`,
			Config{Kind: ConfigEndpoint, ID: "we_1", Revision: 8, Endpoint: &Endpoint{Tenant: "m_42", Status: StatusEnabled, Policy: Policy{Schedule: []Duration{}}}},
		},
		{
			"1/endpoint/we_1/9",
			`{"v":1,"kind":"endpoint","id":"we_1","revision":9,"endpoint":{"tenant":"m_42","status":"deleted"}}`,
			Config{Kind: ConfigEndpoint, ID: "we_1", Revision: 9, Endpoint: &Endpoint{Tenant: "m_42", Status: StatusDeleted}},
		},
		{
			"1/tenant/m_42/2",
			`{"v":1,"kind":"tenant","id":"m_42","revision":2,"tenant":{"weight":3,"ceiling":400}}`,
			Config{Kind: ConfigTenant, ID: "m_42", Revision: 2, Tenant: &Tenant{Weight: 3, Ceiling: 400}},
		},
		{
			"1/marker/m/1",
			`{"v":1,"kind":"marker","id":"m","revision":1,"marker":{"database":"db","master_key":"0a","partitions":64}}`,
			Config{Kind: ConfigMarker, ID: "m", Revision: 1, Marker: &Marker{Database: "db", MasterKey: "0a", Partitions: 64}},
		},
		{"1/later/x/3", `{"v":1,"kind":"later","id":"x","revision":3}`, Config{Kind: "later", ID: "x", Revision: 3}},
	} {
		if value, err := c.config.Encode(); err != nil || string(value) != c.value || string(c.config.Key()) != c.key {
			t.Errorf("got  %s %s, %v\nwant %s %s", c.config.Key(), value, err, c.key, c.value)
		}
		for _, value := range []string{c.value, strings.ReplaceAll(c.value, "}", `,"added":[1]}`)} {
			if got, err := DecodeConfig([]byte(value)); err != nil || !reflect.DeepEqual(got, c.config) {
				t.Errorf("%s gave %+v, %v", value, got, err)
			}
		}
	}
}

func TestConfigWithoutItsObjectIsDamaged(t *testing.T) {
	for _, kind := range []string{"endpoint", "tenant", "marker"} {
		if _, err := DecodeConfig([]byte(`{"v":1,"kind":"` + kind + `"}`)); !says(err, "has no "+kind) {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestCollects(t *testing.T) {
	for status, want := range map[Status]bool{StatusEnabled: true, StatusPaused: true, StatusPending: false, StatusDisabled: false, StatusDeleted: false} {
		if status.Collects() != want {
			t.Errorf("%s collects: %t", status, !want)
		}
	}
}
