package verify

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/keyberg/keyberg/internal/format/tablefile"
	"github.com/keyberg/keyberg/internal/lake"
	"github.com/keyberg/keyberg/internal/table"
)

// neighbors are the other tables in a table's folders. Their files are not its orphans.
type neighbors struct {
	// nested maps the place of another table's folder to one of its metadata.json files.
	nested map[string]string
	// sharedWith is a metadata.json of another table whose files lie among this one's, or empty.
	sharedWith string
}

// findNeighbors lists the folders for a metadata.json with another UUID. It is a listing of its own,
// so that no file need be remembered until it is known whose it is.
func (s *search) findNeighbors(ctx context.Context) error {
	logged := map[string]bool{}
	for previous := range s.table.PreviousFiles() {
		logged[s.storage.Locate(previous.MetadataFile)] = true
	}
	s.nested = map[string]string{}
	var unread error
	err := s.walk(ctx, func(entry lake.Entry) {
		place := s.storage.Locate(entry.Path)
		if !metadataName.MatchString(entry.Path) || logged[place] || s.isHashedForAnother(entry.Path) {
			return
		}
		uuid, err := s.readUUID(ctx, entry.Path)
		folder := strings.TrimSuffix(parentOf(place), "/metadata")
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			unread = err
		case uuid == "", strings.EqualFold(uuid, s.table.TableUUID().String()):
		case entry.Path > s.nested[folder]:
			// Of several, the last by name, so that a report is the same each time.
			s.nested[folder] = entry.Path
		}
	})
	if err != nil || unread != nil {
		return errors.Join(err, unread)
	}
	for place := range s.named {
		s.markShared(place)
	}
	for _, folder := range s.folders {
		s.markShared(s.storage.Locate(folder) + "/")
	}
	for _, metadata := range slices.Sorted(maps.Values(s.nested)) {
		s.note("The folder of another table was not searched for orphans: that of %s.", metadata)
	}
	return nil
}

// markShared takes a place that is this table's. A folder around it is no other table's alone.
func (s *search) markShared(place string) {
	for folder := parentOf(place); folder != ""; folder = parentOf(folder) {
		s.sharedWith = max(s.sharedWith, s.nested[folder])
		delete(s.nested, folder)
	}
}

func (s *search) isNeighbors(path string) bool {
	for folder := parentOf(s.storage.Locate(path)); folder != ""; folder = parentOf(folder) {
		if s.nested[folder] != "" {
			return true
		}
	}
	return s.isHashedForAnother(path)
}

// hashedPath matches what Iceberg's object storage layout puts below a write.data.path that is outside the
// table's location, and that many tables may share: a hash, then the last two parts of that location.
var hashedPath = regexp.MustCompile(`^/[01]{4}/[01]{4}/[01]{4}/[01]{8}(/[^/=]+/[^/=]+)/`)

func (s *search) isHashedForAnother(path string) bool {
	location := strings.TrimRight(s.table.Location(), "/")
	data := strings.TrimRight(s.table.Properties()["write.data.path"], "/")
	if data == "" || s.holds(location, data) {
		return false
	}
	below, isBelow := strings.CutPrefix(s.storage.Locate(path), s.storage.Locate(data))
	match := hashedPath.FindStringSubmatch(below)
	return isBelow && match != nil && !strings.HasSuffix(location, match[1])
}

// parentOf is not path.Dir, which would spoil the two slashes of a URL.
func parentOf(place string) string { return place[:max(0, strings.LastIndex(place, "/"))] }

// readUUID returns nothing for a file that has none, such as one that is half written.
func (s *search) readUUID(ctx context.Context, path string) (string, error) {
	object, err := s.storage.Open(ctx, path)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content := table.Watch(io.NewSectionReader(object, 0, object.Size()))
	uuid := uuidIn(bufio.NewReader(content))
	return uuid, content.Err()
}

// uuidIn reads no further than it must, since a metadata.json may be large and its UUID comes early.
func uuidIn(stored *bufio.Reader) string {
	start, _ := stored.Peek(tablefile.MagicSize) // a shorter file has no UUID
	var content io.Reader = stored
	var err error
	if tablefile.KindOf(start) != "" {
		header, err := tablefile.ReadHeader(stored)
		if err != nil {
			return ""
		}
		return header.TableUUID
	}
	if begins(string(start), table.GzipMagic) {
		if content, err = gzip.NewReader(stored); err != nil {
			return ""
		}
	}
	decoder := json.NewDecoder(io.LimitReader(content, lake.MaxMetadataSize))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return ""
	}
	for decoder.More() {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return ""
		}
		var uuid string
		if name == "table-uuid" && json.Unmarshal(value, &uuid) == nil {
			return uuid
		}
	}
	return ""
}
