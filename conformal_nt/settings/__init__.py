"""Frozen, typed options, shared by the API, the TOML file and the command line."""
