//go:build deploy

package deploy

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"hermes-acpd/test/harness"
	"hermes-acpd/test/script"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool, rules := tool(t, "debian/usr/bin/promtool"), harness.Repo("deploy/prometheus/alerts.yaml")
	tests := strings.Replace(rules, ".yaml", ".test.yaml", 1)
	run(t, promtool, "check", "rules", "--lint-fatal", rules)
	run(t, promtool, "test", "rules", tests)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(harness.Read(rules), -1) {
		contains(t, harness.Read(tests), `alertname="`+alert[1]+`"`)
	}
}

// startPrometheus scrapes a daemon. It returns what counts the series that a query gives.
func startPrometheus(t *testing.T, d *harness.Daemon) (count func(query string) int64) {
	const address = "127.0.0.1:29090"
	dir := harness.Workspace(t, "prometheus.yml",
		fmt.Sprintf("scrape_configs: [{job_name: hermes-acpd, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", d.Addr))
	background(t, exec.Command(tool(t, "debian/usr/bin/prometheus"),
		"--config.file", dir+"/prometheus.yml", "--storage.tsdb.path", dir+"/data", "--web.listen-address", address))
	return func(query string) int64 {
		resp, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return 0
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return gjson.GetBytes(body, "data.result.#").Int()
	}
}

func TestRulesAndDashboardReadRealMetrics(t *testing.T) {
	t.Parallel()
	model := script.Start(t)
	model.On("fail", script.Steps(script.Reply{Status: 400, Error: "no"}))
	d := harness.NewHome(t).UseBuiltin(model).Serve()
	session := d.WebSocket().Initialize(nil).NewSession(t.TempDir())
	session.Prompt("hello")
	session.Wait(session.Send("fail"))
	for range 2 {
		harness.Result(t, d.Curl("code/completion", harness.Object{"file_path": "a.py", "prefix": "x = "}))
	}

	_, metrics := d.Get("/metrics")
	lint := exec.Command(tool(t, "debian/usr/bin/promtool"), "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	succeed(t, lint)
	for _, name := range regexp.MustCompile(`\b(acpd|process)_\w+`).FindAllString(harness.Read(harness.Repo("deploy/prometheus/alerts.yaml")), -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics) {
			t.Errorf("an alert reads %s, which the daemon does not serve", name)
		}
	}

	count := startPrometheus(t, d)
	harness.Eventually(t, "Prometheus has scraped twice", func() bool {
		time.Sleep(100 * time.Millisecond)
		return count("count_over_time(acpd_connections[5m]) > 1") > 0
	})
	variables := strings.NewReplacer("$job", "hermes-acpd", "$instance", ".+", "$__rate_interval", "5m")
	queries := gjson.Get(harness.Read(harness.Repo("deploy/grafana/dashboard.json")), "panels.#.targets.#.expr|@flatten").Array()
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	for _, query := range queries {
		if count(variables.Replace(query.Str)) == 0 {
			t.Errorf("no data for %s", query.Str)
		}
	}
}
