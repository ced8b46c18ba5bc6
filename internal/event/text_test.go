package event

import (
	"strings"
	"testing"
)

func TestABodyOfText(t *testing.T) {
	for _, row := range []struct{ fields, body, contentType, problem string }{
		{`"payload_text":" a,\"b\"\r\n"`, " a,\"b\"\r\n", plainText, ""},
		{`"payload_text":"<a/>","content_type":" text/xml "`, "<a/>", "text/xml", ""},
		{`"payload":{},"payload_text":"a","content_type":7`, "{}", "", ""},
		{`"payload_text":""`, "", "", "payload_text must not be empty"},
		{`"payload_text":{}`, "", "", "payload_text"},
		{`"payload_text":"a","content_type":"text/xml\r\nX: y"`, "", "", "content_type must be a media type"},
	} {
		e, err := Parse([]byte(`{"type":"a",`+row.fields+`}`), 1000)
		switch {
		case row.problem != "":
			if err == nil || !strings.Contains(err.Error(), row.problem) {
				t.Errorf("%s: %v", row.fields, err)
			}
		case err != nil || e.raw[fieldPayload] != row.body || e.ContentType != row.contentType:
			t.Errorf("%s: %q as %q, %v", row.fields, e.raw[fieldPayload], e.ContentType, err)
		}
	}
}
