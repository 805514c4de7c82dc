import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.Base64;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.parquet.crypto.keytools.KmsClient;

/** Takes each key straight to Vault's transit engine, over connections that stay open. */
public final class VaultKmsClient implements KmsClient {
  private static final ObjectMapper JSON = new ObjectMapper();

  private String address;
  private String token;

  @Override
  public void initialize(Configuration conf, String id, String url, String accessToken) {
    address = conf.get("bench.vault.address");
    token = conf.get("bench.vault.token");
  }

  @Override
  public String wrapKey(byte[] key, String masterKey) {
    String plaintext = Base64.getEncoder().encodeToString(key);
    return post("encrypt/" + masterKey, Map.of("plaintext", plaintext)).get("ciphertext").asText();
  }

  @Override
  public byte[] unwrapKey(String wrapped, String masterKey) {
    JsonNode data = post("decrypt/" + masterKey, Map.of("ciphertext", wrapped));
    return Base64.getDecoder().decode(data.get("plaintext").asText());
  }

  private JsonNode post(String path, Map<String, String> body) {
    try {
      HttpURLConnection call =
          (HttpURLConnection) URI.create(address + "/v1/transit/" + path).toURL().openConnection();
      call.setRequestProperty("Content-Type", "application/json");
      call.setRequestProperty("X-Vault-Token", token);
      call.setDoOutput(true);
      try (OutputStream request = call.getOutputStream()) {
        request.write(JSON.writeValueAsBytes(body));
      }
      try (InputStream reply = call.getInputStream()) {
        return JSON.readTree(reply.readAllBytes()).get("data");
      }
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
