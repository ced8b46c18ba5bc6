package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

const timeLayout = "2 Jan 2006 15:04 MST"

// wording is how one kind of notice is put to people.
type wording struct {
	urgency  int    // the most urgent notice in a mail gives the subject
	headline string // continues "The webhook endpoint at HOST"
	body     string // may hold the placeholders that wordingOf fills in
}

var wordings = map[store.NoticeKind]wording{
	store.NoticeEgress: {10, "", "The addresses that webhooks come from have changed. " +
		"If a firewall lets in only those, allow all that are listed, the upcoming ones too."},
	store.NoticeRotated: {9, "has a new signing secret", "Its signing secret was rotated, as its schedule asks. " +
		"The old one also signs until {detail}. Before then, copy the new one from the endpoint's settings to your server."},
	store.NoticeDisabled: {8, "was disabled",
		"{why}, so it was disabled, and gets no events. Fix it, enable it, and replay what it has missed."},
	store.NoticeBlocked: {7, "is at an address that is not allowed", "{deliveries} failed because its host " +
		"leads to a private or reserved address. Fix its DNS or its address, and replay them."},
	store.NoticeFailing: {6, "is failing", "It is failing. Its events are kept, and are sent once it accepts them again. " +
		"If that takes too long, it is disabled."},
	store.NoticeDead: {5, "has missed events", "{deliveries} failed for good ({detail}). Replay them once the endpoint works."},
	store.NoticeCertificate: {4, "has a certificate that expires soon",
		"Its TLS certificate expires at {detail}. Renew it before then, or deliveries will fail."},
	store.NoticeFalling: {3, "fails more often", "Its success rate has fallen {detail}. What fails is being retried."},
	store.NoticeNearTimeout: {2, "answers slowly",
		"{detail} took over four fifths of the timeout. Answer first, and do the work afterwards."},
	store.NoticeRecovered: {1, "has recovered", "It has recovered. The events that waited are being sent."},
	store.NoticeSuspect: {body: "Most of a node's endpoints fail together, so the fault is probably ours. " +
		"Disabling and tenants' mail are held back."},
}

var whyDisabled = map[model.Reason]string{
	model.ReasonGone:             "It answered 410 Gone",
	model.ReasonSettingsTooLarge: "Its lists of event types and fields are too long",
}

func wordingOf(n *store.Notice) wording {
	w := cmp.Or(wordings[n.Kind], wording{headline: "needs a look", body: string(n.Kind)})
	w.body = strings.NewReplacer(
		"{why}", cmp.Or(whyDisabled[model.Reason(n.Detail)], "It has accepted nothing for too long"),
		"{deliveries}", fmt.Sprint(n.Count, " ", english.PluralWord(int(n.Count), "delivery has", "deliveries have")),
		"{detail}", n.Detail,
	).Replace(w.body)
	return w
}

// compose returns a mail of plain text. Of users' own words it has only hosts and quoted ids.
func compose(notices []notice) (subject, body string) {
	urgent := slices.MaxFunc(notices, func(a, b notice) int { return wordings[a.Kind].urgency - wordings[b.Kind].urgency })
	subject = "The webhook endpoint at " + urgent.Host + " " + wordingOf(&urgent.Notice).headline
	if urgent.Kind == store.NoticeEgress {
		subject = "The addresses that webhooks come from have changed"
	}

	slices.SortStableFunc(notices, func(a, b notice) int { return cmp.Compare(a.Endpoint, b.Endpoint) })
	var text strings.Builder
	endpoints := 0
	for i, n := range notices {
		if n.Kind == store.NoticeEgress {
			writeEgress(&text, &n)
			continue
		}
		if i == 0 || n.Endpoint != notices[i-1].Endpoint {
			endpoints++
			fmt.Fprintf(&text, "Endpoint %s at %s", n.Endpoint, n.Host)
			if n.ExternalID != "" {
				fmt.Fprintf(&text, ", %q", n.ExternalID)
			}
			text.WriteString("\n\n")
		}
		fmt.Fprintf(&text, "  %s: %s\n\n", n.First.Time().Format(timeLayout), wordingOf(&n.Notice).body)
	}
	if endpoints > 1 || endpoints == 1 && urgent.Kind == store.NoticeEgress {
		subject += " (news of " + english.Plural(endpoints, "endpoint", "") + ")"
	}
	fmt.Fprintf(&text, "You get this mail as a contact of the account %s.\n", urgent.Tenant)
	return subject, text.String()
}

func writeEgress(text *strings.Builder, n *notice) {
	fmt.Fprintf(text, "%s\n\n", wordingOf(&n.Notice).body)
	for _, e := range n.Egress {
		fmt.Fprintln(text, " ", strings.TrimSpace(fmt.Sprintf("%-15s  %-8s  %s", e.IP, e.Status, e.Region)))
	}
	if len(n.Egress) == 0 {
		text.WriteString("  No list is published any more.\n")
	}
	text.WriteString("\n")
}
