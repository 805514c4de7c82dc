package io.keyberg;

import com.google.protobuf.ByteString;
import java.time.Duration;
import java.util.List;

/** A data key in both its forms. Printing it shows neither. */
public final class DataKey {
  private final ByteString plaintext;
  private final ByteString wrapped;
  private final Duration ttl;
  private final List<String> tables;

  DataKey(ByteString plaintext, ByteString wrapped, com.google.protobuf.Duration ttl) {
    this(plaintext, wrapped, ttl, List.of());
  }

  DataKey(
      ByteString plaintext,
      ByteString wrapped,
      com.google.protobuf.Duration ttl,
      List<String> tables) {
    this.tables = List.copyOf(tables);
    this.plaintext = plaintext;
    this.wrapped = wrapped;
    this.ttl = Wire.duration(ttl);
  }

  /** Returns a copy of the key itself. */
  public byte[] plaintext() {
    return plaintext.toByteArray();
  }

  /** Returns a copy of the form to store. */
  public byte[] wrapped() {
    return wrapped.toByteArray();
  }

  /** Returns how long the plaintext may be cached, from the time of the call. */
  public Duration ttl() {
    return ttl;
  }

  /** Returns the tables that the daemon knows to hold the key. Only an unwrap names any. */
  public List<String> tables() {
    return tables;
  }

  @Override
  public String toString() {
    return "key of " + plaintext.size() + " bytes, " + wrapped.size() + " wrapped";
  }
}
