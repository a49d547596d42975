name: conv-reader
data:
  train: synthetic:train:1500
  validation: 0.1
  test: synthetic:test:200
model:
  name: conv_reader:ConvReader
  hidden_size: 24
  layers: {int: [1, 4]}
  gated: {choice: [true, false]}
train:
  steps: 135
  batch_size: 16
  lr: {log: [3e-3, 3e-2]}
search:
  trials: 6
