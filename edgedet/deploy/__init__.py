"""Everything from an ONNX file onwards. None of it needs torch."""
