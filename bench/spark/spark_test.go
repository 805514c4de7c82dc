//go:build spark

package spark

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/keyberg/keyberg/bench/measure"
	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/loadgen"
	"github.com/keyberg/keyberg/internal/testing/awstest"
	"github.com/keyberg/keyberg/internal/testing/enginetest"
	"github.com/keyberg/keyberg/internal/testing/faultproxy"
	"github.com/keyberg/keyberg/internal/testing/sparktest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
	"github.com/keyberg/keyberg/internal/testing/vaulttest"
)

var (
	out    = flag.String("out", "", "write JSON and SVG charts into this `folder`")
	rounds = flag.Int("rounds", 5, "turns for each contender")
	scale  = flag.Float64("scale", 1, "multiply the numbers of rows and files by this `factor`")
)

const (
	kmsDelay  = 20 * time.Millisecond
	simulated = "simulated KMS of 20 ms"

	// slots is how many tasks run at once, in two executors.
	slots = 8
)

// daemonConfig has a policy, and gets an audit log by default.
const daemonConfig = `
providers:
  vault: {type: vault, address: "${VAULT}", token: "${TOKEN}"}
  aws: {type: awskms, region: "${AWS_REGION}", endpoint: "${KMS}"}
keys:
  - {match: "alias/*", provider: aws}
  - {match: "*", provider: vault}
policy:
  rules:
    - {users: ["uid:$UID"], keys: ["*"], actions: [wrap, unwrap, admin]}
`

// A rig is one Spark session, its daemon, and a slow way to each of two KMSs.
type rig struct {
	t          *testing.T
	spark      *sparktest.Session
	daemon     *enginetest.Daemon
	admin      *client.Client
	aws, vault *faultproxy.Proxy
	report     *measure.Report
}

func TestSpark(t *testing.T) {
	r := newRig(t)
	r.iceberg()
	r.parquet()
	testutil.Must(t, r.report.Finish(*out, "spark"))
}

func checkFlags(t *testing.T) {
	if *rounds < 1 || *scale <= 0 {
		t.Fatal("-rounds and -scale must be above zero")
	}
}

func newRig(t *testing.T) *rig {
	checkFlags(t)
	aws, vault := awstest.Start(t), vaulttest.StartUncounted(t)
	aws.Alias(t, tableKey, aws.CreateKey(t))
	for _, key := range []string{"footer", "finance", "pii"} {
		vault.CreateKey(key)
	}
	token := vault.LeastPrivilegeToken()

	r := &rig{t: t, aws: slowed(t, aws.Endpoint), vault: slowed(t, vault.Address), report: measure.NewReport(os.Stdout)}
	r.daemon = enginetest.StartDaemon(t, daemonConfig,
		append([]string{"VAULT=" + r.vault.URL(), "TOKEN=" + token, "KMS=" + r.aws.URL()}, sparktest.AWSEnv...)...)
	r.admin = r.daemon.Client()

	// The JVMs keep their optimizing compiler, without which AES is slow.
	r.spark = sparktest.Start(t, sparktest.Config{
		Install: "../../test/engines/spark/install",
		Sources: []string{"testdata/VaultKmsClient.java"},
		Settings: strings.Join([]string{
			fmt.Sprintf("spark.master local-cluster[2,%d,2048]", slots/2),
			fmt.Sprintf("spark.cores.max %d", slots),
			"spark.executor.memory 2g",
			"spark.log.level WARN",
			"spark.jars " + enginetest.Jar(t),
			"spark.hadoop.keyberg.address " + r.daemon.Address,
			"spark.hadoop.bench.vault.address " + r.vault.URL(),
			"spark.hadoop.bench.vault.token " + token,
		}, "\n") + "\n",
	})
	return r
}

func slowed(t *testing.T, target string) *faultproxy.Proxy {
	proxy := faultproxy.HTTP(t, target)
	proxy.SetDelay(kmsDelay)
	return proxy
}

// sql runs a statement, which must succeed, and returns its rows as lines.
func (r *rig) sql(format string, args ...any) string {
	r.t.Helper()
	statement := fmt.Sprintf(format, args...)
	rows, err := r.spark.Try(statement)
	if err != nil {
		r.t.Fatalf("%s\n%v", statement, err)
	}
	return strings.Join(rows, "\n")
}

// timed empties the daemon's cache, and times a job that does so many units of work.
func (r *rig) timed(units float64, job func()) (loadgen.Sample, error) {
	if _, err := r.admin.Purge(r.t.Context()); err != nil {
		return loadgen.Sample{}, err
	}
	start := time.Now()
	job()
	elapsed := time.Since(start)
	r.t.Logf("a turn took %.1f s", elapsed.Seconds())
	return loadgen.Sample{Units: units, Elapsed: elapsed, P50: elapsed}, nil
}

// contender returns one that has yet to get its work.
func (r *rig) contender(name, unit string, peer bool, kms *faultproxy.Proxy) measure.Contender {
	calls := func() int64 { return int64(kms.Requests()) }
	return measure.Contender{Name: name, Unit: unit, Peer: peer, KMSCalls: calls}
}

// A pair writes data and then reads it, so that each read also checks a write.
type pair struct{ write, read measure.Contender }

// compare lets pairs take turns, and prints a table of writes and one of reads.
func (r *rig) compare(id, title string, rounds int, pairs ...pair) {
	var contenders []measure.Contender
	for _, p := range pairs {
		contenders = append(contenders, p.write, p.read)
	}
	table, err := measure.Compare(id, title, rounds, contenders...)
	testutil.Must(r.t, err)
	var writes, reads []measure.Result
	for i := range pairs {
		writes, reads = append(writes, table.Results[2*i]), append(reads, table.Results[2*i+1])
	}
	r.report.Add(measure.Table{ID: id + "-write", Title: "Write " + title, Results: writes})
	r.report.Add(measure.Table{ID: id + "-read", Title: "Read " + title, Results: reads})
}

// scaled returns n times -scale, as a whole number for each slot.
func scaled(n int) int { return slots * max(1, int(float64(n)**scale/slots)) }
