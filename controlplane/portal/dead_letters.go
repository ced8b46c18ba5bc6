package portal

import (
	"cmp"
	"strings"

	"hooklane/controlplane/service"
)

// maxEditedBytes of a record fit in a form, however they are escaped.
const maxEditedBytes = 256 << 10

// deadLetterForm is the data of a dead letter's page.
type deadLetterForm struct{ service.DeadLetter }

// Editable reports whether the operator can correct the dead letter in the form.
func (d deadLetterForm) Editable() bool {
	return d.Kind == "record" && d.Value != nil && len(*d.Value) <= maxEditedBytes
}

// EventName returns the id of the event that the letter is, or was resent as.
func (d deadLetterForm) EventName() string { return valueOf(cmp.Or(d.ResentAs, d.EventID)) }

// Readable returns what the page shows of a value that cannot be edited.
func (d deadLetterForm) Readable() string {
	if d.Value == nil {
		return textOf(d.Preview)
	}
	return readable([]byte(*d.Value))
}

// correction is empty unless the text was edited, so that a record that was left alone keeps its bytes.
func (d deadLetterForm) correction(typed string) service.Correction {
	typed = asTyped(typed)
	if !d.Editable() || typed == asTyped(*d.Value) {
		return service.Correction{}
	}
	return service.Correction{Value: &typed}
}

// asTyped gives the same for a text before and after a textarea, which changes line ends and NUL.
func asTyped(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\ufffd").Replace(text)
}

func showDead(v *visit) error {
	letter, err := v.service.DeadLetters.Get(v.ctx, v.caller, v.id())
	if err != nil {
		return err
	}
	return v.showLetter(letter, nil)
}

func (v *visit) showLetter(letter service.DeadLetter, refused error) error {
	return show(v, "dead_letter", view[deadLetterForm]{
		Title: "Dead letter", Section: "dead", Address: v.ifSent(v.page("dead", v.id())),
		Problem: v.problemOf(refused), Data: deadLetterForm{letter},
	})
}

func resendDead(v *visit) error {
	letter, err := v.service.DeadLetters.Get(v.ctx, v.caller, v.id())
	if err != nil {
		return err
	}
	var correction service.Correction
	if v.r.PostForm.Has("value") {
		correction = deadLetterForm{letter}.correction(v.exactField("value"))
	}
	if _, err := v.service.DeadLetters.Resend(v.ctx, v.caller, v.id(), correction); err != nil {
		letter.Value = cmp.Or(correction.Value, letter.Value) // the form keeps what was typed
		return v.showLetter(letter, err)
	}
	done := "resent"
	if letter.Kind == "delivery" {
		if to, err := v.service.Endpoints.Get(v.ctx, v.caller, valueOf(letter.EndpointID)); err == nil && to.HeldBy != "" {
			done = resentMessage(&to.HeldBy)
		}
	}
	return v.redirect(operatorPrefix + "/dead?done=" + done)
}

func dismissDead(v *visit) error {
	if _, err := v.service.DeadLetters.Dismiss(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	return v.redirect(operatorPrefix + "/dead?done=dismissed")
}

func eraseDead(v *visit) error {
	if err := v.service.DeadLetters.ErasePayload(v.ctx, v.caller, v.id()); err != nil {
		return err
	}
	return v.redirect(v.page("dead", v.id()) + "?done=letter_erased")
}
