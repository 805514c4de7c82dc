package io.keyberg.iceberg;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.keyberg.DaemonCase;
import io.keyberg.KeybergException;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.encryption.EncryptionUtil;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.junit.jupiter.api.Test;

class IcebergIT extends DaemonCase {
  private static final byte[] KEY = bytes(16);

  private KeyManagementClient load(String... more) {
    Map<String, String> catalog = daemon.settings(more);
    catalog.put("encryption.kms-impl", "io.keyberg.iceberg.KeybergKeyManagementClient");
    catalog.put("s3.secret-access-key", "catalog-secret");
    return EncryptionUtil.createKmsClient(Map.copyOf(catalog));
  }

  private static byte[] serialize(Object value) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    }
    return bytes.toByteArray();
  }

  private static Object deserialize(byte[] bytes) throws Exception {
    return new ObjectInputStream(new ByteArrayInputStream(bytes)).readObject();
  }

  @Test
  void wrapsDirectWithNoAadWhateverTheRoute() throws Exception {
    KeyManagementClient kms = load();
    daemon.with("keys: [{match: '*', provider: local, wrap: envelope}]").start();
    byte[] wrapped = kms.wrapKey(ByteBuffer.wrap(KEY), "default").array();
    assertFalse(isEnvelope(wrapped, KEY.length));
    assertArrayEquals(KEY, daemon.client().unwrapKey("default", wrapped, null).plaintext());
  }

  @Test
  void aTrustedEngineMustDeclareItsCapability() throws Exception {
    String policy =
        """
        policy:
          trusted_engines: ['ENGINE']
          impersonation: [{original_user: 'ENGINE', new_user: bo}]
          rules:
            - {users: ['ENGINE'], keys: [default], actions: [wrap]}
            - {users: [bo], keys: [default], actions: [scan]}
        """;
    Object uid = Files.getAttribute(daemon.file("keyring.json"), "unix:uid");
    daemon.with(policy.replace("ENGINE", "uid:" + uid)).start();
    ByteBuffer wrapped = load().wrapKey(ByteBuffer.wrap(KEY), "default");

    KeyManagementClient declared =
        load("keyberg.user", "bo", "keyberg.capabilities", " read-restrictions,");
    KeyManagementClient onExecutor = (KeyManagementClient) deserialize(serialize(declared));
    assertArrayEquals(KEY, onExecutor.unwrapKey(wrapped, "default").array());
    assertFails("DENIED", () -> load("keyberg.user", "bo").unwrapKey(wrapped, "default"));
    KeyManagementClient unknown = load("keyberg.capabilities", "read-restrictions,flying");
    assertSays(
        "flying", assertFails("INVALID_REQUEST", () -> unknown.unwrapKey(wrapped, "default")));
  }

  @Test
  void badSettingsFailTheCatalog() {
    assertSays(
        "always",
        assertThrows(IllegalArgumentException.class, () -> load("keyberg.mode", "envelope")));
    assertSays(
        "keyberg.usr",
        assertThrows(IllegalArgumentException.class, () -> load("keyberg.usr", "a")));
  }

  @Test
  void copiesWorkAloneAndHoldNoSecret() throws Exception {
    daemon.start();
    KeyManagementClient kms = load("keyberg.user", "alice");
    ByteBuffer wrapped = kms.wrapKey(ByteBuffer.wrap(KEY), "default");
    byte[] byJava = serialize(kms);
    Output output = new Output(4096);
    new Kryo().writeClassAndObject(output, kms);
    byte[] byKryo = output.toBytes();
    kms.close();

    for (byte[] form : List.of(byJava, byKryo)) {
      assertFalse(new String(form, ISO_8859_1).contains("secre"));
    }
    for (Object copy :
        List.of(deserialize(byJava), new Kryo().readClassAndObject(new Input(byKryo)))) {
      try (KeyManagementClient client = (KeyManagementClient) copy) {
        assertEquals(ByteBuffer.wrap(KEY), client.unwrapKey(wrapped, "default"));
      }
    }
    daemon.awaitAudit("\"user\":\"alice\",\"action\":\"unwrap\"");
  }

  @Test
  void failuresTravelToTheDriver() throws Exception {
    KeyManagementClient kms = load("keyberg.wait", "0");
    KeybergException e =
        assertFails("UNREACHABLE", () -> kms.wrapKey(ByteBuffer.wrap(KEY), "default"));
    assertEquals(e.reason(), ((KeybergException) deserialize(serialize(e))).reason());
  }

  @Test
  void buffersStayAsTheyWere() throws Exception {
    daemon.start();
    KeyManagementClient kms = load();
    for (ByteBuffer key : buffersOf(KEY)) {
      int position = key.mark().position();
      byte[] wrapped = kms.wrapKey(key, "default").array();
      assertEquals(position, key.position());
      assertEquals(ByteBuffer.wrap(KEY), key.reset());
      for (ByteBuffer stored : buffersOf(wrapped)) {
        ByteBuffer opened = kms.unwrapKey(stored, "default");
        assertEquals(ByteBuffer.wrap(wrapped), stored);
        assertArrayEquals(KEY, opened.array());
        Arrays.fill(opened.array(), (byte) 0);
      }
    }
  }

  private static List<ByteBuffer> buffersOf(byte[] bytes) {
    ByteBuffer padded =
        ByteBuffer.allocate(bytes.length + 7).put(3, bytes).position(3).limit(3 + bytes.length);
    return List.of(
        ByteBuffer.wrap(bytes.clone()),
        padded,
        padded.slice(),
        padded.asReadOnlyBuffer(),
        ByteBuffer.allocateDirect(bytes.length).put(bytes).flip());
  }
}
