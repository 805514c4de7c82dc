package io.keyberg.iceberg;

import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.OptionalLong;
import java.util.regex.Pattern;
import org.apache.iceberg.LocationProviders;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.LocationProvider;

/** The table properties that bear on encryption: their names, safe defaults and checks. */
final class TableSettings {
  static final String KEY_ID = TableProperties.ENCRYPTION_TABLE_KEY;
  static final String ENCRYPT_METADATA = "keyberg.encrypt-metadata";

  /** This marks an unfinished {@link EncryptTable}, and holds the boundary of {@link Exposure}. */
  static final String ENCRYPTING = "keyberg.encrypting";

  /** While {@link EncryptTable} has switched gc.enabled off, this tells if it was true or unset. */
  static final String GC_WAS = "keyberg.gc-was";

  /** The key-encryption keys from before this time have been replaced, and may have leaked. */
  static final String REKEYED_AT = "keyberg.rekeyed-at";

  /** A job that began before one of these changed may not put its old value back. */
  static final List<String> NEVER_UNDONE = List.of(REKEYED_AT, ENCRYPTING, ENCRYPT_METADATA);

  /** Without these, Iceberg spells out a file's partition values in its path. */
  static final Map<String, String> HIDDEN_PARTITIONS =
      Map.of(
          TableProperties.OBJECT_STORE_ENABLED, "true",
          TableProperties.WRITE_OBJECT_STORE_PARTITIONED_PATHS, "false");

  /**
   * A location provider that does not exist. A writer without encryption fails to load it before it
   * writes a file, and its error shows this name. The encrypting catalog ignores it.
   */
  static final String FENCE = "io.keyberg.iceberg.WriteThroughTheEncryptingCatalog";

  /** The first format version that has encryption. */
  static final int FORMAT_VERSION = 3;

  private static final List<String> KNOWN =
      List.of(
          KEY_ID,
          ENCRYPT_METADATA,
          ENCRYPTING,
          GC_WAS,
          REKEYED_AT,
          TableProperties.ENCRYPTION_DEK_LENGTH);
  // These match a name's letters and digits alone.
  private static final Pattern LIKE_KEY_ID =
      Pattern.compile(".*(encrypt|keyberg).*key(id|name|arn)?");
  private static final Pattern LIKE_ENCRYPT_METADATA =
      Pattern.compile("keyberg.*|.*encrypt(ed)?metadata|.*metadataencrypt(ed|ion)?");
  private static final int MOST_SLIPS = 2;

  private TableSettings() {}

  /**
   * Returns where a table's data files go, if it has the fence. Otherwise that is for its catalog.
   */
  static LocationProvider locations(TableMetadata metadata, TableOperations inner) {
    Map<String, String> properties = new HashMap<>(metadata.properties());
    if (!properties.remove(TableProperties.WRITE_LOCATION_PROVIDER_IMPL, FENCE)) {
      return inner.locationProvider();
    }
    return LocationProviders.locationsFor(metadata.location(), properties);
  }

  static boolean encryptsMetadata(Map<String, String> properties) {
    return Boolean.parseBoolean(properties.get(ENCRYPT_METADATA));
  }

  /** Returns the time in milliseconds, as a key-encryption key has it. */
  static OptionalLong rekeyedAt(Map<String, String> properties) {
    String time = properties.get(REKEYED_AT);
    try {
      return time == null
          ? OptionalLong.empty()
          : OptionalLong.of(Instant.parse(time).toEpochMilli());
    } catch (DateTimeParseException e) {
      throw new IllegalArgumentException(
          "keyberg: %s is \"%s\", which encrypt_table did not write; unset it"
              .formatted(REKEYED_AT, time),
          e);
    }
  }

  /** Refuses a property that would leave its writer believing that something is encrypted. */
  static void checkProperty(String name, String value) {
    // Spark stores each of a statement's OPTIONS twice, once with this prefix.
    String bare = name.startsWith("option.") ? name.substring("option.".length()) : name;
    if (!KNOWN.contains(bare)) {
      refuseNearMiss(bare, KEY_ID, LIKE_KEY_ID);
      refuseNearMiss(bare, ENCRYPT_METADATA, LIKE_ENCRYPT_METADATA);
    }
    ValidationException.check(
        !name.equals(KEY_ID) || !value.isBlank(),
        "keyberg: %s is empty; name a master key, or remove the property",
        KEY_ID);
    ValidationException.check(
        !name.equals(ENCRYPT_METADATA) || value.matches("(?i)true|false"),
        "keyberg: %s is \"%s\"; write true or false",
        ENCRYPT_METADATA,
        value);
  }

  private static void refuseNearMiss(String name, String meant, Pattern alike) {
    String letters = letters(name);
    ValidationException.check(
        !alike.matcher(letters).matches() && !isWithin(letters, letters(meant), MOST_SLIPS),
        "keyberg: the table property \"%s\" encrypts nothing; write %s, or remove it",
        name,
        meant);
  }

  private static String letters(String name) {
    return name.toLowerCase(Locale.ROOT).replaceAll("[^a-z0-9]", "");
  }

  /** Reports whether adding, dropping or changing so many letters turns one word into another. */
  private static boolean isWithin(String one, String other, int slips) {
    if (one.isEmpty() || other.isEmpty()) {
      return one.length() + other.length() <= slips;
    }
    String oneRest = one.substring(1);
    String otherRest = other.substring(1);
    if (one.charAt(0) == other.charAt(0)) {
      return isWithin(oneRest, otherRest, slips);
    }
    return slips > 0
        && (isWithin(oneRest, other, slips - 1)
            || isWithin(one, otherRest, slips - 1)
            || isWithin(oneRest, otherRest, slips - 1));
  }

  /** Checks what a commit changes. A property that another writer has set blocks no commit. */
  static void checkChange(
      Map<String, String> before, Map<String, String> after, boolean canEncryptMetadata) {
    after.forEach(
        (name, value) -> {
          if (!value.equals(before.get(name))) {
            checkProperty(name, value);
          }
        });
    if (encryptsMetadata(after) && !encryptsMetadata(before)) {
      ValidationException.check(
          after.containsKey(KEY_ID), "keyberg: %s needs %s", ENCRYPT_METADATA, KEY_ID);
      ValidationException.check(
          canEncryptMetadata,
          "keyberg: %s works only on Hive, JDBC, Hadoop and Glue catalogs, where the client writes"
              + " metadata.json; a REST server writes that file itself",
          ENCRYPT_METADATA);
    }
    ValidationException.check(
        !after.containsKey(KEY_ID) || !writesOrc(after),
        "keyberg: Iceberg cannot encrypt ORC files; set %s to parquet or avro",
        TableProperties.DEFAULT_FILE_FORMAT);
  }

  private static boolean writesOrc(Map<String, String> properties) {
    return "orc".equalsIgnoreCase(properties.get(TableProperties.DEFAULT_FILE_FORMAT));
  }
}
