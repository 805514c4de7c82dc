package io.keyberg.iceberg;

import io.keyberg.DataKey;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.encryption.KeyManagementClient;

/**
 * One table's KMS client. It keeps each key for as long as the daemon allows, because Iceberg's own
 * cache is lost with every commit. A table that is loaded again asks again.
 */
final class CachingKms implements KeyManagementClient {
  private static final long serialVersionUID = 1L;

  private record Wrapped(String keyId, ByteBuffer bytes) {}

  private record Entry(DataKey key, long endNanos) {}

  private final KeybergKeyManagementClient daemon;
  // No key travels with a serialized table.
  private transient Map<Wrapped, Entry> cache;
  // This outlasts the cache, which may keep nothing at all.
  private transient Map<ByteBuffer, List<String>> tables;

  CachingKms(KeybergKeyManagementClient daemon) {
    this.daemon = daemon;
  }

  @Override
  public void initialize(Map<String, String> properties) {
    throw new UnsupportedOperationException("keyberg: the catalog has initialized this client");
  }

  @Override
  public ByteBuffer wrapKey(ByteBuffer key, String keyId) {
    long start = System.nanoTime();
    DataKey wrapped = daemon.wrap(key, keyId);
    remember(keyId, wrapped, start);
    return ByteBuffer.wrap(wrapped.wrapped());
  }

  @Override
  public ByteBuffer unwrapKey(ByteBuffer wrapped, String keyId) {
    DataKey key = recall(new Wrapped(keyId, wrapped));
    if (key == null) {
      long start = System.nanoTime();
      key = daemon.unwrap(wrapped, keyId);
      remember(keyId, key, start);
    }
    return ByteBuffer.wrap(key.plaintext());
  }

  /** Returns the tables that held a key when the daemon was last asked for it. */
  synchronized List<String> tablesOf(ByteBuffer wrapped) {
    return tables == null ? List.of() : tables.getOrDefault(wrapped, List.of());
  }

  private synchronized DataKey recall(Wrapped wrapped) {
    if (cache == null) {
      return null;
    }
    long now = System.nanoTime();
    cache.values().removeIf(entry -> entry.endNanos() - now <= 0);
    Entry entry = cache.get(wrapped);
    return entry == null ? null : entry.key();
  }

  private synchronized void remember(String keyId, DataKey key, long startNanos) {
    if (cache == null) {
      cache = new HashMap<>();
      tables = new HashMap<>();
    }
    Wrapped wrapped = new Wrapped(keyId, ByteBuffer.wrap(key.wrapped()));
    cache.put(wrapped, new Entry(key, startNanos + key.ttl().toNanos()));
    tables.put(wrapped.bytes(), key.tables());
  }
}
