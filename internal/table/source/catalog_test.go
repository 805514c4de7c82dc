package source_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/keyberg/keyberg/internal/table/source"
)

// restCatalog has the one table "a.b c.t", and gives this answer for it.
func restCatalog(t *testing.T, answer string) source.Options {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer dummy":
			w.WriteHeader(http.StatusUnauthorized)
		case r.RequestURI == "/api/v1/config?warehouse=w%261":
			_, _ = io.WriteString(w, `{"defaults": {"prefix": "no"}, "overrides": {"prefix": "p/1"}}`)
		case r.RequestURI == "/api/v1/p/1/namespaces/a%1Fb%20c/tables/t":
			_, _ = io.WriteString(w, answer)
		case r.RequestURI == "/api/v1/p/1/namespaces/a/tables/moved":
			http.Redirect(w, r, "/api/v1/p/1/namespaces/a%1Fb%20c/tables/t", http.StatusFound)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return source.Options{Catalog: server.URL + "/api/", Warehouse: "w&1", TokenFile: write(t, t.TempDir()+"/token", "dummy\r\n")}
}

func TestREST(t *testing.T) {
	answer := func(restrictions string) source.Options {
		return restCatalog(t, `{"metadata-location": "/m.json", "read-restrictions": `+restrictions+`}`)
	}
	for _, none := range []string{`null`, `{}`, `{"required-column-projections": [], "required-row-filter": null}`} {
		if found := find(t, "a.b c.t", answer(none)); found.MetadataPath != "/m.json" || found.Hash != nil {
			t.Errorf("got %+v", found)
		}
	}
	for _, some := range []string{`{"required-row-filter": false}`, `{"required-column-projections": [{"field-id": 1}]}`, `{"new": {}}`, `"x"`} {
		_, err := source.Find(t.Context(), "a.b c.t", answer(some))
		wantError(t, err, "read-restrictions")
	}
	opts := answer("null")
	for _, test := range []struct {
		name string
		opts source.Options
		want string
	}{
		{"a.other", opts, "check the table's name"},
		{"a.moved", opts, "answered 302"},
		{"/w/m.json", opts, "NAMESPACE.TABLE"},
		{"a.t", source.Options{Catalog: opts.Catalog}, "give --catalog-token-file"},
		{"a.t", source.Options{Catalog: opts.Catalog, TokenFile: opts.TokenFile}, "--warehouse"},
		{"a.t", source.Options{Catalog: opts.Catalog, TokenFile: opts.TokenFile + "x"}, "no such file"},
		{"a.b c.t", restCatalog(t, `{}`), "no metadata-location"},
		{"a.b c.t", restCatalog(t, `<html>`), "not that of an Iceberg REST catalog"},
	} {
		_, err := source.Find(t.Context(), test.name, test.opts)
		wantError(t, err, test.want)
	}
}

// These spell Thrift's binary protocol.
func number(n int) string                     { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func str(s string) string                     { return number(len(s)) + s }
func strField(id byte, s string) string       { return string([]byte{11, 0, id}) + str(s) }
func structure(id byte, fields string) string { return string([]byte{12, 0, id}) + fields + "\x00" }
func message(kind byte, fields string) string {
	return string([]byte{0x80, 1, 0, kind}) + str("get_table_req") + number(1) + fields + "\x00"
}

func hiveTable(parameters ...string) string {
	fields := strField(1, "t") + structure(7, strField(2, "location")) + "\x0d\x00\x09\x0b\x0b" + number(len(parameters)/2)
	for _, text := range parameters {
		fields += str(text)
	}
	return message(2, structure(0, structure(1, fields+strField(12, "EXTERNAL_TABLE"))))
}

// metastore wants one request for db.t, and answers with what respond returns.
func metastore(t *testing.T, respond func() string) source.Options {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	done := make(chan struct{})
	t.Cleanup(func() { _ = listener.Close(); <-done })
	go func() {
		defer close(done)
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		want := message(1, structure(1, strField(1, "db")+strField(2, "t")))
		got := make([]byte, len(want))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
			t.Errorf("the metastore got %q and %v", got, err)
		}
		_, _ = io.WriteString(conn, respond())
	}()
	return source.Options{Catalog: "thrift://" + listener.Addr().String()}
}

func TestHive(t *testing.T) {
	answering := func(answer string) source.Options { return metastore(t, func() string { return answer }) }
	hash := random(32)
	sound := hiveTable("table_type", "ICEBERG", "metadata_location", "/m.json", "encryption.key-id", "k", "metadata_hash", base64.StdEncoding.EncodeToString(hash))
	if found := find(t, "db.t", answering(sound)); found.MetadataPath != "/m.json" || found.KeyID != "k" || !bytes.Equal(found.Hash, hash) {
		t.Errorf("got %+v", found)
	}
	for answer, want := range map[string]string{
		hiveTable("a", "b"): "not an Iceberg table",
		hiveTable("table_type", "iceberg", "metadata_location", "/m", "metadata_hash", "AAAA"): "metadata_hash",
		message(2, structure(1, strField(1, "no database"))):                                   `failed: "no database"`,
		message(2, structure(2, strField(1, "db.t"))):                                          "no such table",
		"HTTP/1.1 400 Bad Request\r\n\r\n":                                                     "Hive metastore",
		sound[:len(sound)-3]:                                                                   "Hive metastore",
	} {
		_, err := source.Find(t.Context(), "db.t", answering(answer))
		wantError(t, err, want)
	}
	t.Run("a silent one can be interrupted", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := source.Find(ctx, "db.t", metastore(t, func() string { cancel(); <-t.Context().Done(); return "" }))
		wantError(t, err, "canceled")
	})
}
