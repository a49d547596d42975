# A pretrained encoder on privacy policies, all trained to the end. Give it PolicyQA's dev.json as
# data.train, and its test.json as data.test. Nothing may be chosen on this table.
name: policyqa
data:
  train: dev.json
  validation: 0.2
  validation_limit: 200
  test: test.json
model:
  name: pretrained
  encoder: sentence-transformers/all-MiniLM-L6-v2
  blocks: {choice: [1, 2, 3, 4, 6]}
  layer_decay: {uniform: [0.7, 1]}
  dropout: 0
train:
  examples: 864
  batch_size: 8
  lr: {log: [1e-5, 3e-3]}
  warmup: {choice: [linear, exponential, logarithmic]}
  warmup_share: {log: [0.01, 0.6]}
  clip: 1
  stop_on_collapse: false
search:
  trials: 60
  grace: 32
