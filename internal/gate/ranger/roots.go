package ranger

import "slices"

// maxPairs bounds the index's entries for one resource that lists many databases and many tables.
const maxPairs = 1024

// A rootIndex numbers policies by the databases or keys that they name, and by the tables, so that
// a question about one takes no longer for thousands of policies about others.
type rootIndex struct {
	byName map[string][]int
	// general are the policies that are about more than the names that they list.
	general []int
	// byTable has those of byName that are about no more than the tables that they list, and byDatabase the rest.
	byTable    map[[2]string][]int
	byDatabase map[string][]int
}

func (l *level) isList() bool {
	return !l.all && !l.excludes && len(l.patterns) == 0 && l.personal == nil
}

// listedTables returns nil unless a resource is about those tables alone, whoever asks.
func (r *resource) listedTables() []string {
	isPersonal := slices.ContainsFunc(r.levels, func(l level) bool { return l.personal != nil })
	if isPersonal || !r.reaches(chains[Hive][0][:2], false) || !r.levels[1].isList() {
		return nil
	}
	if databases := len(r.levels[0].literals); databases > 1 && databases*len(r.levels[1].literals) > maxPairs {
		return nil
	}
	return r.levels[1].literals
}

func newRootIndex(policies []*policy) rootIndex {
	index := rootIndex{byName: map[string][]int{}, byTable: map[[2]string][]int{}, byDatabase: map[string][]int{}}
	for i, p := range policies {
		for _, r := range p.resources {
			if !r.levels[0].isList() {
				index.general = append(index.general, i)
				continue
			}
			tables := r.listedTables()
			for _, name := range r.levels[0].literals {
				index.byName[name] = append(index.byName[name], i)
				if tables == nil {
					index.byDatabase[name] = append(index.byDatabase[name], i)
				}
				for _, table := range tables {
					pair := [2]string{name, table}
					index.byTable[pair] = append(index.byTable[pair], i)
				}
			}
		}
	}
	return index
}

// candidates returns, in order, at least the policies that may touch one of the roots.
func (p *Policies) candidates(roots []part) []*policy {
	if len(roots) == 0 || slices.ContainsFunc(roots, func(root part) bool { return root.pattern != nil }) {
		return p.policies
	}
	if len(roots) == 1 && roots[0].onlyTable != "" {
		return p.appendOnTable(nil, roots[0].text, roots[0].onlyTable)
	}
	numbers := slices.Clone(p.byRoot.general)
	for _, root := range roots {
		numbers = append(numbers, p.byRoot.byName[root.text]...)
	}
	return p.appendNumbered(nil, numbers)
}

// appendOnTable appends, in order, at least the policies that may touch a table. The names must be folded.
func (p *Policies) appendOnTable(found []*policy, database, table string) []*policy {
	numbers := append(make([]int, 0, 16), p.byRoot.general...)
	numbers = append(numbers, p.byRoot.byDatabase[database]...)
	numbers = append(numbers, p.byRoot.byTable[[2]string{database, table}]...)
	return p.appendNumbered(found, numbers)
}

func (p *Policies) appendNumbered(found []*policy, numbers []int) []*policy {
	slices.Sort(numbers)
	for _, i := range slices.Compact(numbers) {
		found = append(found, p.policies[i])
	}
	return found
}
