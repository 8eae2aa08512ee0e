"""Downloads models and serves them on loopback with llama.cpp. The entry points are in `local_model`."""

DEFAULT_PORT = 8788
INSTALL_HINT = 'In the checkout, run: pip install ".[local]"'
