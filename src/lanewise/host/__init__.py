"""What Python programs hold: devices, arrays and kernels."""
