//go:build spark

package spark

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keyberg/keyberg/engines/internal/enginetest"
	"github.com/keyberg/keyberg/internal/daemontest"
)

// oneMachine makes a small cluster on loopback, whose two executors are JVMs of
// their own. A task that fails once fails its job.
const oneMachine = `
spark.master                     local-cluster[2,1,1024]
spark.task.maxFailures           1
spark.driver.host                127.0.0.1
spark.driver.bindAddress         127.0.0.1
spark.master.rest.enabled        false
spark.ui.enabled                 false
spark.ui.showConsoleProgress     false
spark.locality.wait              0
spark.sql.shuffle.partitions     2

spark.scheduler.minRegisteredResourcesRatio  1
spark.cores.max                              2

spark.hadoop.iceberg.engine.hive.lock-enabled    false
spark.hadoop.datanucleus.schema.autoCreateAll    true
spark.hadoop.hive.metastore.schema.verification  false
`

// A session is a running testdata/Driver.java.
type session struct {
	installed  string // such as spark-4.1.4-iceberg-1.12.0
	warehouse  string
	log        string
	statements io.Writer
	answers    *json.Decoder
}

// startSpark runs Spark with the lines of a spark-defaults.conf and the
// variables env, until the test ends.
func startSpark(t *testing.T, settings string, env []string) *session {
	t.Helper()
	installed := enginetest.Output(t, exec.Command("./install", enginetest.Env(t, "TOOLS")))
	t.Log(filepath.Base(installed))

	// Spark writes into its home, so each session has its own.
	home := t.TempDir()
	in := func(name string) string { return filepath.Join(home, name) }
	s := &session{installed: filepath.Base(installed), warehouse: in("warehouse"), log: in("driver.log")}
	daemontest.Must(t, os.Symlink(filepath.Join(installed, "jars"), in("jars")))
	daemontest.Must(t, os.Mkdir(in("tmp"), 0o700))
	javaOptions := "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=" + in("tmp")
	settings += oneMachine +
		"spark.sql.warehouse.dir " + s.warehouse + "\n" +
		"spark.driver.extraJavaOptions " + javaOptions + "\n" +
		"spark.executor.extraJavaOptions " + javaOptions + "\n" +
		"spark.hadoop.hive.exec.scratchdir " + in("tmp/hive") + "\n"
	daemontest.Must(t, os.WriteFile(in("spark.conf"), []byte(settings), 0o600))
	enginetest.Output(t, exec.Command("javac", "-proc:none", "-cp", in("jars/*"), "-d", in("classes"), "testdata/Driver.java"))
	enginetest.Output(t, exec.Command("jar", "cf", in("driver.jar"), "-C", in("classes"), "."))

	env = append([]string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"SPARK_HOME=" + home,
		"SPARK_SCALA_VERSION=" + scalaVersion(t, installed),
		"SPARK_LOCAL_IP=127.0.0.1",
		"SPARK_LOCAL_HOSTNAME=127.0.0.1",
	}, env...)
	// As in spark-submit, the launcher prints the driver's command.
	launcher := exec.Command("java", "-cp", in("jars/*"), "org.apache.spark.launcher.Main",
		"org.apache.spark.deploy.SparkSubmit", "--properties-file", in("spark.conf"), "--class", "Driver", in("driver.jar"))
	launcher.Env = env
	command := strings.Split(strings.Trim(enginetest.Output(t, launcher), "\x00\n"), "\x00")

	driver := exec.Command(command[0], command[1:]...)
	driver.Dir, driver.Env = home, env
	s.start(t, driver)
	return s
}

func scalaVersion(t *testing.T, home string) string {
	t.Helper()
	jars, _ := filepath.Glob(filepath.Join(home, "jars", "spark-core_*.jar"))
	if len(jars) != 1 {
		t.Fatalf("want one spark-core in %s, found %q", home, jars)
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(jars[0]), "spark-core_"), "-")
	return version
}

// start runs the driver in a process group, which its executors share. Should
// the test die before it kills them, they end with the driver's input.
func (s *session) start(t *testing.T, driver *exec.Cmd) {
	t.Helper()
	log, err := os.Create(s.log)
	daemontest.Must(t, err)
	defer log.Close()
	driver.Stderr = log
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.statements, err = driver.StdinPipe()
	daemontest.Must(t, err)
	answers, err := driver.StdoutPipe()
	daemontest.Must(t, err)
	s.answers = json.NewDecoder(answers)
	daemontest.Must(t, driver.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL)
		_ = driver.Wait()
	})
}

func (s *session) isIceberg(version string) bool {
	return strings.HasSuffix(s.installed, "-iceberg-"+version)
}

// try runs a statement, and returns its rows with commas between the columns.
func (s *session) try(statement string) ([]string, error) {
	var answer struct {
		Rows  []string
		Error string
	}
	err := json.NewEncoder(s.statements).Encode(statement)
	if err == nil {
		err = s.answers.Decode(&answer)
	}
	if err != nil {
		log, _ := os.ReadFile(s.log)
		return nil, fmt.Errorf("lost Spark: %w; its log ends:\n%s", err, log[max(0, len(log)-8000):])
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer.Rows, nil
}

// run runs statements that end in ";\n", and returns the last one's rows.
func (s *session) run(t *testing.T, script string) (rows []string) {
	t.Helper()
	for statement := range strings.SplitSeq(strings.TrimRight(script, ";\n"), ";\n") {
		start := time.Now()
		var err error
		if rows, err = s.try(statement); err != nil {
			t.Fatalf("%s\n%v", statement, err)
		}
		t.Logf("%4.1fs %.100s", time.Since(start).Seconds(), strings.Join(strings.Fields(statement), " "))
	}
	return rows
}

// set changes a setting for the rest of the session.
func (s *session) set(t *testing.T, name, value string) {
	t.Helper()
	_, err := s.try("SET `" + name + "`=" + value)
	daemontest.Must(t, err)
}

// want checks a query's rows, in any order.
func (s *session) want(t *testing.T, query string, want ...string) {
	t.Helper()
	got := s.run(t, query)
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("%s\n got %q\nwant %q", query, got, want)
	}
}

// wantFailure checks that a statement fails, with all of words in the message.
func (s *session) wantFailure(t *testing.T, statement string, words ...string) {
	t.Helper()
	rows, err := s.try(statement)
	if err == nil {
		t.Fatalf("%s\ngave %q, and should have failed", statement, rows)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%s\nfailed without %q: %v", statement, word, err)
		}
	}
	t.Logf("refused: %.400s", err)
}
