"""Configures the native workers, and runs users' plugins."""
