"""The `check` device: the interpreter that defines the IR, and the detectors that watch it run."""
