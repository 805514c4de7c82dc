package io.keyberg.iceberg;

import io.keyberg.iceberg.EncryptTable.Status;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.encryption.EncryptedKey;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.iceberg.exceptions.ValidationException;

/**
 * Decides what {@link EncryptTable} must do to a table, and drafts its keys and properties.
 *
 * @param givenKeyId may be null, as may {@code rekeyBefore}
 * @param isNamed tells that the caller named this table, and not its namespace
 */
record EncryptionStart(
    KeyManagementClient kms,
    KeyRule rule,
    Map<String, String> safeDefaults,
    String givenKeyId,
    Instant rekeyBefore,
    boolean isNamed) {

  /** Leaves the draft as it was if the table needs nothing, or only more rewriting. */
  Status draft(Draft draft, Map<String, Long> cache) {
    giveKeys(draft);
    Exposure exposure = new Exposure(draft, cache);
    Status status = decide(draft, exposure);
    if (status == Status.UNCHANGED) {
      return status;
    }
    long boundary = exposure.boundary();
    if (status == Status.REKEYED) {
      draft.set(TableKeys.withNewKek(draft.current(), kms));
      Instant time = Instant.ofEpochMilli(TableKeys.timestamp(newestKek(draft)));
      setProperties(draft, Map.of(TableSettings.REKEYED_AT, time.toString()));
      boundary = draft.base().lastSequenceNumber();
    }
    // Whoever may wrap and not unwrap would leave a table that they cannot read.
    TableKeys.unwrap(newestKek(draft), kms);
    setProperties(draft, Map.of(TableSettings.ENCRYPTING, Long.toString(boundary)));
    setSafeDefaults(draft);
    if (status == Status.ENCRYPTED || status == Status.REPAIRED) {
      pauseExpiry(draft);
    }
    return status;
  }

  private void giveKeys(Draft draft) {
    String keyId = chooseKeyId(draft);
    rule.checkEncryption(keyId);
    ValidationException.check(
        keyId != null, "keyberg: %s is not encrypted; name a master key as key_id", draft.name());
    setProperties(draft, Map.of(TableSettings.KEY_ID, keyId));
    int version = Math.max(draft.base().formatVersion(), TableSettings.FORMAT_VERSION);
    draft.set(TableKeys.withKek(draft.current().upgradeToFormatVersion(version), kms));
  }

  /** Returns null if nothing names a key id. */
  private String chooseKeyId(Draft draft) {
    List<EncryptedKey> keks = keks(draft.base());
    String own = keks.isEmpty() ? TableKeys.keyId(draft.base()) : keks.get(0).encryptedById();
    if (givenKeyId == null) {
      return own != null ? own : KeyRule.only(rule.ask(null)).orElse(null);
    }
    if (own == null || own.equals(givenKeyId)) {
      return givenKeyId;
    }
    ValidationException.check(
        keks.isEmpty(),
        "keyberg: the keys of %s are under the key id \"%s\", which cannot be changed to \"%s\"; to"
            + " use another master key, change the id's route in the daemon and call"
            + " system.rewrap_keys",
        draft.name(),
        own,
        givenKeyId);
    // A catalog that does not encrypt accepts any key id, even one that does not exist.
    ValidationException.check(
        isNamed,
        "keyberg: %s has the key id \"%s\", and nothing encrypted yet; call encrypt_table on that"
            + " table alone, with the key_id that it should have",
        draft.name(),
        own);
    return givenKeyId;
  }

  private Status decide(Draft draft, Exposure exposure) {
    TableMetadata base = draft.base();
    if (keks(base).isEmpty()) {
      return TableKeys.keyId(base) == null ? Status.ENCRYPTED : Status.REPAIRED;
    }
    if (rekeyBefore != null && keysBegin(base) < rekeyBefore.toEpochMilli()) {
      return Status.REKEYED;
    }
    if (base.properties().containsKey(TableSettings.ENCRYPTING)) {
      return Status.RESUMED;
    }
    if (draft.isChanged() || !exposure.branches().isEmpty() || !exposure.statistics().isEmpty()) {
      return Status.REPAIRED;
    }
    // While old snapshots are exposed, this may be the repetition of a call that had just finished.
    boolean rekeys = isNamed && rekeyBefore == null && exposure.snapshots().isEmpty();
    return rekeys ? Status.REKEYED : Status.UNCHANGED;
  }

  /** Returns the time of the oldest key-encryption key that has not been replaced. */
  private static long keysBegin(TableMetadata metadata) {
    long oldest = keks(metadata).stream().mapToLong(TableKeys::timestamp).min().orElseThrow();
    return TableSettings.rekeyedAt(metadata.properties()).orElse(oldest);
  }

  /**
   * Without our catalog, Iceberg's Java API takes an encrypted snapshot for an empty one. Its
   * expiry would then delete the plaintext manifests that the head of a half-encrypted table still
   * needs.
   */
  private static void pauseExpiry(Draft draft) {
    String enabled = draft.base().properties().get(TableProperties.GC_ENABLED);
    if (enabled == null || Boolean.parseBoolean(enabled)) {
      String was = enabled == null ? "unset" : "true";
      setProperties(draft, Map.of(TableProperties.GC_ENABLED, "false", TableSettings.GC_WAS, was));
    }
  }

  private void setSafeDefaults(Draft draft) {
    TableMetadata base = draft.base();
    Map<String, String> defaults = new HashMap<>(safeDefaults);
    if (base.properties().containsKey(TableProperties.WRITE_LOCATION_PROVIDER_IMPL)) {
      defaults.remove(TableProperties.WRITE_LOCATION_PROVIDER_IMPL);
    }
    if (TableKeys.keyId(base) != null && !keks(base).isEmpty()) {
      // What this table says was chosen for an encrypted one.
      defaults.keySet().removeAll(base.properties().keySet());
    } else if (base.properties().containsKey(TableProperties.WRITE_PARTITION_SUMMARY_LIMIT)) {
      defaults.put(TableProperties.WRITE_PARTITION_SUMMARY_LIMIT, "0");
    }
    for (String name :
        Set.of(TableProperties.DEFAULT_FILE_FORMAT, TableProperties.DELETE_DEFAULT_FILE_FORMAT)) {
      if ("orc".equalsIgnoreCase(base.properties().get(name))) {
        defaults.put(name, "parquet");
      }
    }
    setProperties(draft, defaults);
  }

  /** Iceberg counts a property as a change even if it has that value already. */
  private static void setProperties(Draft draft, Map<String, String> properties) {
    Map<String, String> changed = new HashMap<>(properties);
    changed.entrySet().removeAll(draft.current().properties().entrySet());
    draft.set(TableMetadata.buildFrom(draft.current()).setProperties(changed).build());
  }

  private static List<EncryptedKey> keks(TableMetadata metadata) {
    return TableKeys.keks(metadata.encryptionKeys());
  }

  private static EncryptedKey newestKek(Draft draft) {
    return TableKeys.newest(draft.current().encryptionKeys()).orElseThrow();
  }
}
