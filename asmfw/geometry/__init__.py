"""Values and the mathematics they share. Every coordinate is LPS millimetres."""
