package store

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

const (
	groupTable    = "resource_groups"
	selectorTable = "selectors"
	propertyTable = "resource_groups_global_properties"
	limitTable    = "keyberg_resource_group_limits"

	cpuPeriod  = "cpu_quota_period"
	scanPeriod = "physical_data_scan_quota_period"

	// advisoryLock is "keyberg" in ASCII. Replicas of every version must agree on it.
	advisoryLock = 0x6b657962657267
)

// tables are Trino's, and one of keyberg's own, in the order in which they can be made.
var tables = []struct{ name, columns string }{
	{groupTable, `
		resource_group_id BIGSERIAL PRIMARY KEY,
		name VARCHAR(250) NOT NULL,
		soft_memory_limit VARCHAR(128),
		max_queued INT NOT NULL,
		soft_concurrency_limit INT,
		hard_concurrency_limit INT NOT NULL,
		scheduling_policy VARCHAR(128),
		scheduling_weight INT,
		jmx_export BOOLEAN,
		soft_cpu_limit VARCHAR(128),
		hard_cpu_limit VARCHAR(128),
		parent BIGINT REFERENCES resource_groups ON DELETE CASCADE,
		environment VARCHAR(128),
		hard_physical_data_scan_limit VARCHAR(128)`},
	{selectorTable, `
		resource_group_id BIGINT NOT NULL REFERENCES resource_groups ON DELETE CASCADE,
		priority BIGINT NOT NULL,
		user_regex VARCHAR(512),
		source_regex VARCHAR(512),
		query_type VARCHAR(512),
		client_tags VARCHAR(512),
		selector_resource_estimate VARCHAR(1024),
		user_group_regex VARCHAR(2048),
		id BIGSERIAL PRIMARY KEY,
		original_user_regex VARCHAR(512),
		authenticated_user_regex VARCHAR(512),
		query_text_regex VARCHAR(1024)`},
	{propertyTable, `
		name VARCHAR(128) PRIMARY KEY CHECK (name IN ('cpu_quota_period', 'physical_data_scan_quota_period')),
		value VARCHAR(512)`},
	{limitTable, `
		resource_group_id BIGINT PRIMARY KEY REFERENCES resource_groups ON DELETE CASCADE,
		requests_per_second INT,
		kms_calls_per_second INT,
		bytes_per_second VARCHAR(128),
		cache_share VARCHAR(128)`},
}

func missingTables(ctx context.Context, tx pgx.Tx) ([]string, error) {
	rows, _ := tx.Query(ctx, `SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NULL`,
		[]string{groupTable, selectorTable, propertyTable, limitTable})
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// lockTables makes the tables that are missing, and keeps other writers out
// until the transaction ends. It never alters a table: that is for Trino to do.
func lockTables(ctx context.Context, tx pgx.Tx) error {
	// A replica that vanishes must not hold the locks until TCP gives up on it.
	if _, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s'`); err != nil {
		return err
	}
	// This lock holds other replicas off even while there is no table to lock.
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(advisoryLock)); err != nil {
		return err
	}
	missing, err := missingTables(ctx, tx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if slices.Contains(missing, table.name) {
			if _, err := tx.Exec(ctx, "CREATE TABLE IF NOT EXISTS "+table.name+" ("+table.columns+")"); err != nil {
				return err
			}
		}
	}
	// This one holds off people who write SQL. Readers go on.
	_, err = tx.Exec(ctx, "LOCK TABLE "+groupTable+", "+selectorTable+", "+limitTable+" IN SHARE ROW EXCLUSIVE MODE")
	return err
}
