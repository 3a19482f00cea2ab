"""Raw memory, modules and launches: one module per API. Nothing here knows the IR."""
