package io.keyberg;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import io.keyberg.iceberg.KeybergKeyManagementClient;
import io.keyberg.parquet.KeybergKmsClient;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.security.PrivilegedExceptionAction;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.iceberg.encryption.KeyManagementClient;
import org.apache.parquet.crypto.KeyAccessDeniedException;
import org.junit.jupiter.api.Test;

class JobUserIT extends DaemonCase {
  private static final byte[] KEY = bytes(16);
  private static final Map<String, String> SPARK = Map.of("SPARK_USER", "carol");
  private static final String ONLY_ALICE =
      "policy: {impersonation: [{new_user: '.*'}],"
          + " rules: [{users: [alice], keys: ['*'], actions: ['*']}]}";

  /** Does what spark-submit does for --proxy-user. */
  private static <T> T as(String user, PrivilegedExceptionAction<T> work) throws Exception {
    return UserGroupInformation.createProxyUser(user, UserGroupInformation.getLoginUser())
        .doAs(work);
  }

  @Test
  void proxyUserThenSparkUserThenLogin() throws Exception {
    assertEquals("alice", as("alice", () -> JobUser.current(SPARK)));
    assertEquals("carol", JobUser.current(SPARK));
    assertEquals(UserGroupInformation.getLoginUser().getShortUserName(), JobUser.current(Map.of()));
  }

  @Test
  void worksWithoutHadoop() throws Exception {
    URL[] jar = {JobUser.class.getProtectionDomain().getCodeSource().getLocation()};
    try (URLClassLoader alone = new URLClassLoader(jar, ClassLoader.getPlatformClassLoader())) {
      Method current =
          alone.loadClass("io.keyberg.JobUser").getDeclaredMethod("current", Map.class);
      current.setAccessible(true);
      assertEquals("carol", as("alice", () -> current.invoke(null, SPARK)));
      assertEquals(System.getProperty("user.name"), current.invoke(null, Map.of()));
    }
  }

  @Test
  void isSentOnlyWhenAskedFor() throws Exception {
    assertEquals("", as("alice", () -> daemon.client().user()));
    assertNotEquals("", daemon.client("keyberg.user-from", "job").user());
  }

  private KeyManagementClient catalog() {
    KeyManagementClient kms = new KeybergKeyManagementClient();
    kms.initialize(daemon.settings("keyberg.user-from", "job"));
    return kms;
  }

  private static KeyManagementClient onExecutor(KeyManagementClient kms) {
    Output output = new Output(4096);
    new Kryo().writeClassAndObject(output, kms);
    return (KeyManagementClient) new Kryo().readClassAndObject(new Input(output.toBytes()));
  }

  @Test
  void icebergsExecutorsActForTheDriversUser() throws Exception {
    daemon.with(ONLY_ALICE).start();
    KeyManagementClient alices = as("alice", this::catalog);
    KeyManagementClient bobs = as("bob", this::catalog);
    ByteBuffer wrapped = alices.wrapKey(ByteBuffer.wrap(KEY), "default");
    assertEquals(
        ByteBuffer.wrap(KEY), as("yarn", () -> onExecutor(alices).unwrapKey(wrapped, "default")));
    assertFails("DENIED", () -> as("alice", () -> onExecutor(bobs).unwrapKey(wrapped, "default")));
  }

  @Test
  void parquetsSharedClientActsForWhoeverCalls() throws Exception {
    daemon.with(ONLY_ALICE).start();
    Configuration configuration = new Configuration(false);
    daemon.settings("keyberg.user-from", "job").forEach(configuration::set);
    KeybergKmsClient kms = new KeybergKmsClient();
    String wrapped =
        as(
            "alice",
            () -> {
              kms.initialize(configuration, "DEFAULT", "DEFAULT", "DEFAULT");
              return kms.wrapKey(KEY, "default");
            });
    assertThrows(
        KeyAccessDeniedException.class, () -> as("bob", () -> kms.unwrapKey(wrapped, "default")));
    assertArrayEquals(KEY, as("alice", () -> kms.unwrapKey(wrapped, "default")));
  }
}
