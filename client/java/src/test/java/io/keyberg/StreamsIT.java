package io.keyberg;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.SequenceInputStream;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.apache.iceberg.encryption.AesGcmInputFile;
import org.apache.iceberg.encryption.AesGcmOutputFile;
import org.apache.iceberg.inmemory.InMemoryInputFile;
import org.apache.iceberg.inmemory.InMemoryOutputFile;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class StreamsIT extends DaemonCase {
  private static final int BLOCK = 1 << 20;
  private static final byte[] KEY = bytes(16);
  private static final byte[] AAD = "a/path".getBytes(UTF_8);
  private static final StreamForm SEALED = StreamForm.sealed("default", AAD);

  private KeybergClient client;

  @BeforeEach
  void start() throws Exception {
    client = daemon.start().client();
  }

  private byte[] encrypt(byte[] plaintext, StreamForm form) throws IOException {
    ByteArrayOutputStream stored = new ByteArrayOutputStream();
    try (OutputStream out = client.encrypt(stored, form)) {
      out.write(plaintext);
    }
    return stored.toByteArray();
  }

  private byte[] decrypt(byte[] stored, StreamForm form) throws IOException {
    try (InputStream in = client.decrypt(new ByteArrayInputStream(stored), form)) {
      return in.readAllBytes();
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, BLOCK, 9 * BLOCK + 7})
  void sealedFilesGoToAndFromTheCommandLine(int size) throws Exception {
    Files.write(daemon.file("java"), encrypt(bytes(size), SEALED));
    daemon.run("decrypt", "--aad", "a/path", "-o", "plain", "java");
    assertArrayEquals(bytes(size), Files.readAllBytes(daemon.file("plain")));
    daemon.run("encrypt", "--key-id", "default", "--aad", "a/path", "-o", "go", "plain");
    assertArrayEquals(
        bytes(size), decrypt(Files.readAllBytes(daemon.file("go")), StreamForm.sealed(null, AAD)));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, BLOCK, 3 * BLOCK + 7})
  void rawStreamsGoToAndFromIceberg(int size) throws Exception {
    byte[] ours = encrypt(bytes(size), StreamForm.raw(KEY, AAD));
    try (InputStream in =
        new AesGcmInputFile(new InMemoryInputFile(ours), KEY, AAD, (long) ours.length)
            .newStream()) {
      assertArrayEquals(bytes(size), in.readNBytes(size));
      assertEquals(-1, in.read());
    }
    InMemoryOutputFile file = new InMemoryOutputFile();
    try (OutputStream out = new AesGcmOutputFile(file, KEY, AAD).create()) {
      out.write(bytes(size));
    }
    byte[] theirs = file.toByteArray();
    assertArrayEquals(bytes(size), decrypt(theirs, StreamForm.raw(KEY, AAD, theirs.length)));
  }

  @Test
  void singleBytesOffsetsAndClosing() throws Exception {
    OutputStream file = Files.newOutputStream(daemon.file("f"));
    EncryptingOutputStream out = client.encrypt(file, SEALED);
    out.write(0xff);
    out.flush();
    out.write(new byte[] {1, 2, 3, 4}, 1, 2);
    out.close();
    out.abort();
    out.close();
    assertThrows(IOException.class, () -> out.write(1));
    assertThrows(IOException.class, () -> file.write(1));

    InputStream source = Files.newInputStream(daemon.file("f"));
    InputStream in = client.decrypt(source, SEALED);
    byte[] rest = new byte[4];
    assertEquals(0xff, in.read());
    assertEquals(2, in.readNBytes(rest, 1, 3));
    assertArrayEquals(new byte[] {0, 2, 3, 0}, rest);
    assertEquals(-1, in.read());
    in.close();
    assertThrows(IOException.class, in::read);
    assertThrows(IOException.class, source::read);
  }

  @Test
  void damageIsNeverACleanEnd() throws Exception {
    byte[] good = encrypt(bytes(2 * BLOCK), SEALED);
    byte[] flipped = good.clone();
    flipped[good.length - 100] ^= 1;
    byte[] cutAtABlock = Arrays.copyOf(good, good.length - 28);
    for (byte[] bad :
        List.of(
            flipped,
            cutAtABlock,
            Arrays.copyOf(good, BLOCK),
            Arrays.copyOf(good, good.length + 1),
            new byte[0])) {
      assertStreamFails("STREAM_CORRUPT", () -> decrypt(bad, SEALED));
    }
    try (InputStream in = client.decrypt(new ByteArrayInputStream(flipped), SEALED)) {
      assertArrayEquals(Arrays.copyOf(bytes(2 * BLOCK), BLOCK), in.readNBytes(BLOCK));
      assertStreamFails("STREAM_CORRUPT", in::read);
      assertStreamFails("STREAM_CORRUPT", in::read);
    }
    assertStreamFails("STREAM_CORRUPT", () -> decrypt(good, StreamForm.sealed(null, null)));

    byte[] raw = encrypt(bytes(2 * BLOCK), StreamForm.raw(KEY, null));
    assertStreamFails(
        "STREAM_CORRUPT",
        () -> decrypt(Arrays.copyOf(raw, 8 + BLOCK + 28), StreamForm.raw(KEY, null, raw.length)));
    assertStreamFails("INVALID_REQUEST", () -> decrypt(raw, StreamForm.raw(KEY, null)));
  }

  @Test
  void abortedFileDoesNotDecrypt() throws Exception {
    ByteArrayOutputStream stored = new ByteArrayOutputStream();
    EncryptingOutputStream out = client.encrypt(stored, SEALED);
    out.write(bytes(8 * BLOCK));
    out.abort();
    assertSays("aborted", assertThrows(IOException.class, out::close));
    assertStreamFails("STREAM_CORRUPT", () -> decrypt(stored.toByteArray(), SEALED));
  }

  @Test
  void destinationThatFailsOnceSpoilsTheStream() throws Exception {
    OutputStream flaky =
        new ByteArrayOutputStream() {
          private boolean failed;

          @Override
          public void write(byte[] data, int offset, int length) {
            if (!failed) {
              failed = true;
              throw new IllegalStateException("disk full");
            }
          }
        };
    EncryptingOutputStream out = client.encrypt(flaky, SEALED);
    assertThrows(IllegalStateException.class, () -> out.write(bytes(BLOCK)));
    assertSays("disk full", assertThrows(IOException.class, out::close));
    assertSays("disk full", assertThrows(IOException.class, out::close));
  }

  @Test
  void sourceThatFailsIsNotTakenForTheEnd() throws Exception {
    InputStream broken =
        new InputStream() {
          @Override
          public int read() throws IOException {
            throw new EOFException("connection lost");
          }
        };
    InputStream source =
        new SequenceInputStream(new ByteArrayInputStream(encrypt(bytes(9), SEALED)), broken);
    try (InputStream in = client.decrypt(source, SEALED)) {
      IOException e = assertThrows(IOException.class, in::readAllBytes);
      assertSays("connection lost", e);
      assertFalse(e instanceof EOFException);
    }
  }

  @Test
  void killFailsRunningStreamsAndNewOnesWait() throws Exception {
    byte[] stored = encrypt(bytes(32 * BLOCK), SEALED);
    InputStream in = client.decrypt(new ByteArrayInputStream(stored), SEALED);
    in.readNBytes(BLOCK);
    OutputStream out = client.encrypt(OutputStream.nullOutputStream(), SEALED);
    out.write(bytes(BLOCK));
    daemon.kill();
    assertStreamFails("UNREACHABLE", in::readAllBytes);
    assertStreamFails("UNREACHABLE", out::close);

    FutureTask<byte[]> waiting = new FutureTask<>(() -> decrypt(stored, SEALED));
    new Thread(waiting).start();
    Thread.sleep(300);
    daemon.start();
    assertArrayEquals(bytes(32 * BLOCK), waiting.get());
  }

  @Test
  void stalledStreamsHoldUpNothingElse() throws Exception {
    byte[] stored = encrypt(bytes(48 * BLOCK), SEALED);
    for (int i = 0; i < 12; i++) {
      ByteArrayInputStream source = new ByteArrayInputStream(stored);
      client.decrypt(source, SEALED).readNBytes(2 * BLOCK);
      assertTrue(source.available() > 24 * BLOCK, "it read far ahead");
    }
    assertArrayEquals(bytes(48 * BLOCK), decrypt(stored, SEALED));
  }
}
