package io.keyberg.iceberg;

import io.keyberg.KeybergException;
import io.keyberg.TableProtection;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.iceberg.exceptions.ValidationException;

/**
 * Which master keys may protect the table of one name: those whose routes in the daemon have it
 * among their {@code tables}. If there are none, the table may be plain, or have any key.
 *
 * <p>An answer that allows a write is kept for a while, and one that refuses it is never relied on
 * twice. A serialized copy keeps its answer for good, since the commit is checked again.
 */
final class KeyRule implements Serializable {
  private static final long serialVersionUID = 1L;
  private static final Duration ANSWER_LIFE = Duration.ofMinutes(1);

  private final KeybergKeyManagementClient daemon;
  private final String table;

  // This is null until the daemon has answered.
  private volatile TableProtection lastAnswer;
  private transient volatile Long endNanos;

  KeyRule(KeybergKeyManagementClient daemon, String table) {
    this.daemon = daemon;
    this.table = table;
  }

  String table() {
    return table;
  }

  /**
   * Asks the daemon now.
   *
   * @param keyId is the table's, or null. Who writes no key may well have no daemon, and so is not
   *     kept waiting for one.
   */
  TableProtection ask(String keyId) {
    TableProtection answer = keyId == null ? askForPlainTable() : askForEncryptedTable(keyId);
    endNanos = System.nanoTime() + ANSWER_LIFE.toNanos();
    lastAnswer = answer;
    return answer;
  }

  /** While its hub is down a sidecar still serves cached keys, so a running job may go on. */
  private TableProtection askForEncryptedTable(String keyId) {
    try {
      return daemon.client().findTableKeys(table);
    } catch (KeybergException e) {
      TableProtection known = lastAnswer;
      boolean isHubDown = e.reason().equals(KeybergException.PROVIDER_UNAVAILABLE);
      if (isHubDown && known != null && known.allows(keyId)) {
        return known;
      }
      throw e;
    }
  }

  private TableProtection askForPlainTable() {
    try {
      return daemon.impatientClient().findTableKeys(table);
    } catch (KeybergException e) {
      throw new ValidationException(
          e,
          "keyberg: cannot write %s, since the daemon has not said whether it must be"
              + " encrypted: %s",
          table,
          e.getMessage());
    }
  }

  /** Returns the key id that an answer leaves no choice about. */
  static Optional<String> only(TableProtection answer) {
    boolean isOne = answer.keyIds().size() == 1 && answer.keyIdPatterns().isEmpty();
    return isOne ? Optional.of(answer.keyIds().get(0)) : Optional.empty();
  }

  /** Checks a write to the existing table, whose key id may be null. */
  void checkWrite(String keyId) {
    if (keyId == null) {
      check(null, "to encrypt it, call system.encrypt_table");
    } else {
      check(keyId, "its key id cannot change, so copy it to a new table, or rename it");
    }
  }

  /** Checks the key id of a table that is being created. */
  void checkNew(String keyId) {
    check(keyId, "set " + TableSettings.KEY_ID + " to a key id that fits");
  }

  /** Checks the key id of an existing table that is being renamed or registered as this one. */
  void checkArrival(String keyId) {
    if (keyId == null) {
      check(null, "first call system.encrypt_table on it, under another name and with that key_id");
    } else {
      check(keyId, "its key id cannot change, so copy it with CREATE TABLE AS SELECT");
    }
  }

  /** Checks the key id that {@link EncryptTable} has chosen, or null if it found none. */
  void checkEncryption(String keyId) {
    check(keyId, "call encrypt_table with a key_id that fits, unless the table has keys already");
  }

  private void check(String keyId, String remedy) {
    if (isKnownToAllow(keyId)) {
      return;
    }
    TableProtection answer = ask(keyId);
    if (answer.allows(keyId)) {
      return;
    }
    List<String> fitting = new ArrayList<>(answer.keyIds());
    fitting.addAll(answer.keyIdPatterns());
    ValidationException.check(
        !fitting.isEmpty(),
        "keyberg: the daemon's routes put %s under a master key that this user may not use (%s)",
        table,
        KeybergException.DENIED);
    throw new ValidationException(
        "keyberg: the daemon's routes put %s under the key id \"%s\", but it %s; %s",
        table,
        String.join("\" or \"", fitting),
        keyId == null ? "is not encrypted" : "has the key id \"" + keyId + "\"",
        remedy);
  }

  private boolean isKnownToAllow(String keyId) {
    TableProtection known = lastAnswer;
    Long end = endNanos;
    boolean hasExpired = end != null && end - System.nanoTime() <= 0;
    return known != null && !hasExpired && known.allows(keyId);
  }
}
