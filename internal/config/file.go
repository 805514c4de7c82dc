package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/keyberg/keyberg/internal/base/secret"
	"github.com/keyberg/keyberg/internal/base/text"
)

const maxFileSize = 16 << 20

// A Program is the config of one program: a [*Daemon] or a [*Reader].
type Program interface {
	Common() *Shared
	// checkSections runs before any section is decoded, so that the other program's
	// config is refused as that, and not for one of its details.
	checkSections(names []string) error
}

// A File is a config file as it was at one moment.
type File struct {
	Path string
	Text secret.Bytes
}

// Read reads a config file without parsing it.
func Read(path string) (File, error) {
	data, err := text.ReadFile(path, maxFileSize)
	if err != nil {
		return File{}, fmt.Errorf("read the config: %w", err)
	}
	return File{Path: path, Text: secret.New(data)}, nil
}

// Load reads a config file, and hands it to [ParseDaemon], [ParseReader] or [ParseEither].
func Load[P Program](path string, parse func(File) (P, error)) (cfg P, err error) {
	f, err := Read(path)
	if err != nil {
		return cfg, err
	}
	return parse(f)
}

// ParseEither is for a tool that takes the config of either program, and is not told which.
func ParseEither(f File) (Program, error) {
	root, err := parseYAML(f.Text.Reveal())
	if err == nil && isReaders(root) {
		return ParseReader(f)
	}
	return ParseDaemon(f)
}

// isReaders tells the two configs apart. A daemon that has a catalog decides, and so has a KMS of its own.
func isReaders(root *yaml.Node) bool {
	var config struct {
		Providers map[string]struct{ Type string }
		Catalog   map[string]yaml.Node
	}
	sections := sectionsOf(root)
	if slices.Contains(sections, "scans") {
		return true
	}
	// What does not fit is left out here, and reported by the parser that is chosen.
	_ = root.Decode(&config)
	for _, provider := range config.Providers {
		if provider.Type != string(Upstream) {
			return false
		}
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Index]()) {
		if _, given := config.Catalog[field.Tag.Get("yaml")]; given && len(field.Index) == 1 {
			return false
		}
	}
	return slices.Contains(sections, "catalog")
}

// parse fills c from the file. Relative paths in it start from its folder.
func (f File) parse(c Program) error {
	dir, err := filepath.Abs(filepath.Dir(f.Path))
	if err != nil {
		return err
	}
	c.Common().File = f
	if err := decode(f.Text.Reveal(), dir, c); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}
