package scenario

import (
	"context"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"hooklane/internal/model"
	"hooklane/loadtest/cloud"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/rig"
	"hooklane/loadtest/traffic"
)

// playQueue starts a queue that all the endpoints share, and points their policy at it. Events must go to them in turn.
func (r *run) playQueue(kind model.DestinationType, p *rig.Policy, endpoints span) (stop func()) {
	arrived := func(event int) {
		r.observe(farm.Request{
			UnixNanos: time.Now().UnixNano(), Status: http.StatusOK,
			Event: int32(event), Endpoint: int32(endpoints.inTurn(event).Endpoint),
		})
	}
	p.Destination = &rig.Destination{Type: kind}
	if kind == model.DestinationKafka {
		return r.playKafka(p.Destination, arrived)
	}
	server, err := cloud.Start(arrived)
	r.must(err)
	p.CA = string(server.RootPEM)
	switch d := p.Destination; kind {
	case model.DestinationPubSub:
		key, err := cloud.NewServiceAccountKey()
		r.must(err)
		d.ServiceURL, d.Topic = server.URL, "projects/load-shop/topics/orders"
		d.Credentials = map[string]string{"service_account_key": key}
	case model.DestinationSQS:
		d.QueueURL, d.Region, d.Credentials = server.URL+"/123456789012/orders", "us-east-1", madeUpAWSKey
	default:
		d.ServiceURL, d.Region, d.Credentials = server.URL, "us-east-1", madeUpAWSKey
	}
	return func() {
		defer cleanUp(server, r.Logger)
		r.drain()
		r.report.note("messages_per_request", ratio(float64(r.seen().requests), float64(server.Requests.Load())))
	}
}

var madeUpAWSKey = map[string]string{"access_key_id": "AKIAOFALOADTEST00000", "secret_access_key": "ofALoadTest0000000000000000000000000000"}

func (r *run) playKafka(d *rig.Destination, arrived func(event int)) (stop func()) {
	topic, reader, err := r.FollowNewTopic(r.ctx, "queue")
	r.must(err)
	d.Brokers, d.Topic, d.TLS = r.Brokers, topic, new(false)
	ctx, cancel := context.WithCancel(r.ctx)
	wait := background(func(<-chan struct{}) {
		defer cleanUp(reader, r.Logger)
		for ctx.Err() == nil {
			records, err := reader.Poll(ctx)
			if ctx.Err() == nil {
				r.must(err)
			}
			for _, record := range records {
				arrived(traffic.ParseID([]byte(gjson.GetBytes(record.Value, "id").Str)))
			}
		}
	})
	return func() {
		defer wait()
		defer cancel()
		r.drain()
	}
}
