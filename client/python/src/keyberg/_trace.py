"""The caller's OpenTelemetry span, if the application has that API."""

try:
    # Not the global propagator, which sends baggage too.
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:
    _propagator = None
else:
    _propagator = TraceContextTextMapPropagator()


def trace_headers() -> dict[str, str]:
    """Return W3C's headers for the current span, or none."""
    headers: dict[str, str] = {}
    if _propagator is not None:
        _propagator.inject(headers)
    return headers
