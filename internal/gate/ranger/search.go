package ranger

import (
	"encoding/binary"
	"iter"
	"slices"
)

// searchBudget bounds the steps of one question, since a few patterns with many
// wildcards can tell exponentially many kinds of name apart.
const searchBudget = 2_000_000

// A part is what a question asks about at one level.
type part struct {
	text string
	// pattern is nil if text is one name.
	pattern pattern
	// whole is Ranger's request for "" or "*", which only a level that matches all matches.
	whole bool
}

func (p *part) in(l *level) bool {
	if p.whole {
		return l.matchesAll()
	}
	return l.match(p.text)
}

// A claim is what one policy says to one user about one resource. It is either
// a bar, such as a deny or a mask, or a lift, which undoes bars of lower rank.
type claim struct {
	levels []level
	rank   int64
	finding
	policy *policy
}

// A search looks for a resource on which a bar stands. Names are endless, but
// the policies tell only so many kinds of them apart, and it tries one of each.
type search struct {
	steps int
	// lifted is a lift that undid a bar.
	lifted *claim
}

func (s *search) exhausted() bool { return s.steps > searchBudget }

// standing returns the name of a resource in question that bar holds and no
// lift does. The answer is void if the search is exhausted.
func (s *search) standing(question []part, bar *claim, lifts []*claim, depth int) (name []string, found bool) {
	for _, lift := range lifts {
		if plainlyCovers(lift.levels[depth:], question[depth:]) {
			s.lifted = lift
			return nil, false
		}
	}
	if depth == len(question) {
		return nil, true
	}
	for first, left := range s.kinds(&question[depth], bar, lifts, depth) {
		if rest, found := s.standing(question, bar, left, depth+1); found {
			return append([]string{first}, rest...), true
		}
	}
	return nil, false
}

func plainlyCovers(levels []level, question []part) bool {
	for i := range question {
		l, p := &levels[i], &question[i]
		same := func(q pattern) bool { return slices.Equal(q, p.pattern) }
		covered := l.matchesAll() || p.pattern == nil && p.in(l) || p.pattern != nil && !l.excludes && slices.ContainsFunc(l.patterns, same)
		if !covered {
			return false
		}
	}
	return true
}

// kinds yields a name of each kind that is in both p and bar, with the lifts that hold it.
func (s *search) kinds(p *part, bar *claim, lifts []*claim, depth int) iter.Seq2[string, []*claim] {
	return func(yield func(string, []*claim) bool) {
		try := func(one part) bool {
			var left []*claim
			for _, lift := range lifts {
				if one.in(&lift.levels[depth]) {
					left = append(left, lift)
				}
			}
			return yield(one.text, left)
		}
		switch l := &bar.levels[depth]; {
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
			s.walk(p.pattern, bar, lifts, depth, yield)
		}
	}
}

// A thread is a place in a pattern, after some characters of a name.
type thread struct{ pattern, at int32 }

// An automaton runs patterns side by side. The first is the question's.
type automaton struct {
	patterns []pattern
	owners   []int // for each pattern, its claim
	start    []thread
}

func (a *automaton) add(p pattern, owner int) {
	a.patterns, a.owners = append(a.patterns, p), append(a.owners, owner)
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
		switch p := a.patterns[t.pattern]; {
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

// walk is kinds for endless sets. It visits the automaton's states, shortest
// name first, and writes * for a character that no pattern spells out.
func (s *search) walk(asked pattern, bar *claim, lifts []*claim, depth int, yield func(string, []*claim) bool) {
	claims := append([]*claim{bar}, lifts...)
	var a automaton
	a.add(asked, len(claims))
	for i, c := range claims {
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
	listed := make([]bool, len(claims)+1)
	holds := func(i int) bool { l := &claims[i].levels[depth]; return (l.all || listed[i]) != l.excludes }
	for queue := []state{{"", a.start}}; len(queue) > 0; queue = queue[1:] {
		for _, c := range a.alphabet(queue[0].threads) {
			next := state{queue[0].name + "*", a.step(queue[0].threads, c)}
			if next.threads == nil {
				continue
			}
			if s.steps += len(queue[0].threads) + len(claims); s.exhausted() {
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
			seen[string(key)], queue = true, append(queue, next)
			if !listed[len(claims)] || !holds(0) {
				continue
			}
			var left []*claim
			for i, lift := range lifts {
				if holds(i + 1) {
					left = append(left, lift)
				}
			}
			if !yield(next.name, left) {
				return
			}
		}
	}
}
