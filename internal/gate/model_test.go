package gate_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keyberg/keyberg/internal/gate/holders"
	"github.com/keyberg/keyberg/internal/testing/rangertest"
)

// The reference knows which table is the real one, as the daemon cannot. A user may have a key if
// the real table's name has given her every right within the last two polls. A dropped table
// gives what it gave when it was dropped.
//
// The model keeps out of what SECURITY.md lists as remaining: it lets a poll pass before and after a drop.

var modelNames = []string{"sales.a", "sales.b", "sales.c", "sales.d", "sales.e", "sales.a__dbt_tmp", "other.a"}

type realTable struct {
	key holders.WrappedKey
	// name is empty once it is dropped.
	name string
	// entitledAt is when each user last had every right on it.
	entitledAt map[string]time.Time
	droppedAt  time.Time
}

type model struct {
	*lake
	random *rand.Rand
	real   []*realTable
	// ann may read all of sales but the masked tables, and bob only the granted ones.
	maskedNames, grantedNames map[string]bool
	history                   []string
	releases                  int
}

func (m *model) isEntitled(user, name string) bool {
	base := strings.TrimSuffix(name, "__dbt_tmp")
	if user == "bob" {
		return m.grantedNames[base]
	}
	return strings.HasPrefix(name, "sales.") && !m.maskedNames[base] && !m.maskedNames[name]
}

func (m *model) noteRights() {
	for _, table := range m.real {
		for _, user := range []string{"ann", "bob"} {
			if table.name != "" && m.isEntitled(user, table.name) {
				table.entitledAt[user] = time.Now()
			}
		}
	}
}

func (m *model) publish() {
	var policies []rangertest.Policy
	for _, name := range modelNames {
		if m.maskedNames[name] {
			policies = append(policies, mask(name))
		}
		if m.grantedNames[name] {
			policies = append(policies, rangertest.On(name+".*").Allow("select", "bob"))
		}
	}
	m.setPolicies(policies...)
}

func (m *model) realNamed(name string) *realTable {
	if i := slices.IndexFunc(m.real, func(table *realTable) bool { return table.name == name }); i >= 0 {
		return m.real[i]
	}
	return nil
}

func (m *model) step() string {
	name, other := modelNames[m.random.IntN(len(modelNames))], modelNames[m.random.IntN(len(modelNames))]
	var taken []string
	m.locked(func() { taken = slices.Collect(maps.Keys(m.tables)) })
	exists, otherExists := slices.Contains(taken, name), slices.Contains(taken, other)
	switch choice := m.random.IntN(10); {
	case choice == 0 && !exists:
		m.real = append(m.real, &realTable{key: m.create(name), name: name, entitledAt: map[string]time.Time{}})
		return "create " + name
	case choice <= 2 && exists && !otherExists:
		m.rename(name, other)
		if table := m.realNamed(name); table != nil {
			table.name = other
		}
		if choice == 1 {
			return fmt.Sprintf("rename %s to %s", name, other)
		}
		for _, names := range []map[string]bool{m.maskedNames, m.grantedNames} {
			names[name], names[other] = !names[name] && names[other], names[name]
		}
		m.publish()
		return fmt.Sprintf("rename %s to %s, with its policies", name, other)
	case choice == 3 && !exists && len(m.real) > 0:
		i := m.random.IntN(len(m.real))
		m.register(name, m.real[i].key)
		return fmt.Sprintf("copy key %d to %s", i, name)
	case choice == 4 && exists:
		time.Sleep(poll + time.Second)
		m.noteRights()
		m.drop(name)
		if table := m.realNamed(name); table != nil {
			table.name, table.droppedAt = "", time.Now()
		}
		time.Sleep(poll + time.Second)
		return "drop " + name
	case choice == 5:
		m.maskedNames[name] = !m.maskedNames[name]
		m.publish()
		return fmt.Sprintf("mask %s: %t", name, m.maskedNames[name])
	case choice == 6:
		m.grantedNames[name] = !m.grantedNames[name]
		m.publish()
		return fmt.Sprintf("grant %s: %t", name, m.grantedNames[name])
	case choice == 7:
		wait := []time.Duration{time.Second, poll, 3 * poll, grace}[m.random.IntN(4)]
		time.Sleep(wait)
		return fmt.Sprint("wait ", wait)
	case choice == 8 && m.random.IntN(3) == 0:
		m.restart(func() {})
		return "restart"
	}
	return ""
}

// try has a user ask for one key in some way, and fails the test if she should not have got it.
func (m *model) try() {
	i, user := m.random.IntN(len(m.real)), []string{"ann", "bob"}[m.random.IntN(2)]
	table, hub := m.real[i], m.hubs[m.random.IntN(len(m.hubs))]
	caller := as(user)
	caller.Table = modelNames[m.random.IntN(len(modelNames))]
	var err error
	// A scan under a name with no mask shows all the rows, and so is as good as the key.
	isScan := m.random.IntN(2) == 0 && m.isEntitled(user, caller.Table)
	if isScan {
		err = hub.scan(user, caller.Table, table.key)
	} else {
		_, err = hub.unwrap(caller, table.key)
	}
	if err != nil {
		return
	}
	m.releases++
	moment := time.Now()
	if table.name == "" {
		moment = table.droppedAt
	}
	if moment.Sub(table.entitledAt[user]) > 2*poll {
		m.Fatalf("%s got key %d of %q (scan: %t, named %s) after:\n%s",
			user, i, table.name, isScan, caller.Table, strings.Join(m.history, "\n"))
	}
}

func TestModel(t *testing.T) {
	releases := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inLake(t, func(l *lake) {
				m := &model{
					lake: l, random: rand.New(rand.NewPCG(seed, 0)),
					maskedNames:  map[string]bool{"sales.a": true, "sales.b": true},
					grantedNames: map[string]bool{"sales.c": true},
				}
				m.publish()
				if seed%2 == 0 {
					time.Sleep(poll / 3)
					l.hubs = append(l.hubs, l.startHub())
				}
				for range 150 {
					what := m.step()
					if what == "" {
						continue
					}
					m.history = append(m.history, what)
					m.noteRights()
					for tries := m.random.IntN(4); tries > 0 && len(m.real) > 0; tries-- {
						m.try()
					}
					m.noteRights()
				}
				releases += m.releases
			})
		})
	}
	if releases < 300 {
		t.Errorf("only %d keys were released, so the model proves little", releases)
	}
}
