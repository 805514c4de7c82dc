version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      # crypto/rand.Read never fails, and a failed print has nowhere to be told.
      exclude-functions: [crypto/rand.Read]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/keyberg/keyberg]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
