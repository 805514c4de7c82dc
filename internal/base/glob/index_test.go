package glob_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/keyberg/keyberg/internal/base/glob"
)

// FuzzIndex holds an index to the result of trying each pattern in turn.
func FuzzIndex(f *testing.F) {
	const patterns = "sales,sales-*,*-eu,*-x-*,*-y-*,a*b*c,a*d*c,**,sales,*,*aa*"
	for _, name := range []string{"", "sales", "sales-eu", "a-x-b-x-c", "a-y-", "adc", "aaaa", "s*", "*c"} {
		f.Add(patterns, name)
		f.Add("sales,*-x-*,*-y-*,a*", name)
	}
	f.Fuzz(func(t *testing.T, patterns, name string) {
		var lists [][]glob.Pattern
		var matching, overlapping []int
		for i, text := range strings.Split(patterns, ",") {
			pattern := glob.Compile(text)
			lists = append(lists, []glob.Pattern{pattern})
			if pattern.Match(name) {
				matching = append(matching, i)
			}
			if pattern.Overlaps(glob.Compile(name)) {
				overlapping = append(overlapping, i)
			}
		}
		index := glob.NewIndex(lists...)
		if got := slices.Compact(slices.Sorted(index.Matching(name))); !slices.Equal(got, matching) {
			t.Errorf("Matching() = %v, want %v", got, matching)
		}
		got := slices.Compact(slices.Sorted(index.Overlapping(glob.Compile(name))))
		if !slices.Equal(got, overlapping) {
			t.Errorf("Overlapping() = %v, want %v", got, overlapping)
		}
		if got, want := index.First(name), append(matching, -1)[0]; got != want {
			t.Errorf("First() = %d, want %d", got, want)
		}
	})
}
