# A whole search in about a minute, offline, on synthetic questions that the package generates.
name: demo
data:
  train: synthetic:train:3000
  validation: 0.1
  test: synthetic:test:500
model:
  one_of:
    - name: bidaf
      hidden_size: {choice: [16, 24]}
    - name: qanet
      hidden_size: {choice: [24, 32]}
      heads: {choice: [1, 2, 3]}
      blocks: {int: [1, 2]}
      passes: 1
train:
  steps: 270
  batch_size: 16
  lr: {log: [3e-4, 1e-1]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.02, 0.25]}
search:
  trials: 16
retrain:
  steps: 500
