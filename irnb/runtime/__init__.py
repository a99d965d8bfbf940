"""Running compiled programs: command buffers, threads, buffers and parameters."""
