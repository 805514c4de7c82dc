package io.keyberg.iceberg;

import io.keyberg.DataKey;
import io.keyberg.KeybergClient;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.iceberg.CatalogProperties;
import org.apache.iceberg.encryption.KeyManagementClient;

/**
 * Iceberg's KMS client, for the catalog property {@code encryption.kms-impl}.
 *
 * <p>It wraps in {@code direct} mode and with no aad, so that Iceberg's stock client for the same
 * KMS opens the same tables. It owns no connection, and closing it does nothing.
 */
public final class KeybergKeyManagementClient implements KeyManagementClient {
  private static final long serialVersionUID = 1L;
  private static final String MODE = "keyberg.mode";

  // Only these are sent to executors, which apply their own environment. Kryo needs a HashMap.
  private HashMap<String, String> settings;
  private String applicationId;
  private String table;

  /** Iceberg calls this, and then {@link #initialize}. */
  public KeybergKeyManagementClient() {}

  @Override
  public void initialize(Map<String, String> properties) {
    HashMap<String, String> ours = new HashMap<>(properties);
    ours.keySet().removeIf(name -> !name.startsWith("keyberg."));
    ours.values().removeIf(Objects::isNull);
    String mode = ours.put(MODE, "direct");
    if (mode != null && !mode.isEmpty() && !mode.equals("direct")) {
      throw new IllegalArgumentException(
          MODE + " is \"" + mode + "\", but Iceberg's keys are always wrapped direct; remove it");
    }
    // A bad setting should fail the catalog, not its first commit.
    KeybergClient checked = new KeybergClient(ours);
    // The job's user is fixed here, for executors and Iceberg's thread pools may run as another.
    ours.put("keyberg.user", checked.user());
    ours.remove("keyberg.user-from");
    settings = ours;
    applicationId = properties.get(CatalogProperties.APP_ID);
  }

  /** Returns a client whose calls have a table's name as their hint, or none if it is null. */
  KeybergKeyManagementClient forTable(String name) {
    KeybergKeyManagementClient named = new KeybergKeyManagementClient();
    named.settings = settings;
    named.applicationId = applicationId;
    named.table = name;
    return named;
  }

  @Override
  public ByteBuffer wrapKey(ByteBuffer key, String wrappingKeyId) {
    return ByteBuffer.wrap(wrap(key, wrappingKeyId).wrapped());
  }

  @Override
  public ByteBuffer unwrapKey(ByteBuffer wrappedKey, String wrappingKeyId) {
    return ByteBuffer.wrap(unwrap(wrappedKey, wrappingKeyId).plaintext());
  }

  DataKey wrap(ByteBuffer key, String keyId) {
    byte[] plaintext = copyOf(key);
    try {
      return client().wrapKey(keyId, plaintext, null);
    } finally {
      Arrays.fill(plaintext, (byte) 0);
    }
  }

  DataKey unwrap(ByteBuffer wrappedKey, String keyId) {
    return client().unwrapKey(keyId, copyOf(wrappedKey), null);
  }

  ByteBuffer rewrap(ByteBuffer wrappedKey, String keyId) {
    return ByteBuffer.wrap(client().rewrapKey(keyId, copyOf(wrappedKey), null, keyId));
  }

  /** Returns the settings that give another client the same daemon and the same user. */
  Map<String, String> settings() {
    return Map.copyOf(settings);
  }

  KeybergClient client() {
    return client(Map.of());
  }

  /** Returns a client that gives up soon on a daemon that does not answer, unless told to wait. */
  KeybergClient impatientClient() {
    return client(Map.of("keyberg.wait", "3s", "keyberg.timeout", "10s"));
  }

  private KeybergClient client(Map<String, String> defaults) {
    if (settings == null) {
      throw new IllegalStateException("keyberg: call initialize first");
    }
    Map<String, String> all = new HashMap<>(settings);
    all.values().removeIf(value -> value == null || value.isEmpty());
    defaults.forEach(all::putIfAbsent);
    if (System.getenv().getOrDefault("KEYBERG_SOURCE", "").isEmpty()) {
      all.putIfAbsent("keyberg.source", applicationId);
    }
    KeybergClient client = new KeybergClient(all);
    return table == null ? client : client.forTable(table);
  }

  /** Iceberg goes on using its buffers, so neither their bytes nor their positions may change. */
  static byte[] copyOf(ByteBuffer buffer) {
    byte[] bytes = new byte[buffer.remaining()];
    buffer.duplicate().get(bytes);
    return bytes;
  }
}
