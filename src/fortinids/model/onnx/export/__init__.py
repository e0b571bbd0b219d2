"""Our models as ONNX graphs, for other runtimes."""
