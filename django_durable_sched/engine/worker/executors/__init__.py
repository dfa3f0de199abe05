"""Where a handler runs: on a thread, on the event loop, in a subprocess, or on the caller's own thread."""
