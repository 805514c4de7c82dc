package io.keyberg.iceberg;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.util.function.Supplier;
import org.apache.iceberg.exceptions.NotFoundException;
import org.apache.iceberg.inmemory.InMemoryInputFile;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.PositionOutputStream;
import org.apache.iceberg.io.SeekableInputStream;

/** Encrypts and decrypts some small files in memory, and passes all else to another FileIO. */
abstract class WholeFileIO extends ForwardingFileIO {
  private static final long serialVersionUID = 1L;

  /**
   * A file is there, and does not open. After any exception but Iceberg's for a missing file, a
   * catalog would try again for a minute and a half.
   */
  static final class CannotOpenException extends NotFoundException {
    private static final long serialVersionUID = 1L;

    CannotOpenException(String location, Exception cause) {
      super(cause, "keyberg cannot open %s: %s", location, cause.getMessage());
    }
  }

  /** Reports whether a file of this name, which has no folder, is one of those. */
  abstract boolean handles(String name);

  abstract byte[] toStored(String name, byte[] content) throws IOException;

  abstract byte[] fromStored(String name, byte[] stored) throws IOException;

  @Override
  public InputFile newInputFile(String path) {
    InputFile stored = storage().newInputFile(path);
    return handles(nameOf(path)) ? new Input(stored) : stored;
  }

  @Override
  public InputFile newInputFile(String path, long length) {
    // Iceberg records the length of such a file's content, and not what is stored.
    return handles(nameOf(path)) ? newInputFile(path) : storage().newInputFile(path, length);
  }

  @Override
  public OutputFile newOutputFile(String path) {
    OutputFile stored = storage().newOutputFile(path);
    return handles(nameOf(path)) ? new Output(stored) : stored;
  }

  private final class Input implements InputFile {
    private final InputFile stored;
    private final String table = TableName.inUse();
    private InputFile content;

    Input(InputFile stored) {
      this.stored = stored;
    }

    private synchronized InputFile content() {
      if (content == null) {
        content = new InMemoryInputFile(location(), TableName.using(table, () -> open(read())));
      }
      return content;
    }

    private byte[] read() {
      try (InputStream stream = stored.newStream()) {
        return stream.readAllBytes();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }

    private byte[] open(byte[] bytes) {
      try {
        return fromStored(nameOf(location()), bytes);
      } catch (IOException | RuntimeException e) {
        throw new CannotOpenException(location(), e);
      }
    }

    @Override
    public long getLength() {
      return content().getLength();
    }

    @Override
    public SeekableInputStream newStream() {
      return content().newStream();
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

  private final class Output implements OutputFile {
    private final OutputFile stored;

    Output(OutputFile stored) {
      this.stored = stored;
    }

    @Override
    public PositionOutputStream create() {
      return new Buffer(location(), stored::create);
    }

    @Override
    public PositionOutputStream createOrOverwrite() {
      return new Buffer(location(), stored::createOrOverwrite);
    }

    @Override
    public String location() {
      return stored.location();
    }

    @Override
    public InputFile toInputFile() {
      return new Input(stored.toInputFile());
    }
  }

  /** Creates its file only once it has the bytes to store, so that a refused key leaves none. */
  private final class Buffer extends PositionOutputStream {
    private final ByteArrayOutputStream content = new ByteArrayOutputStream();
    private final String location;
    private final Supplier<OutputStream> create;
    private boolean closed;

    Buffer(String location, Supplier<OutputStream> create) {
      this.location = location;
      this.create = create;
    }

    @Override
    public long getPos() {
      return content.size();
    }

    @Override
    public void write(int value) {
      content.write(value);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) {
      content.write(bytes, offset, length);
    }

    @Override
    public void close() throws IOException {
      if (closed) {
        return;
      }
      closed = true;
      byte[] bytes;
      try {
        bytes = toStored(nameOf(location), content.toByteArray());
      } catch (IllegalArgumentException e) {
        throw new IllegalArgumentException(
            "keyberg cannot encrypt " + location + ": " + e.getMessage(), e);
      }
      try (OutputStream stream = create.get()) {
        stream.write(bytes);
      }
    }
  }
}
