"""Optional aids for handlers."""
