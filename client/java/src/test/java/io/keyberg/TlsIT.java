package io.keyberg;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertTimeout;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.OutputStream;
import java.nio.file.Files;
import java.security.KeyPair;
import java.security.Signature;
import java.security.interfaces.RSAPublicKey;
import java.time.Duration;
import java.time.Instant;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.bouncycastle.util.BigIntegers;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TlsIT extends DaemonCase {
  private Authority authority;
  private KeyPair issuer;
  private String tlsAddress;
  private String plainAddress;

  @BeforeEach
  void start() throws Exception {
    authority = new Authority(daemon.file("ca.pem"));
    authority.issue(daemon.file("server"), "hub.test", "EC", true);
    issuer = Authority.generate("RSA");
    byte[] modulus =
        BigIntegers.asUnsignedByteArray(((RSAPublicKey) issuer.getPublic()).getModulus());
    Files.writeString(
        daemon.file("jwks.json"),
        json("{'keys': [{'kty': 'RSA', 'e': 'AQAB', 'n': '%s'}]}", base64(modulus)));
    tlsAddress =
        daemon.listen("tls: {cert_file: server.crt, key_file: server.key, client_ca_file: ca.pem}");
    plainAddress = daemon.listen("insecure: true");
    daemon
        .with(
            "jwt: {test: {issuer: 'https://issuer.test', audience: keyberg, jwks_file: jwks.json}}")
        .with("policy: {rules: [{users: ['*'], keys: ['*'], actions: [list, encrypt, decrypt]}]}")
        .start();
  }

  private String path(String name) {
    return daemon.file(name).toString();
  }

  private KeybergClient client(String... more) {
    Map<String, String> settings =
        daemon.settings(
            "keyberg.address",
            tlsAddress,
            "keyberg.tls.ca-file",
            path("ca.pem"),
            "keyberg.tls.server-name",
            "hub.test");
    for (int i = 0; i < more.length; i += 2) {
      settings.put(more[i], more[i + 1]);
    }
    return new KeybergClient(settings);
  }

  private KeybergClient clientWithCertificate() {
    return client(
        "keyberg.tls.cert-file", path("client.crt"), "keyberg.tls.key-file", path("client.key"));
  }

  @ParameterizedTest
  @CsvSource({
    "EC, true, PRIVATE",
    "EC, false, EC PRIVATE",
    "RSA, true, PRIVATE",
    "RSA, false, RSA PRIVATE",
    "Ed25519, true, PRIVATE"
  })
  void certificate(String algorithm, boolean pkcs8, String label) throws Exception {
    authority.issue(daemon.file("client"), "spark", algorithm, pkcs8);
    assertTrue(Files.readString(daemon.file("client.key")).startsWith("-----BEGIN " + label));
    clientWithCertificate().listKeys();
    daemon.awaitAudit("cert:CN=spark");
  }

  @Test
  void renewedCertificateHoldsFromTheNextCall() throws Exception {
    authority.issue(daemon.file("client"), "first", "EC", true);
    KeybergClient client = clientWithCertificate();
    try (OutputStream running =
        client.encrypt(OutputStream.nullOutputStream(), StreamForm.sealed("default", null))) {
      authority.issue(daemon.file("next"), "second", "EC", true);
      Files.write(daemon.file("client.crt"), Files.readAllBytes(daemon.file("next.crt")));
      client.listKeys();
      daemon.awaitAudit("\"caller\":\"cert:CN=first\",\"action\":\"list\"");
      Files.write(daemon.file("client.key"), Files.readAllBytes(daemon.file("next.key")));
      client.listKeys();
      daemon.awaitAudit("cert:CN=second");
      running.write(bytes(3 << 20));
    }
  }

  @Test
  void tokenIsReadAgain() throws Exception {
    KeybergClient client = client("keyberg.token-file", path("token"));
    assertSays(path("token"), assertFails("BAD_SETTINGS", client::listKeys));
    for (String subject : List.of("first", "second")) {
      Files.writeString(daemon.file("token"), token(subject) + "\n");
      client.listKeys();
      daemon.awaitAudit("jwt:test:" + subject);
    }
    Files.writeString(daemon.file("token"), "");
    client.listKeys();
    Files.writeString(daemon.file("token"), "not.a.token");
    assertFails("UNAUTHENTICATED", client::listKeys);
  }

  @Test
  void unknownCallersAreRefusedWithAReason() throws Exception {
    assertFails("UNAUTHENTICATED", client()::listKeys);
    new Authority(daemon.file("stranger.pem")).issue(daemon.file("client"), "spark", "EC", true);
    assertSays(
        "unknown authority", assertFails("UNAUTHENTICATED", clientWithCertificate()::listKeys));
  }

  @Test
  void mismatchFailsWithoutWaiting() throws Exception {
    new Authority(daemon.file("stranger.pem"));
    assertTimeout(
        Duration.ofSeconds(20),
        () -> {
          assertSays(
              "certification path",
              assertFails(
                  "UNREACHABLE", client("keyberg.tls.ca-file", path("stranger.pem"))::listKeys));
          assertSays(
              "other.test",
              assertFails(
                  "UNREACHABLE", client("keyberg.tls.server-name", "other.test")::listKeys));
          assertSays(
              "does not speak TLS",
              assertFails("UNREACHABLE", client("keyberg.address", plainAddress)::listKeys));
        });
  }

  @Test
  void keyMustMatchItsCertificate() throws Exception {
    authority.issue(daemon.file("client"), "spark", "EC", true);
    Files.write(daemon.file("client.key"), Files.readAllBytes(daemon.file("server.key")));
    assertSays("does not match", assertFails("BAD_SETTINGS", clientWithCertificate()::listKeys));
  }

  @Test
  void socketIgnoresTlsAndToken() {
    client("keyberg.address", daemon.address(), "keyberg.token-file", path("missing")).listKeys();
  }

  private String token(String subject) throws Exception {
    String claims =
        json(
            "{'iss': 'https://issuer.test', 'aud': 'keyberg', 'sub': '%s', 'exp': %s}",
            subject, Instant.now().getEpochSecond() + 600);
    String signed =
        base64(json("{'alg': 'RS256'}").getBytes(UTF_8)) + "." + base64(claims.getBytes(UTF_8));
    Signature signature = Signature.getInstance("SHA256withRSA");
    signature.initSign(issuer.getPrivate());
    signature.update(signed.getBytes(UTF_8));
    return signed + "." + base64(signature.sign());
  }

  private static String json(String format, Object... args) {
    return format.replace('\'', '"').formatted(args);
  }

  private static String base64(byte[] bytes) {
    return Base64.getUrlEncoder().withoutPadding().encodeToString(bytes);
  }
}
