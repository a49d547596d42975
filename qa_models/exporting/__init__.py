"""Making an ONNX folder of a trained model. `qa_models.exported` answers with one."""
