"""Jobs, and their fires."""
