"""Finds the bad op, the bad dispatch and the bad pass. Each tool is imported on first use."""
