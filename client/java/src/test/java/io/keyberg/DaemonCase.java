package io.keyberg;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.function.Executable;

/** Gives each test a daemon that is yet to be started. */
public abstract class DaemonCase {
  protected Daemon daemon;

  protected DaemonCase() {}

  @BeforeEach
  void makeDaemon() throws Exception {
    daemon = new Daemon();
  }

  @AfterEach
  void removeDaemon() throws IOException {
    daemon.close();
  }

  protected static byte[] bytes(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  protected static boolean isEnvelope(byte[] wrapped, int keyLength) {
    // The keyring's own ciphertext adds only a nonce and a tag.
    return wrapped.length != keyLength + 28;
  }

  protected static KeybergException assertFails(String reason, Executable call) {
    KeybergException e = assertThrows(KeybergException.class, call);
    assertEquals(reason, e.reason(), e.getMessage());
    return e;
  }

  protected static void assertStreamFails(String reason, Executable call) {
    IOException e = assertThrows(IOException.class, call);
    assertEquals(
        reason, assertInstanceOf(KeybergException.class, e.getCause()).reason(), e.getMessage());
  }

  protected static void assertSays(String text, Throwable e) {
    assertTrue(e.getMessage().contains(text), e.getMessage());
  }
}
