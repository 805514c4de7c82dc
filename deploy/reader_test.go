package deploy_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/keyberg/keyberg/internal/base/identity"
	"github.com/keyberg/keyberg/internal/config"
	"github.com/keyberg/keyberg/internal/gate/policy"
	"github.com/keyberg/keyberg/internal/testing/certtest"
	"github.com/keyberg/keyberg/internal/testing/daemontest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

// readerValues add a reader to workingValues.
const readerValues = `
hub:
  config:
    keys: [{match: a, provider: local, tables: [sales.customers]}]
    catalog: {url: "https://catalog", state: {postgres: {url: "postgres://localhost/keyberg"}}}
reader:
  enabled: true
  tlsSecret: keyberg-reader-tls
  config: {catalog: {url: "thrift://metastore:9083", insecure: true}}
`

func TestChartRefusesAReader(t *testing.T) {
	for values, want := range map[string]string{
		`reader: {tlsSecret: ""}`:                                "reader.tlsSecret is missing",
		`reader: {config: {catalog: null}}`:                      "reader.config.catalog is missing",
		`reader: {config: {drain_timeout: null}}`:                "drain_timeout",
		`reader: {replica: 2}`:                                   "replica",
		`reader: {audience: other}`:                              "audience",
		`reader: {autoscaling: {enabled: true, maxReplicas: 1}}`: "at least reader.replicas",
		`hub: {config: {keys: [{match: a, provider: local}]}}`:   "no key has tables",
		`hub: {config: {keys: null}}`:                            "no key has tables",
		`hub: {config: {catalog: null}}`:                         "hub.config.catalog is missing",
		`hub: {config: {jwt: null}}`:                             "keep hub.config.jwt.k8s",
		`{hub: {enabled: false}, sidecar: {namespaces: []}}`:     "set hub.enabled",
		`sidecar: {namespaces: []}`:                              "no pod could reach the reader",

		`hub: {config: {groups: {file: /etc/keyberg/keyring/g}, ` +
			`policy: {impersonation: [{original_role: a}]}}}`: "hub.config.groups, " +
			"which names /etc/keyberg/keyring/g; mount",
		`hub: {config: {policy: {user_mapping: [{user: "${USER}"}]}}}`: "hub.config.policy.user_mapping, " +
			"which names ${USER}; set",

		`{hub: {config: {policy: {impersonation_file: /ab/c}}}, ` +
			`reader: {volumeMounts: [{mountPath: /a}]}}`: "/ab/c; mount",
		`{sidecar: {namespaces: [], hubCA: ""}, reader: {networkPolicy: {enabled: false}}}`: "sidecar.hubCA",
	} {
		_, err := helm(t, []string{workingValues, readerValues, values}, "template", "keyberg", "chart")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestTheReaderKnowsCallersAsTheHubDoesAndHasNoPolicies(t *testing.T) {
	const shared = `
hub:
  audience: other
  config:
    keys:
      - {match: a-logs, provider: local, wrap: direct}
      - {match: "a*", provider: local, key: b, tables: ["sales.*"]}
    groups: {file: /access/groups.txt}
    policy:
      rules:
        - {users: [ann], keys: [a], actions: [unwrap]}
        - {users: [ann], keys: [a], actions: ["*"]}
        - {users: [root], keys: ["*"], actions: ["*"]}
        - {groups: [temps], keys: [a], actions: [scan], effect: deny}
        - {users: ["jwt:k8s:eve"], groups: [temps], keys: [a], actions: [scan], effect: deny}
      ranger: {url: "${RANGER}"}
      user_mapping: [{pattern: "jwt:k8s:(.+)"}]
      impersonation: [{original_user: "${TRINO}", new_user: ".*"}]
      trusted_engines: ["uid:1"]
reader:
  env: [{name: TRINO, value: trino}]
  volumeMounts: [{name: access, mountPath: /access/}]
`
	const taken = `
jwt: {k8s: {audience: other}}
policy:
  rules: [{users: [root], actions: [admin]}, {users: ["jwt:k8s:eve"], keys: [a], actions: [scan], effect: deny}]
  user_mapping: [{pattern: "jwt:k8s:(.+)"}]
  impersonation: [{original_user: "${TRINO}", new_user: ".*"}]
`
	const own = `
jwt: {okta: {audience: tables}}
groups: {ldap: {core_site: /core-site.xml}}
policy:
  rules: [{users: [ann], actions: [admin]}]
  user_mapping: [{pattern: "jwt:okta:(.+)"}]
  impersonation: []
`
	type sections struct {
		JWT                  map[string]struct{ Audience string }
		Keys, Groups, Policy any
	}
	for name, test := range map[string]struct{ given, want string }{
		"by default":                 {"", taken},
		"a null does not drop it":    {"jwt: null\npolicy: {user_mapping: null}", taken},
		"groups if they are needed":  {"resource_groups: {file: f}", taken + "groups: {file: /access/groups.txt}"},
		"its own replace them whole": {own, own},
	} {
		values := "reader:\n  config:\n    scans: {}\n    " + strings.ReplaceAll(test.given, "\n", "\n    ")
		text := render(t, workingValues, readerValues, shared, values).configs("reader")[0].Data["keyberg.yaml"]
		var got, want sections
		testutil.Must(t, yaml.Unmarshal([]byte(text), &got))
		testutil.Must(t, yaml.Unmarshal([]byte(test.want), &want))
		if !reflect.DeepEqual(got, want) || strings.Contains(text, "keyring") {
			t.Errorf("%s: the reader's config is:\n%s", name, text)
		}
	}
}

func TestTheHubGrantsToTheReaderAlone(t *testing.T) {
	const reader = "jwt:k8s:system:serviceaccount:keyberg:keyberg-reader"
	const narrowed = `hub: {config: {policy: {trusted_engines: ["uid:1"], ` +
		`impersonation: [{new_user: root, allow: false}]}}}`
	for values, enabled := range map[string]bool{"": true, "reader: {enabled: false}": false} {
		r := render(t, workingValues, readerValues, narrowed, values)
		cfg, err := config.Load(mountPod(t, r, r.hubPod(t), nil).Path(daemontest.ConfigFile), config.ParseDaemon)
		testutil.Must(t, err)
		p := policy.Policy{Impersonation: cfg.Policy.Impersonation, TrustedEngines: cfg.Policy.TrustedEngines}
		for caller, want := range map[string]bool{
			reader:       enabled,
			reader + "2": false,
			strings.Replace(reader, ":keyberg:", ":sales:", 1): false,
		} {
			asAnn, _ := p.MayImpersonate(identity.Principal{Caller: caller}, "ann")
			if p.Trusts(caller) != want || asAnn != want {
				t.Errorf("%q: the grants to %s are not both %t in:\n%s", values, caller, want, cfg.File.Text.Reveal())
			}
		}
		asRoot, _ := p.MayImpersonate(identity.Principal{Caller: reader}, "root")
		if !p.Trusts("uid:1") || asRoot {
			t.Errorf("%q: the values' own settings do not hold in:\n%s", values, cfg.File.Text.Reveal())
		}
		if !enabled && strings.Contains(r.text, "reader") {
			t.Errorf("something is left of a reader that is off:\n%s", r.text)
		}
	}
}

func TestTheReaderCanReachTheHub(t *testing.T) {
	r := render(t, certtest.Read(t, "examples/reader.yaml"), "sidecar: {namespaces: []}")
	var spec struct {
		Ingress []struct {
			From []struct {
				Pods struct {
					Labels map[string]string `yaml:"matchLabels"`
				} `yaml:"podSelector"`
			}
		}
	}
	object := r.find(t, "NetworkPolicy", "keyberg-hub")
	testutil.Must(t, object.Spec.Decode(&spec))
	if from := spec.Ingress[0].From; len(from) != 1 ||
		!maps.Equal(from[0].Pods.Labels, r.serverPod(t, "reader").Metadata.Labels) {
		t.Errorf("the hub lets in %+v", from)
	}
	if ca := r.find(t, "ConfigMap", "keyberg-hub-ca"); ca.Metadata.Namespace != "keyberg" {
		t.Errorf("the hub's CA is in %s, and not beside the reader", ca.Metadata.Namespace)
	}
}

// The reader's root is read-only, and it shuffles a large result through a temporary file.
func TestTheReaderHasOneTemporaryFolder(t *testing.T) {
	const own = `reader: {volumes: [{name: own, emptyDir: {}}], volumeMounts: [{name: own, mountPath: /tmp}]}`
	for values, want := range map[string]string{"": "keyberg-tmp", own: "own"} {
		var volumes []string
		for _, mount := range render(t, workingValues, readerValues, values).serverPod(t, "reader").daemon().Mounts {
			if mount.Path == "/tmp" {
				volumes = append(volumes, mount.Name)
			}
		}
		if !slices.Equal(volumes, []string{want}) {
			t.Errorf("%q: /tmp comes from %q, want %s", values, volumes, want)
		}
	}
}

func TestTheChartShadowsNoRuleOfAnImpersonationFile(t *testing.T) {
	r := render(t, workingValues, readerValues,
		`hub: {config: {policy: {impersonation_file: /etc/keyberg/keyring/rules.json}}}`,
		`reader: {volumes: [{name: rules, emptyDir: {}}], `+
			`volumeMounts: [{name: rules, mountPath: /etc/keyberg/keyring}]}`)
	cfg, err := config.Load(mountPod(t, r, r.hubPod(t), nil).Path(daemontest.ConfigFile), config.ParseDaemon)
	testutil.Must(t, err)
	if len(cfg.Policy.Impersonation) > 0 {
		t.Errorf("a rule comes before the file's:\n%s", cfg.File.Text.Reveal())
	}
}
