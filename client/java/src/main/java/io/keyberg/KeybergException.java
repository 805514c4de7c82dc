package io.keyberg;

/** A call that failed. A stream throws an {@link java.io.IOException} with this as its cause. */
public final class KeybergException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  static final String BAD_SETTINGS = "BAD_SETTINGS";
  static final String CANCELED = "CANCELED";
  static final String INTERNAL = "INTERNAL";
  static final String INVALID_REQUEST = "INVALID_REQUEST";
  static final String TIMEOUT = "TIMEOUT";
  static final String UNREACHABLE = "UNREACHABLE";

  private final String reason;

  // It takes no cause: gRPC's exceptions do not survive the way from an executor to its driver.
  KeybergException(String reason, String message) {
    super("keyberg: " + message + " (" + reason + ")");
    this.reason = reason;
  }

  /**
   * Returns the daemon's reason, such as {@code DENIED}, or one of the client's own: {@code
   * UNREACHABLE}, {@code TIMEOUT}, {@code CANCELED} or {@code BAD_SETTINGS}. Later versions may add
   * others.
   */
  public String reason() {
    return reason;
  }

  /** Reports an interrupt, and leaves the thread interrupted. */
  static KeybergException interrupted() {
    Thread.currentThread().interrupt();
    return new KeybergException(CANCELED, "the thread was interrupted");
  }
}
