package monitoring_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/process"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	monitoringPage = "../../docs/reference/metrics.md"
	operationsPage = "../../docs/how-to/alerts.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testutil.Must(t, err)
	return string(data)
}

// find returns each text that the pattern's group matches, once, and fails if there is none.
func find(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), process.Find(t, "promtool", "install it with: make tools"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

// scrape returns the metrics of a daemon that has done a little of everything.
func scrape(t *testing.T) string {
	t.Helper()
	warehouse := "file://" + t.TempDir()
	cert := certtest.NewCA(t).Server()
	d := daemontest.New(t, fmt.Sprintf(`
keys: [{match: a, provider: local}, {match: b, provider: local, tables: ["sales.*"]}]
catalog: {url: %[3]q}
resource_groups: {file: groups.json}
metrics: {address: "127.0.0.1:0"}
listen:
  - {address: "unix://$DIR/k.sock"}
  - {address: "127.0.0.1:0", tls: {cert_file: %[1]q, key_file: %[2]q, client_ca_file: %[1]q}}
policy: {rules: [{users: ["*"], keys: ["*"], actions: ["*"]}]}`, cert.CertFile, cert.KeyFile, warehouse))
	const groups = `{"rootGroups": [{"name": "all", "hardConcurrencyLimit": 9}], "selectors": [{"group": "all"}]}`
	testutil.Must(t, os.WriteFile(d.Path("groups.json"), []byte(groups), 0o600))
	d.Start()
	daemontest.Encrypt(t, d.Client(), client.Raw{Key: make([]byte, 32)}, daemontest.Data(100))
	_, err := d.Client().GenerateKey(t.Context(), client.GenerateRequest{KeyID: "a"})
	testutil.Must(t, err)

	daemontest.Await(t, "the catalog has been read", func() bool {
		return testutil.Value(d.Client().Status(t.Context())).GetIndex().GetReadTime() != nil
	})

	resp, err := http.Get("http://" + d.Metrics + "/metrics")
	testutil.Must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testutil.Must(t, err)
	return string(body)
}

func TestPromtoolPassesTheMetrics(t *testing.T) {
	metrics := scrape(t)
	find(t, `(?m)^(keyberg_requests_total)`, metrics)
	promtool(t, metrics, "check", "metrics")
}

func TestPromtoolPassesTheRulesAndTheirTests(t *testing.T) {
	promtool(t, "", "check", "rules", "--lint-fatal", "alerts.yaml")
	promtool(t, "", "test", "rules", "alerts_test.yaml")
}

func TestEveryAlertIsSeenToFireAndHasARemedy(t *testing.T) {
	alerts := find(t, `- alert: (\w+)`, read(t, "alerts.yaml"))
	for what, names := range map[string][]string{
		"tests":    find(t, `alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- `, read(t, "alerts_test.yaml")),
		"remedies": find(t, `(?m)^\| .(Keyberg\w+). \|.+\|.+\|$`, read(t, operationsPage)),
	} {
		if !slices.Equal(names, alerts) {
			t.Errorf("the alerts are\n%v\nbut there are %s for\n%v", alerts, what, names)
		}
	}
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	exists := find(t, `(?m)^(?:# TYPE )?(\w+)`, scrape(t))
	for _, file := range []string{"alerts.yaml", "dashboard.json", monitoringPage, operationsPage} {
		for _, name := range find(t, `\b((?:keyberg|process|go)_\w+)`, read(t, file)) {
			// What the process's collector reports depends on the system.
			if !slices.Contains(exists, name) && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s names %s, which the daemon does not report", file, name)
			}
		}
	}
}

func TestTheDocsHaveEveryMetricWithItsLabels(t *testing.T) {
	metrics, page := scrape(t), read(t, monitoringPage)
	for _, name := range find(t, `# TYPE (keyberg_\w+)`, metrics) {
		row := find(t, "(?m)^\\| `"+name+"` \\|([^|]*)\\|", page)[0]
		series := find(t, `(?m)^`+name+`(?:_count)?(\{.*\}|) `, metrics)[0]
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(series, -1) {
			if !strings.Contains(row, "`"+label[1]+"`") {
				t.Errorf("the docs lack the label %s of %s", label[1], name)
			}
		}
	}
}

func TestEveryQueryOfTheDashboardParses(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	testutil.Must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	variables := strings.NewReplacer("$job", "keyberg-hub", "$namespace", ".*", "$__rate_interval", "5m")
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			expr := variables.Replace(target.Expr)
			if strings.Contains(expr, "$") {
				t.Errorf("the panel %q has an unknown variable: %s", panel.Title, expr)
			}
			rules = append(rules, map[string]string{"record": fmt.Sprint("query_", len(rules)), "expr": expr})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no query")
	}
	text, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	testutil.Must(t, err)
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testutil.Must(t, os.WriteFile(file, text, 0o600))
	promtool(t, "", "check", "rules", file)
}
