package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyberg/keyberg/client"
	"github.com/keyberg/keyberg/internal/app/cmdkit"
	pb "github.com/keyberg/keyberg/proto/keyberg/v1"
)

func statusCommand(con cmdkit.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the daemon's state; exit 0 once it serves",
		Example: `  keyberg status
  keyberg status --wait 30s --json`,
		Args: cmdkit.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmdkit.Connect(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		status, err := c.Status(ctx)
		if errors.Is(err, client.ErrDenied) {
			con.Sayf(`The details need the action "admin": %v`, err)
			err = c.Ping(ctx)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return con.PrintJSON(statusJSON(c.Address(), status))
		}
		_, err = fmt.Fprint(con.Stdout, statusText(c.Address(), status))
		return err
	})
	return cmd
}

// statusJSON stands in for protojson, which would put numbers in quotes. The
// status is nil if the caller may not see it.
func statusJSON(address string, s *pb.StatusResponse) any {
	type object = map[string]any
	if s == nil {
		return object{"address": address, "serving": true}
	}
	providers := []object{}
	for _, p := range s.GetProviders() {
		provider := object{"name": p.GetName(), "type": p.GetType(), "state": p.GetState(), "calls": p.GetCalls()}
		if p.GetLastError() != "" {
			provider["last_error"] = p.GetLastError()
			provider["last_error_time"] = p.GetLastErrorTime().AsTime()
		}
		providers = append(providers, provider)
	}
	sources := []object{}
	for _, source := range s.GetSources() {
		described := object{"setting": source.GetSetting(), "error": source.GetError()}
		if source.GetLastGoodTime() != nil {
			described["last_good_time"] = source.GetLastGoodTime().AsTime()
		}
		sources = append(sources, described)
	}
	cache, streams := s.GetCache(), s.GetStreams()
	return object{
		"address":          address,
		"serving":          true,
		"version":          s.GetVersion(),
		"uptime_seconds":   s.GetUptime().GetSeconds(),
		"hardware_aes":     s.GetHardwareAes(),
		"config_error":     s.GetConfigError(),
		"providers":        providers,
		"sources":          sources,
		"policies_version": s.GetPoliciesVersion(),
		"index":            indexJSON(s.GetIndex()),
		"cache": object{
			"entries":     cache.GetEntries(),
			"max_entries": cache.GetMaxEntries(),
			"ttl_seconds": cache.GetTtl().AsDuration().Seconds(),
			"hits":        cache.GetHits(),
			"misses":      cache.GetMisses(),
		},
		"streams": object{
			"running":             streams.GetRunning(),
			"memory_used_bytes":   streams.GetMemoryUsed(),
			"memory_budget_bytes": streams.GetMemoryBudget(),
		},
	}
}

// statusText is [statusJSON] for people.
func statusText(address string, s *pb.StatusResponse) string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-10s %s\n", label, fmt.Sprintf(format, args...))
	}
	row("serving", "%s", address)
	if s == nil {
		return text.String()
	}
	row("version", "%s", s.GetVersion())
	row("uptime", "%s", s.GetUptime().AsDuration().Truncate(time.Second))
	if s.GetHardwareAes() {
		row("AES", "in hardware: the CPU has AES instructions")
	} else {
		row("AES", "in software: the CPU has no AES instructions")
	}
	for _, p := range s.GetProviders() {
		row("provider", "%s (%s): %s, %d calls", p.GetName(), p.GetType(), p.GetState(), p.GetCalls())
		if p.GetLastError() != "" {
			row("", "last error at %s: %s", p.GetLastErrorTime().AsTime().Format(time.RFC3339), p.GetLastError())
		}
	}
	for _, source := range s.GetSources() {
		read := "not read yet"
		if source.GetLastGoodTime() != nil {
			read = "last read at " + source.GetLastGoodTime().AsTime().Format(time.RFC3339)
		}
		row("source", "%s: %s", source.GetSetting(), read)
		if source.GetError() != "" {
			row("", "failing: %s", source.GetError())
		}
	}
	if s.GetPoliciesVersion() != "" {
		row("policies", "%s", s.GetPoliciesVersion())
	}
	indexRows(s.GetIndex(), row)
	if s.GetConfigError() != "" {
		row("config", "%s", s.GetConfigError())
	}
	cache, streams := s.GetCache(), s.GetStreams()
	row("cache", "%d of %d entries, ttl %s, %d hits, %d misses",
		cache.GetEntries(), cache.GetMaxEntries(), cache.GetTtl().AsDuration(), cache.GetHits(), cache.GetMisses())
	if budget := streams.GetMemoryBudget(); budget > 0 { // the reader runs no streams
		row("streams", "%d running, %d of %d MiB", streams.GetRunning(), streams.GetMemoryUsed()>>20, budget>>20)
	}
	return text.String()
}
