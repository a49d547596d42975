"""Exporting a model to ONNX, quantising it to int8, and answering with the export."""
