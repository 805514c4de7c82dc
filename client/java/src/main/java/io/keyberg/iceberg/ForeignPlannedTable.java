package io.keyberg.iceberg;

import org.apache.iceberg.BaseTable;
import org.apache.iceberg.BatchScan;
import org.apache.iceberg.TableScan;

/**
 * A plain table whose scans are planned as its catalog wishes, such as by a REST server, and whose
 * writes are checked like any other's. No server can read encrypted manifests, so once the table
 * has a key id, its scans are planned here.
 */
final class ForeignPlannedTable extends BaseTable {
  private static final long serialVersionUID = 1L;

  private final transient BaseTable planner;

  ForeignPlannedTable(EncryptingOperations operations, BaseTable planner) {
    super(operations, planner.name(), planner.reporter(), planner.labels());
    this.planner = planner;
  }

  private boolean isPlain() {
    return !properties().containsKey(TableSettings.KEY_ID);
  }

  @Override
  public TableScan newScan() {
    return isPlain() ? planner.newScan() : super.newScan();
  }

  @Override
  public BatchScan newBatchScan() {
    return isPlain() ? planner.newBatchScan() : super.newBatchScan();
  }

  @Override
  public boolean allowDistributedPlanning() {
    return planner.allowDistributedPlanning();
  }
}
