package main

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"hooklane/internal/testutil/otlptest"
)

// documentedMetrics returns the labels of each metric in the page's tables.
func documentedMetrics(t *testing.T) map[string]string {
	labels := map[string]string{}
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(readText(t, root+"/docs/reference/metrics.md"), -1) {
		for _, m := range regexp.MustCompile("`(hooklane_\\w+)(?:\\{(.*?)\\})?`").FindAllStringSubmatch(cell, -1) {
			labels[m[1]] = m[2]
		}
	}
	return labels
}

// The source is read because no one process has every metric, and some begin only with a fault.
func TestTheMonitoringPageNamesTheMetricsInTheSourceAndNoOthers(t *testing.T) {
	documented, exists := documentedMetrics(t), map[string]bool{}
	literal := regexp.MustCompile("(?:\\(|Metrics, |name :?= )[\"`](hooklane_\\w+)")
	for _, folder := range []string{"cmd/hooklane", "controlplane", "dataplane", "internal", "resolver", "wal"} {
		must(t, fs.WalkDir(os.DirFS(root), folder, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				for _, m := range literal.FindAllStringSubmatch(readText(t, root+"/"+path), -1) {
					exists[m[1]] = true
					if _, ok := documented[m[1]]; !ok {
						t.Errorf("%s, in %s, needs a row in docs/reference/metrics.md", m[1], path)
					}
				}
			}
			return err
		}))
	}
	for name := range documented {
		if !exists[name] {
			t.Errorf("%s has a row, but does not exist", name)
		}
	}
}

func TestEachExportedMetricIsDocumentedWithItsLabels(t *testing.T) {
	s := briskSite(t, "--trace-endpoint", otlptest.Start(t).URL).start()
	r := s.newReceiver()
	s.register(r)
	s.publish("a")
	r.awaitDelivered("a")

	documented := documentedMetrics(t)
	histogramPart, value := regexp.MustCompile(`_(bucket|sum|count)$`), regexp.MustCompile(`,?\ble="[^"]*"|="[^"]*"`)
	series := regexp.MustCompile(`(?m)^(hooklane_\w+)(?:\{(.*)\})? `).FindAllStringSubmatch(s.get(s.ops+"/metrics"), -1)
	if len(series) == 0 {
		t.Error("there are no metrics")
	}
	for _, m := range series {
		name, labels := histogramPart.ReplaceAllString(m[1], ""), value.ReplaceAllString(m[2], "")
		if want, ok := documented[name]; !ok || labels != want {
			t.Errorf("docs/reference/metrics.md needs a row for %s{%s}", name, labels)
		}
	}
	s.stop()
}
