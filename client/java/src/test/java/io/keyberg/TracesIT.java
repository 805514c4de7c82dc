package io.keyberg;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanContext;
import io.opentelemetry.api.trace.TraceFlags;
import io.opentelemetry.api.trace.TraceState;
import io.opentelemetry.context.Context;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@link JarIT} runs the client where there is no OpenTelemetry. */
class TracesIT extends DaemonCase {
  private static final StreamForm FORM = StreamForm.sealed("default", null);

  @Test
  void theDaemonsSpansAreChildrenOfTheCallers(@TempDir Path dir) throws Exception {
    try (ServerSocket collector = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      FutureTask<String> collected = new FutureTask<>(() -> collect(collector));
      new Thread(collected).start();
      KeybergClient client =
          daemon
              .with("shared_folders: [{path: '" + dir + "', callers: ['*']}]")
              .with("tracing: {endpoint: 'http://127.0.0.1:" + collector.getLocalPort() + "'}")
              .start()
              .client();
      Path in = Files.write(dir.resolve("in"), bytes(9));
      ByteArrayOutputStream sealed = new ByteArrayOutputStream();
      List<Callable<?>> calls =
          List.of(
              () -> client.generateKey("default", 32, null),
              () -> client.encryptFile(in, dir.resolve("out"), FORM, false, null),
              () -> {
                client.encrypt(sealed, FORM).close();
                return null;
              },
              () -> client.decrypt(new ByteArrayInputStream(sealed.toByteArray()), FORM).read());
      for (int i = 0; i < calls.size(); i++) {
        within(i, TraceFlags.getSampled(), calls.get(i));
      }
      within(9, TraceFlags.getDefault(), calls.get(0));
      assertEquals(2, client.listKeys().size());

      daemon.signal("TERM");
      String spans = collected.get();
      for (int i = 0; i < calls.size(); i++) {
        for (String part : List.of("the trace id, #" + i, "parent " + i, "vendor=state" + i)) {
          assertTrue(spans.contains(part), part);
        }
      }
      assertFalse(spans.contains("the trace id, #9"));
    }
  }

  /** The ids are text, so that they can be found in OTLP without parsing it. */
  private static void within(int n, TraceFlags flags, Callable<?> call) throws Exception {
    SpanContext span =
        SpanContext.create(
            hex("the trace id, #" + n),
            hex("parent " + n),
            flags,
            TraceState.builder().put("vendor", "state" + n).build());
    Context.root().with(Span.wrap(span)).wrap(call).call();
  }

  private static String hex(String text) {
    return HexFormat.of().formatHex(text.getBytes(ISO_8859_1));
  }

  /** Greets with HTTP/2's empty SETTINGS frame, and returns all that the daemon sends. */
  private static String collect(ServerSocket collector) throws IOException {
    try (Socket socket = collector.accept()) {
      socket.getOutputStream().write(new byte[] {0, 0, 0, 4, 0, 0, 0, 0, 0});
      return new String(socket.getInputStream().readAllBytes(), ISO_8859_1);
    }
  }
}
