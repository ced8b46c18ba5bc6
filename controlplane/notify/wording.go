package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"hooklane/controlplane/registry"
	"hooklane/controlplane/store"
	"hooklane/internal/model"
)

const timeLayout = "2 Jan 2006 15:04 MST"

type wording struct {
	urgency  int    // the highest in a mail gives the subject
	headline string // continues "The webhook endpoint at HOST"
	body     string
}

func wordingOf(n *store.Notice) wording {
	deliveries := fmt.Sprintf("%d deliveries have", n.Count)
	if n.Count == 1 {
		deliveries = "1 delivery has"
	}
	switch n.Kind {
	case store.NoticeDisabled:
		why := "It has accepted nothing for too long"
		switch model.Reason(n.Detail) {
		case model.ReasonGone:
			why = "It answered 410 Gone"
		case registry.DisabledForSize:
			why = "Its lists of event types and fields are too long"
		}
		return wording{8, "was disabled", why + ", so it was disabled, and gets no events. Fix it, enable it, and replay what it has missed."}
	case store.NoticeBlocked:
		return wording{7, "is at an address that is not allowed",
			deliveries + " failed because its host leads to a private or reserved address. Fix its DNS or its address, and replay them."}
	case store.NoticeFailing:
		return wording{6, "is failing", "It is failing. Its events are kept, and are sent once it accepts them again. If that takes too long, it is disabled."}
	case store.NoticeDead:
		return wording{5, "has missed events", deliveries + " failed for good (" + n.Detail + "). Replay them once the endpoint works."}
	case store.NoticeCertificate:
		return wording{4, "has a certificate that expires soon", "Its TLS certificate expires at " + n.Detail + ". Renew it before then, or deliveries will fail."}
	case store.NoticeFalling:
		return wording{3, "fails more often", "Its success rate has fallen " + n.Detail + ". What fails is being retried."}
	case store.NoticeNearTimeout:
		return wording{2, "answers slowly", n.Detail + " took over four fifths of the timeout. Answer first, and do the work afterwards."}
	case store.NoticeRecovered:
		return wording{1, "has recovered", "It has recovered. The events that waited are being sent."}
	case store.NoticeEgress:
		return wording{9, "", "The addresses that webhooks come from have changed. If a firewall lets in only those, allow all that are listed, the upcoming ones too."}
	case store.NoticeSuspect:
		return wording{body: "Most of a node's endpoints fail together, so the fault is probably ours. Disabling and tenants' mail are held back."}
	}
	return wording{headline: "needs a look", body: string(n.Kind)}
}

// compose returns a mail of plain text. Of users' own words it has only hosts and quoted ids.
func compose(notices []notice) (subject, body string) {
	urgent := slices.MaxFunc(notices, func(a, b notice) int { return cmp.Compare(wordingOf(&a.Notice).urgency, wordingOf(&b.Notice).urgency) })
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
