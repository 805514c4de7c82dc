package io.keyberg;

import io.opentelemetry.api.trace.propagation.W3CTraceContextPropagator;
import io.opentelemetry.context.Context;
import java.util.function.BiConsumer;

/**
 * Names the thread's current OpenTelemetry span in W3C's headers. The API is not bundled, since
 * only the application's own copy knows that span, and there may be none.
 */
final class TraceContext {
  private static volatile boolean absent;

  private TraceContext() {}

  /** Gives each header's name and value to {@code headers}, if there is an API and a span. */
  static void addTo(BiConsumer<String, String> headers) {
    if (absent) {
      return;
    }
    try {
      // The global propagator is avoided, because it may send baggage too.
      W3CTraceContextPropagator.getInstance()
          .inject(Context.current(), headers, BiConsumer::accept);
    } catch (LinkageError e) {
      absent = true;
    } catch (RuntimeException broken) {
      // A fault in the application's tracing must not fail a key call.
    }
  }
}
