package io.keyberg.iceberg;

import io.keyberg.TableProtection;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.BaseTransaction;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.SortOrder;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.Transaction;
import org.apache.iceberg.Transactions;
import org.apache.iceberg.catalog.Catalog.TableBuilder;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.AlreadyExistsException;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.metrics.MetricsReporter;
import org.apache.iceberg.util.PropertyUtil;

/** Creates and replaces tables. Whatever it refuses, it refuses before a file is written. */
final class EncryptingTableBuilder implements TableBuilder {
  private interface TransactionKind {
    Transaction begin(
        String name,
        EncryptingOperations operations,
        TableMetadata start,
        MetricsReporter reporter);
  }

  private final InnerCatalog catalog;
  private final TableIdentifier identifier;
  private final TableBuilder inner;
  private final Map<String, String> given = new HashMap<>();

  EncryptingTableBuilder(InnerCatalog catalog, TableIdentifier identifier, TableBuilder inner) {
    this.catalog = catalog;
    this.identifier = identifier;
    this.inner = inner;
  }

  @Override
  public TableBuilder withPartitionSpec(PartitionSpec spec) {
    inner.withPartitionSpec(spec);
    return this;
  }

  @Override
  public TableBuilder withSortOrder(SortOrder order) {
    inner.withSortOrder(order);
    return this;
  }

  @Override
  public TableBuilder withLocation(String location) {
    inner.withLocation(location);
    return this;
  }

  @Override
  public TableBuilder withProperties(Map<String, String> properties) {
    if (properties != null) {
      properties.forEach(this::withProperty);
    }
    return this;
  }

  @Override
  public TableBuilder withProperty(String name, String value) {
    given.put(name, value);
    inner.withProperty(name, value);
    return this;
  }

  @Override
  public Table create() {
    Map<String, String> properties = settleProperties();
    if (!properties.containsKey(TableSettings.KEY_ID)) {
      TableSettings.checkChange(Map.of(), properties, catalog.canEncryptMetadata());
      catalog.rule(identifier).checkNew(null);
      return catalog.wrap(identifier, inner.create());
    }
    // In a transaction, the table and its first key appear together or not at all.
    BaseTransaction transaction =
        (BaseTransaction) wrap(inner.createTransaction(), Transactions::createTableTransaction);
    try {
      transaction.commitTransaction();
    } catch (CommitFailedException e) {
      throw new AlreadyExistsException(e, "Table was created concurrently: %s", identifier);
    }
    return new BaseTable(transaction.underlyingOps(), fullName(), catalog.reporter());
  }

  @Override
  public Transaction createTransaction() {
    settleProperties();
    return wrap(inner.createTransaction(), Transactions::createTableTransaction);
  }

  @Override
  public Transaction replaceTransaction() {
    settleProperties();
    return wrap(
        TableName.using(catalog.nameOf(identifier), inner::replaceTransaction),
        Transactions::replaceTableTransaction);
  }

  @Override
  public Transaction createOrReplaceTransaction() {
    settleProperties();
    Transaction transaction =
        TableName.using(catalog.nameOf(identifier), inner::createOrReplaceTransaction);
    // For a REST catalog's operations, which of the two it is cannot change any more.
    if (transaction instanceof BaseTransaction base && base.startMetadata() == null) {
      return wrap(transaction, Transactions::createTableTransaction);
    }
    return wrap(transaction, Transactions::createOrReplaceTableTransaction);
  }

  /** Checks the properties that the table will have, adds the safe defaults, and returns them. */
  private Map<String, String> settleProperties() {
    Map<String, String> settings = catalog.properties();
    Map<String, String> properties =
        new HashMap<>(
            PropertyUtil.propertiesWithPrefix(settings, CatalogProperties.TABLE_DEFAULT_PREFIX));
    properties.putAll(given);
    properties.putAll(
        PropertyUtil.propertiesWithPrefix(settings, CatalogProperties.TABLE_OVERRIDE_PREFIX));
    properties.forEach(TableSettings::checkProperty);
    addKeyOfRule(properties);
    if (properties.containsKey(TableSettings.KEY_ID)) {
      // These come before the catalog's defaults, which may have been chosen for plain tables.
      addDefault(TableProperties.FORMAT_VERSION, Integer.toString(TableSettings.FORMAT_VERSION));
      Map<String, String> defaults = catalog.safeDefaults();
      if (properties.containsKey(TableProperties.WRITE_LOCATION_PROVIDER_IMPL)) {
        defaults.remove(TableProperties.WRITE_LOCATION_PROVIDER_IMPL);
      }
      defaults.forEach(this::addDefault);
    }
    return properties;
  }

  /** The daemon's choice comes before the catalog's default, and not before the statement's. */
  private void addKeyOfRule(Map<String, String> properties) {
    TableProtection answer = catalog.rule(identifier).ask(properties.get(TableSettings.KEY_ID));
    KeyRule.only(answer)
        .ifPresent(
            keyId -> {
              addDefault(TableSettings.KEY_ID, keyId);
              properties.putIfAbsent(TableSettings.KEY_ID, keyId);
            });
  }

  private void addDefault(String name, String value) {
    if (!given.containsKey(name)) {
      withProperty(name, value);
    }
  }

  private Transaction wrap(Transaction transaction, TransactionKind kind) {
    if (!(transaction instanceof BaseTransaction base)) {
      catalog.rule(identifier).checkNew(transaction.table().properties().get(TableSettings.KEY_ID));
      return catalog.unlessEncrypted(transaction, transaction.table());
    }
    EncryptingOperations operations = catalog.wrap(base.underlyingOps(), identifier, fullName());
    if (base.startMetadata() != null) {
      operations.rule().checkWrite(TableKeys.keyId(base.startMetadata()));
    }
    TableMetadata start = operations.prepare(base.startMetadata(), base.currentMetadata());
    return kind.begin(base.tableName(), operations, start, catalog.reporter());
  }

  private String fullName() {
    return CatalogUtil.fullTableName(catalog.catalog().name(), identifier);
  }
}
