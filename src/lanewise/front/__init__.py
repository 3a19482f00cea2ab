"""Python AST to IR, by running the function abstractly: `translate` is the way in, and `values` the key."""
