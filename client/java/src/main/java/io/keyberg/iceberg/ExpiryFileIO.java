package io.keyberg.iceberg;

import com.google.common.base.Supplier;
import com.google.common.base.Suppliers;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestListFile;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.encryption.EncryptingFileIO;
import org.apache.iceberg.encryption.EncryptionManager;
import org.apache.iceberg.encryption.EncryptionUtil;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.SeekableInputStream;

/**
 * Decrypts the manifest lists and manifests that Iceberg's {@code Table.expireSnapshots} opens
 * without their keys. Otherwise it takes an encrypted snapshot for an empty one: it leaves expired
 * files behind, and deletes the plaintext manifests that such a snapshot still needs.
 */
final class ExpiryFileIO extends ForwardingFileIO {
  private static final long serialVersionUID = 1L;

  /** A file that is decrypted once it is read. Whoever has its key must use {@code stored}. */
  record Keyless(InputFile stored, Supplier<InputFile> content) implements InputFile {
    @Override
    public long getLength() {
      return content.get().getLength();
    }

    @Override
    public SeekableInputStream newStream() {
      return content.get().newStream();
    }

    @Override
    public String location() {
      return stored.location();
    }

    @Override
    public boolean exists() {
      return stored.exists();
    }
  }

  private record ManifestList(String location, String encryptionKeyID) implements ManifestListFile {
    @Override
    public ByteBuffer decryptKeyMetadata(EncryptionManager encryption) {
      return EncryptionUtil.decryptManifestListKeyMetadata(this, encryption);
    }
  }

  private final FileIO storage;
  // A serialized copy lacks these, and passes everything on.
  private final transient FileIO decrypting;
  private final transient Supplier<Map<String, Snapshot>> snapshotsByList;
  private final transient Map<String, ManifestFile> manifests = new ConcurrentHashMap<>();
  private transient volatile RuntimeException failure;

  /** The snapshots are by their manifest lists, and must include those that have just expired. */
  ExpiryFileIO(
      FileIO storage, TableEncryption encryption, Supplier<Map<String, Snapshot>> snapshots) {
    this.storage = storage;
    decrypting = EncryptingFileIO.combine(storage, encryption);
    snapshotsByList = Suppliers.memoize(snapshots);
  }

  @Override
  FileIO storage() {
    return storage;
  }

  @Override
  public InputFile newInputFile(String path) {
    InputFile stored = storage.newInputFile(path);
    if (decrypting == null || !nameOf(path).startsWith("snap-")) {
      return stored;
    }
    return new Keyless(stored, Suppliers.memoize(() -> openList(path, stored)));
  }

  /**
   * Expiry goes on past a list that it cannot read, such as in an outage of the daemon. So after
   * one failure no list opens, and it finds nothing to delete.
   */
  private InputFile openList(String path, InputFile stored) {
    if (failure != null) {
      throw new IllegalStateException(
          "keyberg: a manifest list did not open; refresh the table", failure);
    }
    try {
      Snapshot snapshot = snapshotsByList.get().get(path);
      return snapshot == null || snapshot.keyId() == null ? stored : decryptList(snapshot);
    } catch (RuntimeException e) {
      failure = e;
      throw e;
    }
  }

  private InputFile decryptList(Snapshot snapshot) {
    for (ManifestFile manifest : Manifests.of(snapshot, decrypting)) {
      if (manifest.keyMetadata() != null) {
        manifests.put(manifest.path(), manifest);
      }
    }
    return decrypting.newInputFile(
        new ManifestList(snapshot.manifestListLocation(), snapshot.keyId()));
  }

  @Override
  public InputFile newInputFile(String path, long length) {
    InputFile stored = storage.newInputFile(path, length);
    ManifestFile manifest = decrypting == null ? null : manifests.get(path);
    return manifest == null ? stored : new Keyless(stored, () -> decrypting.newInputFile(manifest));
  }
}
