package portal

import (
	"strings"
	"testing"

	"hooklane/controlplane/service"
)

func TestOnlyAnEditedRecordIsSentAsACorrection(t *testing.T) {
	form := deadLetterForm{service.DeadLetter{Kind: "record", Value: new("{\r\n\"a\":\n1}\r")}}
	if got := form.correction("{\r\n\"a\":\r\n1}\r\n").Value; got != nil {
		t.Errorf("a record that was left alone is sent as %q", *got)
	}
	if got := valueOf(form.correction("{\r\n}").Value); got != "{\n}" {
		t.Errorf("an edited record is sent as %q", got)
	}
}

func TestARefusedResendKeepsTheDeadLettersAddress(t *testing.T) {
	answer := post(t, newPortal(t), "", func(v *visit) error {
		v.operator = true
		v.r.SetPathValue("id", "dl_1")
		return v.showLetter(service.DeadLetter{ID: "dl_1"}, errUnavailable)
	})
	if !strings.Contains(answer.Body.String(), `data-address="/portal/operator/dead/dl_1"`) {
		t.Errorf("a reload of this would find no page: %s", answer.Body)
	}
}
