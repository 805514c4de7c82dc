//go:build spark

package spark

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/testing/resttest"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

const (
	// These make a write, and a turn of scans, last about ten seconds each on two cores.
	catalogRows  = 24_000_000
	catalogScans = 4

	// lag is ample for what follows a statement's end: audit lines, and Iceberg's reports to a REST server.
	lag = 2 * time.Second
)

// TestCatalog pits an encrypted table in our catalog against a plain one in Iceberg's, both on a REST server.
func TestCatalog(t *testing.T) {
	r := newRig(t)
	server := resttest.Start(t)
	requests := recordRequests(t, server.URL)
	plain := catalog{
		id: "plain", name: "REST, not encrypted", class: stockClass, peer: true,
		settings: map[string]string{"type": "rest", "uri": requests.url},
		folder:   filepath.Join(server.Warehouse, "plain"),
	}
	ours := catalog{
		id: "ours", name: "REST, KeybergCatalog", class: ourClass, encrypted: true,
		settings: map[string]string{"type": "rest", "uri": requests.url, "keyberg.address": r.daemon.Address},
		folder:   filepath.Join(server.Warehouse, "ours"),
	}
	withAWS, withKeyberg := r.hiveWithAWS(), r.hiveWithKeyberg()
	withAWS.name, withKeyberg.name = "Hive, Iceberg's AWS client", "Hive, keyberg's KMS client"
	for _, c := range []catalog{plain, ours, withAWS, withKeyberg} {
		r.addCatalog(c)
		r.countCalls(c, requests)
	}

	data := newDataset(scaled(catalogRows))
	title := fmt.Sprintf("a table of %g million rows on a REST catalog; %s", data.millions, simulated)
	r.compare("spark-catalog", title, *rounds, r.table(plain, data, catalogScans), r.table(ours, data, catalogScans))
	for i, job := range []string{"write", "scan"} {
		results := r.report.Tables[i].Results
		r.report.Note(job+": our time ÷ a plain table's", results[0].Rate/results[1].Rate)
	}
	testutil.Must(t, r.report.Finish(*out, "spark-catalog"))
}

// countCalls reports the calls of one job that creates and fills a small table, and of another that scans it.
func (r *rig) countCalls(c catalog, requests *requestLog) {
	count := func(step, statement string) string {
		requests.take()
		kms, daemon := r.aws.Requests(), len(r.daemon.Audit())
		rows := r.sql("%s", statement)
		time.Sleep(lag)
		prefix := c.name + ": " + step + ": "
		if c.settings["type"] == "rest" {
			made := requests.take()
			r.t.Logf("%s%q", prefix, made)
			r.report.Note(prefix+"catalog requests", float64(len(made)))
		}
		if c.encrypted {
			r.report.Note(prefix+"KMS calls", float64(r.aws.Requests()-kms))
			r.report.Note(prefix+"daemon calls", float64(len(r.daemon.Audit())-daemon))
		}
		return rows
	}

	data := newDataset(slots)
	r.purgeAndWait()
	count("create", c.createTable())
	count("write", "INSERT INTO "+c.table()+" "+data.query)
	r.sql("REFRESH TABLE %s", c.table())
	r.purgeAndWait()
	testutil.Must(r.t, data.check(count("scan", sums+c.table())))
	r.sql("DROP TABLE %s PURGE", c.table())
}

// purgeAndWait empties the daemon's cache, and lets the earlier calls be recorded.
func (r *rig) purgeAndWait() {
	_, err := r.admin.Purge(r.t.Context())
	testutil.Must(r.t, err)
	time.Sleep(lag)
}

// A requestLog is a proxy that records each request's method and path.
type requestLog struct {
	url string

	mu       sync.Mutex
	requests []string
}

func recordRequests(t *testing.T, target *url.URL) *requestLog {
	log := &requestLog{}
	forward := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		log.mu.Lock()
		log.requests = append(log.requests, request.Method+" "+request.URL.Path)
		log.mu.Unlock()
		forward.ServeHTTP(w, request)
	}))
	t.Cleanup(server.Close)
	log.url = server.URL
	return log
}

// take returns the requests since it was last called.
func (l *requestLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests := l.requests
	l.requests = nil
	return requests
}
