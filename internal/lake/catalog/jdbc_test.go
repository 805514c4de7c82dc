package catalog

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzAJDBCURLKeepsItsPassword(f *testing.F) {
	f.Add("a b+c@&=%", "ssl=true")
	f.Add("", "currentSchema=a,b&x")
	f.Fuzz(func(t *testing.T, password, others string) {
		address, err := fromJDBC("jdbc:postgresql://127.0.0.1/d?password=" + url.QueryEscape(password) + "&" + others)
		if err != nil {
			return
		}
		server, query, _ := strings.Cut(address, "?")
		parameters, err := url.ParseQuery(query)
		if err != nil || server != "postgresql://127.0.0.1/d" || parameters.Get("password") != password {
			t.Errorf("got %q and %v", address, err)
		}
	})
}
