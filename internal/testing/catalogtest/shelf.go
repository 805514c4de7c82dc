package catalogtest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A shelf stands in for the reference server where there is no Java. It has each table's
// metadata.json by its name, and answers the four requests that a reader makes.
type shelf map[string]string

func (s shelf) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/config", operation(func(*http.Request) reply { return reply{http.StatusOK, object{}} }))
	mux.Handle("GET /v1/namespaces", operation(s.listNamespaces))
	mux.Handle("GET /v1/namespaces/{namespace}/tables", operation(s.listTables))
	mux.Handle("GET /v1/namespaces/{namespace}/tables/{table}", operation(s.loadTable))
	return mux
}

func levels(namespace string) []string {
	return strings.FieldsFunc(dotted(namespace), func(r rune) bool { return r == '.' })
}

func (s shelf) listNamespaces(r *http.Request) reply {
	parent := levels(r.FormValue("parent"))
	items := [][]string{}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if parts := levels(name); len(parts) > len(parent)+1 && slices.Equal(parts[:len(parent)], parent) {
			items = append(items, parts[:len(parent)+1])
		}
	}
	return page(r, "namespaces", slices.CompactFunc(items, slices.Equal))
}

func (s shelf) listTables(r *http.Request) reply {
	namespace := dotted(r.PathValue("namespace"))
	items := []object{}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if table, ok := strings.CutPrefix(name, namespace+"."); ok && !strings.Contains(table, ".") {
			items = append(items, object{"namespace": levels(namespace), "name": table})
		}
	}
	return page(r, "identifiers", items)
}

func page[T any](r *http.Request, member string, items []T) reply {
	// A client that forgets to escape this token spoils it.
	const mark = "from+&="
	var next any
	if query := r.URL.Query(); query.Has("pageToken") {
		from, err := strconv.Atoi(strings.TrimPrefix(cmp.Or(query.Get("pageToken"), "0"), mark))
		if err != nil || from < 0 || from > len(items) {
			return failure(http.StatusBadRequest, "BadRequest", "Malformed page token")
		}
		items = items[from:]
		if len(items) > pageSize {
			items = items[:pageSize]
			next = mark + strconv.Itoa(from+pageSize)
		}
	}
	return reply{http.StatusOK, object{member: items, "next-page-token": next}}
}

func (s shelf) loadTable(r *http.Request) reply {
	path, ok := s[tableOf(r)]
	if !ok {
		return failure(http.StatusNotFound, "NoSuchTable", "The given table does not exist")
	}
	metadata, err := os.ReadFile(strings.TrimPrefix(path, "file:")) //nolint:gosec // the test's own file
	if err != nil {
		return failure(http.StatusNotFound, "NotFound", err.Error())
	}
	return reply{http.StatusOK, object{"metadata-location": path, "metadata": json.RawMessage(metadata)}}
}
