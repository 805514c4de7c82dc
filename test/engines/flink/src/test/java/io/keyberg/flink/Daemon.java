package io.keyberg.flink;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import io.keyberg.KeybergClient;
import io.keyberg.KeybergException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** The real daemon, on a keyring. It denies the key "payroll", and caches nothing. */
final class Daemon {
  private final Path dir;
  private final Process process;

  Daemon(Path dir) throws IOException, InterruptedException {
    this.dir = dir;
    for (String key : List.of("sales", "payroll", "old", "new")) {
      assertEquals(0, start("keyring", "create", key, "--keyring", "keyring.json").waitFor());
    }
    configure("key: old");
    // The client waits for a daemon that is starting.
    process = start("serve", "--config", "keyberg.yaml");
    Runtime.getRuntime().addShutdownHook(new Thread(process::destroy));
  }

  /** Sets where the key id "moving" leads. A running daemon follows after a moment. */
  void configure(String route) throws IOException {
    Path next = dir.resolve("next.yaml");
    Files.writeString(
        next,
        """
        listen: [{address: "%s"}]
        providers: {local: {type: keyring, path: keyring.json}}
        keys: [{match: moving, provider: local, %s}, {match: "*", provider: local}]
        cache: {ttl: 0s}
        audit: {path: audit.jsonl}
        policy:
          rules: [{users: ["uid:*"], keys: [sales, moving, old, new], actions: [wrap, unwrap, rewrap]}]
        """
            .formatted(address(), route));
    Files.move(next, dir.resolve("keyberg.yaml"), StandardCopyOption.ATOMIC_MOVE);
  }

  /** Reports whether the key id "moving" opens what this master key wraps. */
  boolean leadsTo(String masterKey) {
    KeybergClient client = new KeybergClient(Map.of("keyberg.address", address()));
    byte[] wrapped = client.wrapKey(masterKey, new byte[16], null).wrapped();
    try {
      client.unwrapKey("moving", wrapped, null);
      return true;
    } catch (KeybergException e) {
      assertEquals(KeybergException.BAD_CIPHERTEXT, e.reason());
      return false;
    }
  }

  String address() {
    return "unix://" + dir.resolve("keyberg.sock");
  }

  /** Waits for a line of the audit log, which is written a moment after the answer. */
  void assertAudited(String action, String key, String outcome) throws Exception {
    List<String> fields =
        List.of(field("action", action), field("key_id", key), field("outcome", outcome));
    for (int tries = 0; tries < 100; tries++) {
      if (Files.readAllLines(dir.resolve("audit.jsonl")).stream()
          .anyMatch(line -> fields.stream().allMatch(line::contains))) {
        return;
      }
      Thread.sleep(100);
    }
    fail("no line of the audit log has " + fields);
  }

  /** Runs the keyberg-table that is beside the daemon. It must succeed. */
  String runTableTool(String... args) throws IOException, InterruptedException {
    List<String> command = new ArrayList<>(List.of(args));
    command.add(0, System.getProperty("keyberg.test.bin") + "-table");
    command.addAll(List.of("--addr", address()));
    Process tool = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(tool.getInputStream().readAllBytes(), UTF_8);
    assertEquals(0, tool.waitFor(), output);
    return output;
  }

  void stop() throws InterruptedException {
    process.destroy();
    assertTrue(process.waitFor(30, TimeUnit.SECONDS), "the daemon did not stop");
  }

  private static String field(String name, String value) {
    return "\"%s\":\"%s\"".formatted(name, value);
  }

  private Process start(String... args) throws IOException {
    Path bin = Path.of(System.getProperty("keyberg.test.bin")).toAbsolutePath();
    assertTrue(Files.isExecutable(bin), bin + " is missing: run make build, or set KEYBERG_BIN");
    List<String> command = new ArrayList<>(List.of(args));
    command.add(0, bin.toString());
    return new ProcessBuilder(command)
        .directory(dir.toFile())
        .redirectErrorStream(true)
        .redirectOutput(Path.of("target", "keyberg.log").toFile())
        .start();
  }
}
