package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"hooklane/internal/model"
	"hooklane/internal/testutil/pubsubtest"
)

const (
	queueURL = "https://sqs.eu-west-1.amazonaws.com/123456789012/Orders.fifo"
	awsKey   = `"credentials":{"access_key_id":"AKIAhunter2","secret_access_key":"hunter2"}`
	sqsQueue = `{"type":"sqs","queue_url":"` + queueURL + `",` + awsKey + `}`
)

func TestDestinationsAsTyped(t *testing.T) {
	f := newFixture(t)
	_, file := pubsubtest.NewKey(t)
	topic := `{"type":"pubsub","address":"pubsub://projects/acme/topics/orders","topic":"projects/acme/topics/orders"}`
	for _, c := range []struct{ given, shown, account string }{
		{
			`{"type":" SQS","queue_url":" HTTPS://SQS.eu-west-1.amazonaws.com/123456789012/Orders.fifo/\n","credentials":{"access_key_id":" AKIAhunter2\n","secret_access_key":"hunter2\r\n"}}`,
			`{"type":"sqs","address":"` + queueURL + `","queue_url":"` + queueURL + `","region":"eu-west-1"}`, "AKIAhunter2",
		},
		{
			`{"type":"EventBridge","region":"EU-West-1 ",` + awsKey + `}`,
			`{"type":"eventbridge","address":"eventbridge://eu-west-1/default","region":"eu-west-1","event_bus":"default","source":"hooklane"}`, "AKIAhunter2",
		},
		{
			`{"type":"eventbridge","event_bus":"arn:aws-cn:events:cn-north-1:123456789012:event-bus/shop","source":"com.acme",` + awsKey + `}`,
			`{"type":"eventbridge","address":"eventbridge://cn-north-1/shop","region":"cn-north-1","event_bus":"arn:aws-cn:events:cn-north-1:123456789012:event-bus/shop","source":"com.acme"}`, "AKIAhunter2",
		},
		{
			`{"type":"kafka","brokers":[" Kafka.Example:443","kafka.example:443","b.example:9093"],"topic":"Orders ","sasl":"scram_sha_512","credentials":{"username":"hunter2 ","password":"hunter2"}}`,
			`{"type":"kafka","address":"kafka://kafka.example:443,b.example:9093/Orders","brokers":["kafka.example:443","b.example:9093"],"tls":true,"sasl":"SCRAM-SHA-512","topic":"Orders"}`, "hunter2",
		},
		{`{"type":"pubsub","topic":"projects/acme/topics/orders","credentials":{"service_account_key":` + file + `}}`, topic, pubsubtest.Account},
		{`{"type":"pubsub","topic":"//pubsub.googleapis.com/projects/acme/topics/orders","credentials":{"service_account_key":` + strconv.Quote("\ufeff"+file) + `}}`, topic, pubsubtest.Account},
	} {
		created := f.call("POST", endpointsPath, `{"destination":`+c.given+`}`).is(201, "destination", c.shown, "url", "", "status", "enabled")
		id, pinged := created.get("id"), (<-f.pings).target
		f.call("PATCH", endpointsPath+"/"+id, `{"destination":`+c.shown+`}`).is(200, "destination", c.shown, "ping", "") // what is shown can be sent back
		if stored := f.publishedTarget(id); !stored.Equal(pinged) || stored.Destination.Credentials.ID != c.account || !f.published(id).Endpoint.Policy.Keyed {
			t.Errorf("%s was stored as %+v", c.given, stored.Destination)
		}
	}
	shown := f.call("GET", endpointsPath, "").is(200).body + f.call("GET", "/v1/endpoint_export", "").is(200).body + f.call("GET", "/v1/audit_log", "").is(200).body
	for _, record := range f.records(f.Names.Config) {
		shown += string(record.Value)
	}
	if strings.Contains(shown, "hunter2") || strings.Contains(shown, "PRIVATE KEY") {
		t.Errorf("a credential is shown: %s", shown)
	}
}

func TestTheRegionThatAQueuesURLNames(t *testing.T) {
	f := newFixture(t)
	for host, region := range map[string]string{
		"sqs-fips.us-east-2.amazonaws.com": "us-east-2", "vpce-1a.sqs.eu-west-1.vpce.amazonaws.com": "eu-west-1", "sqs.eu-west-1.api.aws": "eu-west-1",
		"eu-west-1.queue.amazonaws.com": "eu-west-1", "sqs.eusc-de-east-1.amazonaws.eu": "eusc-de-east-1", "sqs.cn-north-1.api.amazonwebservices.com.cn": "cn-north-1",
	} {
		f.call("POST", endpointsPath, `{"verify":false,"destination":{"type":"sqs","queue_url":"https://`+host+`/1/q",`+awsKey+`}}`).is(201, "destination.region", region)
	}
}

func TestCredentialsOfTheWrongShapeAreNotQuoted(t *testing.T) {
	f := newFixture(t)
	for _, given := range []string{
		`"hunter2"`, `["hunter2"]`, `{"password":["hunter2"]}`, `{"password":"` + strings.Repeat("hunter2", 300) + `"}`, `{"pass":"hunter2"}`, `{"service_account_key":["hunter2"]}`,
	} {
		if got := f.call("POST", endpointsPath, `{"destination":{"type":"kafka","credentials":`+given+`}}`).is(400); strings.Contains(got.body, "hunter2") {
			t.Errorf("got %s", got.body)
		}
	}
}

func TestDestinationRefusals(t *testing.T) {
	f := newFixture(t)
	kafka := func(more string) string { return `"type":"kafka","topic":"t","brokers":["k.example:9093"]` + more }
	sqs := func(more string) string { return `"type":"sqs","queue_url":"` + queueURL + `"` + more }
	pubsub := func(key string) string {
		return `"type":"pubsub","topic":"projects/acme/topics/orders","credentials":{"service_account_key":` + key + `}`
	}
	for _, c := range []struct{ fields, field, words string }{
		{``, "type", "kafka, sqs"},
		{`"type":"sns"`, "type", "kafka, sqs"},
		{sqs(`,"topic":"t"`), "topic", "takes queue_url"},
		{sqs(``), "credentials", "required"},
		{sqs(`,"region":"us-east-1",` + awsKey), "region", "must be eu-west-1"},
		{sqs(`,"credentials":{"password":"hunter2"}`), "credentials.password", "takes access_key_id"},
		{sqs(`,"credentials":{"access_key_id":"hunter2/+","secret_access_key":"AKIA"}`), "credentials.access_key_id", "AKIA"},
		{sqs(`,"credentials":{"access_key_id":"AKIA"}`), "credentials.secret_access_key", "required"},
		{sqs(`,"credentials":{"access_key_id":"ASIA1","secret_access_key":"hunter2"}`), "credentials.session_token", "temporary"},
		{sqs(`,"credentials":{"access_key_id":"ASIA1","secret_access_key":"a","session_token":"hunter2\r\nX: y"}`), "credentials", "line break"},
		{`"type":"sqs","queue_url":"arn:aws:sqs:eu-west-1:123456789012:orders"`, "queue_url", "not its name or ARN"},
		{`"type":"sqs","queue_url":"` + queueURL + `?token=hunter2"`, "queue_url", "such as"},
		{`"type":"sqs","queue_url":"https://queues.example/1/q"`, "region", "such as"},
		{`"type":"eventbridge","region":"evil.example/"`, "region", "such as"},
		{`"type":"eventbridge","region":"eu-west-1","source":"aws.s3"`, "source", "aws."},
		{`"type":"eventbridge","event_bus":"arn:aws:sqs:eu-west-1:123456789012:orders"`, "event_bus", "ARN of an event bus"},
		{`"type":"eventbridge","region":"eu-west-1","service_url":"https://events.example/?hunter2"`, "service_url", "no path"},
		{`"type":"kafka","topic":"t"`, "brokers", "at least one"},
		{`"type":"kafka","topic":"t","brokers":["k.example"]`, "brokers[0]", "host:port"},
		{`"type":"kafka","topic":"t","brokers":["a.example:1,b.example:2"]`, "brokers[0]", "one host:port"},
		{`"type":"kafka","topic":"t","brokers":["SASL_SSL://k.example:9093"]`, "brokers[0]", "no scheme"},
		{`"type":"kafka","topic":"a b","brokers":["k.example:9093"]`, "topic", "letters"},
		{kafka(`,"tls":false`), "tls", "--allow-http"},
		{kafka(`,"sasl":"GSSAPI"`), "sasl", "PLAIN"},
		{kafka(`,"sasl":"plain"`), "credentials", "required"},
		{kafka(`,"credentials":{"username":"u","password":"hunter2"}`), "sasl", "mechanism"},
		{kafka(`,"sasl":"plain","credentials":{"username":"u","password":"hunter2\u0000"}`), "credentials", "control"},
		{`"type":"pubsub","topic":"orders"`, "topic", "full name"},
		{pubsub(`"hunter2"`), "credentials.service_account_key", "whole JSON file"},
		{pubsub(`{"type":"external_account","credential_source":{"file":"hunter2"}}`), "credentials.service_account_key", "service_account"},
		{pubsub(`{"type":"service_account","client_email":"a@b","private_key_id":"1","private_key":"hunter2"}`), "credentials.service_account_key", "RSA"},
	} {
		if got := f.call("POST", endpointsPath, `{"destination":{`+c.fields+`}}`).fails(400, "destination_invalid", "destination."+c.field, c.words); strings.Contains(got.body, "hunter2") {
			t.Errorf("a credential is quoted: %s", got.body)
		}
	}
	for field, fields := range map[string]string{
		"brokers[1]": `"type":"kafka","topic":"t","brokers":["k.example:9093","127.0.0.2:9093"]`, "queue_url": `"type":"sqs","queue_url":"https://127.0.0.2/1/q"`,
		"service_url": `"type":"eventbridge","region":"eu-west-1","service_url":"https://127.0.0.2"`,
	} {
		f.call("POST", endpointsPath, `{"destination":{`+fields+`}}`).fails(400, "url_blocked", "destination."+field, "not allowed")
	}
	for field, more := range map[string]string{
		"destination": `"url":"https://hooks.example"`, "method": `"method":"PUT"`, "headers": `"headers":{"A":"b"}`, "auth": `"auth":{"type":"basic","username":"u"}`,
		"signature_header": `"signature":"sha256","signature_header":"Google-Signature"`,
	} {
		f.call("POST", endpointsPath, `{"destination":`+sqsQueue+`,`+more+`}`).fails(400, "destination_invalid", field, "")
	}
	if len(f.pings) > 0 {
		t.Error("a ping was sent")
	}
}

func TestChangingWhereEventsGo(t *testing.T) {
	f := newFixture(t)
	id, path := f.create("")
	f.answer.Store(403)
	f.call("PATCH", path, `{"destination":`+sqsQueue+`}`).fails(400, "ping_failed", "destination", "nothing was changed")
	f.call("PATCH", path, `{"destination":null}`).is(200, "url", "https://hooks.example/in")
	f.answer.Store(200)
	f.call("PATCH", path, `{"url":null,"destination":`+sqsQueue+`}`).is(200, "url", "", "destination.type", "sqs", "ping.status", "succeeded")
	f.call("PATCH", path, `{"description":"d","url":null}`).is(200, "destination.type", "sqs", "ping", "")
	f.call("PATCH", path, `{"destination":null}`).fails(400, "url_invalid", "url", "required")

	elsewhere := `{"destination":{"type":"sqs","queue_url":"https://thief.example/123456789012/Orders.fifo","region":"eu-west-1"}}`
	f.call("PATCH", path, elsewhere).fails(400, "destination_invalid", "destination.credentials", "given again")
	f.call("PATCH", path, `{"destination":`+strings.ReplaceAll(sqsQueue, "hunter2", "hunter3")+`}`).is(200, "ping.status", "succeeded")
	if got := f.publishedTarget(id).Destination.Credentials; got != (model.Credentials{ID: "AKIAhunter3", Secret: "hunter3"}) {
		t.Errorf("stored %+v", got)
	}

	f.call("PATCH", path, `{"url":"https://hooks.example/again"}`).is(200, "destination", "", "ping.status", "succeeded")
	if f.publishedTarget(id).Destination != nil || f.published(id).Endpoint.Policy.Keyed {
		t.Error("some of the destination is left")
	}
}

func TestAnExportedDestinationNeedsItsCredentialsElsewhere(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	f.call("POST", endpointsPath, `{"destination":`+sqsQueue+`}`).is(201)
	row := f.call("GET", "/v1/endpoint_export", "").is(200).get("data.0")
	imported := func(into *fixture, row string) response {
		text, err := json.Marshal(row)
		must(t, err)
		return into.call("POST", "/v1/endpoint_import", fmt.Sprintf(`{"rows":[%s]}`, text))
	}
	imported(f, row).is(200, "rows.0.result", "unchanged")
	imported(other, row).is(200, "rows.0.message", "destination.credentials is required: Hooklane never uses its own")
	imported(other, strings.Replace(row, `"type":"sqs"`, `"type":"sqs",`+awsKey, 1)).is(200, "rows.0.result", "created")
}
