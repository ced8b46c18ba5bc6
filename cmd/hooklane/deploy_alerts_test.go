//go:build !race

package main

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	alertsFile    = deployDir + "/monitoring/alerts.yaml"
	dashboardFile = deployDir + "/monitoring/dashboard.json"
)

var metricInText = regexp.MustCompile(`\b(?:hooklane|process)_[a-z_]*[a-z]\b`)

func shippedRules(t *testing.T) []gjson.Result {
	return yamlDocuments(t, readText(t, alertsFile))[0].Get("groups.#.rules|@flatten").Array()
}

func TestTheAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	stdoutOf(t, deployTool(t, "promtool", "check", "rules", "--lint-fatal", "monitoring/alerts.yaml"))
	stdoutOf(t, deployTool(t, "promtool", "test", "rules", "monitoring/alerts_test.yaml"))
}

func TestEachAlertHasTestsAnEntryAndAPanel(t *testing.T) {
	cases := yamlDocuments(t, readText(t, deployDir+"/monitoring/alerts_test.yaml"))[0].Get("tests")
	firing := textsOf(cases.Get("#.promql_expr_test|@flatten|#(exp_samples.0.value>0)#.expr"))
	quiet := textsOf(cases.Get("#.alert_rule_test|@flatten|#(exp_alerts.#==0)#.alertname"))
	dashboard := gjson.Parse(readText(t, dashboardFile))
	recorded := map[string]string{}
	var alerts []string
	for _, rule := range shippedRules(t) {
		name, expr := rule.Get("alert").Str, rule.Get("expr").Str
		if name == "" {
			recorded[rule.Get("record").Str] = expr
			continue
		}
		alerts = append(alerts, "## "+name)
		if !slices.Contains(firing, `count(ALERTS{alertname="`+name+`",alertstate="firing"})`) || !slices.Contains(quiet, name) {
			t.Errorf("%s needs a case in which it fires, and one in which it is quiet", name)
		}
		if link := rule.Get("annotations.runbook").Str; link != "docs/operations/runbook.md#"+strings.ToLower(name) {
			t.Errorf("%s links to %q", name, link)
		}
		expr = regexp.MustCompile(`hooklane:[\w:]+`).ReplaceAllStringFunc(expr, func(record string) string {
			if recorded[record] == "" {
				t.Errorf("%s reads %s, which no earlier rule records", name, record)
			}
			return recorded[record]
		})
		id := strings.TrimPrefix(rule.Get("annotations.dashboard").Str, "/d/"+dashboard.Get("uid").Str+"?viewPanel=")
		shown := strings.Join(textsOf(dashboard.Get("panels.#(id=="+id+").targets.#.expr")), " ")
		if metric := regexp.MustCompile(`\bup\{|` + metricInText.String()).FindString(expr); metric == "" || !strings.Contains(shown, metric) {
			t.Errorf("%s links to a panel of %q, which lacks %q", name, shown, metric)
		}
	}
	entries := regexp.MustCompile(`(?m)^## Hooklane\w+$`).FindAllString(readText(t, root+"/docs/operations/runbook.md"), -1)
	if len(alerts) == 0 || !slices.Equal(entries, alerts) {
		t.Errorf("the runbook has\n%v, and the rules\n%v", entries, alerts)
	}
}
