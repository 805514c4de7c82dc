package io.keyberg.iceberg;

import com.google.common.collect.Iterables;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.MetadataUpdate;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotChanges;
import org.apache.iceberg.Table;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.io.FileIO;

/**
 * Refuses a commit that would add a plaintext file to an encrypted table. Files that the table had
 * before may stay, since encrypting a table takes many commits.
 *
 * @param table is as it would be after the commit
 * @param storage reads files as they are stored
 */
record CommitCheck(Table table, FileIO storage) {
  void check(MetadataUpdate change) {
    if (change instanceof MetadataUpdate.AddSnapshot added) {
      checkSnapshot(added.snapshot());
    } else if (change instanceof MetadataUpdate.SetStatistics set) {
      checkStatistics(set.statisticsFile().path());
    } else if (change instanceof MetadataUpdate.SetPartitionStatistics set) {
      checkStatistics(set.partitionStatisticsFile().path());
    }
  }

  private void checkSnapshot(Snapshot snapshot) {
    require(snapshot.keyId() != null, snapshot.manifestListLocation());
    for (ManifestFile manifest : snapshot.allManifests(table.io())) {
      boolean isNew = Long.valueOf(snapshot.snapshotId()).equals(manifest.snapshotId());
      require(!isNew || manifest.keyMetadata() != null, manifest.path());
    }
    SnapshotChanges changes = SnapshotChanges.builderFor(table).snapshot(snapshot).build();
    for (ContentFile<?> file :
        Iterables.concat(changes.addedDataFiles(), changes.addedDeleteFiles())) {
      require(file.keyMetadata() != null, file.location());
    }
  }

  private void checkStatistics(String path) {
    try (InputStream stored = storage.newInputFile(path).newStream()) {
      require(TableFile.AUXILIARY.matches(stored.readNBytes(TableFile.MAGIC_LENGTH)), path);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void require(boolean isEncrypted, String path) {
    ValidationException.check(
        isEncrypted,
        "keyberg: %s is encrypted, and this commit would add the plaintext file %s; write the"
            + " rows through the table, as INSERT does, and restart a job that began before the"
            + " table was encrypted",
        table.name(),
        path);
  }
}
