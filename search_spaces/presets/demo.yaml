# For a `fit` of two minutes, offline, on synthetic questions that the package generates.
name: demo
data:
  train: synthetic:train:10000:hard
  validation: 0.03
  test: synthetic:test:500:hard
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
