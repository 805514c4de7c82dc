package lake_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keyberg/keyberg/internal/lake/catalog"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func connect(t *testing.T, opts catalog.Options) *catalog.Session {
	t.Helper()
	s, err := catalog.Connect(t.Context(), opts)
	testutil.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// wantAll takes, for each table, its metadata's path or else "refused", and the namespaces that cannot be listed.
func wantAll(t *testing.T, s *catalog.Session, want map[string]string, wantGaps ...string) {
	t.Helper()
	tables, gaps, err := s.All(t.Context())
	testutil.Must(t, err)
	var mu sync.Mutex
	got := map[string]string{}
	note := func(_ context.Context, name catalog.Name, found *catalog.Found, err error) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, catalog.ErrRefused):
			got[name.String()] = "refused"
		case err != nil:
			return err
		default:
			got[name.String()] = found.MetadataPath
		}
		return nil
	}
	testutil.Must(t, s.FindEach(t.Context(), tables, note))
	if !maps.Equal(got, want) || len(tables) != len(want) {
		t.Errorf("the catalog has %d tables, %q, want %q", len(tables), got, want)
	}
	var gotGaps []string
	for _, gap := range gaps {
		gotGaps = append(gotGaps, gap.Namespace.String())
	}
	if !slices.Equal(gotGaps, wantGaps) {
		t.Errorf("the gaps are %v, want %q", gaps, wantGaps)
	}
}

func wantList(t *testing.T, opts catalog.Options, patterns []string, want ...string) {
	t.Helper()
	if got, err := catalog.List(t.Context(), opts, patterns); err != nil || !slices.Equal(got, want) {
		t.Errorf("%q lists %q and %v, want %q", patterns, got, err, want)
	}
}

func wantPath(t *testing.T, name string, opts catalog.Options, want string) {
	t.Helper()
	if got := find(t, name, opts).MetadataPath; got != want {
		t.Errorf("%s is at %s, want %s", name, got, want)
	}
}

func wantNotFound(t *testing.T, name string, opts catalog.Options, text string, noTable bool) {
	t.Helper()
	_, err := catalog.Find(t.Context(), name, opts)
	wantFailure(t, err, text, noTable)
}

func TestASessionLogsInOnceAndAgainWhenItsTokenEnds(t *testing.T) {
	c, opts := withClient(t)
	var configs atomic.Int64
	c.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/config") {
			configs.Add(1)
		}
		return false
	})
	s := connect(t, opts)
	path := write(t, t.TempDir()+"/m.json", `{"format-version":3}`)
	c.Register("a.t", path)
	want := map[string]string{"a.t": path}
	for i := range 100 {
		name := fmt.Sprintf("a.b%d.c.t%d", i%7, i)
		c.Register(name, path)
		want[name] = path
	}
	wantAll(t, s, want)
	c.RevokeTokens()
	wantAll(t, s, want)
	if c.Logins() != 2 || configs.Load() != 1 {
		t.Errorf("it logged in %d times, and read the config %d times", c.Logins(), configs.Load())
	}
	found, err := s.Find(t.Context(), catalog.Name{"a", "t"})
	if err != nil || string(found.Metadata) != `{"format-version":3}` {
		t.Errorf("got %+v and %v", found, err)
	}

	tables, _, err := s.All(t.Context())
	testutil.Must(t, err)
	enough := errors.New("enough")
	err = s.FindEach(t.Context(), tables, func(context.Context, catalog.Name, *catalog.Found, error) error {
		return enough
	})
	if !errors.Is(err, enough) {
		t.Errorf("the caller's error became %v", err)
	}
}

func TestASessionOverlooksNothingInAnOddRESTCatalog(t *testing.T) {
	answers := map[string]string{
		"/v1/config":                     `{}`,
		"/v1/namespaces":                 `{"namespaces": [["a.b"], ["refused"], ["broken"], [".."], ["x", "y"]]}`,
		"/v1/namespaces/a.b/tables":      `{"identifiers": [{"name": "c.d"}, {"name": ".."}, {"name": "secret"}]}`,
		"/v1/namespaces/a.b/tables/c.d":  `{"metadata-location": "/dotted"}`,
		"/v1/namespaces/broken/tables":   `{`,
		"/v1/namespaces/x/tables":        `{}`,
		"/v1/namespaces/x\x1fy/tables":   `{"identifiers": [{"name": "t"}]}`,
		"/v1/namespaces/x\x1fy/tables/t": `{"metadata-location": "/deep"}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[r.URL.Path]
		if !ok {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, answer)
	}))
	defer server.Close()
	wantAll(t, connect(t, catalog.Options{Catalog: server.URL}), map[string]string{
		`"a.b"."c.d"`: "/dotted", `"a.b".".."`: "refused", `"a.b".secret`: "refused", "x.y.t": "/deep",
	}, `".."`, "broken", "refused")
}
