package io.keyberg;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FilesIT extends DaemonCase {
  private static final StreamForm SEALED = StreamForm.sealed("default", bytes(5));
  private static final byte[] DATA = bytes((3 << 20) + 7);

  @TempDir Path dir;
  private Path in;
  private Path out;
  private KeybergClient client;

  @BeforeEach
  void share() throws Exception {
    in = Files.write(dir.resolve("in"), DATA);
    out = dir.resolve("out");
    client =
        daemon.with("shared_folders: [{path: '" + dir + "', callers: ['*']}]").start().client();
  }

  @Test
  void roundTripsInBothForms() throws Exception {
    List<Long> totals = new ArrayList<>();
    Path relative = Path.of("").toAbsolutePath().relativize(in);
    long size = client.encryptFile(relative, out, SEALED, false, (done, all) -> totals.add(all));
    assertEquals(Files.size(out), size);
    assertEquals(DATA.length, totals.get(0));
    Path back = dir.resolve("back");
    assertEquals(DATA.length, client.decryptFile(out, back, SEALED, false, null));
    assertArrayEquals(DATA, Files.readAllBytes(back));

    size = client.encryptFile(in, out, StreamForm.raw(bytes(16), null), true, null);
    client.decryptFile(out, back, StreamForm.raw(bytes(16), null, size), true, null);
    assertArrayEquals(DATA, Files.readAllBytes(back));
  }

  @Test
  void dotsAfterALinkMeanWhatTheyDoToTheKernel() throws Exception {
    Path link =
        Files.createSymbolicLink(dir.resolve("link"), Files.createDirectories(dir.resolve("a/b")));
    Files.writeString(out, "a bystander");
    long size = client.encryptFile(in, link.resolve("../out"), SEALED, true, null);
    assertEquals(size, Files.size(dir.resolve("a/out")));
    assertStreamFails(
        "INVALID_REQUEST",
        () -> client.encryptFile(in, dir.resolve("missing/../out"), SEALED, true, null));
    assertEquals("a bystander", Files.readString(out));
  }

  @Test
  void failuresChangeNothing() throws Exception {
    client.encryptFile(in, out, SEALED, false, null);
    assertStreamFails("FILE_FAILED", () -> client.decryptFile(out, in, SEALED, false, null));
    resize(out, 2 << 20);
    assertStreamFails("STREAM_CORRUPT", () -> client.decryptFile(out, in, SEALED, true, null));
    try (FileSystem zip = FileSystems.newFileSystem(dir.resolve("z.zip"), Map.of("create", true))) {
      Path namesake = zip.getPath(in.toString());
      assertStreamFails(
          "INVALID_REQUEST", () -> client.encryptFile(out, namesake, SEALED, true, null));
    }
    assertArrayEquals(DATA, Files.readAllBytes(in));
  }

  @Test
  void theCallbacksExceptionCancels() throws Exception {
    RuntimeException stop = new IllegalStateException();
    BiConsumer<Long, Long> progress =
        (done, total) -> {
          throw stop;
        };
    assertSame(stop, assertThrows(RuntimeException.class, () -> encryptLong(progress)));
    daemon.awaitAudit("CANCELED");
    assertFalse(Files.exists(out));
  }

  @Test
  void anInterruptCancels() throws Exception {
    assertStreamFails(
        "CANCELED", () -> encryptLong((done, total) -> Thread.currentThread().interrupt()));
    assertTrue(Thread.interrupted());
    daemon.awaitAudit("CANCELED");
    assertFalse(Files.exists(out));
  }

  @Test
  void anInterruptStopsAStreamThatNeverWaits() throws Exception {
    client.encryptFile(in, out, SEALED, false, null);
    try (InputStream source = Files.newInputStream(out);
        InputStream plaintext =
            client.decrypt(new ByteArrayInputStream(source.readAllBytes()), SEALED)) {
      plaintext.read();
      plaintext.skipNBytes(plaintext.available());
      Thread.sleep(200); // so that there is output or room
      Thread.currentThread().interrupt();
      assertStreamFails("CANCELED", plaintext::read);
      assertTrue(Thread.interrupted());
    }
  }

  @Test
  void retriesOnlyUntilTheFirstAnswer() throws Exception {
    daemon.kill();
    FutureTask<Daemon> restart = new FutureTask<>(daemon::start);
    new Thread(restart).start();
    client.encryptFile(in, dir.resolve("first"), SEALED, false, null);
    restart.get();

    long start = System.nanoTime();
    assertStreamFails("UNREACHABLE", () -> encryptLong((done, total) -> daemon.kill()));
    assertTrue(System.nanoTime() - start < 20e9, "it waited for another daemon");
    assertFalse(Files.exists(out));
  }

  private void encryptLong(BiConsumer<Long, Long> progress) throws IOException {
    resize(in, 16L << 30); // sparse, and too long to be done while this process stalls
    client.encryptFile(in, out, SEALED, false, progress);
  }

  private static void resize(Path path, long size) throws IOException {
    try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "rw")) {
      file.setLength(size);
    }
  }
}
