"""The structured IR. `nodes` and `ops` together are its specification."""
