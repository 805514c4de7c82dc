package config

import "errors"

// Audit configures the audit log.
type Audit struct {
	// Path is the file to append to, or [Stdout].
	Path Path `yaml:"path"`
}

// Check refuses an audit section that would audit nothing.
func (a *Audit) Check() error {
	if a.Path == "" {
		return errors.New(`path is missing; name a file, or "-" for standard output`)
	}
	return nil
}
