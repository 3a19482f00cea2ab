"""IR to IR. `pipeline` orders the passes for all targets."""
