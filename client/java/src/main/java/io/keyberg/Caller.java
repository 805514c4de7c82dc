package io.keyberg;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.base.Throwables;
import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.MetadataUtils;
import io.keyberg.v1.KeyServiceGrpc;
import io.keyberg.v1.KeyServiceGrpc.KeyServiceBlockingStub;
import io.netty.handler.ssl.NotSslRecordException;
import java.io.IOException;
import java.net.BindException;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;

/** Makes calls under one client's settings: adds metadata, retries, and translates failures. */
final class Caller {
  private static final long FIRST_PAUSE = TimeUnit.MILLISECONDS.toNanos(10);
  private static final long MAX_PAUSE = TimeUnit.MILLISECONDS.toNanos(250);

  private final Settings settings;

  Caller(Settings settings) {
    this.settings = settings;
  }

  Duration timeout() {
    return settings.timeout();
  }

  /** The job's user is never kept, since Parquet shares one client among all in a JVM. */
  String user() {
    return settings.userFromJob() ? JobUser.current(System.getenv()) : settings.user();
  }

  /** Makes a key call. All of them are safe to repeat. */
  <T> T call(Function<KeyServiceBlockingStub, T> method) {
    return retry(
        channel ->
            method.apply(KeyServiceGrpc.newBlockingStub(channel).withDeadlineAfter(timeout())));
  }

  /** Runs an attempt until a daemon has answered it, or the wait is over. */
  <T> T retry(Function<Channel, T> attempt) {
    long deadline = 0;
    for (long pause = FIRST_PAUSE; ; pause = Math.min(2 * pause, MAX_PAUSE)) {
      try {
        return attempt.apply(channel());
      } catch (StatusRuntimeException e) {
        KeybergException failure = translate(e);
        if (pause == FIRST_PAUSE) {
          deadline = System.nanoTime() + settings.maxWait().toNanos();
        }
        long left = deadline - System.nanoTime();
        if (!failure.reason().equals(KeybergException.UNREACHABLE) || isLasting(e) || left <= 0) {
          throw failure;
        }
        sleep(Math.min(pause, left));
      }
    }
  }

  private static void sleep(long nanos) {
    try {
      TimeUnit.NANOSECONDS.sleep(nanos);
    } catch (InterruptedException e) {
      throw KeybergException.interrupted();
    }
  }

  private Channel channel() {
    Connection connection = Connection.to(settings.endpoint());
    Metadata headers = new Metadata();
    put(headers, "keyberg-user", user());
    put(headers, "keyberg-source", settings.source());
    put(headers, "keyberg-tags", settings.tags());
    put(headers, "keyberg-capabilities", settings.capabilities());
    TraceContext.addTo((name, value) -> put(headers, name, value));
    String token = connection.token();
    if (token != null) {
      put(headers, "authorization", "Bearer " + token);
    }
    return ClientInterceptors.intercept(
        connection.channel(), MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  private static void put(Metadata headers, String name, String value) {
    if (value.chars().anyMatch(c -> c < ' ' || c > '~')) {
      headers.put(
          Metadata.Key.of(name + "-bin", Metadata.BINARY_BYTE_MARSHALLER),
          Wire.text(name, value).getBytes(UTF_8));
    } else if (!value.isEmpty()) {
      headers.put(Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER), value);
    }
  }

  /** Waiting cures neither a socket that this user may not open, nor a daemon it does not trust. */
  private boolean isLasting(StatusRuntimeException e) {
    boolean unix = settings.endpoint().address().isUnix();
    return Throwables.getCausalChain(e).stream()
        .anyMatch(
            cause ->
                cause instanceof CertificateException
                    || cause instanceof NotSslRecordException
                    // This is how the JDK reports EACCES.
                    || unix && cause instanceof BindException);
  }

  KeybergException translate(StatusRuntimeException e) {
    Status status = e.getStatus();
    String daemon = "the daemon at " + settings.endpoint().address();
    if (status.getCause() instanceof InterruptedException) {
      return KeybergException.interrupted();
    }
    if (status.getCode() == Status.Code.DEADLINE_EXCEEDED) {
      return new KeybergException(
          KeybergException.TIMEOUT,
          "no answer from " + daemon + " within keyberg.timeout, " + timeout().toMillis() + "ms");
    }
    String reason = reasonIn(e);
    if (reason != null) {
      return new KeybergException(reason, status.getDescription());
    }
    if (isConnectionFailure(status)) {
      return new KeybergException(
          KeybergException.UNREACHABLE, "no answer from " + daemon + ": " + describe(status));
    }
    if (status.getCode() == Status.Code.RESOURCE_EXHAUSTED) {
      // gRPC itself refuses a message past the limit.
      return new KeybergException(KeybergException.INVALID_REQUEST, describe(status));
    }
    return new KeybergException(
        KeybergException.INTERNAL,
        "a call to " + daemon + " failed: " + status.getCode() + ": " + describe(status));
  }

  private static boolean isConnectionFailure(Status status) {
    // A connection that dies under a write is UNKNOWN to gRPC.
    return status.getCode() == Status.Code.UNAVAILABLE || status.getCause() instanceof IOException;
  }

  private static String describe(Status status) {
    Throwable cause = status.getCause();
    if (cause != null && Throwables.getRootCause(cause) instanceof NotSslRecordException) {
      return "it does not speak TLS";
    }
    if (cause == null || cause.getMessage() == null) {
      return status.getDescription();
    }
    return status.getDescription() + ": " + cause.getMessage();
  }

  /** Returns the reason that the daemon gave, or null. */
  private static String reasonIn(StatusRuntimeException e) {
    try {
      List<Any> details =
          StatusProto.fromStatusAndTrailers(e.getStatus(), e.getTrailers()).getDetailsList();
      for (Any detail : details) {
        if (detail.is(ErrorInfo.class)) {
          ErrorInfo info = detail.unpack(ErrorInfo.class);
          if (info.getDomain().equals("keyberg")) {
            return info.getReason();
          }
        }
      }
      return null;
    } catch (InvalidProtocolBufferException | IllegalArgumentException malformed) {
      return null;
    }
  }
}
