package audit

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

// Every field is set by reflection, so a new one that appendTo lacks fails here.
func FuzzLineIsWhatMarshalGives(f *testing.F) {
	for _, text := range []string{"", "plain", `a"b\c`, "line\nbreak\x00", "<&>", "é\u2028\xff\x7f"} {
		f.Add(text, len(text))
	}
	f.Fuzz(func(t *testing.T, text string, count int) {
		line := Line{Time: time.Now().UTC(), Count: count, Cached: count > 0}
		for _, described := range reflect.VisibleFields(reflect.TypeFor[Line]()) {
			switch field := reflect.ValueOf(&line).Elem().FieldByIndex(described.Index); field.Interface().(type) {
			case *int64:
				field.Set(reflect.ValueOf(new(int64(count))))
			case string:
				field.SetString(text)
			case []string:
				if text != "" {
					field.Set(reflect.ValueOf([]string{text, "second"}))
				}
			}
		}
		want, err := json.Marshal(line)
		if got := string(line.appendTo(nil)); err != nil || got != string(want)+"\n" {
			t.Errorf("got  %swant %s, %v", got, want, err)
		}
	})
}
