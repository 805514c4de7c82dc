package io.keyberg.parquet;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.sun.net.httpserver.HttpServer;
import io.keyberg.DaemonCase;
import java.net.InetSocketAddress;
import java.util.Base64;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.crypto.KeyAccessDeniedException;
import org.apache.parquet.crypto.ParquetCryptoRuntimeException;
import org.apache.parquet.crypto.keytools.KmsClient;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ParquetIT extends DaemonCase {
  private static final byte[] KEY = bytes(16);

  private KmsClient load(String... more) {
    Configuration configuration = new Configuration(false);
    daemon.settings(more).forEach(configuration::set);
    KmsClient kms = new KeybergKmsClient();
    // What a file may say, and the client must ignore.
    String elsewhere = "unix://" + daemon.file("elsewhere.sock");
    kms.initialize(configuration, elsewhere, elsewhere, "DEFAULT");
    return kms;
  }

  @ParameterizedTest
  @CsvSource({
    "direct, '', false",
    "envelope, '', true",
    "direct, envelope, true",
    "envelope, direct, false"
  })
  void modeIsTheRoutesUnlessSet(String route, String setting, boolean envelope) throws Exception {
    daemon.with("keys: [{match: '*', provider: local, wrap: " + route + "}]").start();
    String text = load("keyberg.mode", setting).wrapKey(KEY, "default");
    assertEquals(envelope, isEnvelope(Base64.getDecoder().decode(text), KEY.length));
    assertArrayEquals(KEY, load().unwrapKey(text, "default"));
  }

  @Test
  void onlyVaultsTextIsStoredAsItIs() {
    byte[] vault = "vault:v2:ab+/cd==".getBytes(UTF_8);
    assertEquals("vault:v2:ab+/cd==", KeybergKmsClient.encode(vault));
    assertArrayEquals(vault, KeybergKmsClient.decode("vault:v2:ab+/cd=="));
    byte[] binary = {'v', 'a', 'u', 'l', 't', ':', -1, -1};
    assertEquals("dmF1bHQ6//8=", KeybergKmsClient.encode(binary));
    assertArrayEquals(binary, KeybergKmsClient.decode("dmF1bHQ6//8="));
    assertThrows(ParquetCryptoRuntimeException.class, () -> KeybergKmsClient.decode("{json}"));
  }

  @Test
  void denialsAreParquets() throws Exception {
    HttpServer vault = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    vault.createContext(
        "/",
        exchange -> {
          byte[] body = "{\"errors\": [\"permission denied\"]}".getBytes(UTF_8);
          exchange.sendResponseHeaders(403, body.length);
          exchange.getResponseBody().write(body);
          exchange.close();
        });
    vault.start();
    try {
      daemon
          .provider(
              "vault: {type: vault, token: dummy, address: 'http://127.0.0.1:"
                  + vault.getAddress().getPort()
                  + "'}")
          .with("keys: [{match: refused, provider: vault}, {match: '*', provider: local}]")
          .with("policy: {rules: [{users: ['*'], keys: [refused, missing], actions: ['*']}]}")
          .start();
      KmsClient kms = load();
      assertSays(
          "(DENIED)",
          assertThrows(KeyAccessDeniedException.class, () -> kms.unwrapKey("AAAA", "other")));
      assertSays(
          "(PROVIDER_DENIED)",
          assertThrows(KeyAccessDeniedException.class, () -> kms.wrapKey(KEY, "refused")));
      assertFails("KEY_NOT_FOUND", () -> kms.wrapKey(KEY, "missing"));
    } finally {
      vault.stop(0);
    }
  }

  @Test
  void unknownSettingIsAnError() {
    assertThrows(IllegalArgumentException.class, () -> load("keyberg.tls.ca", "a"));
  }
}
