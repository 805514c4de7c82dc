package io.keyberg.iceberg;

import java.util.List;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.SnapshotParser;
import org.apache.iceberg.io.FileIO;

/** Reads manifest lists for those who walk a table's whole history. */
final class Manifests {
  private Manifests() {}

  /** A snapshot keeps the list that it has read, so this reads through a copy. */
  static List<ManifestFile> of(Snapshot snapshot, FileIO io) {
    if (snapshot.manifestListLocation() == null) {
      return snapshot.allManifests(io);
    }
    return SnapshotParser.fromJson(SnapshotParser.toJson(snapshot)).allManifests(io);
  }
}
