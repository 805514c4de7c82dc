package io.keyberg;

import io.keyberg.v1.FindTableKeysResponse;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Which master keys may protect the table of some name, by the daemon's routes. */
public final class TableProtection implements Serializable {
  private static final long serialVersionUID = 1L;

  private final boolean isProtected;
  // Kryo cannot copy an immutable list.
  private final String[] keyIds;
  private final String[] keyIdPatterns;

  TableProtection(FindTableKeysResponse response) {
    isProtected = response.getIsProtected();
    keyIds = response.getKeyIdsList().toArray(String[]::new);
    keyIdPatterns = response.getKeyIdPatternsList().toArray(String[]::new);
  }

  /** Reports whether a route has the name. If so, the table must have one of the keys below. */
  public boolean isProtected() {
    return isProtected;
  }

  /** Returns the ids of those routes, less the ones that the caller may not use. */
  public List<String> keyIds() {
    return List.of(keyIds);
  }

  /** Returns the patterns of those routes that have a star, for any run of characters. */
  public List<String> keyIdPatterns() {
    return List.of(keyIdPatterns);
  }

  /** Reports whether the table may have a key id, which is null for plaintext. */
  public boolean allows(String keyId) {
    if (!isProtected || keyId == null) {
      return !isProtected;
    }
    return keyIds().contains(keyId)
        || Arrays.stream(keyIdPatterns).anyMatch(pattern -> matches(pattern, keyId));
  }

  private static boolean matches(String pattern, String keyId) {
    String expression =
        Arrays.stream(pattern.split("\\*", -1))
            .map(Pattern::quote)
            .collect(Collectors.joining(".*"));
    return keyId.matches(expression);
  }
}
