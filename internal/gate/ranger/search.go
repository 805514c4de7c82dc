package ranger

import (
	"encoding/binary"
	"iter"
	"slices"
)

// searchBudget bounds the steps of one question, since a few patterns with many
// wildcards can tell exponentially many classes of name apart.
const searchBudget = 2_000_000

// A part is what a question asks about at one level.
type part struct {
	text string
	// pattern is nil if text is one name.
	pattern pattern
	// whole is Ranger's request for "" or "*", which only a level that matches all matches.
	whole bool
	// onlyTable, in a database, says that the question is about that table alone.
	onlyTable string
}

func (p *part) in(l *level) bool {
	if p.whole {
		return l.matchesAll()
	}
	return l.match(p.text)
}

// A rule is what one policy says to one user about one resource. It is either a block
// (a deny, a mask or a row filter) or a grant (an allow, or an exemption from a mask or
// filter). A grant overrides the blocks of lower rank.
type rule struct {
	levels []level
	rank   int64
	finding
	policy *policy
}

// A search looks for a resource on which a block is in force. A pattern matches endlessly
// many names, but the policies divide them into a finite number of classes, so the
// search tries one name of each class.
type search struct {
	steps int
	// overriding is a grant that overrode a block.
	overriding *rule
}

func (s *search) exhausted() bool { return s.steps > searchBudget }

// findUncovered returns the name of a resource in question that block covers and no
// grant does. The answer is void if the search is exhausted.
func (s *search) findUncovered(question []part, block *rule, grants []*rule, depth int) (name []string, found bool) {
	for _, grant := range grants {
		if plainlyCovers(grant.levels[depth:], question[depth:]) {
			s.overriding = grant
			return nil, false
		}
	}
	if depth == len(question) {
		return nil, true
	}
	for first, left := range s.sampleNames(&question[depth], block, grants, depth) {
		if rest, found := s.findUncovered(question, block, left, depth+1); found {
			return append([]string{first}, rest...), true
		}
	}
	return nil, false
}

func plainlyCovers(levels []level, question []part) bool {
	for i := range question {
		l, p := &levels[i], &question[i]
		same := func(q pattern) bool { return slices.Equal(q, p.pattern) }
		covered := l.matchesAll() || p.pattern == nil && p.in(l) ||
			p.pattern != nil && !l.excludes && slices.ContainsFunc(l.patterns, same)
		if !covered {
			return false
		}
	}
	return true
}

// sampleNames yields one name of each class that is in both p and block, with the grants that cover it.
func (s *search) sampleNames(p *part, block *rule, grants []*rule, depth int) iter.Seq2[string, []*rule] {
	return func(yield func(string, []*rule) bool) {
		try := func(one part) bool {
			var left []*rule
			for _, grant := range grants {
				if one.in(&grant.levels[depth]) {
					left = append(left, grant)
				}
			}
			return yield(one.text, left)
		}
		l := &block.levels[depth]
		switch {
		case p.pattern == nil:
			if p.in(l) {
				try(*p)
			}
		case !l.all && !l.excludes && l.patterns == nil:
			for _, name := range l.literals {
				if p.pattern.match(name) && !try(part{text: name}) {
					return
				}
			}
		default:
			s.walk(p.pattern, block, grants, depth, yield)
		}
	}
}

// A thread is a place in a pattern, after some characters of a name.
type thread struct{ pattern, at int32 }

// An automaton runs patterns side by side. The first is the question's.
type automaton struct {
	patterns []pattern
	owners   []int // for each pattern, its rule
	start    []thread
}

func (a *automaton) add(p pattern, owner int) {
	a.patterns = append(a.patterns, p)
	a.owners = append(a.owners, owner)
	a.start = a.enter(a.start, thread{int32(len(a.patterns) - 1), 0})
}

// enter adds t, and the places that empty runs lead to. Threads stay sorted.
func (a *automaton) enter(threads []thread, t thread) []thread {
	for p := a.patterns[t.pattern]; ; t.at++ {
		if n := len(threads); n == 0 || threads[n-1].pattern != t.pattern || threads[n-1].at < t.at {
			threads = append(threads, t)
		}
		if int(t.at) == len(p) || p[t.at] != anyRun {
			return threads
		}
	}
}

// step returns nil once the question's pattern can no longer match.
func (a *automaton) step(threads []thread, c rune) (next []thread) {
	for _, t := range threads {
		p := a.patterns[t.pattern]
		switch {
		case t.pattern > 0 && next == nil:
			return nil
		case int(t.at) == len(p):
		case p[t.at] == anyRun:
			next = a.enter(next, t)
		case p[t.at] == anyOne || p[t.at] == c:
			next = a.enter(next, thread{t.pattern, t.at + 1})
		}
	}
	return next
}

// alphabet returns the characters that lead to different places.
func (a *automaton) alphabet(threads []thread) []rune {
	chars := []rune{unnamed}
	for _, t := range threads {
		if p := a.patterns[t.pattern]; int(t.at) < len(p) && p[t.at] >= 0 && !slices.Contains(chars, p[t.at]) {
			chars = append(chars, p[t.at])
		}
	}
	return chars
}

// walk is sampleNames for endless sets. It visits the automaton's states, shortest
// name first, and writes * for a character that no pattern spells out.
func (s *search) walk(asked pattern, block *rule, grants []*rule, depth int, yield func(string, []*rule) bool) {
	rules := append([]*rule{block}, grants...)
	var a automaton
	a.add(asked, len(rules))
	for i, c := range rules {
		for _, name := range c.levels[depth].literals {
			a.add(pattern(name), i)
		}
		for _, p := range c.levels[depth].patterns {
			a.add(p, i)
		}
	}
	type state struct {
		name    string
		threads []thread
	}
	seen := map[string]bool{}
	listed := make([]bool, len(rules)+1)
	holds := func(i int) bool {
		l := &rules[i].levels[depth]
		return (l.all || listed[i]) != l.excludes
	}
	for queue := []state{{"", a.start}}; len(queue) > 0; queue = queue[1:] {
		for _, c := range a.alphabet(queue[0].threads) {
			next := state{queue[0].name + "*", a.step(queue[0].threads, c)}
			if next.threads == nil {
				continue
			}
			s.steps += len(queue[0].threads) + len(rules)
			if s.exhausted() {
				return
			}
			if c != unnamed {
				next.name = queue[0].name + string(c)
			}
			clear(listed)
			var key []byte
			for _, t := range next.threads {
				key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(t.pattern)), uint64(t.at))
				if int(t.at) == len(a.patterns[t.pattern]) {
					listed[a.owners[t.pattern]] = true
				}
			}
			if seen[string(key)] {
				continue
			}
			seen[string(key)] = true
			queue = append(queue, next)
			if !listed[len(rules)] || !holds(0) {
				continue
			}
			var left []*rule
			for i, grant := range grants {
				if holds(i + 1) {
					left = append(left, grant)
				}
			}
			if !yield(next.name, left) {
				return
			}
		}
	}
}
