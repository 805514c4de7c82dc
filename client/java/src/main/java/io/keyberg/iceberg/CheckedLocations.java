package io.keyberg.iceberg;

import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.io.LocationProvider;

/**
 * Gives a data file no location if the table's key breaks its rule. Every writer needs a location
 * before its first byte, and no reader asks for one.
 */
final class CheckedLocations implements LocationProvider {
  private static final long serialVersionUID = 1L;

  private final LocationProvider inner;
  private final KeyRule rule;
  private final String keyId;

  CheckedLocations(LocationProvider inner, KeyRule rule, String keyId) {
    this.inner = inner;
    this.rule = rule;
    this.keyId = keyId;
  }

  @Override
  public String newDataLocation(String fileName) {
    rule.checkWrite(keyId);
    return inner.newDataLocation(fileName);
  }

  @Override
  public String newDataLocation(PartitionSpec spec, StructLike partition, String fileName) {
    rule.checkWrite(keyId);
    return inner.newDataLocation(spec, partition, fileName);
  }
}
