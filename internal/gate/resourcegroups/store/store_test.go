package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/base/fault"
	rg "github.com/keyberg/keyberg/internal/gate/resourcegroups"
	"github.com/keyberg/keyberg/internal/testing/testutil"
)

func wantError(t *testing.T, err error, reason fault.Reason, text string) {
	t.Helper()
	if !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %s with %q", err, reason, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func open(t *testing.T, options Options) (*Store, *logBuffer) {
	t.Helper()
	options.Refresh = cmp.Or(options.Refresh, time.Second)
	options.MaxStale = cmp.Or(options.MaxStale, time.Hour)
	log := &logBuffer{}
	s, err := Open(options, slog.New(slog.NewTextHandler(log, nil)))
	testutil.Must(t, err)
	t.Cleanup(s.Close)
	return s, log
}

// groupOf returns the user's declared group, or the reason for none.
func groupOf(s *Store, user string) string {
	plan, err := s.Plan()
	if err != nil {
		return string(fault.ReasonOf(err))
	}
	steps, err := plan.Select(rg.Criteria{User: user})
	if err != nil {
		return string(fault.ReasonOf(err))
	}
	return steps[len(steps)-1].Declared
}

func failing(s *Store, text string) func() bool {
	return func() bool {
		_, err := s.Health()
		return err != nil && strings.Contains(err.Error(), text)
	}
}

func update(t *testing.T, s *Store, edit func(*rg.Spec)) *rg.Spec {
	t.Helper()
	stored, err := tryUpdate(t, s, edit)
	testutil.Must(t, err)
	return stored
}

func approved() error { return nil }

func tryUpdate(t *testing.T, s *Store, edit func(*rg.Spec)) (*rg.Spec, error) {
	return s.Update(t.Context(), func(spec *rg.Spec) error {
		edit(spec)
		return nil
	}, approved)
}

func group(name string, children ...rg.Group) rg.Group {
	return rg.Group{Name: name, HardConcurrencyLimit: new(5), SubGroups: children}
}

// testReplicas is what every backend must do, from empty.
func testReplicas(t *testing.T, options Options) {
	options.Refresh = 10 * time.Millisecond
	one, _ := open(t, options)
	two, _ := open(t, options)
	if got := groupOf(one, "ann"); got != "DENIED" {
		t.Fatalf("an empty store gives %s", got)
	}

	var writers sync.WaitGroup
	for i := range 10 {
		writers.Go(func() {
			add := func(spec *rg.Spec) { spec.Groups = append(spec.Groups, group(fmt.Sprint("g", i))) }
			if _, err := tryUpdate(t, []*Store{one, two}[i%2], add); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	update(t, one, func(spec *rg.Spec) {
		if len(spec.Groups) != 10 {
			t.Errorf("%d of 10 concurrent updates are stored", len(spec.Groups))
		}
		spec.Groups = nil
	})

	const odd = `o'brien"); DROP TABLE selectors; -- é\`
	want := &rg.Spec{
		CPUQuotaPeriod: "1h", ScanQuotaPeriod: "2h",
		Groups: []rg.Group{group("all", group("${USER}"), rg.Group{
			Name: odd, HardConcurrencyLimit: new(9), SoftConcurrencyLimit: new(0), MaxQueued: 7,
			SchedulingPolicy: "weighted", SchedulingWeight: new(3),
			RequestsPerSecond: new(4), KMSCallsPerSecond: new(2), BytesPerSecond: "1MB", CacheShare: "5%",
			SoftMemoryLimit: "1GB", SoftCPULimit: "1m", HardCPULimit: "2m", HardScanLimit: "1TB", JMXExport: new(false),
		})},
		Selectors: []rg.Selector{
			{Priority: 1, Group: "all.${USER}"},
			{Priority: 3, Group: "all." + odd, User: new(`o'b.*`)},
			{
				Priority:          2,
				Group:             "all." + odd,
				UserGroup:         new("g"),
				OriginalUser:      new("o"),
				AuthenticatedUser: new("a"),
				Source:            new(""),
				ClientTags: []string{
					`"`,
				},
				QueryType:        "select",
				QueryText:        new("q"),
				ResourceEstimate: []byte(`{"cpuTime":{"min":"1s"}}`),
			},
		},
	}
	stored := update(t, one, func(spec *rg.Spec) { *spec = *want })
	wantText, _ := want.Marshal()
	if text, _ := stored.Marshal(); !bytes.Equal(text, wantText) {
		t.Errorf("stored %s, want %s", text, wantText)
	}
	if got := groupOf(one, "o'brien"); got != "all."+odd {
		t.Errorf("right after the update, the user gets %s", got)
	}
	eventually(t, "the change in the other replica", func() bool { return groupOf(two, "ann") == "all.${USER}" })
	<-two.Changed()

	before, _ := one.Plan()
	_, err := tryUpdate(t, one, func(spec *rg.Spec) { spec.Groups[0].SubGroups = nil })
	wantError(t, err, fault.InvalidRequest, "there is no group")
	_, err = one.Update(t.Context(), func(spec *rg.Spec) error {
		spec.Selectors = nil
		return fault.KeyNotFound.Errorf("the edit's own error")
	}, approved)
	wantError(t, err, fault.KeyNotFound, "the edit's own error")
	one.reload()
	if after, _ := one.Plan(); after != before {
		t.Error("the plan changed, though the store did not")
	}
	if read, err := two.Read(t.Context()); err != nil || !reflect.DeepEqual(read, stored) {
		t.Errorf("read %+v, %v; want %+v", read, err, stored)
	}

	kept := stored.Selectors[2].ID
	stored = update(t, two, func(spec *rg.Spec) {
		spec.Selectors = append(spec.Selectors[2:], rg.Selector{Priority: 1000, User: new("ann"), Group: "all.new"})
		spec.Groups[0].SubGroups[1] = group("new")
	})
	if !slices.EqualFunc(stored.Selectors, []string{"all.new", "all.${USER}"}, func(s rg.Selector, group string) bool {
		return s.Group == group && s.ID > 0 && s.ID < 1<<53
	}) || stored.Selectors[1].ID != kept || len(stored.Groups[0].SubGroups) != 2 {
		t.Errorf("stored %+v", stored)
	}
	eventually(t, "the change in the first replica", func() bool { return groupOf(one, "ann") == "all.new" })
}
