package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"hooklane/cmd/hooklane/internal/cli"
	"hooklane/cmd/hooklane/internal/client"
	"hooklane/controlplane/service"
	"hooklane/dataplane/intake"
)

// previewedRecord is a line of `events preview --json`.
type previewedRecord struct {
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Result    string    `json:"result"`
	Reason    string    `json:"reason,omitempty"`

	Tenant      string   `json:"tenant,omitempty"`
	ID          string   `json:"id,omitempty"`
	Type        string   `json:"type,omitempty"`
	OrderingKey string   `json:"ordering_key,omitempty"`
	ResourceID  string   `json:"resource_id,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	Channels    []string `json:"channels,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`

	Endpoints   []intake.Addressee `json:"endpoints"`
	ContentType string             `json:"content_type,omitempty"`
	Body        json.RawMessage    `json:"body,omitempty"`
	Base64      []byte             `json:"body_base64,omitempty"`
}

func showPreviewed(p *intake.Previewed) previewedRecord {
	e := &p.Event
	shown := previewedRecord{
		Partition: p.Record.Partition, Offset: p.Record.Offset, Timestamp: p.Record.Time.UTC(), Result: p.Result, Reason: p.Reason,
		Tenant: e.Tenant, ID: e.ID, Type: e.Type, OrderingKey: e.OrderingKey, ResourceID: e.ResourceID(), Channels: e.Channels,
		Warnings: e.Warnings(), Endpoints: append([]intake.Addressee{}, p.Endpoints...), ContentType: e.ContentType,
	}
	var badTags error
	if shown.Tags, badTags = e.Tags(); badTags != nil {
		shown.Warnings = append(shown.Warnings, badTags.Error()+"; the others are left out")
	}
	shown.Body, shown.Base64 = service.SplitBody(p.Body)
	return shown
}

func printPreviews(console *cli.Console, previews []intake.Previewed, asJSON bool) error {
	out := bufio.NewWriter(console.Out)
	counts, results := map[string]int{}, []string{}
	for i := range previews {
		shown := showPreviewed(&previews[i])
		counts[shown.Result]++
		if counts[shown.Result] == 1 {
			results = append(results, shown.Result)
		}
		if !asJSON {
			shown.print(out)
			continue
		}
		line, err := json.Marshal(shown)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, client.PrintableJSON(string(line)))
	}
	if err := out.Flush(); err != nil {
		return err
	}
	for i, result := range results {
		results[i] = fmt.Sprint(counts[result], " ", result)
	}
	_, err := fmt.Fprintf(console.Err, "%s; nothing was sent\n", cmp.Or(strings.Join(results, ", "), "the topic has no records"))
	return err
}

func (r *previewedRecord) print(out io.Writer) {
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(out, "  %-12s  %s\n", label, client.Printable(text))
		}
	}
	fmt.Fprintf(out, "partition %d, offset %d, %s: %s\n", r.Partition, r.Offset, r.Timestamp.Format(time.RFC3339), r.Result)
	line("reason", r.Reason)
	line("tenant", r.Tenant)
	line("type", r.Type)
	line("id", r.ID)
	line("ordering key", r.OrderingKey)
	line("resource id", r.ResourceID)
	line("tags", strings.Join(r.Tags, ", "))
	line("channels", strings.Join(r.Channels, ", "))
	for _, warning := range r.Warnings {
		line("warning", warning)
	}
	for _, to := range r.Endpoints {
		line("endpoint", strings.TrimSuffix(to.ID+" "+to.Result+": "+to.Message, ": "))
	}
	if r.Body != nil {
		line("body", client.PrintableJSON(string(r.Body)))
	} else if len(r.Base64) > 0 {
		line("body", fmt.Sprintf("%d bytes of %s", len(r.Base64), cmp.Or(r.ContentType, "application/json")))
	}
	fmt.Fprintln(out)
}
