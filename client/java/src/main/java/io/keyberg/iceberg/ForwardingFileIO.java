package io.keyberg.iceberg;

import java.util.Map;
import org.apache.iceberg.io.DelegateFileIO;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.FileInfo;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.SupportsBulkOperations;
import org.apache.iceberg.io.SupportsPrefixOperations;

/** Passes everything but reading to another FileIO. */
abstract class ForwardingFileIO implements DelegateFileIO {
  private static final long serialVersionUID = 1L;

  /** Returns the FileIO that stores the bytes. */
  abstract FileIO storage();

  static String nameOf(String path) {
    return path.substring(path.lastIndexOf('/') + 1);
  }

  @Override
  public OutputFile newOutputFile(String path) {
    return storage().newOutputFile(path);
  }

  @Override
  public void deleteFile(String path) {
    storage().deleteFile(path);
  }

  @Override
  public void deleteFiles(Iterable<String> paths) {
    if (storage() instanceof SupportsBulkOperations bulk) {
      bulk.deleteFiles(paths);
    } else {
      paths.forEach(this::deleteFile);
    }
  }

  @Override
  public Iterable<FileInfo> listPrefix(String prefix) {
    return prefixOperations().listPrefix(prefix);
  }

  @Override
  public void deletePrefix(String prefix) {
    prefixOperations().deletePrefix(prefix);
  }

  private SupportsPrefixOperations prefixOperations() {
    if (storage() instanceof SupportsPrefixOperations operations) {
      return operations;
    }
    throw new UnsupportedOperationException("keyberg: the catalog's io-impl cannot list files");
  }

  @Override
  public Map<String, String> properties() {
    return storage().properties();
  }

  @Override
  public void close() {
    storage().close();
  }
}
