"""Other people's ONNX models: how to feed them, and what their outputs mean."""
