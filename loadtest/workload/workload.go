// Package workload describes a platform's traffic, for a load run to play and for a plan to size.
package workload

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"hooklane/internal/model"
	"hooklane/loadtest/farm"
	"hooklane/loadtest/ledger"
	"hooklane/loadtest/traffic"
)

// Timeout is how long a request that hangs holds its connection.
const Timeout = 15 * time.Second

const maxMeanBytes = 64 << 10 // each process of a run holds thousands of payloads

// Peak is the file of the default workload, which explains each field.
//
//go:embed peak.yaml
var Peak string

// Workload is described in Peak.
type Workload struct {
	Rate      float64 `yaml:"rate" json:"rate"`
	MeanShare float64 `yaml:"mean_share" json:"mean_share"`
	Endpoints int     `yaml:"endpoints" json:"endpoints"`
	FanOut    float64 `yaml:"fan_out" json:"fan_out"`
	Skew      struct {
		HotShare float64 `yaml:"hot_share" json:"hot_share"`
		Tail     float64 `yaml:"tail" json:"tail"`
	} `yaml:"skew" json:"skew"`
	Payloads  []traffic.Size `yaml:"payloads" json:"payloads"`
	Receivers Receivers      `yaml:"receivers" json:"receivers"`
}

// Receivers is how the endpoints answer.
type Receivers struct {
	Latency       model.Duration `yaml:"latency" json:"latency"`
	Failures      float64        `yaml:"failures" json:"failures"`
	FailureStatus int            `yaml:"failure_status" json:"failure_status"`
	Hangs         float64        `yaml:"hangs" json:"hangs"`
	IdleTimeout   struct {
		From model.Duration `yaml:"from" json:"from"`
		To   model.Duration `yaml:"to" json:"to"`
	} `yaml:"idle_timeout" json:"idle_timeout"`
}

// Load reads a file over Peak. An empty path gives Peak itself.
func Load(path string) (w Workload, err error) {
	if err := w.read([]byte(Peak)); err != nil || path == "" {
		return w, err
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = w.read(text)
	}
	if err == nil {
		err = w.Check()
	}
	if err != nil {
		return w, fmt.Errorf("--workload %s: %w", path, err)
	}
	return w, nil
}

// No value of a workload is text, so quotes and odd spaces mean nothing.
var (
	quoted    = regexp.MustCompile(`["']([\w.+-]+)["']`)
	oddSpaces = strings.NewReplacer("\t", "  ", "\u00a0", " ")
)

func (w *Workload) read(text []byte) error {
	decoder := yaml.NewDecoder(strings.NewReader(quoted.ReplaceAllString(oddSpaces.Replace(string(text)), "$1")))
	decoder.KnownFields(true)
	if err := decoder.Decode(w); !errors.Is(err, io.EOF) {
		return err
	}
	return errors.New("it is empty")
}

// Check names each field that is out of range.
func (w *Workload) Check() (err error) {
	within := func(field string, value, least, most float64) {
		if !(least <= value && value <= most) {
			err = errors.Join(err, fmt.Errorf("%s must be from %.10g to %.10g, not %.10g", field, least, most, value))
		}
	}
	r, shares := &w.Receivers, 0.0
	within("rate", w.Rate, 2, 1e8)
	within("mean_share", w.MeanShare, 0.001, 1)
	within("endpoints", float64(w.Endpoints), 2, 1e7)
	within("fan_out", w.FanOut, 1, ledger.MaxFanOut)
	within("skew.hot_share", w.Skew.HotShare, 0, 0.9)
	within("skew.tail", w.Skew.Tail, 0, 3)
	for _, size := range w.Payloads {
		within("the bytes of a payload", float64(size.Bytes), traffic.MinBytes, traffic.MaxBytes)
		within("the share of a payload", size.Share, 0, 1)
		shares += size.Share
	}
	within("the sum of the payloads' shares", shares, 0.999, 1.001)
	within("the mean of the payloads' bytes", w.MeanBytes(), 0, maxMeanBytes)
	within("receivers.latency, in seconds,", time.Duration(r.Latency).Seconds(), 0, Timeout.Seconds()-1)
	within("receivers.failures", r.Failures, 0, 0.45)
	within("receivers.hangs", r.Hangs, 0, 0.45)
	within("receivers.failure_status", float64(r.FailureStatus), 411, 599)
	within("receivers.idle_timeout.from, in seconds,", time.Duration(r.IdleTimeout.From).Seconds(), 0,
		time.Duration(r.IdleTimeout.To).Seconds())
	return err
}

// Scaled returns the workload with a share of its endpoints, each at about the rate that it had.
func (w Workload) Scaled(scale float64) Workload {
	w.Rate, w.Endpoints = w.Rate*scale, int(math.Round(float64(w.Endpoints)*scale))
	return w
}

// MeanBytes returns the mean size of an event.
func (w *Workload) MeanBytes() (mean float64) {
	for _, size := range w.Payloads {
		mean += float64(size.Bytes) * size.Share
	}
	return mean
}

// Success returns the share of attempts that deliver.
func (r *Receivers) Success() float64 { return 1 - r.Failures - r.Hangs }

// Holds returns the mean seconds that an attempt is in flight.
func (r *Receivers) Holds() float64 {
	return (1-r.Hangs)*time.Duration(r.Latency).Seconds() + r.Hangs*Timeout.Seconds()
}

// Behaviour is r for a farm.
func (r *Receivers) Behaviour() farm.Behaviour {
	return farm.Behaviour{
		Delay: time.Duration(r.Latency), FailShare: r.Failures, FailStatus: r.FailureStatus, HangShare: r.Hangs,
		IdleFrom: time.Duration(r.IdleTimeout.From), IdleTo: time.Duration(r.IdleTimeout.To),
	}
}
