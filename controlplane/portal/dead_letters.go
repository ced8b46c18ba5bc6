package portal

import (
	"cmp"
	"net/url"
	"strings"

	"hooklane/controlplane/service"
)

// maxEditedBytes of a record fit in a form, however they are escaped.
const maxEditedBytes = 256 << 10

func listDead(v *visit) error {
	found, err := v.service.DeadLetters.List(v.ctx, v.caller, service.DeadQuery{PageQuery: v.pageQuery(pageRows)})
	if err != nil {
		return err
	}
	return show(v, "dead_letters", view[service.Page[service.DeadLetter]]{
		Title: "Dead letters", Section: "dead", Data: found.Page,
	})
}

// deadLetterForm is the data of a dead letter's page.
type deadLetterForm struct{ service.DeadLetter }

// Editable reports whether the operator can correct the dead letter in the form.
func (d deadLetterForm) Editable() bool {
	return d.Kind == "record" && d.Value != nil && len(*d.Value) <= maxEditedBytes
}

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
		Title: "Dead letter", Section: "dead", Address: v.ifSent(operatorPrefix + "/dead/" + url.PathEscape(v.id())),
		Problem: v.problemOf(refused), Data: deadLetterForm{letter},
	})
}

func resendDead(v *visit) error {
	letter, err := v.service.DeadLetters.Get(v.ctx, v.caller, v.id())
	if err != nil {
		return err
	}
	correction := deadLetterForm{letter}.correction(v.exactField("value"))
	if _, err := v.service.DeadLetters.Resend(v.ctx, v.caller, v.id(), correction); err != nil {
		letter.Value = cmp.Or(correction.Value, letter.Value) // the form keeps what was typed
		return v.showLetter(letter, err)
	}
	return v.redirect(operatorPrefix + "/dead?done=resent")
}
