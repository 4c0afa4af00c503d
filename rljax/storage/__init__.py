"""Runs on disk: settings as JSON, arrays through orbax, and saves that are whole or absent."""
