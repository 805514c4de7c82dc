package reader

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/base/tablename"
)

// This file keeps a user from reading another table's files under a name of her
// own, for which there are no restrictions. Nothing in Iceberg binds a name to
// files: anyone can copy a metadata.json.

// uniqueSuffix is what Iceberg, Trino and Nessie may add to a folder's name.
var uniqueSuffix = regexp.MustCompile(`[-_][0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$`)

// checkFolder tells a table from the others under its key, by where one of its
// manifests, or its encrypted metadata, lies. That path is from an encrypted file, so a copy cannot change it.
func checkFolder(name, manifest string, tables []string, folders map[string]string) error {
	if !slices.ContainsFunc(tables, func(other string) bool { return other != name }) {
		return nil
	}
	within := func(folder string) bool { return strings.HasPrefix(manifest, strings.TrimRight(folder, "/")+"/") }
	if folder, given := folders[name]; given {
		if within(folder) {
			return nil
		}
		return fmt.Errorf("its file %q is outside its entry in catalog.folders", manifest)
	}
	for other, folder := range folders {
		if within(folder) {
			return fmt.Errorf("its file %q is in the folder of %s", manifest, other)
		}
	}
	fitting := namesFitting(manifest, name, tables)
	switch {
	case !slices.Contains(fitting, name):
		return fmt.Errorf("its key protects other tables too, and its file %q is not in a folder of its name; "+
			"if these files are its own, add it to catalog.folders", manifest)
	case len(fitting) > 1:
		return fmt.Errorf("the folder of its file %q fits each of %q among its key's tables; "+
			"narrow those, or add the table that owns these files to catalog.folders", manifest, fitting)
	}
	return nil
}

// namesFitting returns the names among tables that a manifest's folder may be named after. Its path
// ends in DATABASE[.db]/TABLE/metadata/FILE, where each level of a namespace may be a folder. Nothing
// tells where the warehouse ends, so "sales/eu/orders" fits both eu.orders and sales.eu.orders.
func namesFitting(manifest, name string, tables []string) (fitting []string) {
	parts := strings.Split(manifest, "/")
	n := len(parts)
	if n < 4 || parts[n-2] != "metadata" {
		return nil
	}
	spelled := uniqueSuffix.ReplaceAllString(parts[n-3], "")
	if strings.Contains(spelled, ".") {
		return nil
	}
	database, _ := tablename.Split(name)
	elsewhere := func(pattern string) bool {
		other, _ := tablename.Split(pattern)
		return other != database
	}
	if !slices.ContainsFunc(tables, elsewhere) {
		return []string{database + "." + spelled}
	}
	for _, folder := range slices.Backward(parts[:n-3]) {
		spelled = strings.TrimSuffix(folder, ".db") + "." + spelled
		if tablename.IsWhole(spelled) && tablename.MatchAny(tables, spelled) {
			fitting = append(fitting, spelled)
		}
	}
	return fitting
}
