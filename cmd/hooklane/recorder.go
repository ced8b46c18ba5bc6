package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hooklane/controlplane/notify"
	"hooklane/controlplane/recorder"
	"hooklane/internal/model"
)

type noticeFlags struct {
	SMTP           string         `name:"smtp" placeholder:"URL" help:"The server that mails notices to tenants: smtp://USER:PASSWORD@HOST:587 or smtps://…. Without it no mail is sent."`
	SMTPEHLO       string         `name:"smtp-ehlo" placeholder:"NAME" help:"The name to greet that server with. By default this machine's, if it is fully qualified, or else the domain of --mail-from."`
	MailFrom       string         `placeholder:"ADDRESS" help:"The sender of those mails."`
	OperatorTenant string         `default:"hooklane-operator" help:"The tenant whose endpoints get every notice as a webhook."`
	NoticeDelay    model.Duration `default:"5m" help:"How long a tenant's notices gather before they go in one mail. An outage that ends sooner gets none."`
	NoticeRepeat   model.Duration `default:"24h" help:"The least time between two notices of one kind for one endpoint."`
}

func (f *noticeFlags) check() error {
	if _, err := model.ParseTenant(f.OperatorTenant); err != nil {
		return fmt.Errorf("--operator-tenant %w", err)
	}
	_, err := f.mailer()
	return err
}

// mailer returns nil if no mail is to be sent.
func (f *noticeFlags) mailer() (m *notify.Mailer, err error) {
	switch {
	case f.SMTP == "":
	case f.MailFrom == "":
		err = errors.New("--mail-from is required with --smtp")
	default:
		if m, err = notify.NewMailer(f.SMTP, f.MailFrom, f.SMTPEHLO); err != nil {
			err = fmt.Errorf("--smtp, --smtp-ehlo and --mail-from: %w", err)
		}
	}
	return m, err
}

func (r *roles) recorderConfig() recorder.Config {
	return recorder.Config{
		Registry: r.registry, Store: r.registry.Store(), Stream: r.stream, Names: r.names, Metrics: r.metrics, Logger: r.log,
	}
}

func (r *roles) openRecorder() error {
	f := &r.flags.Notices
	mailer, err := f.mailer()
	notices := notify.Config{
		Registry: r.registry, Store: r.registry.Store(), Stream: r.stream, Names: r.names, Metrics: r.metrics, Logger: r.log,
		Mailer: mailer, Operator: f.OperatorTenant, Delay: time.Duration(f.NoticeDelay), Repeat: time.Duration(f.NoticeRepeat),
	}
	r.workers = append(r.workers,
		func(ctx context.Context) error { return recorder.Run(ctx, r.recorderConfig()) },
		func(ctx context.Context) error { return notify.Run(ctx, notices) },
		r.registry.RunRotations)
	return err
}
